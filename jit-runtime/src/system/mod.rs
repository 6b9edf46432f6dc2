//! Everything that needs an operating system, with the same names on all of them.
//!
//! The list, batching, merging and lookup need none. Where a system lacks what some other feature
//! needs, asking for that feature is an [`Error::Unsupported`](crate::Error::Unsupported).

#[cfg(target_os = "linux")]
pub(crate) mod linux;
#[cfg(not(target_os = "linux"))]
mod other;
#[cfg(target_os = "linux")]
mod self_check;
pub(crate) mod unwinder;

cfg_select! {
    all(target_os = "linux", target_pointer_width = "64") => {
        mod interception;
        mod loaded_file;

        pub(crate) use self::interception::{intercept, keep_intercepting};
    }
    _ => {
        pub(crate) fn intercept(_: unwinder::Oracle) -> bool {
            false
        }

        pub(crate) fn keep_intercepting() {}
    }
}

use std::path::Path;
use std::{fs, io};

#[cfg(not(target_os = "linux"))]
pub(crate) use self::other::{OwnMemory, check_symbols};
#[cfg(target_os = "linux")]
pub(crate) use self::{linux::OwnMemory, self_check::check_symbols};

type ForkHandler = Option<extern "C" fn()>;

/// Has every `fork` call the first before it copies the process, and the others afterwards.
#[cfg(unix)]
pub(crate) fn at_fork(before: ForkHandler, in_parent: ForkHandler, in_child: ForkHandler) {
    let [before, in_parent, in_child] =
        [before, in_parent, in_child].map(|handler| handler.map(|safe| safe as _));
    // SAFETY: the handlers are safe to call, and libc forgets them if this file is unloaded.
    unsafe { libc::pthread_atfork(before, in_parent, in_child) };
}

#[cfg(not(unix))]
pub(crate) fn at_fork(_: ForkHandler, _: ForkHandler, _: ForkHandler) {}

/// Makes a folder in the temporary one that only this user can read. On Windows that is so already.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    let folder = &mut fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(folder, 0o700);
    folder.create(path)
}
