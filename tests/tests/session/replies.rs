//! What an executor gives back is what its caller was promised.

use std::sync::{Arc, Weak};

use jitscope::{ErrorKind, ExecutorAddr, Machine};
use jitscope_rpc_schema::{Callback, Error, Executor, Reply, Request, Service};

use crate::{call, in_each_executor, with_header};

struct AlwaysFourBytes;

impl Service<Request> for AlwaysFourBytes {
    fn request(&self, _: Request) -> Result<Reply, Error> {
        Ok(Reply::Bytes(vec![7; 4].into()))
    }
}

impl Executor for AlwaysFourBytes {
    fn set_controller(&self, _: Weak<dyn Service<Callback>>) {}
}

#[test]
fn a_read_that_gets_another_length_fails() {
    let session = jitscope_controller::open(Machine::HOST, Arc::new(AlwaysFourBytes));
    assert_eq!(session.read(ExecutorAddr(0x1000), 4).unwrap(), [7; 4]);
    for length in [3, 5] {
        let error = session.read(ExecutorAddr(0x1000), length).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Disconnected);
    }
}

#[test]
fn linked_code_gets_the_flush_that_the_header_declares() {
    let text = "int flushed(void) { return jitscope_flush() == JITSCOPE_OK; }";
    in_each_executor(|session| {
        session.link(with_header("flushed", text)).unwrap();
        assert_eq!(call(session, "flushed"), 1);
    });
}
