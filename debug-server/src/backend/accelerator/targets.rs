//! The accelerator targets of one server: who is expected, and who is connected.
//!
//! A target is a further connection to the server's port. Nothing on a connection says which
//! inferior it is meant for, so it goes to the one that was last announced.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::bell::Bell;
use super::serve::serve;
use super::state::Accelerator;
use crate::protocol::Link;

pub(crate) struct Targets {
    url: Option<String>,
    expected: Option<Accelerator>,
    /// Each is on a thread of its own: LLDB connects from within its handling of a native stop.
    connected: Vec<(Arc<Bell>, JoinHandle<()>)>,
    last_identifier: i64,
}

impl Targets {
    pub(crate) fn new(url: Option<String>) -> Self {
        Self { url, expected: None, connected: Vec::new(), last_identifier: 0 }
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

    /// Serves the accelerator that is expected, or else `default`.
    pub(crate) fn serve(&mut self, link: Link, default: Option<&Accelerator>) {
        self.connected.retain(|(_, thread)| !thread.is_finished());
        let expected = self.expected.take().filter(|accelerator| !accelerator.has_ended());
        let Some(accelerator) = expected.or(default.cloned()) else { return };
        let started = accelerator.bell().and_then(|bell| {
            let handle = Arc::clone(&bell);
            let thread = thread::Builder::new().spawn(move || {
                if let Err(error) = serve(link, accelerator, &bell) {
                    tracing::warn!("an accelerator target has failed: {error}");
                }
            })?;
            Ok((handle, thread))
        });
        match started {
            Ok(connection) => self.connected.push(connection),
            Err(error) => tracing::warn!("cannot serve an accelerator target: {error}"),
        }
    }
}

/// Waits for the threads, so that they remove their files before the server exits.
impl Drop for Targets {
    fn drop(&mut self) {
        for (bell, thread) in self.connected.drain(..) {
            bell.close();
            let _ = thread.join();
        }
    }
}
