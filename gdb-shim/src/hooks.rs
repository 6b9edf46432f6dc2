//! The functions that stand in for gdb's imports, and those that the script calls.
//!
//! Only gdb's main thread has a tracer. On any other, and in a call from within the tracer, they
//! go straight to the C library. Each leaves `errno` as the function that it stands for would.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;
use std::slice;

use crate::imports::Imports;
use crate::link::Link;
pub use crate::link::{Call, Script};
use crate::synthetic::Source;
use crate::tracer::Tracer;
use crate::wire::{Pid, Request, Tid};
use crate::{arch, sys};

mod real {
    use std::ffi::{c_char, c_int, c_void};

    unsafe extern "C" {
        pub(super) fn pwrite64(file: c_int, buffer: *const u8, length: usize, offset: i64)
        -> isize;
        pub(super) fn read(file: c_int, buffer: *mut c_void, length: usize) -> isize;
        pub(super) fn write(file: c_int, buffer: *const c_void, length: usize) -> isize;
        pub(super) safe fn lseek(file: c_int, offset: i64, whence: c_int) -> i64;
        pub(super) fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    }
}

thread_local! {
    /// Never dropped, since gdb may still kill its programs as it exits.
    static TRACER: ManuallyDrop<RefCell<Option<Tracer>>> = const { ManuallyDrop::new(RefCell::new(None)) };
    /// The synthetic address that gdb has just sought to, and in which file.
    static SOUGHT: Cell<Option<(c_int, i64)>> = const { Cell::new(None) };
}

fn with_tracer<T>(work: impl FnOnce(&mut Tracer) -> T) -> Option<T> {
    let errno = sys::errno();
    let outcome = TRACER.with(|tracer| tracer.try_borrow_mut().ok()?.as_mut().map(work));
    sys::set_errno(errno);
    outcome
}

/// Takes over gdb's calls, and says whether it could. Addresses from `synthetic` on are the server's.
///
/// # Safety
/// Call it once, from gdb's main thread, with a `socket` that nothing else owns. Neither `script` nor
/// this library may ever be freed.
#[cfg_attr(shared_library, unsafe(no_mangle))]
pub unsafe extern "C" fn jitscope_install(
    socket: c_int,
    server: Pid,
    synthetic: u64,
    script: Script,
) -> bool {
    let needed: [(&CStr, *const ()); _] = [
        (c"waitpid", waitpid as _),
        (c"ptrace", ptrace as _),
        (c"syscall", syscall as _),
        (c"pread64", pread64 as _),
        (c"pwrite64", pwrite64 as _),
        (c"dlsym", dlsym as _),
    ];
    // gdb 14 and later seek to an address that would be a negative offset.
    let seeking: [(&CStr, *const ()); _] = [
        (c"lseek", lseek as _),
        (c"lseek64", lseek as _),
        (c"read", read as _),
        (c"write", write as _),
    ];
    let hooks = [&needed[..], if synthetic.cast_signed() < 0 { &seeking } else { &[] }].concat();
    let imports =
        Imports::of_main_program().filter(|it| needed.iter().all(|(name, _)| it.has(name)));
    // SAFETY: the caller gives up the socket.
    let link = Link::new(unsafe { UnixStream::from_raw_fd(socket) }, server, script);
    // SAFETY: each hook takes what its namesake does. On both CPUs, a variadic call passes its first
    // integers as any other call does.
    let is_installed = imports.is_some_and(|imports| unsafe { imports.redirect(&hooks) });
    if is_installed {
        TRACER.with(|tracer| {
            tracer.replace(Some(Tracer::new(link, synthetic..synthetic + (1 << 47))))
        });
    }
    is_installed
}

/// The user has given a command with this thread selected.
#[cfg_attr(shared_library, unsafe(no_mangle))]
pub extern "C" fn jitscope_selected(tid: Tid) {
    with_tracer(|tracer| tracer.selected(tid));
}

/// gdb has shown the user a stop, or the script has done what a stop was waiting for.
#[cfg_attr(shared_library, unsafe(no_mangle))]
pub extern "C" fn jitscope_wake() {
    with_tracer(Tracer::wake);
}

