//! Running the user's command with a tracer beside it.
//!
//! Each function here must be called while this process has one thread.

use std::ffi::OsString;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering};

use jitscope_debug_target::{Exit, Pid};
use rustix::process::{self, PTracer, PidfdFlags, Resource, Rlimit, Signal, WaitOptions};

use crate::console::tell;
use crate::forward;

/// Whether this process was started with SIGPIPE ignored. `Command` would give it its default.
pub(crate) static INHERITED_NO_SIGPIPE: AtomicBool = AtomicBool::new(false);

/// Returns the child's id in the parent, and `None` in the child.
fn fork() -> io::Result<Option<process::Pid>> {
    // SAFETY: there is one thread, so the child inherits no lock that is held.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        child => Ok(process::Pid::from_raw(child)),
    }
}

fn end(status: u8) -> ! {
    // SAFETY: this takes no pointer, and does not return.
    unsafe { libc::_exit(status.into()) }
}

/// Becomes the command. If it cannot, it says why and returns the status that a shell would give.
pub(crate) fn execute(command: &[OsString]) -> u8 {
    crate::service::restore_sigchld();
    let Some((program, arguments)) = command.split_first() else { return crate::FAILURE };
    let mut command = Command::new(program);
    if INHERITED_NO_SIGPIPE.load(Ordering::Relaxed) {
        let ignore = || {
            // SAFETY: ignoring a signal runs no code here.
            unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
            Ok(())
        };
        // SAFETY: `exec` does not fork.
        unsafe { command.pre_exec(ignore) };
    }
    let error = command.args(arguments).exec();
    tell(format_args!("error: cannot run {}: {error}", program.display()));
    if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
}

/// A process that adopts orphans, as a container's first does, would have the tracer as its child, and
/// might wait for it. So that one stays behind as the command's parent, and returns how that has ended.
pub(crate) fn stay_behind_if_reaper() -> io::Result<Option<Exit>> {
    if !process::getpid().is_init() && process::child_subreaper()?.is_none() {
        return Ok(None);
    }
    let Some(child) = fork()? else { return Ok(None) };
    let handle = process::pidfd_open(child, PidfdFlags::empty())?;
    forward::signals(move |forward::Caught { signal, from_terminal }| {
        if let Some(signal) = Signal::from_named_raw(signal).filter(|_| !from_terminal) {
            let _ = process::pidfd_send_signal(&handle, signal);
        }
    })?;
    loop {
        let ended = rustix::io::retry_on_intr(|| process::wait(WaitOptions::empty()))?;
        if let Some((_, status)) = ended.filter(|&(pid, _)| pid == child) {
            return Ok(Some(Exit::from_status(status.as_raw())));
        }
    }
}

/// Runs `tracer` in a process that is no child of this one, with no descriptor but standard error and out
/// of the terminal's reach. Returns once that has dropped its second argument.
pub(crate) fn start_tracer(tracer: impl FnOnce(Pid, PipeWriter)) -> io::Result<()> {
    let (traced, (mut until_ready, ready)) = (Pid(std::process::id().cast_signed()), io::pipe()?);
    // Under Yama, only an ancestor may trace without leave. Elsewhere this fails.
    let _ = process::set_ptracer(PTracer::Any);
    let Some(child) = fork()? else {
        if process::setsid().is_ok() && matches!(fork(), Ok(None)) {
            let kept = ready.as_raw_fd();
            // SAFETY: this process never returns to the owners of the descriptors that it closes.
            unsafe {
                libc::syscall(libc::SYS_close_range, 3, kept - 1, 0);
                libc::syscall(libc::SYS_close_range, kept + 1, u32::MAX, 0);
                libc::dup2(libc::STDERR_FILENO, libc::STDIN_FILENO);
                libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
            }
            tracer(traced, ready);
        }
        end(0)
    };
    drop(ready);
    process::waitpid(Some(child), WaitOptions::empty())?;
    until_ready.read_to_end(&mut Vec::new())?;
    let _ = process::set_ptracer(PTracer::None);
    Ok(())
}

/// A child that has yet to execute its command. It ends if this is dropped first.
pub(crate) struct Waiting {
    pub(crate) pid: Pid,
    channel: UnixStream,
}

impl Waiting {
    pub(crate) fn new(command: &[OsString]) -> io::Result<Self> {
        let (channel, mut theirs) = UnixStream::pair()?;
        let Some(child) = fork()? else {
            drop(channel);
            let status = theirs.read_exact(&mut [0]).map_or(crate::FAILURE, |()| execute(command));
            let _ = theirs.write_all(&[status]);
            end(status)
        };
        Ok(Self { pid: Pid(child.as_raw_pid()), channel })
    }

    /// Says whether the command could be executed.
    pub(crate) fn release(mut self) -> io::Result<bool> {
        self.channel.write_all(&[0])?;
        Ok(rustix::io::retry_on_intr(|| rustix::io::read(&self.channel, &mut [0]))? == 0)
    }
}

/// Ends this process as a child has ended, so that a shell sees the same.
pub(crate) fn end_as(exit: Exit) -> ExitCode {
    let signal = match exit {
        Exit::Code(code) => return code.into(),
        Exit::Signal(signal) | Exit::CoreDump(signal) => signal.0,
    };
    // A core of ours would replace the child's.
    let _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // SAFETY: the default action runs no code here.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    (128 + signal as u8).into()
}
