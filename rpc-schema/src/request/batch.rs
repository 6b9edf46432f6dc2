//! Several requests in one round trip.
//!
//! A batch means no more than its requests one after another. So [`Batch::run`] serves both an
//! executor that has been sent one, and a controller that has to send the requests singly.

use std::cell::Cell;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Reply, Request};
use crate::{AllocationId, Error, ExecutorAddr, Fault, Prepared, Segment};

/// Requests to do in order, on one thread. None is a batch itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// The first of these that fails is the last to be done.
    #[serde(deserialize_with = "unnested")]
    pub steps: Vec<Request>,
    /// Each of these is done afterwards, whatever has failed.
    #[serde(deserialize_with = "unnested")]
    pub cleanup: Vec<Request>,
}

/// The answer to a [`Batch`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replies {
    /// One for each step that was done.
    #[serde(deserialize_with = "unnested")]
    pub steps: Vec<Result<Reply, Fault>>,
    /// One for each of [`Batch::cleanup`].
    #[serde(deserialize_with = "unnested")]
    pub cleanup: Vec<Result<Reply, Fault>>,
}

impl Batch {
    /// In a step's [`Commit`](crate::Commit), the reservation that the step before it made.
    pub const PREVIOUS_ALLOCATION: AllocationId = AllocationId(u64::MAX);

    /// In a step's [`near`](crate::Prepare::near), the memory that the step before it reserved.
    pub const PREVIOUS_MEMORY: ExecutorAddr = ExecutorAddr(u64::MAX);

    /// A batch with nothing to clean up.
    pub fn of(steps: Vec<Request>) -> Self {
        Self { steps, cleanup: Vec::new() }
    }

    /// All its requests, in order.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.steps.iter().chain(&self.cleanup)
    }

    /// Puts each request to `answer`. Any error but a fault ends the batch at once.
    pub fn run(
        self,
        mut answer: impl FnMut(Request) -> Result<Reply, Error>,
    ) -> Result<Replies, Error> {
        let mut answer = |request| match answer(request) {
            Ok(reply) => Ok(Ok(reply)),
            Err(Error::Fault(fault)) => Ok(Err(fault)),
            Err(error) => Err(error),
        };
        let mut steps = Vec::with_capacity(self.steps.len());
        for mut step in self.steps {
            match steps.last() {
                Some(Err(_) | Ok(Reply::NeedsRestart { .. } | Reply::Interrupted)) => break,
                Some(Ok(Reply::Prepared(previous))) => refer_to(previous, &mut step),
                _ => {}
            }
            steps.push(answer(step)?);
        }
        let cleanup = self.cleanup.into_iter().map(answer).collect::<Result<_, _>>()?;
        Ok(Replies { steps, cleanup })
    }
}

fn refer_to(previous: &Prepared, step: &mut Request) {
    match step {
        Request::Commit(commit) if commit.allocation == Batch::PREVIOUS_ALLOCATION => {
            commit.allocation = previous.allocation;
        }
        Request::Prepare(prepare) if prepare.near.contains(&Batch::PREVIOUS_MEMORY) => {
            prepare.near.retain(|address| *address != Batch::PREVIOUS_MEMORY);
            prepare.near.extend(Segment::ALL.map(|segment| previous.segments[segment].start));
        }
        _ => {}
    }
}

/// Refuses a batch within a batch, a few thousand of which would overflow the decoder's stack.
fn unnested<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    if IS_INSIDE.replace(true) {
        return Err(D::Error::custom("a batch within a batch"));
    }
    let decoded = T::deserialize(from);
    IS_INSIDE.set(false);
    decoded
}
