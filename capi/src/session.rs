//! Sessions: linking object files into this process or another, and calling them.

use std::collections::HashMap;
use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ::jitscope::{AutoRegister, ExecutorAddr, Module, Namespace, Remote, Session};

use crate::boundary::{self, Result, from_handle, guard, into_handle, null, output};
use crate::link::jitscope_link;
use crate::registry::{auto_register, jitscope_auto_register};
use crate::status::{
    Failure, JITSCOPE_ERROR_DISCONNECTED, JITSCOPE_ERROR_INVALID, JITSCOPE_ERROR_REFUSED,
    JITSCOPE_ERROR_UNDEFINED, jitscope_status,
};

/// A linker, and the process in which its code runs: the executor.
///
/// Calls take a `space`: the name of a set of modules in which each symbol has one definition.
/// NULL means "main", and any other name makes the set on first use.
pub struct jitscope_session {
    pub(crate) session: Session,
    modules: Mutex<Numbering>,
}

/// The modules that the caller has been given a number for.
#[derive(Default)]
struct Numbering {
    modules: HashMap<jitscope_module, Module>,
    numbers: HashMap<Module, jitscope_module>,
}

impl Numbering {
    fn number(&mut self, module: Module) -> jitscope_module {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let new = || NEXT.fetch_add(1, Ordering::Relaxed);
        let number = *self.numbers.entry(module).or_insert_with(new);
        self.modules.insert(number, module);
        number
    }

    fn forget(&mut self, module: Module) {
        if let Some(number) = self.numbers.remove(&module) {
            self.modules.remove(&number);
        }
    }
}

/// Names what one link made. It is never 0, and never reused.
pub type jitscope_module = u64;

impl jitscope_session {
    pub(crate) fn new(session: Session) -> *mut Self {
        into_handle(Self { session, modules: Mutex::default() })
    }

    fn numbering(&self) -> MutexGuard<'_, Numbering> {
        self.modules.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) unsafe fn space(&self, name: *const c_char) -> Result<Namespace<'_>> {
        // SAFETY: the header's contract.
        let name = if name.is_null() { "main" } else { unsafe { boundary::text(name, "space") }? };
        Ok(self.session.namespace(name))
    }

    /// Gives the caller a number for `module`, if it wants one.
    unsafe fn hand_over(&self, module: Module, to: *mut jitscope_module) {
        if !to.is_null() {
            let number = self.numbering().number(module);
            // SAFETY: the header's contract.
            unsafe { to.write(number) };
        }
    }
}

/// Runs the body of an entry point that takes a session.
pub(crate) unsafe fn with(
    session: *const jitscope_session,
    body: impl FnOnce(&jitscope_session) -> Result,
) -> jitscope_status {
    // SAFETY: the header's contract.
    guard(|| body(unsafe { session.as_ref() }.ok_or_else(|| null("session"))?))
}

pub(crate) fn for_session(when: jitscope_auto_register) -> Result<AutoRegister> {
    Ok(match auto_register(when)? {
        jitscope_jit_runtime::AutoRegister::On => AutoRegister::On,
        jitscope_jit_runtime::AutoRegister::Off => AutoRegister::Off,
    })
}

/// Starts a session whose code runs in this process, on the threads that call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_new(
    session: *mut *mut jitscope_session,
) -> jitscope_status {
    // SAFETY: the header's contract. A C caller answers for the code that it links and calls.
    guard(|| unsafe {
        output(session, "session")?.write(jitscope_session::new(::jitscope::in_process()));
        Ok(())
    })
}

/// Starts a session whose code runs in another process. `executor` is "spawn", which runs the
/// `jitscope` command in $PATH, or "tcp://HOST:PORT", "unix://PATH" or "exec:COMMAND". `key_file`
/// is for TCP, and may be NULL for the default key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_connect(
    executor: *const c_char,
    key_file: *const c_char,
    session: *mut *mut jitscope_session,
) -> jitscope_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let session = output(session, "session")?;
        let remote = boundary::text(executor, "executor")?.parse::<Remote>();
        let mut remote = remote.map_err(|error| Failure::new(JITSCOPE_ERROR_INVALID, error))?;
        if !key_file.is_null() {
            remote = remote.key_file(boundary::path(key_file, "key_file")?);
        }
        let connected = remote.connect();
        let connected =
            connected.map_err(|error| Failure::new(JITSCOPE_ERROR_DISCONNECTED, error))?;
        session.write(jitscope_session::new(connected));
        Ok(())
    })
}

/// Unloads every module and ends the session, which may be NULL. It waits for its handlers, and no
/// other thread may be using it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_free(session: *mut jitscope_session) {
    // SAFETY: the header's contract.
    unsafe { boundary::free(session) };
}

/// Links a module, registers it and runs its constructors, and frees `link` whether or not that
/// succeeds. If `module` is NULL, it stays loaded until the session ends.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_link(
    session: *const jitscope_session,
    space: *const c_char,
    link: *mut jitscope_link,
    when: jitscope_auto_register,
    module: *mut jitscope_module,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        let link = from_handle(link);
        with(session, |session| {
            let link = link.ok_or_else(|| null("link"))?.0?.auto_register(for_session(when)?);
            session.hand_over(session.space(space)?.link(link)?, module);
            Ok(())
        })
    }
}

