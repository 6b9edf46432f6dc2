//! What an executor does besides when it has a process of its own.

use std::sync::{Arc, Mutex, PoisonError};

use jitscope_executor::Executor;
use jitscope_rpc_schema::{Error, Main, Reply, Request, Service, Startup};

use super::positions::Positions;
use super::process;

pub(super) struct Hosted {
    pub(super) executor: Arc<Executor>,
    /// If a supervisor relays the output.
    pub(super) positions: Option<Mutex<Positions>>,
}

impl Service<Request> for Hosted {
    fn request(&self, request: Request) -> Result<Reply, Error> {
        match (&request, &self.positions) {
            (Request::FlushOutput, Some(positions)) => {
                self.executor.request(request)?;
                let mut positions = positions.lock().unwrap_or_else(PoisonError::into_inner);
                // A program that has closed the socket still gets its reply.
                return Ok(Reply::Output(positions.current().unwrap_or_default()));
            }
            (Request::Start(Startup { main: Some(Main { then_exit: true, .. }), .. }), _) => {
                process::heed_ctrl_c();
            }
            _ => {}
        }
        match request {
            Request::Batch(batch) => batch.run(|request| self.request(request)).map(Reply::Batch),
            request => self.executor.request(request),
        }
    }
}
