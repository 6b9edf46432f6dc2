//! The executor's memory, as the session's caller uses it.

use std::ffi::CString;

use jitscope_rpc_schema::{
    AutoRegister, Batch, Commit, ExecutorAddr, Extent, Feature, Prepare, Prepared, Registry,
    Request, Segment, Segments,
};

use super::Session;
use super::pieces::{self, PIECE};
use super::symbol_db::new_module_id;
use crate::error::{Error, ErrorKind, Result, SessionError};

impl Session {
    /// Gets `size` bytes of zeroes in the executor, to pass to its functions. They are aligned to a
    /// page, take whole pages, and stay until [`free`](Self::free) or the end of the session.
    pub fn allocate(&self, size: usize) -> Result<ExecutorAddr> {
        self.add_block(size, &[])
    }

    /// As [`allocate`](Self::allocate), for a copy of `bytes`. A zero byte follows them, so text
    /// becomes a C string.
    pub fn allocate_copy(&self, bytes: &[u8]) -> Result<ExecutorAddr> {
        let (first, rest) = bytes.split_at(bytes.len().min(PIECE));
        let address = self.add_block(bytes.len() + 1, first)?;
        let written = self.write_pieces(address.offset(first.len() as u64), rest);
        // The first failure is the one to report.
        written.map(|()| address).inspect_err(|_| drop(self.free(address)))
    }

    /// Gives back what was [allocated](Self::allocate) at `address`.
    pub fn free(&self, address: ExecutorAddr) -> Result<()> {
        let module = self.state().blocks.remove(&address).ok_or(SessionError::NoBlock(address))?;
        self.change_registry(vec![Request::Unload { module, auto_register: AutoRegister::Off }])
    }

    /// Reads any memory of the executor. An address that cannot be read is an error.
    pub fn read(&self, address: ExecutorAddr, length: usize) -> Result<Vec<u8>> {
        if length <= PIECE {
            return self.read_piece(address, length);
        }
        // Zeroed memory costs nothing until it is written, but there is no fallible way to ask for it.
        Vec::<u8>::new().try_reserve_exact(length).map_err(|_| SessionError::NoRoom(length))?;
        let mut bytes = vec![0; length];
        self.read_into(address, &mut bytes).map(|()| bytes)
    }

    /// As [`read`](Self::read), into a buffer of the caller's. A failure may leave it partly filled.
    pub fn read_into(&self, address: ExecutorAddr, buffer: &mut [u8]) -> Result<()> {
        pieces::transfer(address, buffer.chunks_mut(PIECE), |address, piece| {
            self.read_piece(address, piece.len()).map(|bytes| piece.copy_from_slice(&bytes))
        })
    }

    /// Reads the C string at `address`, such as one that a function has returned.
    pub fn read_string(&self, address: ExecutorAddr) -> Result<CString> {
        let mut text = Vec::new();
        loop {
            let (address, limit) = (address.offset(text.len() as u64), PIECE as u64);
            let piece: Vec<u8> = self.channel().ask(Request::ReadString { address, limit })?;
            text.extend_from_slice(&piece);
            if piece.len() < PIECE {
                return Ok(CString::new(text).map_err(|_| SessionError::Reply)?);
            }
        }
    }

    /// Writes to any writable memory of the executor. If some of it is not, nothing is written.
    pub fn write(&self, address: ExecutorAddr, bytes: &[u8]) -> Result<()> {
        if bytes.len() > PIECE && self.channel().require(Feature::ANY_MEMORY).is_ok() {
            let length = bytes.len() as u64;
            self.channel().ask::<()>(Request::CheckWritable { address, length })?;
        }
        self.write_pieces(address, bytes)
    }

    fn read_piece(&self, address: ExecutorAddr, length: usize) -> Result<Vec<u8>> {
        let bytes = self.channel().ask(Request::Read { address, length: length as u64 });
        let bytes: Vec<u8> = bytes.map_err(|error| self.explain(error))?;
        if bytes.len() == length { Ok(bytes) } else { Err(SessionError::Reply.into()) }
    }

    fn write_pieces(&self, address: ExecutorAddr, bytes: &[u8]) -> Result<()> {
        pieces::transfer(address, bytes.chunks(PIECE), |address, piece| {
            let written =
                self.channel().ask(Request::Write { address, bytes: piece.to_vec().into() });
            written.map_err(|error| self.explain(error))
        })
    }

    /// An older executor refuses more addresses, and cannot know that a newer one would not.
    fn explain(&self, cause: Error) -> Error {
        match (cause.kind(), self.channel().require(Feature::ANY_MEMORY)) {
            (ErrorKind::Refused, Err(lack)) => SessionError::Lacking { cause, lack }.into(),
            _ => cause,
        }
    }

    /// To the executor, a block is a module that has only variables.
    fn add_block(&self, size: usize, start: &[u8]) -> Result<ExecutorAddr> {
        let mut prepare = Prepare::default();
        prepare.segments[Segment::Data] = Extent { size: size.max(1) as u64, align: 1 };
        let (module, mut contents) = (new_module_id(), Segments::default());
        contents[Segment::Data] = start.to_vec().into();
        let allocation = Batch::PREVIOUS_ALLOCATION;
        let commit = Commit { allocation, module, uses: Vec::new(), contents, actions: Vec::new() };
        let steps = vec![Request::Prepare(prepare), Request::Commit(commit)];
        let mut answers = self.channel().ask_all(Batch::of(steps))?;
        let address = answers.step::<Prepared>()?.segments[Segment::Data].start;
        answers.step::<Registry>()?;
        self.state().blocks.insert(address, module);
        Ok(address)
    }
}
