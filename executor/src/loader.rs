//! The dynamic loader: shared libraries, and the symbols of the executor's own process.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::ptr::{self, NonNull};

use jitscope_jit_runtime::loaded_file::LoadedFile;
use jitscope_rpc_schema::{ExecutorAddr, SharedLibrary};
use object::elf;

use crate::error::RequestError;
use crate::native::Trust;

/// A `dlopen` handle, closed on drop.
#[derive(PartialEq)]
pub(crate) struct Library(NonNull<c_void>);

// SAFETY: a handle is only a name, and the loader has its own lock.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// Loads `name` into the global scope, as if the program had been linked against it.
    pub(crate) fn open(trust: Trust, name: &[u8]) -> Result<Self, String> {
        Self::open_with(trust, name, libc::RTLD_NOW | libc::RTLD_GLOBAL)
    }

    /// Loads `name` where no lookup goes until it is [opened](Self::open) again.
    pub(crate) fn open_aside(trust: Trust, name: &[u8]) -> Result<Self, String> {
        Self::open_with(trust, name, libc::RTLD_NOW | libc::RTLD_LOCAL)
    }

    pub(crate) fn if_loaded(trust: Trust, name: &[u8]) -> Option<Self> {
        Self::open_with(trust, name, libc::RTLD_LAZY | libc::RTLD_NOLOAD).ok()
    }

    /// Loads `libraries`, which may need each other in any order but a cycle.
    pub(crate) fn open_all(
        trust: Trust,
        libraries: &[SharedLibrary],
    ) -> Result<Vec<Self>, RequestError> {
        libraries.iter().try_for_each(|library| require_preloaded(trust, library))?;
        let open = |library| Self::open_shared(trust, library);
        let mut outcomes: Vec<_> = libraries.iter().map(open).collect();
        let mut failures = libraries.len();
        loop {
            let failed = outcomes.iter().filter(|outcome| outcome.is_err()).count();
            if mem::replace(&mut failures, failed) == failed {
                return outcomes.into_iter().collect();
            }
            for (outcome, library) in outcomes.iter_mut().zip(libraries).rev() {
                if outcome.is_err() {
                    *outcome = open(library);
                }
            }
        }
    }

    /// Loads a library for good: threads and exit handlers may use it after any session.
    fn open_shared(trust: Trust, library: &SharedLibrary) -> Result<Self, RequestError> {
        let name = &name_of(library);
        Self::open_with(trust, name, libc::RTLD_NOW | libc::RTLD_GLOBAL | libc::RTLD_NODELETE)
            .map_err(|reason| RequestError::Library {
                name: String::from_utf8_lossy(name).into_owned(),
                reason,
            })
    }

    fn open_with(_: Trust, name: &[u8], flags: c_int) -> Result<Self, String> {
        let name = CString::new(name).map_err(|error| error.to_string())?;
        // SAFETY: the name is a C string, and by the `Trust` the library's constructors are sound.
        let handle = unsafe { libc::dlopen(name.as_ptr(), flags) };
        NonNull::new(handle).map(Self).ok_or_else(|| take_error().unwrap_or_default())
    }

    /// Where the library has the array of `count` word pairs that it exports as `name`, and a copy.
    pub(crate) fn pairs(
        &self,
        _: Trust,
        name: &[u8],
        count: usize,
    ) -> Option<(u64, Vec<[u64; 2]>)> {
        let start = find(self.0.as_ptr(), name)?.cast::<[u64; 2]>();
        // SAFETY: by the `Trust` the array is that long, and `self` keeps it loaded.
        let pairs = unsafe { std::slice::from_raw_parts(start.as_ptr(), count) };
        Some((start.addr().get() as u64, pairs.to_vec()))
    }

    pub(crate) fn file(&self, trust: Trust) -> Option<LoadedFile> {
        // SAFETY: an open handle has a `link_map`, whose third word says where `PT_DYNAMIC` is.
        let [_, _, dynamic] = unsafe { *self.link_map().cast::<[u64; 3]>() };
        let is_it = |file: &LoadedFile| file.ranges(elf::PT_DYNAMIC).any(|it| it.start == dynamic);
        trust.loaded_files().into_iter().find(is_it)
    }

    /// Empties the library's name, as the executable's is, so that no tool looks for its file.
    pub(crate) fn forget_path(&self) {
        // SAFETY: the second word of a `link_map` is its own copy of the name, on the heap.
        unsafe { (*self.link_map().cast::<[*mut c_char; 2]>())[1].write_volatile(0) };
    }

    pub(crate) fn handle(&self) -> *mut c_void {
        self.0.as_ptr()
    }

    /// Whether `handle` is what `dlopen` gives for a null name.
    pub(crate) fn is_executable(handle: *mut c_void) -> bool {
        // SAFETY: this loads nothing.
        handle != libc::RTLD_NEXT && handle == unsafe { libc::dlopen(ptr::null(), libc::RTLD_LAZY) }
    }

    fn link_map(&self) -> *mut c_void {
        let mut map: *mut c_void = ptr::null_mut();
        // SAFETY: the handle is open, and this request stores one pointer.
        unsafe { libc::dlinfo(self.0.as_ptr(), libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) };
        map
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and this is its only owner.
        unsafe { libc::dlclose(self.0.as_ptr()) };
    }
}

