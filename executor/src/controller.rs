//! The way from linked code back to its session's controller.

use std::ffi::{CStr, c_char, c_void};
use std::sync::{OnceLock, Weak};
use std::{process, ptr, slice};

use jitscope_rpc_schema::{
    Callback, Error, ExecutorAddr, Extent, Fault, Reply, Segment, Segments, Service,
};
use once_cell::sync::OnceCell;

use crate::error::RequestError;
use crate::memory::{Memory, Reservation};
use crate::{arch, interrupt, native};

/// The statuses of `jitscope.h`.
pub(crate) const OK: u32 = 0;
const INVALID: u32 = 1;
const REFUSED: u32 = 10;
const DISCONNECTED: u32 = 11;

/// Each module holds its session's, so that it stays for as long as any code can call it.
pub(crate) struct Controller {
    service: OnceLock<Weak<dyn Service<Callback>>>,
    /// A forked child shares its parent's connection, and must keep off it.
    process: u32,
    /// One process may hold many sessions, so each has an entry point that names it.
    thunk: OnceCell<Memory>,
}

impl Controller {
    /// What linked code calls the entry point.
    pub(crate) const FUNCTION: &[u8] = b"jitscope_call_controller";

    pub(crate) fn new() -> Self {
        Self { service: OnceLock::new(), process: process::id(), thunk: OnceCell::new() }
    }

    pub(crate) fn connect(&self, service: Weak<dyn Service<Callback>>) {
        self.service.get_or_init(|| service);
    }

    pub(crate) fn request(&self, callback: Callback) -> Result<Reply, Error> {
        self.service.get().and_then(Weak::upgrade).ok_or(Error::Closed)?.request(callback)
    }

    /// The address of this session's [`Self::FUNCTION`]. `self` must not move afterwards.
    pub(crate) fn entry_point(&self) -> Result<ExecutorAddr, RequestError> {
        let thunk = self.thunk.get_or_try_init(|| {
            let (mut extents, mut contents) = (Segments::default(), Segments::default());
            let this = ptr::from_ref(self).expose_provenance() as u64;
            let code = arch::with_sixth_argument(call_controller as *const () as u64, this);
            extents[Segment::Code] = Extent { size: code.len() as u64, align: 16 };
            contents[Segment::Code] = code;
            Reservation::new(&extents, &[])?.fill(&contents)
        })?;
        Ok(thunk.range(Segment::Code).start)
    }

    /// The status, and the handler's answer or else a message.
    fn call(&self, name: &[u8], bytes: &[u8]) -> (u32, Vec<u8>) {
        let reply = if process::id() == self.process {
            self.request(Callback::Call {
                name: name.to_vec().into(),
                bytes: bytes.to_vec().into(),
            })
        } else {
            Err(Fault("a forked child cannot call the controller".into()).into())
        };
        match reply {
            Ok(Reply::Bytes(answer)) => (OK, answer.into_vec()),
            Ok(_) => (DISCONNECTED, b"the controller's reply does not fit the request".into()),
            Err(error @ (Error::Fault(_) | Error::Unsupported(_) | Error::TooLarge { .. })) => {
                (REFUSED, error.to_string().into())
            }
            Err(error) => (DISCONNECTED, error.to_string().into()),
        }
    }
}

/// `jitscope_call_controller`, as `jitscope.h` declares it, and with the thunk's argument.
unsafe extern "C" fn call_controller(
    name: *const c_char,
    data: *const u8,
    size: usize,
    result: Option<&mut *mut c_void>,
    result_size: Option<&mut usize>,
    controller: &Controller,
) -> u32 {
    // A loop around this function spends next to no time outside it.
    // SAFETY: nothing has been made yet.
    unsafe { interrupt::check() };
    let work = || {
        let (status, answer) = match (name.is_null(), data.is_null() && size > 0) {
            (true, _) => (INVALID, b"the argument `name` is NULL".into()),
            (_, true) => (INVALID, b"the argument `data` is NULL".into()),
            // SAFETY: the caller keeps to the header's contract.
            _ => unsafe {
                let bytes = if size == 0 { &[] } else { slice::from_raw_parts(data, size) };
                controller.call(CStr::from_ptr(name).to_bytes(), bytes)
            },
        };
        if let Some(result_size) = result_size {
            *result_size = answer.len();
        }
        let Some(result) = result else { return status };
        *result = copy_for_c(&answer);
        if result.is_null() { REFUSED } else { status }
    };
    interrupt::shielded(|| native::keeping_errno(work))
}

/// A copy from `malloc`, with a zero byte after it. Null if there is no memory.
fn copy_for_c(bytes: &[u8]) -> *mut c_void {
    // SAFETY: the new block has room for the bytes and the zero.
    unsafe {
        let copy = libc::malloc(bytes.len() + 1).cast::<u8>();
        if !copy.is_null() {
            copy.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            copy.add(bytes.len()).write(0);
        }
        copy.cast()
    }
}
