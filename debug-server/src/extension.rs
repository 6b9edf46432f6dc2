//! How JIT and GPU support takes part in a debug session.

use crate::ids::{Address, Pid};
use crate::inspect::{Follower, JitPolicy};
use crate::protocol::{Link, Reply};
use crate::session::Client;
use crate::target::{Inferior, Observer};

/// An [`Observer`] that also has a say in the conversation. Each session has one, for all of its
/// inferiors. Where a method takes an optional inferior, that is the one the client has selected.
pub(crate) trait Extension: Observer {
    /// What to add to the reply to `qSupported`, each with a semicolon before it.
    fn features(&self) -> &'static str;

    /// The client has set a software breakpoint.
    fn breakpoint_inserted(&mut self, inferior: &mut Inferior, address: Address);

    /// The client has resumed some thread of a process.
    fn resuming(&mut self, pid: Pid);

    /// The last word on memory that the client has asked to read.
    fn patch_read(&self, pid: Pid, address: Address, bytes: &mut [u8]);

    /// Lines for `monitor help`.
    fn monitor_help(&self) -> &'static str;

    /// The output of a monitor command, if it is one of this extension's.
    fn monitor(&mut self, command: &str) -> Option<String>;

    /// The reply to a packet that the server does not know. Binary data in it is still escaped.
    fn packet(&mut self, inferior: Option<&mut Inferior>, packet: &[u8]) -> Option<Reply>;

    /// Whether a further debugger that connects to the server's port is meant for this extension.
    fn wants_connection(&self) -> bool;

    /// Takes over such a connection. Its first request is yet to be read.
    fn connection(&mut self, link: Link);
}

/// What a session's extension is made from.
pub(crate) struct Surroundings {
    pub(crate) client: Client,
    /// Whether to show the client the JIT entries that it would miss by itself.
    pub(crate) jit_rescue: bool,
    /// How lldb reaches the server's port. `None` if there is no listener.
    pub(crate) connect_url: Option<String>,
}

pub(crate) fn new(surroundings: Surroundings) -> Box<dyn Extension> {
    let Surroundings { client, jit_rescue, connect_url } = surroundings;
    let policy = if jit_rescue { JitPolicy::Rescue(client) } else { JitPolicy::Ignore };
    Box::new(Follower::new(policy, connect_url))
}