/// Makes `name` mean `address` in the executor, until `module` is unloaded. That may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_define(
    session: *const jitscope_session,
    space: *const c_char,
    name: *const c_char,
    address: u64,
    module: *mut jitscope_module,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            let name = boundary::text(name, "name")?;
            session.hand_over(session.space(space)?.define(name, ExecutorAddr(address))?, module);
            Ok(())
        })
    }
}

/// Sets the `count` spaces to search after `space` and before the executor's own symbols.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_set_search_order(
    session: *const jitscope_session,
    space: *const c_char,
    order: *const *const c_char,
    count: usize,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            let order = boundary::array(order, count, "order")?.iter();
            let order: Vec<_> = order.map(|&name| session.space(name)).collect::<Result<_>>()?;
            Ok(session.space(space)?.set_search_order(&order)?)
        })
    }
}

/// Finds a function or a variable. In this process, the address can be cast to a pointer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_lookup(
    session: *const jitscope_session,
    space: *const c_char,
    name: *const c_char,
    address: *mut u64,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            let address = output(address, "address")?;
            address.write(session.space(space)?.lookup(boundary::text(name, "name")?)?.0);
            Ok(())
        })
    }
}

/// Finds the module whose definition `name` means, such as one that a lookup had made on demand.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_module_of(
    session: *const jitscope_session,
    space: *const c_char,
    name: *const c_char,
    module: *mut jitscope_module,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            let (name, module) = (boundary::text(name, "name")?, output(module, "module")?);
            let missing =
                || Failure::new(JITSCOPE_ERROR_UNDEFINED, format!("no module defines `{name}`"));
            let found = session.space(space)?.module_of(name).ok_or_else(missing)?;
            module.write(session.numbering().number(found));
            Ok(())
        })
    }
}

/// Calls a function with up to 256 integer or pointer arguments. `result`, which may be NULL, gets
/// the whole register, so cast it to the function's type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_call(
    session: *const jitscope_session,
    function: u64,
    arguments: *const u64,
    count: usize,
    result: *mut u64,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            let arguments = boundary::array(arguments, count, "arguments")?;
            let value = session.session.call_at(ExecutorAddr(function), arguments)?;
            if !result.is_null() {
                result.write(value);
            }
            Ok(())
        })
    }
}

/// Reads `size` bytes of any memory of the executor. A bad address is an error, which may leave
/// `buffer` partly filled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_read(
    session: *const jitscope_session,
    address: u64,
    buffer: *mut c_void,
    size: usize,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            let buffer =
                std::ptr::NonNull::new(buffer.cast::<u8>()).ok_or_else(|| null("buffer"))?;
            let buffer = std::slice::from_raw_parts_mut(buffer.as_ptr(), size);
            Ok(session.session.read_into(ExecutorAddr(address), buffer)?)
        })
    }
}

/// Reads the C string at `address` in the executor. `text` gets a copy, which the caller gives to free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_read_string(
    session: *const jitscope_session,
    address: u64,
    text: *mut *mut c_char,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            let text = output(text, "text")?;
            let copy = libc::strdup(session.session.read_string(ExecutorAddr(address))?.as_ptr());
            if copy.is_null() {
                return Err(Failure::new(JITSCOPE_ERROR_REFUSED, "no memory for the string"));
            }
            text.write(copy);
            Ok(())
        })
    }
}

/// Writes `size` bytes to any writable memory of the executor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_write(
    session: *const jitscope_session,
    address: u64,
    data: *const c_void,
    size: usize,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            Ok(session
                .session
                .write(ExecutorAddr(address), boundary::bytes(data, size, "data")?)?)
        })
    }
}

/// Runs a module's destructors, takes it from unwinders and debuggers, and frees its names and its
/// memory. This is refused while another module refers to it, unless that is to a replaceable name
/// of which another version is loaded. No thread may be inside it, but for jitscope_session_call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_unload(
    session: *const jitscope_session,
    module: jitscope_module,
    when: jitscope_auto_register,
) -> jitscope_status {
    let unload = |session: &jitscope_session| {
        let unknown =
            || Failure::new(JITSCOPE_ERROR_INVALID, format!("module {module} is not loaded"));
        let loaded = session.numbering().modules.get(&module).copied().ok_or_else(unknown)?;
        session.session.unload(loaded, for_session(when)?)?;
        session.numbering().forget(loaded);
        Ok(())
    };
    // SAFETY: the header's contract.
    unsafe { with(session, unload) }
}

/// Unloads all modules of `space`, the latest first, and forgets the space, its search order and its
/// callback. This is refused, with nothing changed, while a module elsewhere refers to one of them.
/// Search orders pass over it from then on, and its name makes a new space.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_free_space(
    session: *const jitscope_session,
    space: *const c_char,
    when: jitscope_auto_register,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            let when = for_session(when)?;
            let unloaded = session.space(space)?.free(when)?;
            let mut numbering = session.numbering();
            unloaded.into_iter().for_each(|module| numbering.forget(module));
            Ok(())
        })
    }
}

/// As jitscope_flush, in the executor's process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_flush(
    session: *const jitscope_session,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe { with(session, |session| Ok(session.session.flush()?)) }
}
