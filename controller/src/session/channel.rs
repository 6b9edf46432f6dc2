//! The way to the executor: requests with the replies that belong to them.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use jitscope_linker::names::printable;
use jitscope_rpc_schema::handshake::Role;
use jitscope_rpc_schema::{
    self as rpc, AllocationId, Batch, Executor, ExecutorAddr, Fault, Feature, Prepared, Registry,
    Replies, Reply, Request, Returned, SourceFrame,
};

use crate::error::{Result, SessionError};
use crate::lock;

pub(super) struct Channel {
    executor: Arc<dyn Executor>,
    round_trips: AtomicU64,
    host_symbols: Mutex<HostSymbols>,
}

/// The symbols that the executor has found. The loader never unloads the file of one.
#[derive(Default)]
struct HostSymbols {
    found: HashMap<Box<[u8]>, ExecutorAddr>,
    /// How often they have been forgotten. An answer that was on its way then is not kept.
    generation: u64,
}

impl Channel {
    pub(super) fn new(executor: Arc<dyn Executor>) -> Self {
        Self { executor, round_trips: AtomicU64::new(0), host_symbols: Mutex::default() }
    }

    pub(super) fn ask<T: Answer>(&self, request: Request) -> Result<T> {
        T::of(self.send(request).map_err(SessionError::Executor)?)
    }

    /// Takes one round trip, if the executor knows batches.
    pub(super) fn ask_all(&self, batch: Batch) -> Result<Answers> {
        let Replies { steps, cleanup } =
            match batch.requests().nth(1).is_some() && self.require(Feature::BATCHES).is_ok() {
                true => self.ask(Request::Batch(batch))?,
                false => batch.run(|it| self.send(it)).map_err(SessionError::Executor)?,
            };
        Ok(Answers { steps: steps.into_iter(), cleanup: cleanup.into_iter() })
    }

    /// Fails if the executor is too old for `feature`.
    pub(super) fn require(&self, feature: Feature) -> Result<()> {
        let has_it = feature.require(Role::Executor, self.executor.version());
        Ok(has_it.map_err(|lack| SessionError::Executor(lack.into()))?)
    }

    /// Finds a symbol of the executor's process.
    pub(super) fn lookup(&self, name: &[u8]) -> Result<ExecutorAddr> {
        let known = lock(&self.host_symbols);
        if let Some(&address) = known.found.get(name) {
            return Ok(address);
        }
        let generation = known.generation;
        drop(known);
        let found: Option<_> = self.ask(Request::Lookup(name.to_vec().into()))?;
        let address = found.ok_or_else(|| SessionError::NoSymbol(printable(name)))?;
        let mut known = lock(&self.host_symbols);
        // There a thread-local variable has each caller's own address, and asking again costs little.
        if known.generation == generation && !self.executor.is_local() {
            known.found.insert(name.into(), address);
        }
        Ok(address)
    }

    /// For when a new library or program may have taken some of the names.
    pub(super) fn forget_host_symbols(&self) {
        let mut known = lock(&self.host_symbols);
        known.found.clear();
        known.generation += 1;
    }

    /// Gives up reservations. A commit that was refused leaves none, which does no harm.
    pub(super) fn abandon(&self, allocations: impl IntoIterator<Item = AllocationId>) {
        let cleanup = allocations.into_iter().map(Request::Abandon).collect();
        let _ = self.ask_all(Batch { steps: Vec::new(), cleanup });
    }

    pub(super) fn round_trips(&self) -> u64 {
        self.round_trips.load(Ordering::Relaxed)
    }

    fn send(&self, request: Request) -> Result<Reply, rpc::Error> {
        self.round_trips.fetch_add(1, Ordering::Relaxed);
        self.executor.request(request)
    }
}

type Outcomes = std::vec::IntoIter<Result<Reply, Fault>>;

/// The replies to a batch, to be taken in order.
pub(super) struct Answers {
    steps: Outcomes,
    cleanup: Outcomes,
}

impl Answers {
    pub(super) fn step<T: Answer>(&mut self) -> Result<T> {
        next(&mut self.steps)
    }

    pub(super) fn cleanup<T: Answer>(&mut self) -> Result<T> {
        next(&mut self.cleanup)
    }
}

fn next<T: Answer>(outcomes: &mut Outcomes) -> Result<T> {
    let outcome = outcomes.next().ok_or(SessionError::Reply)?;
    T::of(outcome.map_err(|fault| SessionError::Executor(fault.into()))?)
}

/// The payload of one kind of [`Reply`].
pub(super) trait Answer: Sized {
    fn from_reply(reply: Reply) -> Option<Self>;

    fn of(reply: Reply) -> Result<Self> {
        Ok(match reply {
            Reply::NeedsRestart { reason, missing } => {
                Err(SessionError::NeedsRestart { reason, missing })
            }
            Reply::Interrupted => Err(SessionError::Interrupted),
            reply => Self::from_reply(reply).ok_or(SessionError::Reply),
        }?)
    }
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
    Replies: Reply::Batch(replies) => replies;
    Vec<SourceFrame>: Reply::Frames(frames) => frames;
}
