//! The dynamic loader: shared libraries, and the symbols of the executor's own process.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};

use jitscope_rpc_schema::{ExecutorAddr, SharedLibrary};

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

    pub(crate) fn if_loaded(trust: Trust, name: &[u8]) -> Option<Self> {
        Self::open_with(trust, name, libc::RTLD_LAZY | libc::RTLD_NOLOAD).ok()
    }

    /// Loads `libraries`, which may need each other in any order but a cycle.
    pub(crate) fn open_all(
        trust: Trust,
        libraries: &[SharedLibrary],
    ) -> Result<Vec<Self>, RequestError> {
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
        let name = match &library.soname {
            Some(soname) if !Path::new(OsStr::from_bytes(&library.path)).exists() => soname,
            _ => &library.path,
        };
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

    /// Copies the array of `count` word pairs that the library exports as `name`.
    pub(crate) fn pairs(&self, _: Trust, name: &[u8], count: usize) -> Option<Vec<[u64; 2]>> {
        let start = find(self.0.as_ptr(), name)?.cast::<[u64; 2]>();
        // SAFETY: by the `Trust` the array is that long, and `self` keeps it loaded.
        Some(unsafe { std::slice::from_raw_parts(start.as_ptr(), count) }.to_vec())
    }

    /// The file that the loader mapped, and the amount that it added to that file's addresses.
    pub(crate) fn location(&self) -> (PathBuf, u64) {
        // SAFETY: an open handle has a `link_map`, which begins with that amount and a C string.
        let (base, name) = unsafe {
            let [base, name] = *self.link_map().cast::<[*const c_char; 2]>();
            (base.addr() as u64, CStr::from_ptr(name))
        };
        (OsStr::from_bytes(name.to_bytes()).into(), base)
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
    let rival = libraries.iter().map(AsRef::as_ref).enumerate().find_map(|(rank, library)| {
        let found = find(library.0.as_ptr(), name).filter(|found| *found != first)?;
        (link_map_of(found) == library.link_map()).then_some((rank, found))
    });
    let is_outranked = |rank: usize| {
        let (program, home) = (Library::open_with(trust, b"", libc::RTLD_LAZY), link_map_of(first));
        let mut before = program.iter().chain(libraries[..rank].iter().map(AsRef::as_ref));
        before.any(|file| file.link_map() == home)
    };
    let found = rival.filter(|&(rank, _)| !is_outranked(rank)).map_or(first, |(_, found)| found);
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
