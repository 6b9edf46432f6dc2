//! Threads that want the same name at once take turns, so that its callback is asked only once.

use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::{self, ThreadId};

use super::entry::{Name, NamespaceId};

type Key = (NamespaceId, Name);

#[derive(Default)]
pub(super) struct Turns {
    taken: Mutex<Vec<(ThreadId, Key)>>,
    ended: Condvar,
}

pub(super) struct Turn<'t>(&'t Turns, (ThreadId, Key));

impl Turns {
    /// Returns `None` to a thread that has this very turn already. One that has any other does not
    /// wait, since the thread that it would wait for could be waiting for it.
    pub(super) fn take(&self, key: Key) -> Option<Turn<'_>> {
        let turn = (thread::current().id(), key);
        let taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        if taken.contains(&turn) {
            return None;
        }
        let must_wait = |taken: &mut Vec<(ThreadId, Key)>| {
            taken.iter().any(|it| it.1 == turn.1) && taken.iter().all(|it| it.0 != turn.0)
        };
        let mut taken =
            self.ended.wait_while(taken, must_wait).unwrap_or_else(PoisonError::into_inner);
        taken.push(turn.clone());
        Some(Turn(self, turn))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.taken.lock().unwrap_or_else(PoisonError::into_inner).retain(|it| *it != self.1);
        self.0.ended.notify_all();
    }
}
