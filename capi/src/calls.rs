//! Running a session's code: calls of any signature, memory for their arguments, and `main`.

use std::ffi::{c_char, c_int, c_void};
use std::path::Path;

use ::jitscope::{Argument, ExecutorAddr, Returned};

use crate::boundary::{self, Result, from_handle, null, output};
use crate::link::jitscope_link;
use crate::registry::jitscope_auto_register;
use crate::session::{for_session, jitscope_session, with};
use crate::status::{Failure, jitscope_status};

/// Which field of a jitscope_value an argument is in.
pub type jitscope_value_kind = u32;
/// An integer or a pointer.
pub const JITSCOPE_VALUE_INTEGER: jitscope_value_kind = 0;
/// A double. The `...` of a variadic function takes no float.
pub const JITSCOPE_VALUE_DOUBLE: jitscope_value_kind = 1;
/// A float.
pub const JITSCOPE_VALUE_FLOAT: jitscope_value_kind = 2;

/// An argument or a result.
#[repr(C)]
pub struct jitscope_value {
    /// Which of the others counts.
    pub kind: jitscope_value_kind,
    /// For JITSCOPE_VALUE_FLOAT.
    pub f32: f32,
    /// For JITSCOPE_VALUE_DOUBLE.
    pub f64: f64,
    /// For JITSCOPE_VALUE_INTEGER.
    pub integer: u64,
}

impl jitscope_value {
    fn argument(&self) -> Result<Argument> {
        match self.kind {
            JITSCOPE_VALUE_INTEGER => Ok(self.integer.into()),
            JITSCOPE_VALUE_DOUBLE => Ok(self.f64.into()),
            JITSCOPE_VALUE_FLOAT => Ok(self.f32.into()),
            kind => Err(Failure::unknown("jitscope_value_kind", kind)),
        }
    }
}

unsafe fn convert(arguments: *const jitscope_value, count: usize) -> Result<Vec<Argument>> {
    // SAFETY: the header's contract.
    let arguments = unsafe { boundary::array(arguments, count, "arguments") }?;
    arguments.iter().map(jitscope_value::argument).collect()
}

unsafe fn store(returned: Returned, result: *mut jitscope_value) {
    if !result.is_null() {
        let (f32, f64, integer) = (returned.f32(), returned.f64(), returned.integer());
        // SAFETY: the header's contract.
        unsafe { result.write(jitscope_value { kind: JITSCOPE_VALUE_INTEGER, f32, f64, integer }) };
    }
}

/// Calls a function with up to 256 arguments of any kind. `result`, which may be NULL, gets every
/// field filled in: read the one of the function's type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_invoke(
    session: *const jitscope_session,
    function: u64,
    arguments: *const jitscope_value,
    count: usize,
    result: *mut jitscope_value,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            let arguments = convert(arguments, count)?;
            store(session.session.invoke(ExecutorAddr(function), &arguments)?, result);
            Ok(())
        })
    }
}

/// Links a module, calls its `function` as jitscope_session_invoke does, and unloads it, all in two
/// round trips. It frees `link`, which cannot be lazy, replaceable, deferred, interposing or a program.
/// The module can use the names of `space`, and adds none. It is unloaded even if the call fails, so
/// the result must not point into it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_evaluate(
    session: *const jitscope_session,
    space: *const c_char,
    link: *mut jitscope_link,
    when: jitscope_auto_register,
    function: *const c_char,
    arguments: *const jitscope_value,
    count: usize,
    result: *mut jitscope_value,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        let link = from_handle(link);
        with(session, |session| {
            let link = link.ok_or_else(|| null("link"))?.0?.auto_register(for_session(when)?);
            let (function, arguments) =
                (boundary::text(function, "function")?, convert(arguments, count)?);
            store(session.space(space)?.evaluate(link, function, &arguments)?, result);
            Ok(())
        })
    }
}

/// Gets `size` bytes in the executor: a copy of `data`, or zeroes if that is NULL. They take whole
/// pages, and stay until jitscope_session_deallocate or the end of the session.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_allocate(
    session: *const jitscope_session,
    data: *const c_void,
    size: usize,
    address: *mut u64,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            let address = output(address, "address")?;
            let block = match data.is_null() {
                true => session.session.allocate(size),
                false => session.session.allocate_copy(boundary::bytes(data, size, "data")?),
            };
            address.write(block?.0);
            Ok(())
        })
    }
}

/// Gives back what jitscope_session_allocate gave.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_deallocate(
    session: *const jitscope_session,
    address: u64,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe { with(session, |session| Ok(session.session.free(ExecutorAddr(address))?)) }
}

/// Runs the constructors that links deferred, in the order that they would have had in one link.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_initialize(
    session: *const jitscope_session,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe { with(session, |session| Ok(session.session.initialize()?)) }
}

/// Runs deferred constructors and then `main`, with these arguments as its argv. `status` gets what
/// it returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_run_main(
    session: *const jitscope_session,
    main: u64,
    arguments: *const *const c_char,
    count: usize,
    status: *mut c_int,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            let status = output(status, "status")?;
            status.write(session.session.run_main(ExecutorAddr(main), &argv(arguments, count)?)?);
            Ok(())
        })
    }
}

/// As jitscope_session_run_main, but the executor's process then exits as a C program's does.
/// `status` gets what a shell would report. In this process, the call returns only on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_run_program(
    session: *const jitscope_session,
    main: u64,
    arguments: *const *const c_char,
    count: usize,
    status: *mut c_int,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            let status = output(status, "status")?;
            let ended =
                session.session.run_program(ExecutorAddr(main), &argv(arguments, count)?)?;
            status.write(ended.status().into());
            Ok(())
        })
    }
}

unsafe fn argv<'a>(arguments: *const *const c_char, count: usize) -> Result<Vec<&'a Path>> {
    // SAFETY: the header's contract.
    unsafe {
        let arguments = boundary::array(arguments, count, "arguments")?;
        arguments.iter().map(|&argument| boundary::path(argument, "arguments")).collect()
    }
}
