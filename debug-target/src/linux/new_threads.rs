//! New threads and processes. Either the newcomer's first stop or its parent's event can come first.

use std::rc::Rc;

use super::inferior::{Inferior, Phase};
use super::space::Space;
use crate::error::Result;
use crate::event::{Motion, Policy, Reason, ThreadOptions};
use crate::ids::{Address, Pid, ThreadId, Tid};
use crate::procfs;
use crate::sys::ptrace;

impl Inferior {
    /// Adds a thread, if it is new. Where the client may want to hear of it from its parent, which
    /// only the parent's event can tell, it is held until then.
    pub(super) fn add_new_thread(&mut self, tid: Tid, policy: &Policy) {
        if self.threads.contains_key(&tid) {
            return;
        }
        self.add_thread(tid, None);
        if !self.threads.values().any(|thread| thread.options.clones) {
            self.release(tid, policy);
        } else if let Ok(thread) = self.thread(tid) {
            thread.is_unannounced = true;
        }
    }

    /// Lets a new thread run with the others.
    fn release(&mut self, tid: Tid, policy: &Policy) {
        let others_run = self.threads.values().any(|thread| thread.motion.is_some());
        let runs = self.is_live() && (others_run || policy.non_stop);
        let Ok(thread) = self.thread(tid) else { return };
        (thread.is_unannounced, thread.motion) = (false, runs.then_some(Motion::Continue));
        if runs && policy.thread_events {
            self.queue(tid, Reason::ThreadCreated);
        }
    }

    /// For a client that has gone.
    pub(super) fn forget_thread_options(&mut self, policy: &Policy) {
        self.events.retain(|event| !matches!(event.reason, Reason::Cloned(_)));
        self.threads.values_mut().for_each(|thread| thread.options = ThreadOptions::default());
        let held = self.threads.values().filter(|thread| thread.is_unannounced);
        for tid in held.map(|thread| thread.id.tid).collect::<Vec<_>>() {
            self.release(tid, policy);
        }
    }

    /// A thread has made another, or a process, which is returned. `event` is a `PTRACE_EVENT_*`.
    pub(super) fn cloned(&mut self, tid: Tid, event: i32, policy: &Policy) -> Result<Option<Self>> {
        let new = Tid(ptrace::event_message(tid)?);
        if procfs::has_thread(ThreadId { pid: self.pid(), tid: new }) {
            return self.made_thread(tid, new, policy).map(|()| None);
        }
        let is_vfork = event == libc::PTRACE_EVENT_VFORK;
        let shares_memory = self.is_sharing_memory(tid).unwrap_or(is_vfork);
        let is_quiet = event == libc::PTRACE_EVENT_CLONE;
        if shares_memory && !is_vfork || is_quiet && policy.quiet_clones_are_threads {
            // A thread that has come and gone already looks like this too.
            if procfs::path(new, "").exists() {
                self.made_thread(tid, new, policy)?;
                self.thread(new)?.is_foreign = true;
                if !shares_memory {
                    // Nothing could take a breakpoint out of its copy later.
                    self.space.borrow().clean_copy(&Space::open(new)?);
                }
            }
            return Ok(None);
        }
        let pid = Pid(new.0);
        let mut child = Self::new(pid, Phase::Unannounced, Rc::clone(&self.waits))?;
        child.attached = self.attached;
        child.borrows_space = shares_memory;
        if child.borrows_space {
            child.space = Rc::clone(&self.space);
        } else {
            self.space.borrow().clean_copy(&child.space.borrow());
        }
        self.queue(tid, if is_vfork { Reason::Vfork(pid) } else { Reason::Fork(pid) });
        Ok(Some(child))
    }

    fn made_thread(&mut self, parent: Tid, new: Tid, policy: &Policy) -> Result<()> {
        self.add_new_thread(new, policy);
        match (self.thread(new)?.is_unannounced, self.thread(parent)?.options.clones) {
            (true, true) => self.queue(parent, Reason::Cloned(new)),
            (true, false) => self.release(new, policy),
            (false, _) => {}
        }
        Ok(())
    }

    /// Whether the `clone` that a thread is in has `CLONE_VM`. `None` for another system call.
    fn is_sharing_memory(&mut self, tid: Tid) -> Option<bool> {
        let general = self.general(tid).ok()?;
        let flags = match general.syscall().cast_signed() {
            libc::SYS_clone => general.argument(0),
            libc::SYS_clone3 => self.read_pointer(Address(general.argument(0))).ok()?.0,
            _ => return None,
        };
        Some(flags & libc::CLONE_VM as u64 != 0)
    }
}
