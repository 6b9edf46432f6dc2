//! The registry: images, unregistering, flushing, lookup, perf and other JITs.

use std::ffi::{c_char, c_void};
use std::ptr;

use jitscope_jit_runtime::{self as runtime, AutoRegister, PerfFormat, Registration, UnwindTable};

use crate::boundary::{self, Context, Result, from_handle, guard, into_handle, null, output, to_c};
use crate::status::{Failure, jitscope_status};

/// When a debugger hears of a change.
pub type jitscope_auto_register = u32;
/// At the next jitscope_flush, together with everything else that is pending.
pub const JITSCOPE_AUTO_REGISTER_OFF: jitscope_auto_register = 0;
/// Before the call returns.
pub const JITSCOPE_AUTO_REGISTER_ON: jitscope_auto_register = 1;

/// A file that tells Linux perf about JIT-compiled code.
pub type jitscope_perf_format = u32;
/// /tmp/perf-PID.map, with names only.
pub const JITSCOPE_PERF_MAP: jitscope_perf_format = 0;
/// jit-PID.dump in $JITDUMPDIR or the current folder, with names, lines and code.
pub const JITSCOPE_PERF_JITDUMP: jitscope_perf_format = 1;

/// Something that jitscope counts.
pub type jitscope_counter = u32;
/// Calls so far of __jit_debug_register_code, each of which stops a debugged process.
pub const JITSCOPE_COUNT_RENDEZVOUS: jitscope_counter = 0;
/// Functions, objects and images that are registered or pending.
pub const JITSCOPE_COUNT_REGISTRATIONS: jitscope_counter = 1;
/// ELF files on the debugger's list.
pub const JITSCOPE_COUNT_ENTRIES: jitscope_counter = 2;
/// Requests that wait for a flush.
pub const JITSCOPE_COUNT_PENDING: jitscope_counter = 3;
/// Bytes of debug information held.
pub const JITSCOPE_COUNT_BYTES: jitscope_counter = 4;
/// Unwind tables, after compaction.
pub const JITSCOPE_COUNT_UNWIND_TABLES: jitscope_counter = 5;

/// Registered code.
pub struct jitscope_registration(Registration);

/// A registered .eh_frame section.
pub struct jitscope_unwind_table {
    _table: UnwindTable,
}

/// A function of the caller's, and the pointer that the caller gave with it.
pub type jitscope_callback = Option<unsafe extern "C" fn(context: *mut c_void)>;

/// One function that an address is in. Later releases may add fields at the end.
#[repr(C)]
pub struct jitscope_frame {
    /// Its name, demangled, or NULL.
    pub function: *const c_char,
    /// The path of its source file, or NULL.
    pub file: *const c_char,
    /// Counted from 1, or 0 if unknown.
    pub line: u32,
    /// Counted from 1, or 0 if unknown.
    pub column: u32,
}

/// Receives a frame, which is valid only during the call.
pub type jitscope_frame_callback =
    Option<unsafe extern "C" fn(context: *mut c_void, frame: *const jitscope_frame)>;

pub(crate) fn auto_register(when: jitscope_auto_register) -> Result<AutoRegister> {
    match when {
        JITSCOPE_AUTO_REGISTER_OFF => Ok(AutoRegister::Off),
        JITSCOPE_AUTO_REGISTER_ON => Ok(AutoRegister::On),
        _ => Err(Failure::unknown("jitscope_auto_register", when)),
    }
}

/// Gives the caller a handle, or keeps the code registered for good if it wants none.
pub(crate) unsafe fn hand_over(registration: Registration, to: *mut *mut jitscope_registration) {
    if to.is_null() {
        std::mem::forget(registration);
    } else {
        // SAFETY: the header's contract.
        unsafe { to.write(into_handle(jitscope_registration(registration))) };
    }
}

/// Registers a finished ELF image, whose section headers hold the addresses at which it runs.
/// If `registration` is NULL, it stays registered for good.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_register_elf(
    image: *const c_void,
    size: usize,
    when: jitscope_auto_register,
    registration: *mut *mut jitscope_registration,
) -> jitscope_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let image = boundary::bytes(image, size, "image")?;
        hand_over(runtime::register_elf(image, auto_register(when)?)?, registration);
        Ok(())
    })
}

