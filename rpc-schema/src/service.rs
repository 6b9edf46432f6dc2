//! One interface for the other side, whether it is across a connection or in this process.

use std::sync::Weak;

use crate::handshake::SUPPORTED;
use crate::{Callback, Error, Reply, Request};

/// Something that answers requests of type `R`, from any number of threads at once.
pub trait Service<R>: Send + Sync {
    /// Blocks until the answer is there.
    fn request(&self, request: R) -> Result<Reply, Error>;
}

/// An executor, as its controller sees it.
pub trait Executor: Service<Request> {
    /// Says where callbacks go. The controller owns the executor, so the way back is weak.
    fn set_controller(&self, controller: Weak<dyn Service<Callback>>);

    /// The version of the protocol that it speaks with this controller.
    fn version(&self) -> u32 {
        SUPPORTED.newest
    }

    /// Whether it is in this process, and serves each request on the thread that makes it.
    fn is_local(&self) -> bool {
        false
    }
}
