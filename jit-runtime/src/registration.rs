//! The process's one registry, and the handles to what is in it.

use std::fmt;
use std::sync::Mutex;

use jitscope_debug_object::Elf;
use smallvec::SmallVec;

use crate::interface::Interface;
use crate::lock::{Locked, lock};
use crate::registry::{Content, MemberId, Registry, Release};
use crate::{
    Address, AutoRegister, DebugObject, Error, Frame, PerfFormat, Statistics, UnwindTable, unwind,
};

pub(crate) static REGISTRY: Mutex<Registry> = Mutex::new(Registry::new());

/// The registry, for a request that may change the list.
fn registry_with_own_list() -> Locked<'static, Registry> {
    let mut registry = lock(&REGISTRY);
    if registry.list().must_leave() {
        drop(registry);
        let private = Interface::private();
        registry = lock(&REGISTRY);
        registry.list().leave(private);
    }
    registry
}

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
        let (member, due) = registry_with_own_list().add(content, when)?;
        let registration = Self { member: Some(member), unwind_tables: SmallVec::new() };
        due.into_iter().flatten().for_each(|release| release());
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
    /// code was itself still pending. While a debugger may be using other code of the same
    /// entry, it is left to a later `unregister` or `flush`. No lock is held during the call.
    pub fn unregister(mut self, when: AutoRegister, release: impl FnOnce() + Send + 'static) {
        self.end(when, Some(Box::new(release)));
    }

    /// Unregisters the code, whose memory may then be freed at once. Dropping does that with
    /// [`AutoRegister::On`].
    pub fn unregister_without_waiting(mut self, when: AutoRegister) {
        self.end(when, None);
    }

    fn end(&mut self, when: AutoRegister, release: Release) {
        let Some(member) = self.member.take() else { return release.map_or((), |it| it()) };
        self.unwind_tables.clear();
        let due = registry_with_own_list().remove(member, when, release);
        due.into_iter().flatten().for_each(|release| release());
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.end(AutoRegister::On, None);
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
    let due = registry_with_own_list().flush();
    due.into_iter().flatten().for_each(|release| release());
}

/// Chooses whether small debug entries and unwind tables are merged as they pile up. It is on at
/// first; without it, the time that gdb takes to attach grows with the square of their number.
/// Entries are not merged while a debugger is attached.
pub fn set_compaction(enabled: bool) {
    lock(&REGISTRY).set_compaction(enabled);
    unwind::set_compaction(enabled);
}

/// Lets a debugger that watches only another JIT hear of our code through that JIT's rendezvous.
/// A plain lldb watches only one JIT in a process.
///
/// The other JIT's list is never changed, and its descriptor is written only under such a debugger.
/// If that JIT announces code at the same moment, the debugger can miss either announcement. Call
/// this once the other JIT is loaded; its library then stays loaded.
pub fn borrow_rendezvous() {
    let others = Interface::of_other_jits();
    lock(&REGISTRY).list().borrow_rendezvous(others);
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

/// Checks that the build has kept the two symbols through which debuggers find the code, and that no
/// other JIT that is loaded now competes for them. It reads the program's symbol tables, so call it
/// once, in a test or behind a debugging flag.
///
/// # Errors
/// If a debugger would miss our code or the other JIT's, with what to do; if the file cannot be
/// read; or if this is not Linux.
pub fn self_check() -> Result<(), Error> {
    registry_with_own_list().list().check()
}
