//! The file behind an envelope's name, for symbolizers that start from the loader's list.
//!
//! Writing it copies all the DWARF, so that is done only in a process that has asked the loader
//! about its files, or may.

use jitscope_debug_object::DebugObject;

use crate::generated::MemoryFile;

/// The functions by which code learns of the loader's files and symbols, or loads more code.
const INQUIRIES: [&str; 12] = [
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

pub(super) fn is_inquiry(name: &[u8]) -> bool {
    INQUIRIES.iter().any(|inquiry| inquiry.as_bytes() == name)
}

#[derive(Default)]
pub(super) struct Description {
    objects: Vec<DebugObject>,
    /// How many of them the file has.
    written: usize,
}

impl Description {
    pub(super) fn add(&mut self, object: DebugObject) {
        self.objects.push(object);
    }

    /// Brings `file` up to date, unless a long lazy program has added too little to pay for that.
    pub(super) fn write_to(&mut self, file: &mut MemoryFile) {
        let (count, new) = (self.objects.len(), self.objects.len() - self.written);
        if new == 0 || count > FEW && new < count / 16 {
            return;
        }
        let written = DebugObject::merge(&self.objects)
            .map_err(std::io::Error::other)
            .and_then(|merged| file.replace(merged.to_elf().bytes()));
        self.written = count;
        if let Err(error) = written {
            tracing::warn!(%error, "symbolizers in the process will not know the program's lines");
        }
    }
}
