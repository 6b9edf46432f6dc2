//! Why a profile cannot be taken.

use std::io;

use jitscope_debug_target::Pid;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "this system forbids sampling, since kernel.perf_event_paranoid is {0}; \
         allow it with `sudo sysctl kernel.perf_event_paranoid=2`"
    )]
    Paranoid(i32),
    #[error(
        "this container or sandbox forbids sampling; allow it with `docker run --cap-add PERFMON`, \
         or the like"
    )]
    Sandboxed,
    #[error("this kernel cannot sample: it has no perf_event_open")]
    Unsupported,
    #[error(
        "no more memory can be locked for samples; allow it with \
         `sudo sysctl kernel.perf_event_mlock_kb=65536`"
    )]
    Locked,
    #[error("cannot sample process {pid}: {cause}")]
    Process { pid: Pid, cause: io::Error },
    #[error(transparent)]
    Unreadable(#[from] jitscope_inspect::Error),
    #[error("cannot sample: {0}")]
    System(#[from] io::Error),
}

impl Error {
    /// For a failure to watch even this process.
    pub(crate) fn explain(error: io::Error) -> Self {
        let setting = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
        match (error.raw_os_error(), setting.ok().and_then(|it| it.trim().parse().ok())) {
            (Some(libc::EACCES | libc::EPERM), Some(level @ 3..)) => Self::Paranoid(level),
            (Some(libc::EACCES | libc::EPERM), _) | (Some(libc::ENOSYS), Some(_)) => Self::Sandboxed,
            (Some(libc::ENOSYS), None) => Self::Unsupported,
            _ => Self::System(error),
        }
    }
}
