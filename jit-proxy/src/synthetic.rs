//! Memory that only the debugger sees, at addresses that no program can map.
//!
//! ```text
//! RENDEZVOUS   DESCRIPTOR   ENTRIES
//! | nops       | descriptor | record, file | record, file | ...
//! ```
//!
//! An engine that only writes a perf map has no rendezvous for the debugger to watch. So a program
//! that starts without one seems to have a tiny library, which names the two addresses here.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use jitscope_debug_object::RegionKind;
use jitscope_debug_object::linked::{Binding, Builder, SymbolKind};
use jitscope_debug_object::maps::Mapping;
use jitscope_debug_target::arch::{NOP, UNMAPPABLE};
use jitscope_debug_target::symbol_file::write_as_library;
use jitscope_debug_target::{Address, Library, overlay};
use jitscope_inspect::sources::jit::{self, Descriptor};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::monitor::Interface;

pub(crate) const RENDEZVOUS: Address = Address(UNMAPPABLE);
/// Where a thread is said to be once it has stepped off a rendezvous.
pub(crate) const BEYOND: Address = Address(UNMAPPABLE + 0x100);
pub(crate) const DESCRIPTOR: Address = Address(UNMAPPABLE + 0x1000);
/// The same as [`BEYOND`], but not executable. lldb takes a thread there to have just been called.
pub(crate) const BEYOND_CODE: Address = Address(UNMAPPABLE + 0x1800);
pub(crate) const ENTRIES: Address = Address(UNMAPPABLE + 0x2000);

pub(crate) const INTERFACE: Interface =
    Interface { rendezvous: RENDEZVOUS, descriptor: DESCRIPTOR };

pub(crate) fn contains(address: Address) -> bool {
    address.0.wrapping_sub(UNMAPPABLE) < 1 << 47
}

/// The page of the rendezvous, as a memory map would list it.
pub(crate) fn code() -> Mapping {
    let permissions = "rx".to_owned();
    Mapping { start: RENDEZVOUS, end: DESCRIPTOR, permissions, offset: 0, name: PathBuf::new() }
}

/// Reads from below [`ENTRIES`], and returns how many bytes that was.
pub(crate) fn read(address: Address, into: &mut [u8]) -> usize {
    let length = into.len().min(ENTRIES.0.saturating_sub(address.0) as usize);
    let bytes = &mut into[..length];
    bytes.fill(0);
    overlay(bytes, address, DESCRIPTOR, &Descriptor::at_rest(Address::NULL).encode());
    overlay(bytes, address, RENDEZVOUS, &NOP.repeat(16 / NOP.len()));
    length
}

/// A file that has no name, but that the debugger can open for as long as this lives.
pub(crate) struct SymbolFile(File);

impl SymbolFile {
    pub(crate) fn new(image: &[u8]) -> io::Result<Self> {
        let file = File::from(memfd_create("jitscope", MemfdFlags::CLOEXEC)?);
        write_as_library(&file, image).map(|()| Self(file))
    }

    /// The library that defines the synthetic rendezvous and descriptor.
    pub(crate) fn with_rendezvous() -> io::Result<Self> {
        let mut library = Builder::new();
        for (name, start, size, region, kind) in [
            (jit::RENDEZVOUS, RENDEZVOUS, 16, RegionKind::Code, SymbolKind::Function),
            (jit::DESCRIPTOR, DESCRIPTOR, 24, RegionKind::Data, SymbolKind::Data),
        ] {
            let range = start..start + size;
            library.symbol(name.as_bytes(), range.start, size, kind, Binding::Global);
            library.region(region, range);
        }
        Self::new(library.finish().map_err(io::Error::other)?.to_elf().bytes())
    }

    pub(crate) fn path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd()).into()
    }

    pub(crate) fn as_library(&self, namespace: Address) -> Library {
        let link_map = DESCRIPTOR + 0x800;
        Library { name: self.path(), link_map, bias: 0, dynamic: Address::NULL, namespace }
    }
}

impl From<SymbolFile> for File {
    fn from(file: SymbolFile) -> Self {
        file.0
    }
}
