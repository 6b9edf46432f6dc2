//! Which process a further connection to the server's port is meant for.
//!
//! Nothing on a connection says, so it goes to the one that was last announced.

use jitscope_debug_target::Target;

use super::state::Accelerator;
use super::target::CodeObjects;

pub(crate) struct Invitations {
    url: Option<String>,
    expected: Option<Accelerator>,
    last_identifier: i64,
}

impl Invitations {
    pub(crate) fn new(url: Option<String>) -> Self {
        Self { url, expected: None, last_identifier: 0 }
    }

    /// For LLDB's actions and breakpoints. It ignores one whose identifier it has seen.
    pub(super) fn fresh_identifier(&mut self) -> i64 {
        self.last_identifier += 1;
        self.last_identifier
    }

    /// Gives the next connection to `accelerator`, and returns the URL for it if there is one.
    pub(super) fn invite(&mut self, accelerator: &Accelerator) -> Option<String> {
        self.expected = Some(accelerator.clone());
        self.url.clone()
    }

    /// Expects the user to connect, and says how.
    pub(crate) fn instructions(&mut self, accelerator: &Accelerator) -> String {
        let Some(url) = self.invite(accelerator) else {
            return "The server must listen on a port or a socket for that.\n".to_owned();
        };
        let address = url.split_once("://").map_or(&*url, |(_, address)| address);
        format!(
            "The next connection gets the code objects of process {}.\n  \
             gdb:  target remote {address}, then sharedlibrary\n  \
             lldb: process connect {url}\n",
            accelerator.pid
        )
    }

    /// A target for the accelerator that is expected, or else for `default`.
    pub(crate) fn accept(&mut self, default: &Accelerator) -> Option<Box<dyn Target>> {
        let expected = self.expected.take().filter(|accelerator| !accelerator.has_ended());
        match CodeObjects::new(expected.unwrap_or_else(|| default.clone())) {
            Ok(target) => Some(Box::new(target)),
            Err(error) => {
                tracing::warn!("cannot serve an accelerator target: {error}");
                None
            }
        }
    }
}
