//! What a vendor's back end must do. Nothing above it knows whose GPU it is.

use std::ops::Range;
use std::os::fd::BorrowedFd;

use jitscope_inspect::process::LoadedFile;

use crate::error::Result;
use crate::ids::{Address, Pid};
use crate::signal::Signal;
use crate::target::CodeId;

/// Where a GPU keeps a *wave*: some threads, its *lanes*, that run in step. NVIDIA says warp.
/// Another wave takes the place when this one ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WaveId(pub(crate) u64);

/// Tells a GPU thread from every other, wherever it is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ThreadKey {
    pub(crate) device: u32,
    pub(crate) launch: u64,
    pub(crate) block: [u32; 3],
    pub(crate) thread: [u32; 3],
}

/// A thread that has yet to exit, as it was when it was read.
#[derive(Clone, Debug)]
pub(crate) struct LaneState {
    pub(crate) key: ThreadKey,
    pub(crate) wave: WaveId,
    /// In its wave.
    pub(crate) index: u32,
    pub(crate) pc: Address,
    /// False while it has diverged, and waits its turn. The active lanes share their `pc`.
    pub(crate) is_active: bool,
    pub(crate) fault: Option<Fault>,
}

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) signal: Signal,
    pub(crate) description: String,
    /// Whether the GPU cannot be resumed.
    pub(crate) is_fatal: bool,
}

pub(crate) enum Faults {
    /// Empty if there are none.
    In(Vec<WaveId>),
    /// The wave had ended by the time that the GPU stopped.
    Orphan(Fault),
}

pub(crate) enum DriverEvent {
    /// The program waits until this is [acknowledged](Driver::acknowledge).
    Loaded {
        id: CodeId,
        symbol_file: Vec<u8>,
        code: Vec<Range<Address>>,
    },
    /// The program waits for this too.
    Unloaded(CodeId),
    /// Some waves have reached breakpoints, or have faulted.
    Stopped,
    /// The step that was begun is over.
    Stepped,
    Warning(String),
}

/// One vendor's way into a program's GPUs.
pub(crate) trait Vendor {
    /// What the vendor's library defines. A program calls the first before it uses a GPU.
    fn symbols(&self) -> &'static [&'static str];

    /// Takes control, while a thread is stopped at that call. `write` writes to the program.
    fn start(&self, pid: Pid, library: &LoadedFile, write: Write) -> Result<Box<dyn Driver>>;
}

pub(crate) type Write<'a> = &'a mut dyn FnMut(Address, &[u8]) -> Result<()>;

/// One program's GPUs. Dropping it leaves them running, with no breakpoints.
///
/// Waves and breakpoints can be touched only while the GPUs are suspended and no step is under way.
pub(crate) trait Driver {
    /// Readable when there may be events.
    fn waker(&self) -> BorrowedFd<'_>;
    /// Does not wait.
    fn events(&mut self) -> Result<Vec<DriverEvent>>;
    /// Lets the program go on from the events so far.
    fn acknowledge(&mut self) -> Result<()>;
    /// After a failure, tells the program to wait for no debugger.
    fn give_up(&mut self, write: Write) -> Result<()>;

    /// Waits for a step to end, which then gives no event.
    fn suspend(&mut self) -> Result<()>;
    fn resume(&mut self) -> Result<()>;
    /// Begins to move the lane's wave by one instruction. At a barrier, others move too.
    fn step(&mut self, lane: &LaneState) -> Result<()>;
    fn set_breakpoint(&mut self, address: Address, is_set: bool) -> Result<()>;

    fn waves(&mut self) -> Result<Vec<WaveId>>;
    /// Those that have stopped at a breakpoint, or at a trap of the program's own.
    fn trapped_waves(&mut self) -> Result<Vec<WaveId>>;
    fn faults(&mut self) -> Result<Faults>;
    /// Empty if there is no wave there.
    fn lanes(&mut self, wave: WaveId) -> Result<Vec<LaneState>>;
    /// A name for the user, and the number of the processor that the lane is on.
    fn name_and_core(&self, lane: &LaneState) -> (String, u32);
    /// The return addresses, innermost first.
    fn callers(&mut self, lane: &LaneState) -> Vec<Address>;
    /// Just after a call, the number or pointer that it has returned.
    fn result(&mut self, lane: &LaneState) -> Option<u64>;
    fn starts_function(&self, address: Address) -> bool;

    /// The symbol files find all that is a lane's own from its stack pointer, which is made up from a
    /// `number` below [`MOST_LANES`].
    fn stack_pointer(&mut self, lane: &LaneState, number: usize) -> Address;
    /// The number of the lane that such a made-up address belongs to.
    fn owner(&self, address: Address) -> Option<usize>;
    /// Reads the lane's memory, whichever number the address has. Returns how many bytes that was.
    fn read(&mut self, lane: &LaneState, address: Address, into: &mut [u8]) -> usize;
    fn write(&mut self, lane: &LaneState, address: Address, bytes: &[u8]) -> Result<()>;
}

pub(crate) const MOST_LANES: usize = 1 << 16;
