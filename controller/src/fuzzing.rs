//! Links arbitrary bytes against an executor that hands out addresses and runs nothing.

use std::sync::{Arc, Weak};

use jitscope_debug_object::DebugObject;
use jitscope_rpc_schema::{
    self as rpc, Action, AllocationId, Callback, Executor, ExecutorAddr, Prepare, Prepared,
    Registry, Reply, Request, Segments, Service,
};

use crate::{Error, Input, Link, open};

/// Where the code segment goes. The others follow at steps of [`SPACING`].
pub const BASE: u64 = 0x7000_0000_0000;
/// As much as a link may fill.
pub const SPACING: u64 = 1 << 29;

/// Where a host symbol is that is asked to be near, or whose name starts with `near`.
pub const NEAR: u64 = BASE - 0x1000;
/// Where the others are.
pub const FAR: u64 = 0x5555_0000_0000;

/// Grants `request`, and finds every symbol.
pub fn prepare(request: &Prepare) -> Prepared {
    let symbols = request.symbols.iter().map(|query| {
        let near = query.near || query.name.starts_with(b"near");
        Some(ExecutorAddr(if near { NEAR } else { FAR }))
    });
    Prepared {
        allocation: AllocationId(0),
        segments: Segments::from_fn(|segment| {
            let start = ExecutorAddr(BASE + SPACING * segment as u64);
            start..start.offset(request.segments[segment].size.next_multiple_of(4096))
        }),
        symbols: symbols.collect(),
        tls_answers: vec![Some([-64i64 as u64, 0]); request.tls_queries.len()],
        tls_offset: Some(-64),
    }
}

struct Paper;

impl Service<Request> for Paper {
    fn request(&self, request: Request) -> Result<Reply, rpc::Error> {
        Ok(match request {
            Request::Prepare(request) => Reply::Prepared(prepare(&request)),
            Request::Commit(commit) => {
                for action in commit.actions {
                    if let Action::DebugObject { bytes, .. } = action {
                        let object = DebugObject::from_bytes(bytes.into_vec());
                        assert!(object.map(|object| object.to_elf()).is_ok());
                    }
                }
                Reply::Registry(Registry::default())
            }
            Request::Unload { .. } => Reply::Registry(Registry::default()),
            _ => Reply::Done,
        })
    }
}

impl Executor for Paper {
    fn set_controller(&self, _: Weak<dyn Service<Callback>>) {}
}

/// Links `bytes` in each way that there is, and returns the first error.
pub fn link(bytes: &[u8]) -> Result<(), Error> {
    let input = Input::from_bytes("fuzzed", bytes.to_vec())?;
    let link = Link::from(input.clone()).require("main").defer_initializers(true);
    let session = open(Arc::new(Paper));
    let lazy = session.namespace("lazy").link(link.clone().lazy(|_| {}));
    // The second copy has its COMDAT groups discarded.
    let twice = session.namespace("twice").link(link.clone().input(input));
    let plain = session.link(link).map(drop);
    drop((lazy.map_err(|error| error.to_string()), twice.map_err(|error| error.to_string())));
    plain
}
