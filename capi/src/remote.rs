//! An executor in another process: what it starts with, and signalling and debugging it. As with
//! links, the builder keeps its first error.

use std::ffi::{c_char, c_int, c_void};
use std::os::fd::{BorrowedFd, IntoRawFd};

use ::jitscope::{Process, Remote};

use crate::boundary::{self, Result, catch, from_handle, guard, into_handle, null, output};
use crate::session::jitscope_session;
use crate::status::{
    Failure, JITSCOPE_ERROR_DISCONNECTED, JITSCOPE_ERROR_FILE, JITSCOPE_ERROR_INVALID,
    JITSCOPE_ERROR_REFUSED, jitscope_status,
};

/// How to reach an executor. Mistakes in it are reported by jitscope_remote_connect.
pub struct jitscope_remote(Result<Remote>);

/// An executor's process. It may outlive the session, and does not keep the process alive.
pub struct jitscope_process(Process);

unsafe fn build(builder: *mut jitscope_remote, step: impl FnOnce(Remote) -> Result<Remote>) {
    // SAFETY: the header's contract.
    if let Some(jitscope_remote(state)) = unsafe { builder.as_mut() } {
        *state = std::mem::replace(state, Err(null("remote"))).and_then(|it| catch(|| step(it)));
    }
}

/// Starts with `executor`, spelt as for jitscope_session_connect. It never returns NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_remote_new(executor: *const c_char) -> *mut jitscope_remote {
    let invalid = |error| Failure::new(JITSCOPE_ERROR_INVALID, error);
    // SAFETY: the header's contract.
    let parse =
        || unsafe { boundary::text(executor, "executor") }?.parse::<Remote>().map_err(invalid);
    into_handle(jitscope_remote(catch(parse)))
}

/// Starts with a child process, made from the jitscope command at `binary`. It never returns NULL.
/// The child outlives a Ctrl-C that this process handles, but for jitscope_session_run_program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_remote_spawn(binary: *const c_char) -> *mut jitscope_remote {
    // SAFETY: the header's contract.
    into_handle(jitscope_remote(unsafe { boundary::path(binary, "binary") }.map(Remote::spawn)))
}

/// The key for TCP, instead of the default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_remote_key_file(
    remote: *mut jitscope_remote,
    path: *const c_char,
) {
    // SAFETY: the header's contract.
    unsafe { build(remote, |it| Ok(it.key_file(boundary::path(path, "path")?))) }
}

/// The executor's working directory, on its own machine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_remote_current_dir(
    remote: *mut jitscope_remote,
    path: *const c_char,
) {
    // SAFETY: the header's contract.
    unsafe { build(remote, |it| Ok(it.current_dir(boundary::path(path, "path")?))) }
}

/// Adds a variable to the executor's environment.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_remote_env(
    remote: *mut jitscope_remote,
    name: *const c_char,
    value: *const c_char,
) {
    // SAFETY: the header's contract.
    unsafe {
        build(remote, |it| {
            Ok(it.env(boundary::path(name, "name")?, boundary::path(value, "value")?))
        });
    }
}

/// Makes a copy of `descriptor` the program's standard input, output or error: `stream` 0, 1 or 2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_remote_stream(
    remote: *mut jitscope_remote,
    stream: u32,
    descriptor: c_int,
) {
    let redirect = |remote: Remote| {
        let invalid =
            || Failure::new(JITSCOPE_ERROR_INVALID, format!("descriptor {descriptor} is not open"));
        // SAFETY: it is not negative, and the copying fails if it is not open.
        let borrowed = (descriptor >= 0).then(|| unsafe { BorrowedFd::borrow_raw(descriptor) });
        let copy = borrowed.and_then(|it| it.try_clone_to_owned().ok()).ok_or_else(invalid)?;
        match stream {
            0 => Ok(remote.stdin(copy)),
            1 => Ok(remote.stdout(copy)),
            2 => Ok(remote.stderr(copy)),
            _ => Err(Failure::unknown("standard stream", stream)),
        }
    };
    // SAFETY: the header's contract.
    unsafe { build(remote, redirect) }
}

/// Keeps the program's standard output and error for jitscope_process_take_output. Of each, the first
/// `limit` bytes since it was last taken are kept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_remote_capture_output(
    remote: *mut jitscope_remote,
    limit: usize,
) {
    // SAFETY: the header's contract.
    unsafe { build(remote, |it| Ok(it.capture_output(limit))) }
}

/// Starts a session, and frees `remote` whether or not that succeeds. `process` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_remote_connect(
    remote: *mut jitscope_remote,
    session: *mut *mut jitscope_session,
    process: *mut *mut jitscope_process,
) -> jitscope_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let remote = from_handle(remote).ok_or_else(|| null("remote"))?.0?;
        let session = output(session, "session")?;
        let connected = remote.connect_process();
        let connected =
            connected.map_err(|error| Failure::new(JITSCOPE_ERROR_DISCONNECTED, error))?;
        session.write(jitscope_session::new(connected.0));
        if !process.is_null() {
            process.write(into_handle(jitscope_process(connected.1)));
        }
        Ok(())
    })
}