/// What to ask this machine's loader for.
pub(crate) fn name_of(library: &SharedLibrary) -> Vec<u8> {
    let Some(soname) = &library.soname else { return library.path.to_vec() };
    let path = Path::new(OsStr::from_bytes(&library.path));
    if path.exists() && path.with_file_name(OsStr::from_bytes(soname)).exists() {
        return library.path.to_vec();
    }
    // A compiler's link to a library is not where that lives, and gdb looks for its printers there.
    path.canonicalize().map_or_else(|_| soname.to_vec(), |real| real.into_os_string().into_vec())
}

/// These sanitizers' runtimes end the process unless they were its first library.
const MUST_LOAD_FIRST: [&str; 5] = ["asan", "hwasan", "lsan", "memprof", "tsan"];

pub(crate) fn require_preloaded(trust: Trust, library: &SharedLibrary) -> Result<(), RequestError> {
    let soname = library.soname.as_ref().map_or(&[][..], |it| it);
    let stem = soname.strip_prefix(b"libclang_rt.").or(soname.strip_prefix(b"lib"));
    let stem = stem.and_then(|it| it.split(|byte| b".-".contains(byte)).next());
    let must_be_first = MUST_LOAD_FIRST.iter().any(|it| stem == Some(it.as_bytes()));
    match must_be_first && Library::if_loaded(trust, &name_of(library)).is_none() {
        true => Err(RequestError::Preload(name_of(library))),
        false => Ok(()),
    }
}

/// Whether this process has started with one of those.
pub fn has_sanitizer() -> bool {
    MUST_LOAD_FIRST.iter().any(|name| global(format!("__{name}_init").as_bytes()).is_some())
}

/// The definition of `name` that the loader gives every library.
pub(crate) fn global(name: &[u8]) -> Option<u64> {
    find(libc::RTLD_DEFAULT, name).map(|found| found.as_ptr().expose_provenance() as u64)
}

/// Finds `name` or `name@version` in the order of a native link: the program itself, then
/// `libraries`, then whatever else is loaded.
pub(crate) fn lookup(
    trust: Trust,
    libraries: &[impl AsRef<Library>],
    name: &[u8],
) -> Option<ExecutorAddr> {
    // The global scope has `libraries` too, but behind libc and all that came with the executor.
    let first = find(libc::RTLD_DEFAULT, name)?;
    // Finding the file of an address is slow, so that waits until there are two to choose from.
    let other = libraries.iter().map(AsRef::as_ref).enumerate().find_map(|(rank, library)| {
        let found = find(library.0.as_ptr(), name).filter(|found| *found != first)?;
        (link_map_of(found) == library.link_map()).then_some((rank, found))
    });
    let is_outranked = |rank: usize| {
        let (program, home) = (Library::open_with(trust, b"", libc::RTLD_LAZY), link_map_of(first));
        let mut before = program.iter().chain(libraries[..rank].iter().map(AsRef::as_ref));
        before.any(|file| file.link_map() == home)
    };
    let found = other.filter(|&(rank, _)| !is_outranked(rank)).map_or(first, |(_, found)| found);
    Some(ExecutorAddr(found.as_ptr().expose_provenance() as u64))
}

fn find(handle: *mut c_void, name: &[u8]) -> Option<NonNull<c_void>> {
    let mut parts = name.splitn(2, |byte| *byte == b'@').map(CString::new);
    let name = parts.next()?.ok()?;
    let found = match parts.next().transpose().ok()? {
        // SAFETY: the handle is open or a pseudo-handle, and the names are C strings.
        Some(version) => unsafe { libc::dlvsym(handle, name.as_ptr(), version.as_ptr()) },
        // SAFETY: as above.
        None => unsafe { libc::dlsym(handle, name.as_ptr()) },
    };
    if found.is_null() {
        // Or the program's own next `dlerror` would get it.
        take_error();
    }
    NonNull::new(found)
}

/// The loader's record of the file that holds `address`, or null.
fn link_map_of(address: NonNull<c_void>) -> *mut c_void {
    const RTLD_DL_LINKMAP: c_int = 2;
    let (mut info, mut map) = (MaybeUninit::uninit(), ptr::null_mut());
    // SAFETY: any address may be asked about, and both results have room.
    unsafe { libc::dladdr1(address.as_ptr(), info.as_mut_ptr(), &raw mut map, RTLD_DL_LINKMAP) };
    map
}

fn take_error() -> Option<String> {
    // SAFETY: the result is null, or a C string that lasts until this thread's next loader call.
    unsafe {
        let message = NonNull::new(libc::dlerror())?;
        Some(CStr::from_ptr(message.as_ptr()).to_string_lossy().into_owned())
    }
}
