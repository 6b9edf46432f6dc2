//! Requests about memory and the breakpoints in it.

use super::{Client, Session, selected_inferior};
use crate::host::bytes;
use crate::ids::Address;
use crate::procfs;
use crate::protocol::{Breakpoint, Memory, PACKET_SIZE, Reply};
use crate::target::{Error, Inferior, Result, Trigger};

/// How much is read at a time for a search or a checksum.
const BLOCK: u64 = 1 << 16;

impl Session {
    pub(super) fn memory(&mut self, request: Memory) -> Result<Reply> {
        let is_gdb = self.client == Client::Gdb;
        if matches!(request, Memory::Read { length: 0, binary: true, .. }) && !is_gdb {
            // This is how lldb asks whether binary reads work.
            return Ok(Reply::ok());
        }
        let inferior = selected_inferior(&mut self.target, self.selected)?;
        match request {
            Memory::Read { address, length, binary } => {
                let mut bytes = vec![0; length.min(PACKET_SIZE as u64) as usize];
                let readable = inferior.read_some(address, &mut bytes);
                let bytes = &mut bytes[..readable];
                if bytes.is_empty() && length > 0 {
                    return Err(Error::Memory(address));
                }
                self.extension.patch_read(inferior.pid(), address, bytes);
                return Ok(match (binary, is_gdb) {
                    (false, _) => Reply::default().hex(bytes),
                    (true, true) => Reply::new('b').binary(bytes),
                    (true, false) => Reply::default().unmistakable(bytes),
                });
            }
            Memory::Checksum(address, length) => {
                return Ok(Reply::new(format_args!("C{:x}", checksum(inferior, address, length)?)));
            }
            Memory::Search { address, length, pattern } => {
                let found = search(inferior, address, length, &pattern)?;
                return Ok(Reply::new(found.map_or("0".to_owned(), |at| format!("1,{:x}", at.0))));
            }
            Memory::Region(address) => return region(inferior, address),
            Memory::Allocate { size, protection } => {
                let address = inferior.map(size, protection)?;
                self.allocations.insert((inferior.pid(), address), size);
                return Ok(Reply::new(format_args!("{:x}", address.0)));
            }
            Memory::Free(address) => {
                let size = self.allocations.remove(&(inferior.pid(), address));
                inferior
                    .unmap(address, size.ok_or(Error::Refused("nothing was allocated there"))?)?;
            }
            Memory::Write(address, bytes) => inferior.write(address, &bytes)?,
            Memory::Insert(Breakpoint::Software(address), actions) => {
                inferior.insert_breakpoint(address, actions)?;
                self.extension.breakpoint_inserted(inferior, address);
            }
            // x86 cannot watch for reads alone. Told so, gdb watches for any access and sorts them out.
            Memory::Insert(Breakpoint::Hardware(watch), _)
                if is_gdb && watch.trigger == Trigger::Read =>
            {
                return Ok(Reply::default());
            }
            Memory::Insert(Breakpoint::Hardware(watch), actions) => {
                inferior.insert_watch(watch, actions)?
            }
            Memory::Remove(Breakpoint::Software(address)) => inferior.remove_breakpoint(address),
            Memory::Remove(Breakpoint::Hardware(watch)) => inferior.remove_watch(watch)?,
        }
        Ok(Reply::ok())
    }
}

/// gdb's CRC-32: most significant bit first, and not inverted at the end.
fn checksum(inferior: &Inferior, address: Address, length: u64) -> Result<u32> {
    let shift = |crc: u32, _| crc << 1 ^ if crc >> 31 == 1 { 0x04c1_1db7 } else { 0 };
    let table: [u32; 256] = std::array::from_fn(|byte| (0..8).fold((byte as u32) << 24, shift));
    let mut crc = u32::MAX;
    for offset in (0..length).step_by(BLOCK as usize) {
        let mut block = vec![0; BLOCK.min(length - offset) as usize];
        inferior.read(address + offset, &mut block)?;
        crc = block
            .iter()
            .fold(crc, |crc, &byte| crc << 8 ^ table[usize::from((crc >> 24) as u8 ^ byte)]);
    }
    Ok(crc)
}

fn search(
    inferior: &Inferior,
    address: Address,
    length: u64,
    pattern: &[u8],
) -> Result<Option<Address>> {
    // Blocks overlap, so that a match can straddle two.
    let reach = BLOCK + pattern.len() as u64 - 1;
    for offset in (0..length).step_by(BLOCK as usize) {
        let mut block = vec![0; reach.min(length - offset) as usize];
        let readable = inferior.read_some(address + offset, &mut block);
        if let Some(at) = memchr::memmem::find(&block[..readable], pattern) {
            return Ok(Some(address + offset + at as u64));
        } else if readable < block.len() {
            return Err(Error::Memory(address + offset + readable as u64));
        }
    }
    Ok(None)
}

/// The mapping that holds an address, or the gap from it to the next.
fn region(inferior: &Inferior, address: Address) -> Result<Reply> {
    let extent = |start: Address, end: u64| {
        Reply::new(format_args!("start:{:x};size:{:x};", start.0, end.wrapping_sub(start.0)))
    };
    let mappings = procfs::mappings(inferior.any_thread())?;
    Ok(match mappings.into_iter().find(|mapping| address < mapping.end) {
        Some(mapping) if mapping.start <= address => {
            let reply = extent(mapping.start, mapping.end.0)
                .text(format_args!("permissions:{};", mapping.permissions));
            let name = bytes(&mapping.name);
            if name.is_empty() { reply } else { reply.hex_field("name", name) }
        }
        next => extent(address, next.map_or(u64::MAX, |mapping| mapping.start.0)),
    })
}
