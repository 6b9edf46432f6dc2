//! Running linked code, and the parts of the C runtime that deal with it.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ops::Range;
use std::{io, ptr};

use jitscope_jit_runtime::loaded_file::{self, LoadedFile};
use jitscope_jit_runtime::{Address, UnwindTable};
use jitscope_rpc_schema::{Argument, ByteBuf, ExecutorAddr, Finalizer, Returned};

use crate::arch::{self, Exit};
use crate::error::RequestError;
use crate::interrupt;

/// As many as C++ compilers are asked to allow.
const ARGUMENT_LIMIT: usize = 256;

unsafe extern "C" {
    fn __cxa_atexit(function: u64, argument: u64, dso_handle: u64) -> c_int;
    fn __cxa_finalize(dso_handle: u64);
    fn __cxa_thread_atexit_impl(
        function: extern "C" fn(*mut c_void),
        argument: *mut c_void,
        dso_handle: *const c_void,
    ) -> c_int;
    fn __fpending(stream: *mut libc::FILE) -> usize;
    static mut stdout: *mut libc::FILE;
    static mut stderr: *mut libc::FILE;
    static mut environ: *mut *mut c_char;
    static mut program_invocation_name: *mut c_char;
    static mut program_invocation_short_name: *mut c_char;
}

/// Proof that somebody answers for what the controller asks: see [`Executor::new`].
///
/// [`Executor::new`]: crate::Executor::new
#[derive(Clone, Copy)]
pub(crate) struct Trust(());

impl Trust {
    /// # Safety
    ///
    /// Every address given to the methods must be good for what they do with it.
    pub(crate) unsafe fn new() -> Self {
        Self(())
    }

    pub(crate) fn loaded_files(self) -> Vec<LoadedFile> {
        // SAFETY: whoever answers for the linked code answers for what it unloads.
        unsafe { LoadedFile::all() }
    }

    /// Changes what the loader has set up in one of its files.
    pub(crate) fn overwrite(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        // SAFETY: the address is good for that, by the trust.
        unsafe { loaded_file::overwrite(address, bytes) }
    }

    /// As [`Self::invoke`], for integers and pointers.
    pub(crate) fn call(
        self,
        function: ExecutorAddr,
        arguments: &[u64],
    ) -> Result<u64, RequestError> {
        let arguments: Vec<_> = arguments.iter().copied().map(Argument::Integer).collect();
        self.invoke(function, &arguments).map(Returned::integer)
    }

    pub(crate) fn invoke(
        self,
        function: ExecutorAddr,
        arguments: &[Argument],
    ) -> Result<Returned, RequestError> {
        if arguments.len() > ARGUMENT_LIMIT {
            return Err(RequestError::Arguments { given: arguments.len(), limit: ARGUMENT_LIMIT });
        }
        let unknown =
            RequestError::Invalid("an argument of a kind that this executor does not know");
        let mut frame = arch::CallFrame::new(arguments, arch::ARGUMENT_REGISTERS).ok_or(unknown)?;
        // SAFETY: by `self`, this is a C function that takes these arguments.
        let call = |jump_buffer| unsafe { frame.call(arch::enter, function.0, jump_buffer) };
        match interrupt::interruptible(call) {
            Exit::Returned => Ok(frame.result()),
            Exit::ThreadExited => Err(RequestError::ThreadExited(function)),
            Exit::Abandoned => Err(RequestError::Interrupted),
        }
    }

    /// Has `finalizer` called at exit or when its module is unloaded, whichever comes first.
    pub(crate) fn at_exit(self, finalizer: Finalizer) -> Result<(), RequestError> {
        // SAFETY: by `self`, the function can be called until its module's handlers have run.
        match unsafe { __cxa_atexit(finalizer.function.0, 0, finalizer.dso_handle.0) } {
            0 => Ok(()),
            _ => Err(RequestError::Invalid("libc takes no more exit handlers")),
        }
    }

