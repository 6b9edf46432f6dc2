//! The executor's memory, as the session's caller uses it.

use jitscope_rpc_schema::{
    AutoRegister, Commit, ExecutorAddr, Extent, Prepare, Prepared, Registry, Request, Segment,
    Segments,
};

use super::Session;
use super::symbol_db::new_module_id;
use crate::error::{Result, SessionError};

impl Session {
    /// Gets `size` bytes of zeroes in the executor, to pass to its functions. They are aligned to a
    /// page, take whole pages, and stay until [`free`](Self::free) or the end of the session.
    pub fn allocate(&self, size: usize) -> Result<ExecutorAddr> {
        self.add_block(size, &[])
    }

    /// As [`allocate`](Self::allocate), for a copy of `bytes`. A zero byte follows them, so text
    /// becomes a C string.
    pub fn allocate_copy(&self, bytes: &[u8]) -> Result<ExecutorAddr> {
        self.add_block(bytes.len() + 1, bytes)
    }

    /// Gives back what was [allocated](Self::allocate) at `address`.
    pub fn free(&self, address: ExecutorAddr) -> Result<()> {
        let module = self.state().blocks.remove(&address).ok_or(SessionError::NoBlock(address))?;
        self.change_registry(Request::Unload { module, auto_register: AutoRegister::Off })
    }

    /// Reads memory of this session's modules, or what it allocated.
    pub fn read(&self, address: ExecutorAddr, length: usize) -> Result<Vec<u8>> {
        let bytes: Vec<u8> =
            self.channel().ask(Request::Read { address, length: length as u64 })?;
        if bytes.len() == length { Ok(bytes) } else { Err(SessionError::Reply.into()) }
    }

    /// Writes to variables of this session's modules, or to what it allocated.
    pub fn write(&self, address: ExecutorAddr, bytes: &[u8]) -> Result<()> {
        self.channel().ask(Request::Write { address, bytes: bytes.to_vec().into() })
    }

    /// To the executor, a block is a module that has only variables.
    fn add_block(&self, size: usize, start: &[u8]) -> Result<ExecutorAddr> {
        let mut request = Prepare::default();
        request.segments[Segment::Data] = Extent { size: size.max(1) as u64, align: 1 };
        let prepared: Prepared = self.channel().ask(Request::Prepare(request))?;
        let (allocation, address) = (prepared.allocation, prepared.segments[Segment::Data].start);
        let (module, mut contents) = (new_module_id(), Segments::default());
        contents[Segment::Data] = start.to_vec().into();
        let commit = Commit { allocation, module, uses: Vec::new(), contents, actions: Vec::new() };
        let abandon = |_: &_| self.channel().abandon(&prepared);
        self.channel().ask::<Registry>(Request::Commit(commit)).inspect_err(abandon)?;
        self.state().blocks.insert(address, module);
        Ok(address)
    }
}
