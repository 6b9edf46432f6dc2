//! Large inputs are mapped, which saves copying them and touches only the pages that a link reads.

use std::fs::File;
use std::path::Path;
use std::thread;

use jitscope::Input;
use memmap2::Mmap;
use object::{archive, elf};

use super::heap;

/// From this size on, the linker's helper threads have much to allocate.
const HUGE: usize = 16 << 20;

/// Below this size, reading is quicker than mapping and unmapping.
const WORTHWHILE: u64 = 256 << 10;

/// `None` unless `path` is a large, sound object or archive. [`Input::open`] deals with all else.
pub(super) fn open(path: &Path) -> Option<Input> {
    // A pipe must not even be opened twice.
    path.metadata().ok().filter(|it| it.is_file() && it.len() >= WORTHWHILE)?;
    // SAFETY: like every linker, this trusts its inputs not to change in the course of the link.
    let bytes = unsafe { Mmap::map(&File::open(path).ok()?) }.ok()?;
    // A thin archive's members are found by its path, and text need not be scanned to its end.
    if !bytes.starts_with(&elf::ELFMAG) && !bytes.starts_with(&archive::MAGIC) {
        return None;
    }
    thread::scope(|scope| {
        if bytes.len() >= HUGE {
            let _ = thread::Builder::new().spawn_scoped(scope, heap::grow_for_helper);
        }
        Input::from_bytes(&path.to_string_lossy(), bytes).ok()
    })
}
