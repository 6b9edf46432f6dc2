//! Other JITs in the process, which define the same two symbols.
//!
//! The loader binds every use of an exported name to its first definition, so a library such as
//! libLLVM can end up on our descriptor, under a lock that we do not know. gdb, for its part, reads
//! the descriptor of the file whose rendezvous function was called; but if the program has a global
//! one, it takes that for a copy of each library's and reads it in their place.
//!
//! | Our symbols are in | The other JIT gets | We get |
//! |---|---|---|
//! | A library, and so are its | Its own, bound again as we are loaded | Our own |
//! | The program, or the same file as its | Those of the program or file | A generated library's |
//! | A library, and its are in the program | The program's | A generated library's |

use std::ffi::{CStr, CString, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::mem;
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::Path;

use jitscope_debug_object::linked::{Binding, Builder, SymbolKind};
use jitscope_debug_object::{RegionKind, SharedLibrary};
use object::elf;

use super::linux::page_size;
use super::loaded_file::{LoadedFile, Reference, find_map, overwrite, with_file};
use super::symbol_table::{self, DESCRIPTOR, PROGRAM, RENDEZVOUS};
use crate::shared_lock::{self, __jitscope_descriptor, Extended};
use crate::{Address, Error, arch};

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = give_libraries_their_own;

/// Undoes the binding of other libraries to this one's symbols, before they have used them.
extern "C" fn give_libraries_their_own() {
    let ours = (&raw const __jitscope_descriptor).addr() as u64;
    // The list's head is the descriptor's third word.
    let is_unused = |file: LoadedFile| !file.path.is_empty() && file.word(ours + 16) == Some(0);
    if with_file(ours, is_unused) != Some(true) {
        return;
    }
    find_map(|file| {
        if !file.references().any(|it| is_jit_bound_to(&file, &it, ours)) {
            return None::<()>;
        }
        let is_either = |it: &Reference| [DESCRIPTOR, RENDEZVOUS].contains(&it.name());
        for reference in file.references().filter(is_either) {
            let Some(own) = reference.own_definition() else { continue };
            // SAFETY: this is what the loader would have written, were this library not there.
            // If it fails, the first request finds the JIT still bound, and leaves.
            let _ = unsafe { overwrite(reference.word, &(own + reference.addend).to_ne_bytes()) };
        }
        None
    });
}

/// Whether `reference` is another JIT's, and leads to `descriptor` in place of that JIT's own.
fn is_jit_bound_to(file: &LoadedFile, reference: &Reference, descriptor: u64) -> bool {
    file.word(reference.word) == Some(descriptor.wrapping_add(reference.addend))
        && reference.own_definition().is_some_and(is_other_jits)
        && reference.name() == DESCRIPTOR
}

fn is_other_jits(descriptor: u64) -> bool {
    // SAFETY: the loader's lock keeps the file that defines it loaded.
    !unsafe { shared_lock::is_marked(descriptor as *mut c_void) }
}

fn is_in_program(address: Address) -> bool {
    with_file(address.0, |file| file.path.is_empty()) == Some(true)
}

/// Whether gdb reads the program's descriptor in place of any library's.
fn program_has_descriptor() -> bool {
    symbol_table::binding(Path::new(PROGRAM), DESCRIPTOR)
        .is_ok_and(|binding| binding.is_some_and(|it| it != elf::STB_LOCAL))
}

/// Keeps watch for other JITs as libraries are loaded.
pub(crate) struct OtherJits {
    /// How many files had been loaded at the last look.
    loads: u64,
}

impl OtherJits {
    pub(crate) const fn new() -> Self {
        Self { loads: 0 }
    }

    /// Whether one uses `descriptor`, or has its own read in that one's place.
    pub(crate) fn displace(&mut self, descriptor: Address) -> bool {
        let Some(loads) = find_map(|file| Some(file.loads)).filter(|it| *it != self.loads) else {
            return false;
        };
        if self.loads == 0 && !is_in_program(descriptor) && program_has_descriptor() {
            return true;
        }
        let mut is_complete = true;
        let user = find_map(|file| {
            file.references().find(|reference| {
                // Another thread's `dlopen` lists a file before it binds it.
                is_complete &=
                    file.word(reference.word) != Some(0) || reference.name() != DESCRIPTOR;
                is_jit_bound_to(&file, reference, descriptor.0)
            })
        });
        if is_complete && user.is_none() {
            self.loads = loads;
        }
        user.is_some()
    }
}

/// Whether two descriptors are in different libraries, and gdb reads each for itself.
pub(crate) fn have_separate_libraries(ours: Address, theirs: Address) -> bool {
    with_file(ours.0, |file| file.holds(theirs.0)) == Some(false) && !program_has_descriptor()
}

/// Fails if gdb misses another JIT's code because of our descriptor.
pub(crate) fn check_other_jits(ours: Address) -> Result<(), Error> {
    let is_programs = is_in_program(ours) && program_has_descriptor();
    let hidden = find_map(|file| {
        let theirs = file.definitions().find(|it| it.name == DESCRIPTOR)?.address;
        let uses_ours = file.references().any(|it| is_jit_bound_to(&file, &it, ours.0));
        let calls_ours = uses_ours && file.references().any(|it| it.name() == RENDEZVOUS);
        let is_misread = uses_ours != (is_programs || calls_ours);
        (is_other_jits(theirs) && is_misread).then(|| String::from_utf8_lossy(file.path).into())
    });
    hidden.map_or(Ok(()), |library| Err(Error::HidesOtherJit { library, is_program: is_programs }))
}

/// Loads a library that has nothing but the two symbols, and returns them. They are local, so no
/// other file is bound to them, and gdb does not read the program's in their place.
pub(crate) fn load_interface_library() -> io::Result<(*mut c_void, unsafe extern "C" fn())> {
    const EXPORTS: [&CStr; 2] = [c"jitscope_private_descriptor", c"jitscope_private_rendezvous"];
    let code = Some(arch::EMPTY_FUNCTION).filter(|code| !code.is_empty());
    let code = code.ok_or(io::ErrorKind::Unsupported)?;
    let (size, align) = (size_of::<Extended>() as u64, align_of::<Extended>() as u64);
    let mut library = SharedLibrary::new(page_size());
    let descriptor = library.append(align, &Extended::WORDS);
    let rendezvous = library.code(code);
    library.symbol(EXPORTS[0].to_bytes(), elf::STT_OBJECT, Some(descriptor));
    library.symbol(EXPORTS[1].to_bytes(), elf::STT_FUNC, Some(rendezvous));

    let mut description = Builder::new();
    for (name, start, size, region, kind) in [
        (DESCRIPTOR, descriptor, size, RegionKind::Data, SymbolKind::Data),
        (RENDEZVOUS, rendezvous, code.len() as u64, RegionKind::Code, SymbolKind::Function),
    ] {
        description.region(region, Address(start)..Address(start + size));
        description.symbol(name, Address(start), size, kind, Binding::Local);
    }
    library.describe(&description.finish().map_err(io::Error::other)?.to_elf());

    let handle = open_in_memory(&library.finish())?;
    // SAFETY: the handle is open.
    match EXPORTS.map(|name| unsafe { libc::dlsym(handle, name.as_ptr()) }) {
        found if found.iter().any(|it| it.is_null()) => Err(io::ErrorKind::AlreadyExists.into()),
        // SAFETY: that is the function from above.
        [descriptor, rendezvous] => Ok((descriptor, unsafe {
            mem::transmute::<*mut c_void, unsafe extern "C" fn()>(rendezvous)
        })),
    }
}

/// Loads `library` for good, by a path that a debugger can open too.
fn open_in_memory(library: &[u8]) -> io::Result<*mut c_void> {
    // SAFETY: the name ends in a zero.
    let mut file = match unsafe { libc::memfd_create(c"jitscope".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => return Err(io::Error::last_os_error()),
        // SAFETY: the new descriptor is nobody else's.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    file.write_all(library)?;
    let process = std::fs::read_link("/proc/self")?;
    let path = CString::new(format!("/proc/{}/fd/{}", process.display(), file.as_raw_fd()))?;
    // SAFETY: the library has no constructor.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
    if handle.is_null() {
        return Err(io::Error::other("the loader refuses a library that lies in memory"));
    }
    mem::forget(file);
    Ok(handle)
}
