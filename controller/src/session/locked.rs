//! The lock around a session's state, which a link lets go of while it waits for the executor.

use std::mem;
use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use jitscope_rpc_schema::ModuleId;

use super::state::SessionState;
use crate::lock;

pub(super) struct StateLock {
    state: Mutex<SessionState>,
    /// A link has let go of its claims.
    released: Condvar,
}

pub(super) struct Locked<'s> {
    home: &'s StateLock,
    /// Absent only within this type's methods.
    guard: Option<MutexGuard<'s, SessionState>>,
}

impl StateLock {
    pub(super) fn new(state: SessionState) -> Self {
        Self { state: Mutex::new(state), released: Condvar::new() }
    }

    pub(super) fn lock(&self) -> Locked<'_> {
        Locked { home: self, guard: Some(lock(&self.state)) }
    }
}

impl Locked<'_> {
    /// Lets other threads have the state during `work`, and then ends the claims of `module`.
    pub(super) fn unlocked<T>(&mut self, module: ModuleId, work: impl FnOnce() -> T) -> T {
        let attempt = mem::take(&mut self.attempt);
        self.guard = None;
        let result = work();
        self.guard = Some(lock(&self.home.state));
        self.attempt = attempt;
        self.claims.release(module);
        self.home.released.notify_all();
        result
    }

    /// Lets other threads have the state until none of `modules` is being linked. That runs none of
    /// the linked code, so it cannot depend on this thread.
    pub(super) fn await_links(&mut self, modules: &[ModuleId]) {
        let is_linking =
            |state: &mut SessionState| state.claims.holders().any(|it| modules.contains(&it));
        self.guard = self.guard.take().map(|guard| {
            self.home.released.wait_while(guard, is_linking).unwrap_or_else(PoisonError::into_inner)
        });
    }
}

impl Deref for Locked<'_> {
    type Target = SessionState;

    fn deref(&self) -> &SessionState {
        self.guard.as_ref().expect("every method ends with the lock held")
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut SessionState {
        self.guard.as_mut().expect("every method ends with the lock held")
    }
}
