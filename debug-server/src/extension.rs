//! How JIT and GPU support takes part in a debug session.

use crate::ids::{Address, Pid};
use crate::protocol::{Link, Reply};
use crate::session::Client;
use crate::target::{Inferior, Observer};

/// An [`Observer`] that also has a say in the conversation. Each session has one, for all of its
/// inferiors. Where a method takes an optional inferior, that is the one the client has selected.
pub(crate) trait Extension: Observer {
    /// What to add to the reply to `qSupported`, each with a semicolon before it.
    fn features(&self) -> &'static str {
        ""
    }

    /// The client has set a software breakpoint.
    fn breakpoint_inserted(&mut self, _inferior: &mut Inferior, _address: Address) {}

    /// The client has resumed some thread of a process.
    fn resuming(&mut self, _pid: Pid) {}

    /// The last word on memory that the client has asked to read.
    fn patch_read(&self, _pid: Pid, _address: Address, _bytes: &mut [u8]) {}

    /// Lines for `monitor help`.
    fn monitor_help(&self) -> &'static str {
        ""
    }

    /// The output of a monitor command, if it is one of this extension's.
    fn monitor(&mut self, _inferior: Option<&mut Inferior>, _command: &str) -> Option<String> {
        None
    }

    /// The reply to a packet that the server does not know. Binary data in it is still escaped.
    fn packet(&mut self, _inferior: Option<&mut Inferior>, _packet: &[u8]) -> Option<Reply> {
        None
    }

    /// Whether a further debugger that connects to the server's port is meant for this extension.
    fn wants_connection(&self) -> bool {
        false
    }

    /// Takes over such a connection. Its first request is yet to be read.
    fn connection(&mut self, _link: Link) {}
}

/// What a session's extension is made from.
pub(crate) struct Surroundings {
    pub(crate) client: Client,
    /// Whether to show the client the JIT entries that it would miss by itself.
    pub(crate) jit_rescue: bool,
    /// How lldb reaches the server's port. `None` if there is no listener.
    pub(crate) connect_url: Option<String>,
}

impl Extension for crate::target::Unobserved {}

pub(crate) fn new(_: Surroundings) -> Box<dyn Extension> {
    Box::new(crate::target::Unobserved)
}
