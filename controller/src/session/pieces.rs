//! Moving a buffer of any size, in pieces between which other threads' requests get a turn.

use std::sync::{Mutex, PoisonError};
use std::thread;

use jitscope_rpc_schema::ExecutorAddr;

use crate::error::Result;
use crate::lock;

/// The most bytes of a buffer that one request carries.
pub(super) const PIECE: usize = 4 << 20;

/// One piece is copied while another is on its way. With more, the allocator gives the memory of
/// each back to the kernel, and that costs more than they gain.
const IN_FLIGHT: usize = 2;

/// Has `transfer` move each of `pieces`, which lie side by side from `start` on. The first failure
/// stops those that have not begun.
pub(super) fn transfer<P>(
    start: ExecutorAddr,
    pieces: impl ExactSizeIterator<Item = P> + Send,
    transfer: impl Fn(ExecutorAddr, P) -> Result<()> + Sync,
) -> Result<()> {
    let helpers = pieces.len().min(IN_FLIGHT).saturating_sub(1);
    let queue = Mutex::new(Ok(pieces.enumerate()));
    let next = || lock(&queue).as_mut().ok()?.next();
    let work = || {
        while let Some((index, piece)) = next() {
            if let Err(error) = transfer(start.offset((index * PIECE) as u64), piece)
                && let queue @ Ok(_) = &mut *lock(&queue)
            {
                *queue = Err(error);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..helpers {
            // Without a helper it only takes longer.
            let _ = thread::Builder::new().name("jitscope-pieces".into()).spawn_scoped(scope, work);
        }
        work();
    });
    queue.into_inner().unwrap_or_else(PoisonError::into_inner).map(drop)
}
