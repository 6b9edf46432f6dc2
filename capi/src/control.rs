//! Dealing with code while it runs: answering its calls, interrupting it, and saying where it is.

use std::ffi::{c_char, c_int, c_void};

use ::jitscope::{ExecutorAddr, HandlerResult};

use crate::boundary::{self, Context, Result, guard, null, output};
use crate::registry::{jitscope_frame_callback, visit_frames};
use crate::session::{jitscope_session, with};
use crate::status::jitscope_status;

unsafe extern "C" {
    /// For linked code, to which its executor offers this function. It gives `size` bytes to the
    /// session's handler called `name`, and waits for the answer. Any thread may call it.
    ///
    /// `result` gets the answer, or after a failure the message, followed by a zero byte. The caller
    /// gives that to free. `result` and `result_size` may be NULL.
    pub fn jitscope_call_controller(
        name: *const c_char,
        data: *const c_void,
        size: usize,
        result: *mut *mut c_void,
        result_size: *mut usize,
    ) -> jitscope_status;
}

/// Where a handler puts its answer. If it puts none, the answer is empty.
pub struct jitscope_reply(HandlerResult);

/// Is given the bytes of a jitscope_call_controller. They and `reply` are valid only during the call.
pub type jitscope_handler = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        data: *const c_void,
        size: usize,
        reply: *mut jitscope_reply,
    ),
>;

/// Has `handler` answer when linked code calls jitscope_call_controller with `name`. It takes the
/// place of any earlier one. It runs on any thread, on several at once, and may use the session. Code
/// that it calls in another process runs on a new thread there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_on_call(
    session: *const jitscope_session,
    name: *const c_char,
    handler: jitscope_handler,
    context: *mut c_void,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            let (handler, context) = (handler.ok_or_else(|| null("handler"))?, Context(context));
            Ok(session.session.on_call(boundary::text(name, "name")?, move |_, bytes| {
                // Taken whole, since the pointer alone may not cross threads.
                let (context, mut reply) = (&context, jitscope_reply(Ok(Vec::new())));
                handler(context.0, bytes.as_ptr().cast(), bytes.len(), &raw mut reply);
                reply.0
            })?)
        })
    }
}

/// Answers with `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_reply_bytes(
    reply: *mut jitscope_reply,
    data: *const c_void,
    size: usize,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe { give(reply, || Ok(Ok(boundary::bytes(data, size, "data")?.to_vec()))) }
}

/// Makes the call fail with JITSCOPE_ERROR_REFUSED and `message`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_reply_error(
    reply: *mut jitscope_reply,
    message: *const c_char,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe { give(reply, || Ok(Err(boundary::path(message, "message")?.to_string_lossy().into()))) }
}

unsafe fn give(
    reply: *mut jitscope_reply,
    answer: impl FnOnce() -> Result<HandlerResult>,
) -> jitscope_status {
    guard(|| {
        // SAFETY: the header's contract.
        unsafe { reply.as_mut() }.ok_or_else(|| null("reply"))?.0 = answer()?;
        Ok(())
    })
}

/// Abandons the calls that are running in another process, and waits until they are over. Each fails
/// with JITSCOPE_ERROR_INTERRUPTED. `count`, which may be NULL, gets how many there were. Call it from
/// a thread, and not from a signal handler.
///
/// The session keeps its modules and their variables. The code is left as by longjmp: what it was
/// changing stays half changed, its destructors do not run, its own locks stay held, and threads that
/// it started go on. It is left only outside the C library or where that waits for the kernel, so
/// malloc and the standard streams still work. If a call comes to no such point in five seconds, this
/// fails, and the call goes on at least until the C library returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_interrupt(
    session: *const jitscope_session,
    count: *mut usize,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            let interrupted = session.session.interrupt()?;
            if !count.is_null() {
                count.write(interrupted);
            }
            Ok(())
        })
    }
}

/// As jitscope_symbolize, for an address in the executor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_symbolize(
    session: *const jitscope_session,
    address: u64,
    visit: jitscope_frame_callback,
    context: *mut c_void,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            let visit = visit.ok_or_else(|| null("visit"))?;
            visit_frames(session.session.symbolize(ExecutorAddr(address))?, visit, context);
            Ok(())
        })
    }
}

/// Gets the id of the executor's process, as its own machine and container know it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_process_id(
    session: *const jitscope_session,
    id: *mut c_int,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            output(id, "id")?.write(session.session.process_id()? as c_int);
            Ok(())
        })
    }
}
