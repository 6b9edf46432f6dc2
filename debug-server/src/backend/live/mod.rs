//! The back end for live processes: a tracer, and what the server learns by its own probes.

mod execution;
mod state;

use std::rc::Rc;

use super::follow::{self, Follower, JitPolicy};
use super::interface::Extension;
use super::merge::Merger;
use super::ptrace::{Tracer, Waits};
use crate::ids::Pid;
use crate::log::Log;
use crate::protocol::{Link, Reply};

pub(crate) struct Live {
    tracer: Tracer,
    /// A new one for each client. It sets no probes while there is none.
    follower: Follower,
    /// If the client is shown merged JIT entries.
    merger: Option<Merger>,
    log: Rc<Log>,
}

impl Live {
    /// With no process yet.
    pub(crate) fn new(waits: &Rc<Waits>, log: &Rc<Log>) -> Self {
        let tracer = Tracer::new(Rc::clone(waits), Rc::clone(log));
        Self {
            tracer,
            follower: Follower::new(JitPolicy::Ignore, None),
            merger: None,
            log: Rc::clone(log),
        }
    }

    /// For watching a process with an observer of one's own, and no client.
    pub(crate) fn tracer(&mut self) -> &mut Tracer {
        &mut self.tracer
    }
}

impl Extension for Live {
    fn features(&self) -> &'static str {
        ";accelerator-plugins+"
    }

    fn monitor_help(&self) -> &'static str {
        follow::MONITOR_HELP
    }

    fn monitor(&mut self, command: &str) -> Option<String> {
        self.follower.monitor(command)
    }

    fn packet(&mut self, selected: Option<Pid>, packet: &[u8]) -> Option<Reply> {
        self.follower.packet(selected, packet)
    }

    fn wants_connection(&self) -> bool {
        self.follower.wants_connection()
    }

    fn connection(&mut self, link: Link) {
        self.follower.connection(link);
    }
}
