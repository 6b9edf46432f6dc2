//! The one place that waits for children.
//!
//! `waitpid(-1)` hands over any thread's status, once. Were each inferior to wait for itself, it
//! would have to put back what it took from the others. So every status is drained here and filed
//! under its process, in order, and an inferior reads only its own queue.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};

use crate::ids::{Pid, ThreadId, Tid};
use crate::procfs;
use crate::sys::ptrace::{self, Restart};
use crate::sys::signals::{self, Status};

#[derive(Default)]
pub struct Waits(RefCell<Queues>);

#[derive(Default)]
struct Queues {
    owners: HashMap<Tid, Pid>,
    statuses: HashMap<Pid, VecDeque<(Tid, Status)>>,
}

impl Waits {
    /// Files every status that the kernel has.
    pub fn drain(&self) {
        while let Some((tid, status)) = signals::wait(false) {
            self.file(tid, status);
        }
    }

    /// Keeps this thread's statuses under this process, with any that were filed under another.
    pub fn watch(&self, thread: ThreadId) {
        let mut queues = self.0.borrow_mut();
        let former = queues.owners.insert(thread.tid, thread.pid).filter(|&pid| pid != thread.pid);
        let mut its = VecDeque::new();
        if let Some(pid) = former
            && let Some(filed) = queues.statuses.remove(&pid)
        {
            let others;
            (its, others) = filed.into_iter().partition(|(tid, _)| *tid == thread.tid);
            if pid.leader() != thread.tid {
                queues.statuses.insert(pid, others);
            }
        }
        queues.statuses.entry(thread.pid).or_default().extend(its);
    }

    /// For a thread id that went away without a status, as one does in `exec`.
    pub(super) fn forget_thread(&self, tid: Tid) {
        self.0.borrow_mut().owners.remove(&tid);
    }

    pub fn forget(&self, pid: Pid) {
        let mut queues = self.0.borrow_mut();
        queues.owners.retain(|_, owner| *owner != pid);
        queues.statuses.remove(&pid);
    }

    /// The oldest status of any thread of one process.
    pub fn take(&self, pid: Pid) -> Option<(Tid, Status)> {
        self.0.borrow_mut().statuses.get_mut(&pid)?.pop_front()
    }

    /// Waits for one thread's next stop, filing other threads' statuses as usual. If the thread
    /// ends instead, that is filed too.
    pub(super) fn next_of(&self, wanted: Tid) -> Option<Status> {
        loop {
            let (tid, status) = signals::wait(true)?;
            let ends = matches!(status, Status::Ended(_) | Status::Event(libc::PTRACE_EVENT_EXIT));
            if tid == wanted && !ends {
                return Some(status);
            }
            self.file(tid, status);
            if tid == wanted {
                return None;
            }
        }
    }

    fn file(&self, tid: Tid, status: Status) {
        let mut queues = self.0.borrow_mut();
        let owner = match status {
            Status::Ended(_) => queues.owners.remove(&tid),
            // A new thread or process can stop before its parent has said that it exists.
            _ => (queues.owners.get(&tid).copied())
                .or_else(|| procfs::Status::read(tid).ok()?.process())
                .inspect(|&pid| _ = queues.owners.insert(tid, pid)),
        };
        let Some(pid) = owner else { return };
        if status == Status::Event(libc::PTRACE_EVENT_EXIT) && !queues.statuses.contains_key(&pid) {
            // Nobody will come for a process that is killed before it is announced.
            let _ = ptrace::restart(tid, Restart::Continue, None);
        } else if queues.statuses.contains_key(&pid) || !matches!(status, Status::Ended(_)) {
            queues.statuses.entry(pid).or_default().push_back((tid, status));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::signal::Signal;

    #[test]
    fn reading_one_process_leaves_the_others_statuses_in_order() {
        let waits = Waits::default();
        let threads = [(10, 10), (10, 11), (20, 20)];
        for (pid, tid) in threads {
            waits.watch(ThreadId { pid: Pid(pid), tid: Tid(tid) });
        }
        let signal = |tid, number| (Tid(tid), Status::Signal(Signal(number)));
        for (tid, status) in [signal(11, 1), signal(20, 2), signal(10, 3), signal(20, 4)] {
            waits.file(tid, status);
        }
        let all = |pid| std::iter::from_fn(|| waits.take(Pid(pid))).collect::<Vec<_>>();
        assert_eq!(all(20), [signal(20, 2), signal(20, 4)]);
        assert_eq!(all(10), [signal(11, 1), signal(10, 3)]);
    }
}
