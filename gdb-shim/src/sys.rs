//! The system calls that the shim makes, from gdb's own thread, which is the tracer.

use std::ffi::{c_int, c_long, c_uint, c_void};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr;
use std::time::{Duration, Instant};

use crate::arch;
use crate::wire::{Position, Tid};

pub(crate) const PEEKTEXT: c_uint = 1;
pub(crate) const PEEKUSER: c_uint = 3;
pub(crate) const POKETEXT: c_uint = 4;
pub(crate) const POKEUSER: c_uint = 6;
pub(crate) const CONT: c_uint = 7;
pub(crate) const SINGLESTEP: c_uint = 9;
pub(crate) const DETACH: c_uint = 17;
pub(crate) const SYSCALL: c_uint = 24;
pub(crate) const SETOPTIONS: c_uint = 0x4200;
const GETEVENTMSG: c_uint = 0x4201;
const GETSIGINFO: c_uint = 0x4202;
const SETSIGINFO: c_uint = 0x4203;
const GETREGSET: c_uint = 0x4204;
const SETREGSET: c_uint = 0x4205;
pub(crate) const O_TRACEEXEC: usize = 0x10;

const SIGINT: c_int = 2;
pub(crate) const SIGTRAP: c_int = 5;
const SIGCHLD: c_int = 17;
const SIGCONT: c_int = 18;
pub(crate) const SIGSTOP: c_int = 19;
pub(crate) const TRAP_TRACE: c_int = 2;
pub(crate) const TRAP_HWBKPT: c_int = 4;
pub(crate) const SI_USER: c_int = 0;
const SI_TKILL: c_int = -6;

pub(crate) const EINTR: c_int = 4;
pub(crate) const WNOHANG: c_int = 1;
const WALL: c_int = 0x4000_0000;

type SignalSet = [u64; 16];

unsafe extern "C" {
    pub(crate) fn ptrace(request: c_uint, ...) -> c_long;
    pub(crate) fn syscall(number: c_long, ...) -> c_long;
    pub(crate) fn pread64(file: c_int, buffer: *mut u8, length: usize, offset: i64) -> isize;
    fn waitpid(pid: Tid, status: *mut c_int, flags: c_int) -> Tid;
    fn recv(socket: c_int, buffer: &mut u8, length: usize, flags: c_int) -> isize;
    fn sendmsg(socket: c_int, message: *const MessageHeader, flags: c_int) -> isize;
    fn pthread_sigmask(how: c_int, set: &SignalSet, before: Option<&mut SignalSet>) -> c_int;
    safe fn raise(signal: c_int) -> c_int;
    safe fn __errno_location() -> *mut c_int;
}

pub(crate) fn errno() -> c_int {
    // SAFETY: the C library gives each thread a valid one.
    unsafe { *__errno_location() }
}

pub(crate) fn set_errno(value: c_int) {
    // SAFETY: as in `errno`.
    unsafe { *__errno_location() = value }
}

/// What `waitpid` says of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status(pub(crate) c_int);

/// The kinds of ptrace stop that matter here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    Ended,
    Signal(c_int),
    Fork,
    Clone,
    Exec,
    Other,
}

impl Status {
    pub(crate) const TRAP: Self = Self(SIGTRAP << 8 | 0x7f);
    pub(crate) const STOP: Self = Self(SIGSTOP << 8 | 0x7f);
    /// At the start or the end of a system call.
    pub(crate) const CALL: Self = Self(Self::TRAP.0 | 0x8000);

    /// The signal that the thread is about to take, or zero.
    pub(crate) fn signal(self) -> c_int {
        match self.change() {
            Change::Signal(signal) if self != Self::CALL => signal,
            _ => 0,
        }
    }

    pub(crate) fn has_dumped_core(self) -> bool {
        self.change() == Change::Ended && self.0 & 0x80 != 0
    }

    pub(crate) fn change(self) -> Change {
        match (self.0 & 0xff, self.0 >> 16) {
            (0x7f, 0) => Change::Signal(self.0 >> 8),
            (0x7f, 1 | 2) => Change::Fork,
            (0x7f, 3) => Change::Clone,
            (0x7f, 4) => Change::Exec,
            (0x7f | 0xff, _) => Change::Other,
            _ => Change::Ended,
        }
    }
}

