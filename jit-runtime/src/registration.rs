//! The process's one registry, and the handles to what is in it.

use std::fmt;
use std::sync::Mutex;

use jitscope_debug_object::Elf;
use smallvec::SmallVec;

use crate::lock::lock;
use crate::registry::{Content, MemberId, Registry, Release};
use crate::{
    Address, AutoRegister, DebugObject, Error, Frame, PerfFormat, Statistics, UnwindTable, unwind,
};

pub(crate) static REGISTRY: Mutex<Registry> = Mutex::new(Registry::new());

type UnwindTables = SmallVec<[UnwindTable; 1]>;

/// Keeps code registered. Drop it before the code's memory is freed or reused.
#[must_use = "dropping a registration unregisters the code; `std::mem::forget` keeps it for good"]
pub struct Registration {
    /// `None` once unregistered, or if nothing was registered.
    member: Option<MemberId>,
    unwind_tables: UnwindTables,
}

impl Registration {
    fn new(content: Content, when: AutoRegister) -> Result<Self, Error> {
        let (member, due) = lock(&REGISTRY).add(content, when)?;
        let registration = Self { member: Some(member), unwind_tables: SmallVec::new() };
        due.into_iter().for_each(|release| release());
        Ok(registration)
    }

    pub(crate) fn of_nothing() -> Self {
        Self { member: None, unwind_tables: SmallVec::new() }
    }

    pub(crate) fn with_unwind_tables(mut self, tables: UnwindTables) -> Self {
        self.unwind_tables = tables;
        self
    }

    /// Unregisters the code, and calls `release` once no debugger has a description of it. That is
    /// the time to free its memory.
    ///
    /// With [`AutoRegister::Off`], the thread that next calls [`flush`] calls `release`, unless the
    /// code was itself still pending. While a debugger has a breakpoint in other code of the same
    /// entry, it is left to a later `unregister` or `flush`. No lock is held during the call.
    pub fn unregister(mut self, when: AutoRegister, release: impl FnOnce() + Send + 'static) {
        self.end(when, Box::new(release));
    }

    fn end(&mut self, when: AutoRegister, release: Release) {
        let Some(member) = self.member.take() else { return release() };
        self.unwind_tables.clear();
        let due = lock(&REGISTRY).remove(member, when, release);
        due.into_iter().for_each(|release| release());
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.end(AutoRegister::On, Box::new(|| ()));
    }
}

impl fmt::Debug for Registration {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Registration").finish_non_exhaustive()
    }
}

/// Registers a linker's output with debuggers, [`symbolize`] and perf. For exceptions, see
/// [`UnwindTable`].
///
/// # Errors
/// If it overlaps something that is registered.
pub fn register(object: DebugObject, when: AutoRegister) -> Result<Registration, Error> {
    Registration::new(Content::Object(object), when)
}

/// Registers an ELF image, linked or relocatable, whose section headers hold the addresses at which
/// it runs.
///
/// It is merged with other code like any description. One that [cannot be](DebugObject::adopt) is
/// listed as it is, and costs the debugger a rendezvous of its own.
///
/// # Errors
/// If it is not such an image, or overlaps something that is registered.
pub fn register_elf(image: impl Into<Vec<u8>>, when: AutoRegister) -> Result<Registration, Error> {
    let image = Elf::parse(image)?;
    let content = match DebugObject::adopt(image.bytes()) {
        Ok(object) => Content::Object(object),
        Err(cause) => {
            tracing::debug!(%cause, "an image stays an entry of its own");
            Content::Image(image)
        }
    };
    Registration::new(content, when)
}

/// Tells the debugger of everything that was requested with [`AutoRegister::Off`]. All pending code
/// becomes one entry, in one rendezvous.
pub fn flush() {
    let due = lock(&REGISTRY).flush();
    due.into_iter().for_each(|release| release());
}

/// Chooses whether small debug entries and unwind tables are merged as they pile up. It is on at
/// first; without it, gdb's time grows with the square of their number.
pub fn set_compaction(enabled: bool) {
    lock(&REGISTRY).set_compaction(enabled);
    unwind::set_compaction(enabled);
}

/// Counts what the registry holds and has done.
pub fn statistics() -> Statistics {
    let unwind_tables = unwind::count();
    Statistics { unwind_tables, ..lock(&REGISTRY).statistics() }
}

/// The functions that `address` is in, innermost first, or none if it is not in registered code.
/// Pending code is found too.
///
/// For a return address, ask about the byte before it, which is part of the call. This takes a
/// lock and allocates, so a signal handler must use [`lookup`](crate::lookup()) instead.
pub fn symbolize(address: impl Into<Address>) -> Vec<Frame> {
    let address = address.into();
    lock(&REGISTRY).symbolize(address)
}

/// Lets [`lookup`](crate::lookup()) find all code, registered already or later.
///
/// That is off at first, since it has each registration read its line tables and keep a copy.
pub fn enable_lookup() {
    crate::lookup::prepare_for_forks();
    lock(&REGISTRY).enable_lookup();
}

/// Reports all code, registered already or later, to Linux perf. Both formats can be on at once.
///
/// # Errors
/// If the file cannot be created, or this is not Linux.
pub fn enable_perf(format: PerfFormat) -> Result<(), Error> {
    lock(&REGISTRY).enable_perf(format)
}

/// Checks that the build has kept the two symbols through which debuggers find the code. It reads
/// the program's symbol tables, so call it once, in a test or behind a debugging flag.
///
/// # Errors
/// If they are gone, with how to keep them; if the file cannot be read; or if this is not Linux.
pub fn self_check() -> Result<(), Error> {
    let rendezvous = lock(&REGISTRY).rendezvous_address();
    crate::system::check_symbols(rendezvous)
}