/// Frees a builder without connecting. It may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_remote_free(remote: *mut jitscope_remote) {
    // SAFETY: the header's contract.
    unsafe { boundary::free(remote) };
}

/// Sends the program a standard signal, such as SIGINT. Does nothing once it has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_process_signal(
    process: *const jitscope_process,
    signal: c_int,
) -> jitscope_status {
    guard(|| {
        // SAFETY: the header's contract.
        unsafe { process.as_ref() }.ok_or_else(|| null("process"))?.0.signal(signal);
        Ok(())
    })
}

/// What a program has written. A zero byte follows each stream, and is not counted in its size.
#[repr(C)]
pub struct jitscope_output {
    /// Its standard output.
    pub out: *const c_char,
    /// The size of that.
    pub out_size: usize,
    /// Its standard error, with any crash report.
    pub err: *const c_char,
    /// The size of that.
    pub err_size: usize,
    /// How many bytes of the two came after their limit, and were not kept.
    pub dropped: u64,
}

/// Is given output, which is valid only during the call.
pub type jitscope_output_callback =
    Option<unsafe extern "C" fn(context: *mut c_void, output: *const jitscope_output)>;

/// Gives `take` what the program has written since this was last called. After a call, that includes
/// all the call's output. It needs jitscope_remote_capture_output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_process_take_output(
    process: *const jitscope_process,
    take: jitscope_output_callback,
    context: *mut c_void,
) -> jitscope_status {
    let uncaptured = || {
        Failure::new(
            JITSCOPE_ERROR_REFUSED,
            "call jitscope_remote_capture_output before connecting",
        )
    };
    // SAFETY: the header's contract; the bytes outlive the callback.
    guard(|| unsafe {
        let (process, take) =
            (process.as_ref().ok_or_else(|| null("process"))?, take.ok_or_else(|| null("take"))?);
        let mut taken = process.0.take_output().ok_or_else(uncaptured)?;
        let [(out, out_size), (err, err_size)] =
            [&mut taken.stdout, &mut taken.stderr].map(|bytes| {
                bytes.push(0);
                (bytes.as_ptr().cast(), bytes.len() - 1)
            });
        take(context, &jitscope_output { out, out_size, err, err_size, dropped: taken.dropped });
        Ok(())
    })
}

/// How the process ended, as a shell would report it; or -1 if it is not known to have.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_process_status(process: *const jitscope_process) -> c_int {
    // SAFETY: the header's contract.
    let ended = unsafe { process.as_ref() }.and_then(|process| process.0.termination());
    ended.map_or(-1, |ended| ended.status().into())
}

/// Fails if output that is relayed from the executor could not be written, which its program has no
/// way to notice. The answer is final once the session has been freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_process_check_output(
    process: *const jitscope_process,
) -> jitscope_status {
    guard(|| {
        // SAFETY: the header's contract.
        let process = unsafe { process.as_ref() }.ok_or_else(|| null("process"))?;
        process.0.check_output().map_err(|error| Failure::new(JITSCOPE_ERROR_FILE, error))
    })
}

/// Stops the executor, and stores in `sockets` two connections to a debug server for it, which the
/// caller closes. This works once in a session, and for every executor but a spawned one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_process_debug(
    process: *const jitscope_process,
    sockets: *mut c_int,
) -> jitscope_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let sockets = output(sockets.cast::<[c_int; 2]>(), "sockets")?;
        let streams = process.as_ref().ok_or_else(|| null("process"))?.0.debug();
        let streams = streams.map_err(|error| Failure::new(JITSCOPE_ERROR_REFUSED, error))?;
        sockets.write(streams.map(IntoRawFd::into_raw_fd));
        Ok(())
    })
}

/// Frees the handle, which may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_process_free(process: *mut jitscope_process) {
    // SAFETY: the header's contract.
    unsafe { boundary::free(process) };
}

/// From now on, a crash of this process is reported on standard error by the jitscope command at
/// `binary`. This replaces the handlers of the signals that a crash raises.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_report_crashes(binary: *const c_char) -> jitscope_status {
    guard(|| {
        // SAFETY: the header's contract.
        let reporting = ::jitscope::report_crashes(unsafe { boundary::path(binary, "binary") }?);
        reporting.map_err(|error| match error.kind() {
            std::io::ErrorKind::AlreadyExists => Failure::new(JITSCOPE_ERROR_REFUSED, error),
            _ => Failure::new(JITSCOPE_ERROR_FILE, error),
        })
    })
}
