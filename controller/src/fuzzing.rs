//! Links arbitrary bytes against an executor that hands out addresses and runs nothing.

use std::sync::{Arc, Weak};

use jitscope_debug_object::DebugObject;
use jitscope_linker::fake_executor::prepare;
use jitscope_rpc_schema::{
    self as rpc, Action, Callback, Executor, Registry, Reply, Request, Service,
};

use crate::{Error, Input, Link, Machine, open};

struct FakeExecutor;

impl Service<Request> for FakeExecutor {
    fn request(&self, request: Request) -> Result<Reply, rpc::Error> {
        Ok(match request {
            Request::Batch(batch) => Reply::Batch(batch.run(|step| self.request(step))?),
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
            Request::Unload { .. } | Request::Retire { .. } => Reply::Registry(Registry::default()),
            _ => Reply::Done,
        })
    }
}

impl Executor for FakeExecutor {
    fn set_controller(&self, _: Weak<dyn Service<Callback>>) {}
}

/// Links `bytes` in each way that there is, and returns the first error.
pub fn link(bytes: &[u8]) -> Result<(), Error> {
    let input = Input::from_bytes("fuzzed", bytes.to_vec())?;
    let link = Link::from(input.clone()).require("main").defer_initializers(true);
    let session = open(Machine::HOST, Arc::new(FakeExecutor));
    let lazy = session.namespace("lazy").link(link.clone().lazy(|_| {}));
    // The second copy has its COMDAT groups discarded.
    let twice = session.namespace("twice").link(link.clone().input(input));
    let versions = session.namespace("versions");
    let first = versions.link(link.clone().replaceable());
    let replaced = first.and_then(|first| {
        versions.link(link.clone().replace())?;
        session.unload(first, rpc::AutoRegister::On)
    });
    let plain = session.link(link).map(drop);
    drop([lazy.map(drop), twice.map(drop), replaced].map(|it| it.map_err(|it| it.to_string())));
    plain
}
