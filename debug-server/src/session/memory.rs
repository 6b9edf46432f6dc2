//! Requests about memory and the breakpoints in it.

use jitscope_debug_target::{Address, Breakpoint, Error, Result, Target, ThreadId, Trigger};

use super::Session;
use crate::host::bytes;
use crate::procfs::Mapping;
use crate::protocol::{Memory, PACKET_SIZE, Reply};

/// How much is read at a time for a search or a checksum.
const BLOCK: u64 = 1 << 16;

impl Session {
    pub(super) fn memory(&mut self, request: Memory) -> Result<Reply> {
        let dialect = self.dialect;
        if matches!(request, Memory::Read { length: 0, binary: true, .. })
            && !dialect.marks_binary_data
        {
            return Ok(Reply::ok());
        }
        let pid = self.process()?;
        let thread = ThreadId { pid, tid: self.selected.tid.unwrap_or(pid.leader()) };
        let target = &mut self.target;
        match request {
            Memory::Read { address, length, binary } => {
                let mut bytes = vec![0; length.min(PACKET_SIZE as u64) as usize];
                let readable = target.read(thread, address, &mut bytes);
                let bytes = &bytes[..readable];
                if bytes.is_empty() && length > 0 {
                    return Err(Error::Memory(address));
                }
                return Ok(match (binary, dialect.marks_binary_data) {
                    (false, _) => Reply::default().hex(bytes),
                    (true, true) => Reply::new('b').binary(bytes),
                    (true, false) => Reply::default().unmistakable(bytes),
                });
            }
            Memory::Checksum(address, length) => {
                let checksum = checksum(target, thread, address, length)?;
                return Ok(Reply::new(format_args!("C{checksum:x}")));
            }
            Memory::Search { address, length, pattern } => {
                let found = search(target, thread, address, length, &pattern)?;
                return Ok(Reply::new(found.map_or("0".to_owned(), |at| format!("1,{:x}", at.0))));
            }
            Memory::Region(address) => return Ok(region(target.mappings(pid)?, address)),
            Memory::Allocate { size, protection } => {
                let address = self.system()?.map(pid, size, protection)?;
                self.allocations.insert((pid, address), size);
                return Ok(Reply::new(format_args!("{:x}", address.0)));
            }
            Memory::Free(address) => {
                let size = self.allocations.remove(&(pid, address));
                let size = size.ok_or(Error::Refused("nothing was allocated there"))?;
                self.system()?.unmap(pid, address, size)?;
            }
            Memory::Write(address, bytes) => target.write(thread, address, &bytes)?,
            Memory::Insert(Breakpoint::Hardware(watch), _)
                if dialect.emulates_read_watchpoints
                    && watch.trigger == Trigger::Read
                    && !target.cpu(thread.into()).watches_reads =>
            {
                return Ok(Reply::default());
            }
            Memory::Insert(breakpoint, actions) => {
                let outcome = target.insert(pid, breakpoint, actions);
                // In JIT code or a library, gdb disables such a breakpoint without a word.
                if let Err(error @ Error::Unwritable(_)) = &outcome {
                    self.log.complain(format_args!("warning: {error}"));
                }
                outcome?;
            }
            Memory::Remove(breakpoint) => target.remove(pid, breakpoint)?,
        }
        Ok(Reply::ok())
    }
}

/// gdb's CRC-32: most significant bit first, and not inverted at the end.
fn checksum(
    target: &mut dyn Target,
    thread: ThreadId,
    address: Address,
    length: u64,
) -> Result<u32> {
    let shift = |crc: u32, _| crc << 1 ^ if crc >> 31 == 1 { 0x04c1_1db7 } else { 0 };
    let table: [u32; 256] = std::array::from_fn(|byte| (0..8).fold((byte as u32) << 24, shift));
    let mut crc = u32::MAX;
    for offset in (0..length).step_by(BLOCK as usize) {
        let mut block = vec![0; BLOCK.min(length - offset) as usize];
        let readable = target.read(thread, address + offset, &mut block);
        if readable < block.len() {
            return Err(Error::Memory(address + offset + readable as u64));
        }
        crc = block
            .iter()
            .fold(crc, |crc, &byte| crc << 8 ^ table[usize::from((crc >> 24) as u8 ^ byte)]);
    }
    Ok(crc)
}

fn search(
    target: &mut dyn Target,
    thread: ThreadId,
    address: Address,
    length: u64,
    pattern: &[u8],
) -> Result<Option<Address>> {
    // Blocks overlap, so that a match can straddle two.
    let reach = BLOCK + pattern.len() as u64 - 1;
    for offset in (0..length).step_by(BLOCK as usize) {
        let mut block = vec![0; reach.min(length - offset) as usize];
        let readable = target.read(thread, address + offset, &mut block);
        if let Some(at) = memchr::memmem::find(&block[..readable], pattern) {
            return Ok(Some(address + offset + at as u64));
        } else if readable < block.len() {
            return Err(Error::Memory(address + offset + readable as u64));
        }
    }
    Ok(None)
}

/// The mapping that holds an address, or the gap from it to the next.
fn region(mappings: Vec<Mapping>, address: Address) -> Reply {
    let extent = |start: Address, end: u64| {
        Reply::new(format_args!("start:{:x};size:{:x};", start.0, end.wrapping_sub(start.0)))
    };
    match mappings.into_iter().find(|mapping| address < mapping.end) {
        Some(mapping) if mapping.start <= address => {
            let reply = extent(mapping.start, mapping.end.0)
                .text(format_args!("permissions:{};", mapping.permissions));
            let name = bytes(&mapping.name);
            if name.is_empty() { reply } else { reply.hex_field("name", name) }
        }
        next => extent(address, next.map_or(u64::MAX, |mapping| mapping.start.0)),
    }
}
