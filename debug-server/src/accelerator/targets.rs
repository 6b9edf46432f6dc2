//! The accelerator targets of one server: who is expected, and who is connected.
//!
//! A target is a further connection to the server's port. Nothing on a connection says which
//! inferior it is meant for, so it goes to the one that was last announced.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::bell::Bell;
use super::state::Accelerator;
use super::target::{self, Flavor};
use crate::protocol::Link;

pub(crate) struct Targets {
    url: Option<String>,
    expected: Option<(Accelerator, Flavor)>,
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

    /// Expects LLDB to connect by itself. Returns the URL and the triple, if there is a URL.
    pub(super) fn invite(
        &mut self,
        accelerator: &Accelerator,
        plugin: &str,
    ) -> Option<(String, &'static str)> {
        let url = self.url.clone()?;
        let flavor = if plugin == super::rocm::NAME { Flavor::Amdgpu } else { Flavor::Host };
        self.expected = Some((accelerator.clone(), flavor));
        Some((url, flavor.triple()))
    }

    /// Expects the user to connect, and says how.
    pub(crate) fn instructions(&mut self, accelerator: &Accelerator) -> String {
        let Some(url) = &self.url else {
            return "The server must listen on a port or a socket for that.\n".to_owned();
        };
        self.expected = Some((accelerator.clone(), Flavor::Host));
        let address = url.split_once("://").map_or(&**url, |(_, address)| address);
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
        let expected = self.expected.take().filter(|(accelerator, _)| !accelerator.has_ended());
        let Some((accelerator, flavor)) = expected.or(default.map(|it| (it.clone(), Flavor::Host)))
        else {
            return;
        };
        let started = accelerator.bell().and_then(|bell| {
            let handle = Arc::clone(&bell);
            let thread = thread::Builder::new().spawn(move || {
                if let Err(error) = target::serve(link, accelerator, flavor, &bell) {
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
