//! The way to the executor: requests with the replies that belong to them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use jitscope_linker::names::printable;
use jitscope_rpc_schema::{Executor, ExecutorAddr, Prepared, Registry, Reply, Request, Returned};

use crate::error::{Result, SessionError};

pub(super) struct Channel {
    executor: Arc<dyn Executor>,
    round_trips: AtomicU64,
}

impl Channel {
    pub(super) fn new(executor: Arc<dyn Executor>) -> Self {
        Self { executor, round_trips: AtomicU64::new(0) }
    }

    pub(super) fn ask<T: Answer>(&self, request: Request) -> Result<T> {
        self.round_trips.fetch_add(1, Ordering::Relaxed);
        let reply = self.executor.request(request).map_err(SessionError::Executor)?;
        if let Reply::NeedsRestart { reason, missing } = reply {
            return Err(SessionError::NeedsRestart { reason, missing }.into());
        }
        Ok(T::from_reply(reply).ok_or(SessionError::Reply)?)
    }

    /// Finds a symbol of the executor's process.
    pub(super) fn lookup(&self, name: &[u8]) -> Result<ExecutorAddr> {
        let found: Option<_> = self.ask(Request::Lookup(name.to_vec().into()))?;
        Ok(found.ok_or_else(|| SessionError::NoSymbol(printable(name)))?)
    }

    /// Gives up a reservation. A commit that was refused leaves none, which does no harm.
    pub(super) fn abandon(&self, prepared: &Prepared) {
        let _ = self.ask::<()>(Request::Abandon(prepared.allocation));
    }

    pub(super) fn round_trips(&self) -> u64 {
        self.round_trips.load(Ordering::Relaxed)
    }
}

/// The payload of one kind of [`Reply`].
pub(super) trait Answer: Sized {
    fn from_reply(reply: Reply) -> Option<Self>;
}

macro_rules! answers {
    ($($type:ty: $pattern:pat => $value:expr;)*) => {$(
        impl Answer for $type {
            fn from_reply(reply: Reply) -> Option<Self> {
                if let $pattern = reply { Some($value) } else { None }
            }
        }
    )*};
}

answers! {
    (): Reply::Done => ();
    Prepared: Reply::Prepared(prepared) => prepared;
    Registry: Reply::Registry(registry) => registry;
    Option<ExecutorAddr>: Reply::Address(address) => address;
    u64: Reply::Value(value) => value;
    Returned: Reply::Returned(returned) => returned;
    Vec<u8>: Reply::Bytes(bytes) => bytes.into_vec();
}