/// Fails with what `waitpid` returns when it has no status.
pub(crate) fn wait(which: Tid, flags: c_int) -> Result<(Tid, Status), Tid> {
    let mut status = 0;
    // SAFETY: the pointer is to a local.
    let tid = unsafe { waitpid(which, &raw mut status, flags) };
    if tid > 0 { Ok((tid, Status(status))) } else { Err(tid) }
}

/// Waits for a thread that is about to stop.
pub(crate) fn wait_through_signals(tid: Tid) -> Option<Status> {
    loop {
        match wait(tid, WALL) {
            Err(_) if errno() == EINTR => {}
            outcome => return outcome.ok().map(|(_, status)| status),
        }
    }
}

/// The same, for one that might instead block for long in the kernel, or end unreported as a leader does.
pub(crate) fn wait_briefly(tid: Tid) -> Option<Status> {
    let deadline = Instant::now() + Duration::from_millis(100);
    loop {
        match wait(tid, WALL | WNOHANG) {
            Err(0) if Instant::now() < deadline => std::thread::sleep(Duration::from_micros(20)),
            outcome => return outcome.ok().map(|(_, status)| status),
        }
    }
}

pub(crate) fn is_readable(socket: BorrowedFd) -> bool {
    const PEEK_WITHOUT_WAITING: c_int = 0x42;
    // SAFETY: the buffer has that length.
    unsafe { recv(socket.as_raw_fd(), &mut 0, 1, PEEK_WITHOUT_WAITING) >= 0 }
}

/// Has gdb's event loop call `waitpid`.
pub(crate) fn wake_debugger() {
    raise(SIGCHLD);
}

pub(crate) fn with_interrupt_blocked(work: impl FnOnce()) {
    const SIG_BLOCK: c_int = 0;
    const SIG_SETMASK: c_int = 2;
    let (mut interrupt, mut before): (SignalSet, SignalSet) = Default::default();
    interrupt[0] = 1 << (SIGINT - 1);
    // SAFETY: both sets are whole.
    unsafe { pthread_sigmask(SIG_BLOCK, &interrupt, Some(&mut before)) };
    work();
    // SAFETY: so is this one.
    unsafe { pthread_sigmask(SIG_SETMASK, &before, None) };
}

fn signal(pid: Tid, tid: Tid, signal: c_int) -> bool {
    // SAFETY: the call takes only numbers.
    unsafe { syscall(arch::SYS_TGKILL, pid, tid, signal) == 0 }
}

pub(crate) fn is_in_process(tid: Tid, pid: Tid) -> bool {
    const ESRCH: c_int = 3;
    signal(pid, tid, 0) || errno() != ESRCH
}

pub(crate) fn stop(pid: Tid, tid: Tid) -> bool {
    signal(pid, tid, SIGSTOP)
}

/// Takes back every SIGSTOP that is pending in a process.
pub(crate) fn cancel_stops(pid: Tid, tid: Tid) {
    signal(pid, tid, SIGCONT);
}

/// A request that takes only numbers. It is `None` if it fails.
pub(crate) fn request(request: c_uint, tid: Tid, address: usize, data: usize) -> Option<u64> {
    let numeric = [PEEKTEXT, PEEKUSER, POKETEXT, POKEUSER, CONT, SINGLESTEP, SYSCALL];
    set_errno(0);
    // SAFETY: none of these requests has a pointer into this process.
    let result = numeric.contains(&request).then(|| unsafe { ptrace(request, tid, address, data) });
    result.filter(|_| errno() == 0).map(c_long::cast_unsigned)
}

pub(crate) fn read_at<const N: usize>(file: c_int, offset: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    // SAFETY: the buffer has that length. A descriptor that is not open is an error.
    let length = unsafe { pread64(file, bytes.as_mut_ptr(), N, offset.cast_signed()) };
    (length == N.cast_signed()).then_some(bytes)
}

/// The thread or process that a ptrace event is about.
pub(crate) fn event_message(tid: Tid) -> Option<Tid> {
    let mut message: c_long = 0;
    // SAFETY: the kernel writes one word.
    (unsafe { ptrace(GETEVENTMSG, tid, 0_usize, &raw mut message) } == 0).then_some(message as Tid)
}

#[repr(C)]
struct IoVector(*mut c_void, usize);

/// A 64-bit thread's general registers.
#[derive(Clone, Copy)]
pub(crate) struct Registers([u64; arch::REGISTERS]);

