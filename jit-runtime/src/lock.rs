//! Taking this crate's locks, so that a forked child finds them free.
//!
//! A child has only the thread that forked, and would wait for ever for a lock that another held.
//! So each lock is taken behind a gate, which `fork` shuts while it copies the process.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::system;

static GATE: RwLock<()> = RwLock::new(());

thread_local! {
    /// With no destructor, it is there for a thread that forks as it ends.
    static SHUT: ManuallyDrop<Cell<Option<RwLockWriteGuard<'static, ()>>>> =
        const { ManuallyDrop::new(Cell::new(None)) };
}

pub(crate) struct Locked<'a, T> {
    value: MutexGuard<'a, T>,
    _gate: RwLockReadGuard<'static, ()>,
}

/// A thread takes one at a time, since a `fork` in between would keep it from the second.
///
/// Ignores poisoning, because handles must still drop during a panic. Of the caller's code, only a
/// tracing subscriber and the closure given to `use_descriptor` run under these locks.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> Locked<'_, T> {
    // Not a once-cell, which a fork can leave half set. Handlers that are there twice do no harm.
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.load(Ordering::Acquire) {
        system::at_fork(Some(shut_gate), Some(open_gate), Some(open_gate));
        IS_WATCHING.store(true, Ordering::Release);
    }
    let _gate = GATE.read().unwrap_or_else(PoisonError::into_inner);
    Locked { value: mutex.lock().unwrap_or_else(PoisonError::into_inner), _gate }
}

extern "C" fn shut_gate() {
    let shut_now = || GATE.write().unwrap_or_else(PoisonError::into_inner);
    SHUT.with(|shut| shut.set(Some(shut.take().unwrap_or_else(shut_now))));
}

extern "C" fn open_gate() {
    SHUT.with(|shut| shut.set(None));
}

impl<T> Deref for Locked<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Locked<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}
