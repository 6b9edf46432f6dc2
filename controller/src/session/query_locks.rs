//! Threads that want the same name at once take turns, so that its callback is asked only once.

use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::{self, ThreadId};

use super::symbol::{Name, NamespaceId};
use crate::lock;

type Key = (NamespaceId, Name);

#[derive(Default)]
pub(super) struct QueryLocks {
    taken: Mutex<Vec<(ThreadId, Key)>>,
    ended: Condvar,
}

pub(super) struct QueryGuard<'t>(&'t QueryLocks, (ThreadId, Key));

impl QueryLocks {
    /// Returns `None` to a thread that holds this lock already. One that holds any other does not
    /// wait, since the thread that it would wait for could be waiting for it.
    pub(super) fn take(&self, key: Key) -> Option<QueryGuard<'_>> {
        let holder = (thread::current().id(), key);
        let taken = lock(&self.taken);
        if taken.contains(&holder) {
            return None;
        }
        let must_wait = |taken: &mut Vec<(ThreadId, Key)>| {
            taken.iter().any(|it| it.1 == holder.1) && taken.iter().all(|it| it.0 != holder.0)
        };
        let mut taken =
            self.ended.wait_while(taken, must_wait).unwrap_or_else(PoisonError::into_inner);
        taken.push(holder.clone());
        Some(QueryGuard(self, holder))
    }
}

impl Drop for QueryGuard<'_> {
    fn drop(&mut self) {
        lock(&self.0.taken).retain(|it| *it != self.1);
        self.0.ended.notify_all();
    }
}
