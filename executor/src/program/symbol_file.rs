//! The file behind a placeholder's name, for symbolizers that start from the loader's list.
//!
//! Writing it copies all the DWARF, so that is done only in a process that has asked the loader
//! about its files, or may.

use jitscope_debug_object::{Address, DebugObject, Elf};

use crate::memory_file::MemoryFile;

/// The functions by which code learns of the loader's files and symbols, or loads more code.
const INTROSPECTION: [&str; 12] = [
    "_dl_find_object",
    "_r_debug",
    "backtrace_symbols",
    "backtrace_symbols_fd",
    "dl_iterate_phdr",
    "dladdr",
    "dladdr1",
    "dlinfo",
    "dlmopen",
    "dlopen",
    "dlsym",
    "dlvsym",
];

/// Up to this many links, the file is written again for each.
const FEW: usize = 256;

pub(super) fn is_introspection(name: &[u8]) -> bool {
    INTROSPECTION.iter().any(|function| function.as_bytes() == name)
}

#[derive(Default)]
pub(super) struct SymbolFile {
    /// What the file has, counted from the placeholder's base.
    written: Vec<DebugObject>,
    /// With the fields that hold their addresses.
    new: Vec<(DebugObject, Vec<(u8, u32)>)>,
}

impl SymbolFile {
    pub(super) fn add(&mut self, object: DebugObject, addresses: Vec<(u8, u32)>) {
        self.new.push((object, addresses));
    }

    /// Brings `file` up to date, unless a long lazy program has added too little to pay for that.
    pub(super) fn write_to(&mut self, file: &mut MemoryFile, base: u64) {
        let (old, new) = (self.written.len(), self.new.len());
        if new == 0 || old > FEW && new < old / 16 {
            return;
        }
        let relative =
            |(object, fields): (DebugObject, Vec<_>)| object.relative_to(Address(base), &fields);
        self.written.extend(self.new.drain(..).map(relative));
        let written = Elf::pack(&mut self.written, |_| true)
            .map_err(std::io::Error::other)
            .and_then(|elf| file.replace(elf.bytes()));
        if let Err(error) = written {
            tracing::warn!(%error, "symbolizers in the process will not know the program's lines");
        }
    }
}