/// The address of a breakpoint that the engine has written over, each once, and then zero.
#[cfg_attr(shared_library, unsafe(no_mangle))]
pub extern "C" fn jitscope_next_overwritten() -> u64 {
    with_tracer(|tracer| tracer.memory.sites.take_overwritten()).flatten().unwrap_or(0)
}

/// Whether gdb is handling a synthetic stop.
#[cfg_attr(shared_library, unsafe(no_mangle))]
pub extern "C" fn jitscope_is_announcing() -> bool {
    with_tracer(|tracer| tracer.announcement().is_some()) == Some(true)
}

/// Says whether a thread only seems to be at a rendezvous, and if so gives its real `pc` and `sp`.
#[cfg_attr(shared_library, unsafe(no_mangle))]
pub extern "C" fn jitscope_true_position(tid: Tid, position: &mut [u64; 2]) -> bool {
    let found =
        with_tracer(|tracer| tracer.announcement().filter(|it| it.tid == tid)?.true_position());
    found.flatten().map(|it| *position = [it.pc, it.sp]).is_some()
}

/// Calls one of the script's handlers with no Ctrl-C pending or arriving. Python's two functions `take`
/// the one that is pending, and `give` it back.
#[cfg_attr(shared_library, unsafe(no_mangle))]
pub extern "C" fn jitscope_call_uninterrupted(
    take: extern "C" fn() -> c_int,
    give: extern "C" fn(),
    handler: extern "C" fn(*mut c_void),
    event: *mut c_void,
) {
    sys::with_interrupt_blocked(|| {
        let was_pending = take() != 0;
        handler(event);
        if was_pending {
            give();
        }
    });
}

unsafe extern "C" fn waitpid(which: Tid, status: *mut c_int, flags: c_int) -> Tid {
    let wait = |tracer: &mut Tracer| (tracer.wait(which, flags), sys::errno());
    let (outcome, errno) =
        with_tracer(wait).unwrap_or_else(|| (sys::wait(which, flags), sys::errno()));
    match outcome {
        Ok((tid, found)) => {
            // SAFETY: it is null or the caller's to write.
            if let Some(status) = unsafe { status.as_mut() } {
                *status = found.0;
            }
            tid
        }
        Err(nothing) => {
            sys::set_errno(errno);
            nothing
        }
    }
}

unsafe extern "C" fn ptrace(
    mut request: c_uint,
    tid: Tid,
    address: usize,
    mut data: usize,
) -> c_long {
    let answer = with_tracer(|tracer| {
        match request {
            sys::CONT | sys::SYSCALL | sys::SINGLESTEP => {
                if !tracer.resume(tid, request) {
                    return Some(0);
                }
                request = tracer.prepare(tid, request);
            }
            sys::PEEKTEXT => {
                let mut word = [0; size_of::<c_long>()];
                tracer.read(Source::Thread(tid), address as u64, &mut word)?;
                return Some(c_long::from_ne_bytes(word));
            }
            sys::POKETEXT if tracer.memory.synthetic.range.contains(&(address as u64)) => {
                return Some(0);
            }
            sys::POKEUSER => tracer.memory.watched.register_written(tid, address, data as u64),
            sys::SETOPTIONS if data & sys::O_TRACEEXEC != 0 => {
                tracer.memory.adopted(&tracer.link, tid)
            }
            sys::DETACH => data = tracer.detach(tid).map_or(data, |signal| signal as usize),
            _ => {}
        }
        None
    });
    answer.flatten().unwrap_or_else(|| {
        // SAFETY: it is the caller's own call.
        let mut outcome = unsafe { sys::ptrace(request, tid, address, data) }.to_ne_bytes();
        if request == sys::PEEKTEXT && sys::errno() == 0 {
            with_tracer(|tracer| tracer.has_read(address as u64, &mut outcome));
        }
        c_long::from_ne_bytes(outcome)
    })
}

