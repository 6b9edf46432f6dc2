//! Dealing with code while it runs: answering its calls, interrupting it, and saying where it is.

use std::sync::Arc;

use jitscope_debug_object::Frame;
use jitscope_rpc_schema::{ExecutorAddr, Feature, Request, SourceFrame};

use super::Session;
use super::callbacks::HandlerResult;
use crate::error::{Result, SessionError};

impl Session {
    /// Has `handler` answer when linked code calls `jitscope_call_controller` with `name`, as
    /// `jitscope.h` declares it. It takes the place of any earlier handler of that name.
    ///
    /// Any of the executor's threads may call, and several at once. The handler runs on any thread
    /// with no lock held, and may use the session that it is given. Code that it calls in another
    /// process runs on a new thread there, since the caller is waiting.
    pub fn on_call(
        &self,
        name: &str,
        handler: impl Fn(&Session, &[u8]) -> HandlerResult + Send + Sync + 'static,
    ) -> Result<()> {
        self.channel().require(Feature::CONTROLLER_CALLS)?;
        self.callbacks.set_handler(name, Arc::new(handler));
        Ok(())
    }

    /// Abandons the calls, constructors and `main`s that are running in another process, waits until
    /// they are over, and says how many there were. Each fails with
    /// [`ErrorKind::Interrupted`](crate::ErrorKind::Interrupted).
    ///
    /// The session keeps its modules and their variables. The code is left as by `longjmp`: what it
    /// was changing stays half changed, its destructors do not run, its own locks stay held, and
    /// threads that it started go on. It is left only outside the C library or where that waits for
    /// the kernel, so `malloc` and the standard streams still work. If a call comes to no such point
    /// in five seconds, this fails, and the call goes on at least until the C library returns.
    pub fn interrupt(&self) -> Result<usize> {
        Ok(self.channel().ask::<u64>(Request::Interrupt)? as usize)
    }

    /// The functions that `address` is in, innermost first, or none if it is not in code that the
    /// executor has registered. For a return address, ask about the byte before it.
    pub fn symbolize(&self, address: ExecutorAddr) -> Result<Vec<Frame>> {
        let frames: Vec<SourceFrame> = self.channel().ask(Request::Symbolize(address))?;
        let convert = |SourceFrame { function, file, line, column }| {
            let mut frame = Frame::default();
            (frame.function, frame.file, frame.line, frame.column) = (function, file, line, column);
            frame
        };
        Ok(frames.into_iter().map(convert).collect())
    }

    /// The id of the executor's process, as its own machine and container know it.
    pub fn process_id(&self) -> Result<u32> {
        let id: u64 = self.channel().ask(Request::ProcessId)?;
        Ok(id.try_into().map_err(|_| SessionError::Reply)?)
    }
}
