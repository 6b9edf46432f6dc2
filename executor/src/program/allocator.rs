//! Letting libc change to the program's `malloc` in a process that is already running.
//!
//! By then libc holds blocks that the program's `free` must never see. So a process that expects
//! this has libc allocate from a [bootstrap arena](ARENA) from its start, where an address tells
//! whose a block is. The executor's own Rust code stays with libc's allocator throughout.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::{io, mem, ptr};

use jitscope_rpc_schema::Export;
use object::elf;
use rustix::mm::{self, MapFlags, ProtFlags};

use crate::error::RequestError;
use crate::native::Trust;
use crate::patches::Patches;
use crate::{interpose, loader};

const NAMES: [&str; 4] = ["malloc", "calloc", "realloc", "free"];

const ARENA_SIZE: usize = 1 << 28;
/// Holds the block's size, and keeps it aligned.
const HEADER: usize = 16;

/// Its start, or zero. Nothing there is ever freed.
static ARENA: AtomicUsize = AtomicUsize::new(0);
static USED: AtomicUsize = AtomicUsize::new(0);

/// The functions of [`NAMES`] as they were, and those that have taken over; or zeroes.
static ORIGINALS: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];
static REPLACEMENTS: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];

fn ours() -> [u64; 4] {
    [malloc as *const (), calloc as _, realloc as _, free as _].map(|function| function as u64)
}

pub(super) fn is_ready() -> bool {
    ARENA.load(Ordering::Relaxed) != 0
}

/// Refuses `exports` if they have an allocator that this process is not ready for.
pub(super) fn check(exports: &[Export]) -> Result<(), RequestError> {
    let is_defined = |name: &&str| exports.iter().any(|it| it.name == name.as_bytes());
    let defined = NAMES.into_iter().find(is_defined).filter(|_| !is_ready());
    defined.map_or(Ok(()), |name| Err(RequestError::Allocator(name)))
}

/// Whether `function` is one that has to stay between a library and the program's allocator.
pub(super) fn is_shim(function: u64) -> bool {
    ours().contains(&function)
}

/// Points every library at the arena. None of them may hold a block yet.
pub(super) fn make_ready(trust: Trust) -> io::Result<()> {
    let originals = NAMES.map(|name| loader::global(name.as_bytes()).unwrap_or_default());
    ORIGINALS.iter().zip(originals).for_each(|(slot, it)| slot.store(it, Ordering::Relaxed));
    let (access, flags) =
        (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
    // SAFETY: without MAP_FIXED, mmap replaces nothing.
    let arena = unsafe { mm::mmap_anonymous(ptr::null_mut(), ARENA_SIZE, access, flags)? };
    ARENA.store(arena.expose_provenance(), Ordering::Relaxed);

    let files = trust.loaded_files();
    let mut patches = Patches::new(trust);
    for file in &files {
        let target = |name: &[u8], _| match file.path.is_empty() {
            true => (name == b"free").then_some(free_for_executable as *const () as u64),
            false => NAMES.iter().position(|it| it.as_bytes() == name).map(|index| ours()[index]),
        };
        interpose::rebind(&mut patches, file, target).map_err(io::Error::other)?;
    }
    // libc frees some of the loader's blocks, and the loader keeps its four pointers by hand.
    let debug_state = loader::global(b"_dl_debug_state").unwrap_or_default();
    for file in files.iter().filter(|file| file.holds(debug_state)) {
        for word in file.ranges(elf::PT_GNU_RELRO).flat_map(|range| range.step_by(8)) {
            if let Some(index) = originals.iter().position(|it| Some(*it) == file.word(word)) {
                patches.word(word, ours()[index])?;
            }
        }
    }
    patches.keep_for_good();
    Ok(())
}

/// From now on libraries get what `find` has of [`NAMES`], and the original of any other.
pub(super) fn switch_to(find: impl Fn(&[u8]) -> Option<u64>) {
    for ((replacement, original), name) in REPLACEMENTS.iter().zip(&ORIGINALS).zip(NAMES) {
        let function = find(name.as_bytes()).unwrap_or(original.load(Ordering::Relaxed));
        replacement.store(function, Ordering::Release);
    }
}

type Block = *mut c_void;

/// All four fit this, since C functions ignore arguments that they do not have.
fn function(slot: &AtomicU64) -> Option<unsafe extern "C" fn(usize, usize) -> Block> {
    // SAFETY: the slot holds zero or one of the four.
    unsafe {
        mem::transmute(ptr::with_exposed_provenance::<()>(slot.load(Ordering::Acquire) as usize))
    }
}

fn is_in_arena(block: Block) -> bool {
    block.addr().wrapping_sub(ARENA.load(Ordering::Relaxed)) < ARENA_SIZE
}

fn from_arena(size: usize) -> Block {
    let taken = size.min(ARENA_SIZE).next_multiple_of(HEADER) + 2 * HEADER;
    let take = |used: usize| Some(used + taken).filter(|end| *end <= ARENA_SIZE);
    let Ok(offset) = USED.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take) else {
        return ptr::null_mut();
    };
    let header = ptr::with_exposed_provenance_mut::<usize>(ARENA.load(Ordering::Relaxed) + offset);
    // SAFETY: these bytes of the arena were given to nobody else.
    unsafe {
        header.write(size);
        header.byte_add(HEADER).cast()
    }
}

unsafe extern "C" fn malloc(size: usize) -> Block {
    // SAFETY: the caller keeps to `malloc`'s contract.
    function(&REPLACEMENTS[0])
        .map_or_else(|| from_arena(size), |replacement| unsafe { replacement(size, 0) })
}

unsafe extern "C" fn calloc(count: usize, size: usize) -> Block {
    let fresh = || from_arena(count.saturating_mul(size));
    // SAFETY: the caller keeps to `calloc`'s contract.
    function(&REPLACEMENTS[1]).map_or_else(fresh, |replacement| unsafe { replacement(count, size) })
}

unsafe extern "C" fn realloc(block: Block, size: usize) -> Block {
    // SAFETY: the caller keeps to `realloc`'s contract, and a block of the arena has a header.
    unsafe {
        if let Some(replacement) = function(&REPLACEMENTS[2]).filter(|_| !is_in_arena(block)) {
            return replacement(block.expose_provenance(), size);
        }
        let new = malloc(size);
        if !new.is_null() && is_in_arena(block) {
            new.copy_from(block, block.byte_sub(HEADER).cast::<usize>().read().min(size));
        }
        new
    }
}

unsafe extern "C" fn free(block: Block) {
    if let Some(replacement) = function(&REPLACEMENTS[3]).filter(|_| !is_in_arena(block)) {
        // SAFETY: the caller keeps to `free`'s contract.
        unsafe { replacement(block.expose_provenance(), 0) };
    }
}

/// Rust frees what `realpath` has allocated.
unsafe extern "C" fn free_for_executable(block: Block) {
    if let Some(original) = function(&ORIGINALS[3]).filter(|_| !is_in_arena(block)) {
        // SAFETY: the caller keeps to `free`'s contract.
        unsafe { original(block.expose_provenance(), 0) };
    }
}
