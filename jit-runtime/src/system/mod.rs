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
#[cfg(target_os = "linux")]
mod stacks;
#[cfg(target_os = "linux")]
mod symbol_table;
pub(crate) mod unwinder;

cfg_select! {
    all(target_os = "linux", target_pointer_width = "64") => {
        mod jit_symbols;
        mod interception;
        pub mod loaded_file;
        mod other_jits;

        pub(crate) use self::jit_symbols::jit_symbols;
        pub(crate) use self::interception::{intercept, keep_intercepting};
        pub(crate) use self::other_jits::*;
    }
    _ => {
        mod no_loader;

        pub(crate) use self::no_loader::*;
    }
}

use std::path::Path;
use std::{fs, io};

#[cfg(not(target_os = "linux"))]
pub(crate) use self::other::{OwnMemory, check_symbols, stacks};
#[cfg(target_os = "linux")]
pub(crate) use self::{linux::OwnMemory, self_check::check_symbols, stacks::stacks};
use crate::Address;

/// Where the threads are, as far as scanning their stacks can tell.
#[derive(Default)]
pub(crate) struct Stacks {
    /// For each thread, every address of code on its stack, innermost first.
    pub(crate) code_addresses: Vec<Vec<Address>>,
    /// Whether no thread is missing.
    pub(crate) is_complete: bool,
}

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
