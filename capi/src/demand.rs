//! Definitions on demand.

use std::ffi::{c_char, c_void};

use ::jitscope::{Definition, ExecutorAddr, Input};

use crate::boundary::{self, Context, Result, guard, null, to_c};
use crate::session::{jitscope_session, with};
use crate::status::jitscope_status;

/// Where a callback says what a name is. If it says nothing, the search goes on.
pub struct jitscope_answer(Definition);

/// Is asked for `name`. Both pointers are valid only during the call.
pub type jitscope_demand_callback = Option<
    unsafe extern "C" fn(context: *mut c_void, name: *const c_char, answer: *mut jitscope_answer),
>;

/// Has `callback` asked for each name that a link or a lookup needs and no module defines, before the
/// executor's process is searched. It runs on any thread, and may use the session.
///
/// An object that it answers with joins the module that asked, and has that link's options. A lazy
/// module asks for a function that it only calls at the first call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_on_demand(
    session: *const jitscope_session,
    space: *const c_char,
    callback: jitscope_demand_callback,
    context: *mut c_void,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            let (callback, context) = (callback.ok_or_else(|| null("callback"))?, Context(context));
            session.space(space)?.on_demand(move |name| {
                // Taken whole, since the pointer alone may not cross threads.
                let (context, mut answer) = (&context, jitscope_answer(Definition::Nothing));
                callback(context.0, to_c(name.as_bytes()).as_ptr(), &raw mut answer);
                Ok(answer.0)
            });
            Ok(())
        })
    }
}

/// Answers with an object file or a static archive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_answer_file(
    answer: *mut jitscope_answer,
    path: *const c_char,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe { give(answer, || Ok(Definition::Object(Input::open(boundary::path(path, "path")?)?))) }
}

/// Answers with an object or an archive that is in memory. `name` is for messages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_answer_bytes(
    answer: *mut jitscope_answer,
    name: *const c_char,
    data: *const c_void,
    size: usize,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        give(answer, || {
            let bytes = boundary::bytes(data, size, "data")?.to_vec();
            Ok(Definition::Object(Input::from_bytes(boundary::text(name, "name")?, bytes)?))
        })
    }
}

/// Answers with an address in the executor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_answer_address(
    answer: *mut jitscope_answer,
    address: u64,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe { give(answer, || Ok(Definition::Address(ExecutorAddr(address)))) }
}

unsafe fn give(
    answer: *mut jitscope_answer,
    definition: impl FnOnce() -> Result<Definition>,
) -> jitscope_status {
    guard(|| {
        // SAFETY: the header's contract.
        unsafe { answer.as_mut() }.ok_or_else(|| null("answer"))?.0 = definition()?;
        Ok(())
    })
}