unsafe extern "C" fn syscall(
    number: c_long,
    a: c_long,
    b: c_long,
    c: c_long,
    d: c_long,
    e: c_long,
    f: c_long,
) -> c_long {
    let is_stop = (number, b as c_int) == (arch::SYS_TKILL, sys::SIGSTOP);
    if is_stop && with_tracer(|tracer| tracer.stopping(a as Tid)) == Some(false) {
        return 0;
    }
    // SAFETY: it is the caller's own call, and the kernel ignores the arguments that it lacked.
    let outcome = unsafe { sys::syscall(number, a, b, c, d, e, f) };
    if is_stop && outcome != 0 {
        with_tracer(|tracer| tracer.forget(a as Tid));
    }
    outcome
}

unsafe extern "C" fn pread64(file: c_int, buffer: *mut u8, length: usize, offset: i64) -> isize {
    if length == 0 {
        // SAFETY: it is the caller's own call.
        return unsafe { sys::pread64(file, buffer, length, offset) };
    }
    // SAFETY: the buffer is the caller's to write, and only bytes that were written are read.
    let (address, bytes) =
        (offset.cast_unsigned(), unsafe { slice::from_raw_parts_mut(buffer, length) });
    if let Some(length) = with_tracer(|it| it.read(Source::File(file), address, bytes)).flatten() {
        return length.cast_signed();
    }
    // SAFETY: it is the caller's own call.
    let outcome = unsafe { sys::pread64(file, bytes.as_mut_ptr(), length, offset) };
    if let Ok(length) = usize::try_from(outcome) {
        with_tracer(|tracer| tracer.has_read(address, &mut bytes[..length]));
    }
    outcome
}

unsafe extern "C" fn pwrite64(file: c_int, buffer: *const u8, length: usize, offset: i64) -> isize {
    // SAFETY: the caller passes that many bytes.
    let code =
        (length == arch::BREAKPOINT.len()).then(|| unsafe { buffer.cast::<[u8; _]>().read() });
    let is_allowed = |code| {
        with_tracer(|it| it.memory.allows_write(&it.link, file, offset.cast_unsigned(), code))
            .unwrap_or(true)
    };
    // The only write to synthetic memory is of gdb's breakpoint on the synthetic rendezvous.
    if is_synthetic(offset) || !code.is_none_or(is_allowed) {
        return length.cast_signed();
    }
    // SAFETY: it is the caller's own call.
    let outcome = unsafe { real::pwrite64(file, buffer, length, offset) };
    if outcome < 0 && code == Some(arch::BREAKPOINT) {
        with_tracer(|Tracer { link, .. }| {
            let pid = Source::File(file).process(link)?;
            Some(link.ask(&Request::Unwritable { pid, address: offset.cast_unsigned() }))
        });
    }
    outcome
}

fn is_synthetic(offset: i64) -> bool {
    with_tracer(|tracer| tracer.memory.synthetic.range.contains(&offset.cast_unsigned()))
        == Some(true)
}

extern "C" fn lseek(file: c_int, offset: i64, whence: c_int) -> i64 {
    SOUGHT.set(is_synthetic(offset).then_some((file, offset)));
    real::lseek(file, offset, whence)
}

unsafe extern "C" fn read(file: c_int, buffer: *mut c_void, length: usize) -> isize {
    // SAFETY: either is the caller's own call.
    unsafe {
        match SOUGHT.take().filter(|sought| sought.0 == file) {
            Some((_, offset)) => pread64(file, buffer.cast(), length, offset),
            None => real::read(file, buffer, length),
        }
    }
}

unsafe extern "C" fn write(file: c_int, buffer: *const c_void, length: usize) -> isize {
    match SOUGHT.take().filter(|sought| sought.0 == file) {
        Some(_) => length.cast_signed(),
        // SAFETY: it is the caller's own call.
        None => unsafe { real::write(file, buffer, length) },
    }
}

/// gdb tells its scripts nothing of `jit-reader-load`.
unsafe extern "C" fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the caller passes a C string.
    if unsafe { CStr::from_ptr(name) } == c"gdb_init_reader" {
        with_tracer(|tracer| tracer.link.ask(&Request::ReaderLoaded));
    }
    // SAFETY: it is the caller's own call.
    unsafe { real::dlsym(library, name) }
}
