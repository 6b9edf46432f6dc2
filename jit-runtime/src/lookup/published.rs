//! A value that is read and replaced at the same time, with neither side waiting for the other.
//!
//! A reader counts itself in before it loads the pointer. So an old value can be freed once each
//! count has been seen at zero since its replacement. There are two counts so that this happens
//! even with readers coming all the time: new ones use one, while the other drains.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::{mem, ptr};

/// Meant for a static: it never frees its last value.
pub(super) struct Published<T> {
    /// Null, or from `Arc::into_raw`.
    current: AtomicPtr<T>,
    readers: [AtomicUsize; 2],
    /// Which count new readers use.
    side: AtomicUsize,
    retired: Mutex<Retired<T>>,
    _shares: PhantomData<Arc<T>>,
}

struct Retired<T> {
    /// Since these were replaced, neither count has been seen at zero.
    fresh: Vec<Arc<T>>,
    /// The count that new readers use has been.
    half_clear: Vec<Arc<T>>,
}

struct Reading<'a>(&'a AtomicUsize);

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        // It is zero already if this reader has forked.
        let _ = self.0.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
    }
}

impl<T> Published<T> {
    pub(super) const fn new() -> Self {
        Self {
            current: AtomicPtr::new(ptr::null_mut()),
            readers: [const { AtomicUsize::new(0) }; 2],
            side: AtomicUsize::new(0),
            retired: Mutex::new(Retired { fresh: Vec::new(), half_clear: Vec::new() }),
            _shares: PhantomData,
        }
    }

    pub(super) fn read<R>(&self, use_it: impl FnOnce(Option<&T>) -> R) -> R {
        let reading = Reading(&self.readers[self.side.load(SeqCst)]);
        reading.0.fetch_add(1, SeqCst);
        // SAFETY: whichever count this is in stays above zero, which keeps the value from being freed.
        use_it(unsafe { self.current.load(SeqCst).as_ref() })
    }

    pub(super) fn replace(&self, value: T) {
        let mut retired = self.retired.lock().unwrap_or_else(PoisonError::into_inner);
        let old = self.current.swap(Arc::into_raw(Arc::new(value)).cast_mut(), SeqCst);
        // SAFETY: it came from `into_raw`, and the swap hands it to nobody else.
        retired.fresh.extend((!old.is_null()).then(|| unsafe { Arc::from_raw(old) }));
        for _ in 0..2 {
            let draining = 1 - self.side.load(SeqCst);
            if self.readers[draining].load(SeqCst) == 0 {
                retired.half_clear = mem::take(&mut retired.fresh);
                self.side.store(draining, SeqCst);
            }
        }
    }

    /// For a forked child, in which the other threads' reads will never end.
    pub(super) fn forget_readers(&self) {
        self.readers.iter().for_each(|count| count.store(0, SeqCst));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_lives_while_it_is_read_and_no_longer() {
        let (published, [first, later]) = (Published::new(), [Arc::new(1), Arc::new(2)]);
        published.replace(Arc::clone(&first));
        published.read(|_| {
            (0..5).for_each(|_| published.replace(Arc::clone(&later)));
            assert_eq!(Arc::strong_count(&first), 2);
            assert_eq!(published.read(|value| value.map(|it| **it)), Some(2));
        });
        // Even with a newer reader still there.
        published.read(|_| published.replace(Arc::clone(&later)));
        assert_eq!(Arc::strong_count(&first), 1);
        published.replace(Arc::clone(&later));
        assert_eq!(Arc::strong_count(&later), 2);
    }
}
