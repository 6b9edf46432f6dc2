//! The ids that let requests overlap, in both directions.

use serde::{Deserialize, Serialize};

use crate::{Fault, Reply};

/// The most bytes that one message may take, and so the most that one link may ship.
pub const MESSAGE_LIMIT: usize = 1 << 30;

/// Ties a reply to its request. Each side numbers its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RequestId(pub u64);

/// What one frame holds. `R` is [`Request`](crate::Request) or [`Callback`](crate::Callback),
/// depending on who sends it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message<R> {
    /// A question.
    Request(RequestId, R),
    /// The answer to one of the other side's.
    Reply(RequestId, Result<Reply, Fault>),
}