/// Lets exceptions pass through the `code_size` bytes at `code`, for an image that has been loaded.
/// `eh_frame` is its relocated .eh_frame section, with the terminator. It is not copied, and must
/// stay in place until jitscope_unwind_table_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_register_eh_frame(
    eh_frame: *const c_void,
    size: usize,
    code: *const c_void,
    code_size: usize,
    table: *mut *mut jitscope_unwind_table,
) -> jitscope_status {
    // SAFETY: the header's contract, which includes that the rules are correct.
    guard(|| unsafe {
        let (table, section) =
            (output(table, "table")?, boundary::bytes(eh_frame, size, "eh_frame")?);
        let code = code.into()..code.wrapping_byte_add(code_size).into();
        let _table = UnwindTable::register(section.as_ptr(), size, code)?;
        table.write(into_handle(jitscope_unwind_table { _table }));
        Ok(())
    })
}

/// Deregisters a table whose code no thread is in, and frees the handle, which may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_unwind_table_free(table: *mut jitscope_unwind_table) {
    // SAFETY: the header's contract.
    unsafe { boundary::free(table) };
}

/// Unregisters code that no thread is in, and frees the handle, which may be NULL.
///
/// `release`, unless NULL, is called once no debugger has a description of the code: the time to
/// free its memory. With JITSCOPE_AUTO_REGISTER_OFF that may be in the next jitscope_flush. While a
/// debugger may be using code that was merged with this, it is in a later one of either call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_unregister(
    registration: *mut jitscope_registration,
    when: jitscope_auto_register,
    release: jitscope_callback,
    context: *mut c_void,
) -> jitscope_status {
    let (context, waits) = (Context(context), release.is_some());
    // SAFETY: the header's contract.
    let release = move || unsafe { context.call(release) };
    guard(|| {
        let when = auto_register(when)?;
        // SAFETY: the header's contract.
        match unsafe { from_handle(registration) } {
            Some(jitscope_registration(it)) if waits => it.unregister(when, release),
            Some(jitscope_registration(it)) => it.unregister_without_waiting(when),
            None => release(),
        }
        Ok(())
    })
}

/// Tells the debugger of everything that is pending. The new code becomes one entry, but an image
/// that cannot be merged gets its own. Code that a session links can call this without the library.
#[unsafe(no_mangle)]
pub extern "C" fn jitscope_flush() -> jitscope_status {
    guard(|| {
        runtime::flush();
        Ok(())
    })
}

/// Chooses whether small entries and unwind tables are merged as they pile up. It is on at first.
#[unsafe(no_mangle)]
pub extern "C" fn jitscope_set_compaction(enabled: bool) {
    runtime::set_compaction(enabled);
}

/// The present value of a counter, or 0 for one that this release does not have.
#[unsafe(no_mangle)]
pub extern "C" fn jitscope_count(counter: jitscope_counter) -> u64 {
    let statistics = runtime::statistics();
    match counter {
        JITSCOPE_COUNT_RENDEZVOUS => statistics.rendezvous,
        JITSCOPE_COUNT_REGISTRATIONS => statistics.registrations as u64,
        JITSCOPE_COUNT_ENTRIES => statistics.entries as u64,
        JITSCOPE_COUNT_PENDING => statistics.pending as u64,
        JITSCOPE_COUNT_BYTES => statistics.bytes as u64,
        JITSCOPE_COUNT_UNWIND_TABLES => statistics.unwind_tables as u64,
        _ => 0,
    }
}

/// Calls `visit` for each function that `address` is in, innermost first; never, if it is not in
/// registered code. For a return address, ask about the byte before it. This takes a lock and
/// allocates, so a signal handler must use jitscope_lookup instead.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_symbolize(
    address: *const c_void,
    visit: jitscope_frame_callback,
    context: *mut c_void,
) -> jitscope_status {
    guard(|| {
        let visit = visit.ok_or_else(|| null("visit"))?;
        // SAFETY: the header's contract.
        unsafe { visit_frames(runtime::symbolize(address), visit, context) };
        Ok(())
    })
}

