//! Telling a program's threads from the others in its process.

use std::ffi::OsString;
use std::time::Duration;
use std::{fs, thread};

/// The threads that were there before any code was linked, such as an emulator's own.
pub(crate) struct ExistingThreads(Vec<OsString>);

fn tasks() -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir("/proc/self/task").into_iter().flatten().flatten()
}

impl ExistingThreads {
    pub(crate) fn now() -> Self {
        Self(tasks().map(|task| task.file_name()).collect())
    }

    /// After `pthread_exit` in `main`, a program lasts as long as its other threads. glibc's count
    /// of them includes the executor's own, and no event marks the end of a thread we did not start.
    pub(crate) fn await_other_threads(&self) {
        let this = fs::read_link("/proc/thread-self").unwrap_or_default();
        let is_programs = |task: fs::DirEntry| {
            let (id, name) = (task.file_name(), fs::read(task.path().join("comm")));
            !this.ends_with(&id)
                && !self.0.contains(&id)
                && name.is_ok_and(|name| !name.starts_with(b"jitscope-"))
        };
        while tasks().any(is_programs) {
            thread::sleep(Duration::from_millis(5));
        }
    }
}
