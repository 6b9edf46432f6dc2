//! Error codes, and the message that goes with the last one.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::Display;

use ::jitscope::ErrorKind;
use jitscope_jit_runtime as runtime;

/// The outcome of a call. Later releases may add codes.
pub type jitscope_status = u32;
/// The call succeeded.
pub const JITSCOPE_OK: jitscope_status = 0;
/// An argument is NULL, out of range or damaged.
pub const JITSCOPE_ERROR_INVALID: jitscope_status = 1;
/// The range overlaps code that is registered.
pub const JITSCOPE_ERROR_OVERLAP: jitscope_status = 2;
/// A file could not be read or written.
pub const JITSCOPE_ERROR_FILE: jitscope_status = 3;
/// The build has removed the symbols that debuggers look for.
pub const JITSCOPE_ERROR_HIDDEN_SYMBOLS: jitscope_status = 4;
/// Something else still depends on what the call would change.
pub const JITSCOPE_ERROR_IN_USE: jitscope_status = 5;
/// A bug in jitscope.
pub const JITSCOPE_ERROR_INTERNAL: jitscope_status = 6;
/// Nothing defines a symbol.
pub const JITSCOPE_ERROR_UNDEFINED: jitscope_status = 7;
/// Two things define a symbol.
pub const JITSCOPE_ERROR_DUPLICATE: jitscope_status = 8;
/// A reference cannot reach its target.
pub const JITSCOPE_ERROR_RELOCATION: jitscope_status = 9;
/// The request makes no sense, or the executor cannot meet it.
pub const JITSCOPE_ERROR_REFUSED: jitscope_status = 10;
/// The executor cannot be reached, or has ended.
pub const JITSCOPE_ERROR_DISCONNECTED: jitscope_status = 11;
/// The code was abandoned by jitscope_session_interrupt.
pub const JITSCOPE_ERROR_INTERRUPTED: jitscope_status = 12;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// What went wrong in this thread's last failed call, and what to do about it. The text is never
/// NULL, and is valid until this thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn jitscope_last_error() -> *const c_char {
    LAST_ERROR.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

pub(crate) struct Failure {
    status: jitscope_status,
    message: String,
}

impl Failure {
    pub(crate) fn new(status: jitscope_status, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub(crate) fn unknown(what: &str, value: u32) -> Self {
        Self::new(JITSCOPE_ERROR_INVALID, format!("{value} is not a {what}"))
    }

    pub(crate) fn of_session(error: &::jitscope::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Input => JITSCOPE_ERROR_INVALID,
            ErrorKind::Undefined => JITSCOPE_ERROR_UNDEFINED,
            ErrorKind::Duplicate => JITSCOPE_ERROR_DUPLICATE,
            ErrorKind::Relocation => JITSCOPE_ERROR_RELOCATION,
            ErrorKind::InUse => JITSCOPE_ERROR_IN_USE,
            ErrorKind::Disconnected => JITSCOPE_ERROR_DISCONNECTED,
            ErrorKind::Interrupted => JITSCOPE_ERROR_INTERRUPTED,
            _ => JITSCOPE_ERROR_REFUSED,
        };
        Self::new(status, error)
    }

    /// Keeps the message for `jitscope_last_error`, unless the thread is ending.
    pub(crate) fn report(self) -> jitscope_status {
        let message = CString::new(self.message.replace('\0', "\\0")).unwrap_or_default();
        let _ = LAST_ERROR.try_with(|last| last.replace(message));
        self.status
    }
}

impl From<runtime::Error> for Failure {
    fn from(error: runtime::Error) -> Self {
        let status = match error {
            runtime::Error::Overlap { .. } => JITSCOPE_ERROR_OVERLAP,
            runtime::Error::File { .. } => JITSCOPE_ERROR_FILE,
            runtime::Error::HiddenSymbols { .. }
            | runtime::Error::OtherJit
            | runtime::Error::HidesOtherJit { .. } => JITSCOPE_ERROR_HIDDEN_SYMBOLS,
            runtime::Error::DescriptorInUse => JITSCOPE_ERROR_IN_USE,
            _ => JITSCOPE_ERROR_INVALID,
        };
        Self::new(status, error)
    }
}

impl From<::jitscope::Error> for Failure {
    fn from(error: ::jitscope::Error) -> Self {
        Self::of_session(&error)
    }
}