    /// Runs the exit handlers of one `__dso_handle`, which is not null: that would mean all.
    pub(crate) fn run_exit_handlers(self, dso_handle: ExecutorAddr) {
        // SAFETY: by `self`, the module's own handlers are sound to call.
        unsafe { __cxa_finalize(dso_handle.0) }
    }

    /// The caller keeps the table's memory until it drops the result.
    pub(crate) fn register_unwind_table(
        self,
        table: Range<ExecutorAddr>,
        code: Range<ExecutorAddr>,
    ) -> Result<UnwindTable, RequestError> {
        let start = ptr::with_exposed_provenance(table.start.0 as usize);
        let length = (table.end.0 - table.start.0) as usize;
        // SAFETY: by `self`, this is a well-formed `.eh_frame` for `code`.
        Ok(unsafe {
            UnwindTable::register(start, length, Address(code.start.0)..Address(code.end.0))?
        })
    }

    /// Ends the process, as returning from a C program's `main` does.
    pub(crate) fn exit(self, status: c_int) -> ! {
        // SAFETY: by `self`, the exit handlers are sound to call.
        unsafe { libc::exit(status) }
    }

    /// Makes `err(3)`, `error(3)` and `assert` speak of the program, not of its executor.
    pub(crate) fn rename_program(self, arguments: &Arguments) {
        if let Some(&name) = arguments.0.first().filter(|name| !name.is_null()) {
            // SAFETY: the name is a C string that is never freed, and by `self` the process is
            // being handed over to the program.
            unsafe {
                let slash = libc::strrchr(name, b'/'.into());
                program_invocation_name = name;
                program_invocation_short_name = if slash.is_null() { name } else { slash.add(1) };
            }
        }
    }
}

/// An `argv`. It is never freed, since C programs keep pointers into theirs.
pub(crate) struct Arguments(&'static [*mut c_char]);

impl Arguments {
    pub(crate) fn new(arguments: Vec<ByteBuf>) -> Result<Self, RequestError> {
        if arguments.is_empty() {
            return Ok(Self(const { &[ptr::null_mut()] }));
        }
        let strings = arguments.into_iter().map(|argument| CString::new(argument.into_vec()));
        let strings: Vec<_> = strings
            .collect::<Result<_, _>>()
            .map_err(|_| RequestError::Invalid("an argument contains a NUL byte"))?;
        let pointers = strings.into_iter().map(CString::into_raw).chain([ptr::null_mut()]);
        Ok(Self(Vec::leak(pointers.collect())))
    }

    /// `argc`, `argv` and `envp`, as glibc passes them to constructors and to `main`.
    pub(crate) fn registers(&self) -> [u64; 3] {
        // SAFETY: this copies the pointer, as `getenv` does.
        let environment = unsafe { environ };
        [self.0.len() as u64 - 1, self.0.as_ptr() as u64, environment as u64]
    }
}

/// Has `function` called when this thread ends, before those that were registered earlier.
pub(crate) fn at_thread_exit(function: extern "C" fn(*mut c_void)) -> c_int {
    // SAFETY: the last argument is an address in this library, which glibc then keeps loaded.
    unsafe { __cxa_thread_atexit_impl(function, ptr::null_mut(), function as *const c_void) }
}

/// Runs `work` without its system calls showing in `errno`.
pub(crate) fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let saved = replace_errno(0);
    let result = work();
    replace_errno(saved);
    result
}

/// Writes out what the program has buffered.
pub(crate) fn flush_streams() {
    // SAFETY: null means every stream.
    unsafe { libc::fflush(ptr::null_mut()) };
}

/// As [`flush_streams`], for standard output and error. It waits for no thread that is reading.
pub(crate) fn flush_output() {
    // SAFETY: the standard streams are never freed, and one that is closed has nothing pending.
    unsafe {
        for stream in [stdout, stderr].into_iter().filter(|&stream| __fpending(stream) > 0) {
            libc::fflush(stream);
        }
    }
}

pub(crate) fn replace_errno(value: c_int) -> c_int {
    // SAFETY: the pointer is to this thread's own `errno`.
    unsafe { libc::__errno_location().replace(value) }
}