impl Registers {
    /// `None` for a thread that has gone, or is a 32-bit one.
    pub(crate) fn read(tid: Tid) -> Option<Self> {
        let mut registers = Self([0; _]);
        registers.transfer(GETREGSET, tid).then_some(registers)
    }

    /// A thread that has gone is reported by `waitpid`.
    pub(crate) fn write(mut self, tid: Tid) {
        self.transfer(SETREGSET, tid);
    }

    fn transfer(&mut self, request: c_uint, tid: Tid) -> bool {
        const NT_PRSTATUS: usize = 1;
        let mut buffer = IoVector(self.0.as_mut_ptr().cast(), size_of::<Self>());
        // SAFETY: the kernel keeps within the buffer, and any bytes are valid in it.
        let outcome = unsafe { ptrace(request, tid, NT_PRSTATUS, &raw mut buffer) };
        outcome == 0 && buffer.1 == size_of::<Self>()
    }

    pub(crate) fn position(&self) -> Position {
        let link = arch::LINK_REGISTER.map_or(0, |number| self.0[number]);
        Position { pc: self.0[arch::PC], sp: self.0[arch::SP], link }
    }

    pub(crate) fn call_number(&self) -> u64 {
        self.0[arch::CALL_NUMBER]
    }

    pub(crate) fn at(mut self, pc: u64, sp: u64) -> Self {
        (self.0[arch::PC], self.0[arch::SP]) = (pc, sp);
        self
    }
}

/// `siginfo_t`.
#[derive(Clone, Copy)]
pub(crate) struct SignalInfo([c_int; 32]);

impl SignalInfo {
    pub(crate) fn trap(code: c_int) -> Self {
        let mut fields = [0; _];
        (fields[0], fields[2]) = (SIGTRAP, code);
        Self(fields)
    }

    pub(crate) fn read(tid: Tid) -> Option<Self> {
        let mut info = Self([0; _]);
        // SAFETY: the kernel writes the 128 bytes that there are.
        (unsafe { ptrace(GETSIGINFO, tid, 0_usize, info.0.as_mut_ptr()) } == 0).then_some(info)
    }

    pub(crate) fn write(&self, tid: Tid) {
        // SAFETY: the kernel reads the 128 bytes that there are.
        unsafe { ptrace(SETSIGINFO, tid, 0_usize, self.0.as_ptr()) };
    }

    pub(crate) fn code(&self) -> c_int {
        self.0[2]
    }

    pub(crate) fn address(&self) -> u64 {
        u64::from(self.0[4].cast_unsigned()) | u64::from(self.0[5].cast_unsigned()) << 32
    }

    /// The process that sent the signal to this very thread, if one did.
    pub(crate) fn sender(&self) -> Option<Tid> {
        (self.code() == SI_TKILL).then_some(self.0[4])
    }
}

#[repr(C)]
struct MessageHeader {
    name: *const c_void,
    name_length: c_uint,
    buffers: *const IoVector,
    buffer_count: usize,
    control: *const Rights,
    control_length: usize,
    flags: c_int,
}

/// A `cmsghdr` with one descriptor.
#[repr(C)]
struct Rights {
    length: usize,
    level: c_int,
    kind: c_int,
    descriptor: c_int,
}

/// Returns how many of `bytes` were sent. `file` goes with the first of them.
pub(crate) fn send(socket: BorrowedFd, bytes: &[u8], file: Option<BorrowedFd>) -> Option<usize> {
    const MSG_NOSIGNAL: c_int = 0x4000;
    let buffer = IoVector(bytes.as_ptr().cast_mut().cast(), bytes.len());
    let rights =
        file.map(|it| Rights { length: 20, level: 1, kind: 1, descriptor: it.as_raw_fd() });
    let message = MessageHeader {
        name: ptr::null(),
        name_length: 0,
        buffers: &raw const buffer,
        buffer_count: 1,
        control: rights.as_ref().map_or(ptr::null(), ptr::from_ref),
        control_length: rights.as_ref().map_or(0, size_of_val),
        flags: 0,
    };
    // SAFETY: the kernel only reads, and everything that the header points to outlives the call.
    usize::try_from(unsafe { sendmsg(socket.as_raw_fd(), &raw const message, MSG_NOSIGNAL) }).ok()
}