pub(crate) unsafe fn visit_frames(
    frames: Vec<runtime::Frame>,
    visit: unsafe extern "C" fn(*mut c_void, *const jitscope_frame),
    context: *mut c_void,
) {
    for frame in frames {
        let texts = [frame.function, frame.file].map(|text| Some(to_c(text?.as_bytes())));
        let [function, file] =
            texts.each_ref().map(|text| text.as_ref().map_or(ptr::null(), |text| text.as_ptr()));
        let (line, column) = (frame.line.unwrap_or(0), frame.column.unwrap_or(0));
        // SAFETY: the header's contract; the texts outlive the call.
        unsafe { visit(context, &jitscope_frame { function, file, line, column }) };
    }
}

/// Lets jitscope_lookup find all code, registered already or later. That is off at first, since it
/// has each registration read its line tables and keep a copy.
#[unsafe(no_mangle)]
pub extern "C" fn jitscope_enable_lookup() -> jitscope_status {
    guard(|| {
        runtime::enable_lookup();
        Ok(())
    })
}

/// As jitscope_symbolize, but safe in any signal handler: it takes no lock, allocates nothing and
/// leaves errno alone. Returns whether `address` is known, which none is before
/// jitscope_enable_lookup. `visit` may be NULL, and must not be left by longjmp.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_lookup(
    address: *const c_void,
    visit: jitscope_frame_callback,
    context: *mut c_void,
) -> bool {
    runtime::lookup(address, |frame| {
        let [function, file] =
            frame.for_c.map(|text| text.map_or(ptr::null(), |text| text.as_ptr().cast()));
        let (line, column) = (frame.line.unwrap_or(0), frame.column.unwrap_or(0));
        if let Some(visit) = visit {
            // SAFETY: the header's contract; the texts outlive the call.
            unsafe { visit(context, &jitscope_frame { function, file, line, column }) };
        }
    })
}

/// Reports all code, registered already or later, to Linux perf. Both formats can be on at once.
#[unsafe(no_mangle)]
pub extern "C" fn jitscope_enable_perf(format: jitscope_perf_format) -> jitscope_status {
    guard(|| {
        Ok(runtime::enable_perf(match format {
            JITSCOPE_PERF_MAP => PerfFormat::Map,
            JITSCOPE_PERF_JITDUMP => PerfFormat::Jitdump,
            _ => return Err(Failure::unknown("jitscope_perf_format", format)),
        })?)
    })
}

/// Checks that the build has kept the two symbols through which debuggers find the code, and that no
/// other JIT that is loaded now competes for them. If not, jitscope_last_error says what to do.
#[unsafe(no_mangle)]
pub extern "C" fn jitscope_self_check() -> jitscope_status {
    guard(|| Ok(runtime::self_check()?))
}

/// Lets a debugger that watches only another JIT, as a plain lldb may, hear of our code through that
/// JIT's rendezvous. That JIT's list is never changed. If it announces code at the same moment, such
/// a debugger can miss either announcement. Call this once it is loaded; it then stays loaded.
#[unsafe(no_mangle)]
pub extern "C" fn jitscope_borrow_rendezvous() {
    guard(|| {
        runtime::borrow_rendezvous();
        Ok(())
    });
}

/// Puts entries on another JIT's list. Call it before registering anything, with the addresses of
/// that JIT's __jit_debug_descriptor and __jit_debug_register_code, which must stay loaded.
///
/// `lock` and `unlock` take and release the lock that the other JIT holds when it changes the list.
/// It must not be held during any call to jitscope, or a fork. They may be NULL if the other JIT
/// never changes the list during such a call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_use_descriptor(
    descriptor: *mut c_void,
    rendezvous: Option<unsafe extern "C" fn()>,
    lock: jitscope_callback,
    unlock: jitscope_callback,
    context: *mut c_void,
) -> jitscope_status {
    let context = Context(context);
    // SAFETY: the header's contract.
    let call = move |hook| unsafe { context.call(hook) };
    let with_lock = move |change: &mut dyn FnMut()| {
        call(lock);
        change();
        call(unlock);
    };
    guard(|| {
        let descriptor = ptr::NonNull::new(descriptor).ok_or_else(|| null("descriptor"))?;
        let rendezvous = rendezvous.ok_or_else(|| null("rendezvous"))?;
        // SAFETY: the header's contract.
        Ok(unsafe { runtime::use_descriptor(descriptor.as_ptr(), rendezvous, with_lock) }?)
    })
}
