//! The way into the process.
//!
//! `break main` is for the program that `jitscope run` runs, so this binary has no symbol of that
//! name: the linker leads the C runtime's call here instead. That leaves out Rust's own start-up.

use std::ffi::c_int;
use std::fs::File;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::process::{self, ExitCode};
use std::sync::atomic::Ordering;
use std::{env, panic};

use crate::run::{REEXEC_STATE, ReexecState};
use crate::service::WholeProcess;

/// Rust's status for a panic.
const PANIC: u8 = 101;

#[cfg_attr(not(test), unsafe(export_name = "__wrap_main"))]
#[cfg_attr(test, expect(dead_code, reason = "the test harness has its own"))]
extern "C" fn enter() -> c_int {
    let outcome =
        panic::catch_unwind(|| prepare().map_or_else(|it| crate::fail(&it), crate::dispatch));
    let code = outcome.unwrap_or(PANIC.into());
    // Unlike returning, this flushes standard output.
    #[expect(clippy::exit)]
    process::exit((0..=u8::MAX).find(|it| ExitCode::from(*it) == code).map_or(1, c_int::from))
}

#[cfg(test)]
#[unsafe(no_mangle)]
extern "C" fn __wrap_main(count: c_int, words: usize) -> c_int {
    unsafe extern "C" {
        safe fn __real_main(count: c_int, words: usize) -> c_int;
    }
    __real_main(count, words)
}

fn prepare() -> anyhow::Result<ReexecState> {
    // SAFETY: nothing has run yet, so there is one thread. The variables are the user's own.
    let (process, reexec) = unsafe {
        jitscope_executor::restart::settle()?;
        let was_ignored = libc::signal(libc::SIGPIPE, libc::SIG_IGN) == libc::SIG_IGN;
        crate::launch::INHERITED_NO_SIGPIPE.store(was_ignored, Ordering::Relaxed);
        let reexec = env::var(REEXEC_STATE).ok();
        env::remove_var(REEXEC_STATE);
        (WholeProcess::claim(), reexec)
    };
    crate::service::heed_sigchld();
    // A standard stream that is closed must not come to mean the next file that is opened.
    while let Ok(null) = File::options().read(true).write(true).open("/dev/null")
        && null.as_raw_fd() <= libc::STDERR_FILENO
    {
        let _ = null.into_raw_fd();
    }
    match reexec {
        Some(descriptor) => ReexecState::read(process.inherit(descriptor.parse()?)?.into()),
        None => Ok(ReexecState::default()),
    }
}
