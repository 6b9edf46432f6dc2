//! What is left to do for a link once the session's lock is free: running its constructors, and
//! letting its functions take over.

use std::collections::BTreeMap;

use jitscope_linker::image::Startup;
use jitscope_rpc_schema::{self as rpc, ByteBuf, Main, ModuleId, Request, Route};

use super::channel::Channel;
use crate::error::Result;

#[derive(Default)]
pub(super) struct PendingStart {
    pub(super) startups: Vec<Startup>,
    pub(super) takeovers: Vec<Route>,
    /// Whether the module refers to a function that it takes over. Its constructors must then get
    /// the new code; if not, other threads are spared that until the constructors are done.
    pub(super) calls_itself: bool,
}

pub(super) type PendingStarts = BTreeMap<ModuleId, PendingStart>;

/// Starts modules as if they had been one link, and returns what `main` did.
pub(super) fn run(
    channel: &Channel,
    starts: PendingStarts,
    arguments: Vec<ByteBuf>,
    main: Option<Main>,
) -> Result<u64> {
    let (mut startups, mut afterwards) = (Vec::new(), Vec::new());
    for (module, start) in starts {
        startups.extend(start.startups);
        let is_needed = !start.takeovers.is_empty();
        let route = Request::Route { module, routes: start.takeovers };
        match start.calls_itself || main.is_some() {
            true if is_needed => channel.ask(route)?,
            _ => afterwards.extend(is_needed.then_some(route)),
        }
    }
    let mut status = 0;
    if main.is_some() || !startups.is_empty() {
        status = channel.ask(Request::Start(rpc::Startup {
            arguments,
            main,
            ..Startup::combine(startups)
        }))?;
    }
    afterwards.into_iter().try_for_each(|route| channel.ask(route)).map(|()| status)
}
