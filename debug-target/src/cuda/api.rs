//! The table of functions in NVIDIA's debugger library, as `cudadebugger.h` of CUDA 13.0 has it.
//!
//! The table only grows, but later headers give some names to new slots, so functions go by slot.

use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use jitscope_gpu::cuda::{Bank, Space};

use super::protocol::{Grid, Lane, LaneState, Warp, WarpState};

/// The revision of CUDA 13.0, and that of 12.9, which has every slot that is used here.
const REVISION: u32 = 163;
const OLDEST_REVISION: u32 = 156;

/// Events for lazily loaded functions and for each stop, exceptions in warps that have exited, and no
/// events as contexts are pushed and popped.
const CAPABILITIES: u32 = 0xf;

const MOST_SMS: usize = 256;
const MOST_PREDICATES: usize = 32;
const MOST_CALLERS: usize = 8192;

/// A `CUDBGResult` other than success.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("NVIDIA's debugger library failed in {call}: {}", self.meaning())]
pub(super) struct Failure {
    call: &'static str,
    code: u32,
}

impl Failure {
    const SUSPENDED: u32 = 0x0f;
    const RUNNING: u32 = 0x10;
    const NO_EVENT: u32 = 0x16;

    fn meaning(&self) -> String {
        let known = match self.code {
            0x12 => "there is no such address",
            0x14 => "it cannot start, as when there is no GPU",
            0x17 | 0x18 => "the GPU drives a display",
            0x1c => "it has lost touch with the program",
            0x27 => "there is no GPU",
            0x2e => "that is not supported",
            code => return format!("error {code:#x}"),
        };
        known.to_owned()
    }
}

type Result<T> = std::result::Result<T, Failure>;

/// Takes one failure for success.
fn unless(code: u32, outcome: Result<()>) -> Result<bool> {
    match outcome {
        Err(failure) if failure.code == code => Ok(false),
        other => other.map(|()| true),
    }
}

#[derive(Debug)]
pub(super) enum RawEvent {
    Loaded { module: u64, image: Image },
    FunctionsLoaded { module: u64 },
    Unloaded { module: u64 },
    Stopped,
    InternalError(u32),
    Other,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Image {
    pub(super) device: u32,
    handle: u64,
    size: u64,
}

/// One of the header's structures, which are packed.
struct Packed<const N: usize>([u8; N]);

impl<const N: usize> Packed<N> {
    fn u32(&self, at: usize) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|index| self.0[at + index]))
    }

    fn u64(&self, at: usize) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|index| self.0[at + index]))
    }

    fn triple(&self, at: usize) -> [u32; 3] {
        [0, 4, 8].map(|offset| self.u32(at + offset))
    }
}

pub(super) struct Api {
    table: *const *const c_void,
    pub(super) revision: u32,
}

/// Calls the function in a slot. The arguments must have the types that the header gives them.
macro_rules! call {
    (@type $value:expr) => { _ };
    ($api:expr, $slot:literal $name:ident($($value:expr),*)) => {{
        let (start, pointer) = (std::time::Instant::now(), $api.slot($slot));
        let function: extern "C" fn($(call!(@type $value)),*) -> u32 =
            // SAFETY: the slot holds a function of this type, and each pointer that is passed has room
            // for what the header says is written there.
            unsafe { std::mem::transmute(pointer) };
        let (code, call) = (function($($value),*), stringify!($name));
        tracing::trace!(code, took = ?start.elapsed(), "{call}");
        if code == 0 { Ok(()) } else { Err(Failure { call, code }) }
    }};
}

/// The same for a function that ends with a pointer to its one result.
macro_rules! fetch {
    ($api:expr, $slot:literal $name:ident($($value:expr),*) -> $result:ty) => {{
        let mut result = <$result>::default();
        call!($api, $slot $name($($value,)* &raw mut result)).map(|()| result)
    }};
}

struct Library(*mut c_void);

impl Library {
    fn open(path: &Path) -> std::result::Result<Self, String> {
        let path = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: this process exists to run the library, and never unloads it.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) };
        if handle.is_null() {
            // SAFETY: after a failure there is a message, and only this thread loads libraries.
            return Err(unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy().into_owned());
        }
        Ok(Self(handle))
    }

    fn symbol(&self, name: &CStr) -> std::result::Result<*mut c_void, String> {
        // SAFETY: the handle is open.
        let address = unsafe { libc::dlsym(self.0, name.as_ptr()) };
        if address.is_null() {
            Err(format!("the driver lacks {}", name.to_string_lossy()))
        } else {
            Ok(address)
        }
    }

    fn set(&self, variable: &CStr, value: u32) -> std::result::Result<(), String> {
        let address = self.symbol(variable)?.cast::<u32>();
        // SAFETY: the header declares it as 32 bits, and the library has no thread yet.
        unsafe { address.write(value) };
        Ok(())
    }
}

impl Api {
    /// Loads the driver's library. `wake` is then called, on any thread, when there are events.
    pub(super) fn start(
        path: &Path,
        wake: extern "C" fn(*mut c_void),
    ) -> std::result::Result<Self, String> {
        type GetVersion = extern "C" fn(&mut u32, &mut u32, &mut u32) -> u32;
        type GetTable = extern "C" fn(u32, u32, u32, &mut *const *const c_void) -> u32;
        let library = Library::open(path)?;
        let functions = (library.symbol(c"cudbgGetAPIVersion")?, library.symbol(c"cudbgGetAPI")?);
        // SAFETY: the header gives them these types.
        let (get_version, get_table) = unsafe {
            (
                std::mem::transmute::<*mut c_void, GetVersion>(functions.0),
                std::mem::transmute::<*mut c_void, GetTable>(functions.1),
            )
        };
        let (mut major, mut minor, mut revision) = (0, 0, 0);
        if get_version(&mut major, &mut minor, &mut revision) != 0 || revision < OLDEST_REVISION {
            return Err(format!(
                "the driver is for CUDA {major}.{minor}, and 12.9 or later is needed"
            ));
        } else if revision > REVISION {
            (major, minor, revision) = (13, 0, REVISION);
        }
        library.set(c"cudbgApiClientPid", std::process::id())?;
        library.set(c"cudbgApiClientRevision", revision)?;
        library.set(c"cudbgSessionId", 0)?;
        let mut api = Self { table: std::ptr::null(), revision };
        match get_table(major, minor, revision, &mut api.table) {
            0 if !api.table.is_null() => api.initialize(wake),
            code => Err(Failure { call: "cudbgGetAPI", code }),
        }
        .map_err(|failure| failure.to_string())?;
        Ok(api)
    }

    fn slot(&self, number: usize) -> *const c_void {
        // SAFETY: the table of the oldest revision that is accepted has every slot that is asked for.
        unsafe { *self.table.add(number) }
    }

    fn initialize(&self, wake: extern "C" fn(*mut c_void)) -> Result<()> {
        call!(self, 44 setNotifyNewEventCallback(wake, std::ptr::null_mut::<c_void>()))?;
        call!(self, 0 initialize())
    }

    pub(super) fn finalize(&self) -> Result<()> {
        call!(self, 1 finalize())
    }

    /// Those that are wanted, and that the driver has.
    pub(super) fn capabilities(&self) -> Result<u32> {
        Ok(fetch!(self, 134 getSupportedDebuggerCapabilities() -> u32)? & CAPABILITIES)
    }

    /// The program waits for the events of the `synchronous` queue to be acknowledged.
    pub(super) fn next_event(&self, synchronous: bool) -> Result<Option<RawEvent>> {
        let (mut event, queue) = (Packed([0; 92]), u32::from(!synchronous));
        let outcome = call!(self, 94 getNextEvent(queue, event.0.as_mut_ptr()));
        let event = unless(Failure::NO_EVENT, outcome)?.then(|| match event.u32(0) {
            1 => {
                let image =
                    Image { device: event.u32(4), size: event.u64(24), handle: event.u64(32) };
                Some(RawEvent::Loaded { module: event.u64(16), image })
            }
            0 => None,
            4 => Some(RawEvent::InternalError(event.u32(4))),
            12 => Some(RawEvent::Unloaded { module: event.u64(16) }),
            13 => Some(RawEvent::FunctionsLoaded { module: event.u64(20) }),
            14 => Some(RawEvent::Stopped),
            _ => Some(RawEvent::Other),
        });
        Ok(event.flatten().inspect(|event| tracing::debug!(synchronous, "{event:?}")))
    }

    pub(super) fn acknowledge(&self) -> Result<()> {
        call!(self, 79 acknowledgeSyncEvents())
    }

    /// At its addresses on the GPU.
    pub(super) fn cubin(&self, Image { device, handle, size }: Image) -> Result<Vec<u8>> {
        let mut bytes = vec![0_u8; size as usize];
        let into = bytes.as_mut_ptr();
        call!(self, 95 getElfImageByHandle(device, handle, 1_u32, into, size))?;
        Ok(bytes)
    }

    pub(super) fn suspend(&self, device: u32) -> Result<()> {
        unless(Failure::SUSPENDED, call!(self, 2 suspendDevice(device))).map(drop)
    }

    pub(super) fn resume(&self, device: u32) -> Result<()> {
        unless(Failure::RUNNING, call!(self, 3 resumeDevice(device))).map(drop)
    }

    /// This waits for the step to end.
    pub(super) fn step(&self, Lane(Warp { device, sm, index }, lane): Lane) -> Result<()> {
        fetch!(self, 132 singleStepWarp(device, sm, index, lane, 1_u32, 0_u32) -> u64).map(drop)
    }

    pub(super) fn set_breakpoint(&self, device: u32, address: u64) -> Result<()> {
        // Older GPUs have words among their instructions that cannot hold one.
        let (mut adjusted, current) = (0_u64, 1_u32);
        call!(self, 92 getAdjustedCodeAddress(device, address, &raw mut adjusted, current))?;
        if adjusted != address {
            return Err(Failure { call: "getAdjustedCodeAddress", code: 0x12 });
        }
        call!(self, 60 setBreakpoint(device, address))
    }

    pub(super) fn unset_breakpoint(&self, device: u32, address: u64) -> Result<()> {
        call!(self, 61 unsetBreakpoint(device, address))
    }

    pub(super) fn sm_count(&self, device: u32) -> Result<u32> {
        fetch!(self, 36 getNumSMs(device) -> u32)
    }

    /// As a mask.
    pub(super) fn valid_warps(&self, device: u32, sm: u32) -> Result<u64> {
        fetch!(self, 11 readValidWarps(device, sm) -> u64)
    }

    pub(super) fn trapped_warps(&self, device: u32, sm: u32) -> Result<u64> {
        fetch!(self, 10 readBrokenWarps(device, sm) -> u64)
    }

    pub(super) fn sms_with_exceptions(&self, device: u32) -> Result<Vec<u32>> {
        let (mut mask, count) =
            ([0_u64; MOST_SMS / 64], self.sm_count(device)?.min(MOST_SMS as u32));
        let words = count.div_ceil(64);
        call!(self, 113 readDeviceExceptionState(device, mask.as_mut_ptr(), words))?;
        Ok((0..count).filter(|&sm| mask[sm as usize / 64] >> (sm % 64) & 1 != 0).collect())
    }

    /// With the instruction that raised it.
    pub(super) fn sm_exception(&self, device: u32, sm: u32) -> Result<(u32, Option<u64>)> {
        let (mut code, mut pc) = (0_u32, 0_u64);
        let has_pc =
            fetch!(self, 135 readSmException(device, sm, &raw mut code, &raw mut pc) -> u8)?;
        Ok((code, (has_pc != 0).then_some(pc)))
    }

    pub(super) fn warp(&self, Warp { device, sm, index }: Warp) -> Result<WarpState> {
        let mut state = Packed([0; 852]);
        call!(self, 143 readWarpState(device, sm, index, state.0.as_mut_ptr()))?;
        let (valid, active) = (state.u32(28), state.u32(32));
        let lanes = (0..32).filter(|index| valid >> index & 1 != 0).map(|index| {
            let at = 40 + 24 * index as usize;
            let (pc, thread, exception) = (state.u64(at), state.triple(at + 8), state.u32(at + 20));
            LaneState { index, pc, thread, is_active: active >> index & 1 != 0, exception }
        });
        let error_pc = (state.u32(36) != 0).then(|| state.u64(8));
        Ok(WarpState {
            grid: state.u64(0),
            block: state.triple(16),
            error_pc,
            lanes: lanes.collect(),
        })
    }

    pub(super) fn grid(&self, device: u32, id: u64) -> Result<Grid> {
        let mut info = Packed([0; 112]);
        call!(self, 137 getGridInfo(device, id, info.0.as_mut_ptr()))?;
        Ok(Grid { entry: info.u64(40), blocks: info.triple(48), threads: info.triple(60) })
    }

    pub(super) fn callers(&self, Lane(Warp { device, sm, index }, lane): Lane) -> Result<Vec<u64>> {
        let (mut callers, mut depth) = (vec![0_u64; MOST_CALLERS], 0_u32);
        fetch!(self, 133 readAllVirtualReturnAddresses(
            device, sm, index, lane,
            callers.as_mut_ptr(), MOST_CALLERS as u32, &raw mut depth
        ) -> u32)?;
        callers.truncate(depth as usize);
        Ok(callers)
    }

    /// They can only be read and written all at once.
    fn predicates(
        &self,
        Lane(Warp { device, sm, index }, lane): Lane,
        bank: Bank,
    ) -> Result<Vec<u32>> {
        let count = match bank {
            Bank::Predicate => fetch!(self, 108 getNumPredicates(device) -> u32),
            _ => fetch!(self, 117 getNumUniformPredicates(device) -> u32),
        };
        let mut values = vec![0_u32; MOST_PREDICATES.min(count? as usize)];
        let (count, into) = (values.len() as u32, values.as_mut_ptr());
        match bank {
            Bank::Predicate => {
                call!(self, 106 readPredicates(device, sm, index, lane, count, into))
            }
            _ => call!(self, 118 readUniformPredicates(device, sm, index, count, into)),
        }?;
        Ok(values)
    }

    pub(super) fn register(&self, place: Lane, bank: Bank, number: u32) -> Result<u32> {
        let Lane(Warp { device, sm, index }, lane) = place;
        match bank {
            Bank::General => {
                fetch!(self, 98 readRegisterRange(device, sm, index, lane, number, 1_u32) -> u32)
            }
            Bank::Uniform => {
                fetch!(self, 115 readUniformRegisterRange(device, sm, index, number, 1_u32) -> u32)
            }
            _ => self.predicates(place, bank)?.get(number as usize).copied().ok_or(NO_PREDICATE),
        }
    }

    pub(super) fn set_register(
        &self,
        place: Lane,
        bank: Bank,
        number: u32,
        value: u32,
    ) -> Result<()> {
        let Lane(Warp { device, sm, index }, lane) = place;
        let changed = || {
            let mut values = self.predicates(place, bank)?;
            *values.get_mut(number as usize).ok_or(NO_PREDICATE)? = u32::from(value != 0);
            Ok((values.len() as u32, values))
        };
        match bank {
            Bank::General => call!(self, 28 writeRegister(device, sm, index, lane, number, value)),
            Bank::Uniform => {
                call!(self, 116 writeUniformRegister(device, sm, index, number, value))
            }
            Bank::Predicate => {
                let (count, values) = changed()?;
                call!(self, 107 writePredicates(device, sm, index, lane, count, values.as_ptr()))
            }
            Bank::UniformPredicate => {
                let (count, values) = changed()?;
                call!(self, 119 writeUniformPredicates(device, sm, index, count, values.as_ptr()))
            }
        }
    }

    /// Reads all of it or none.
    pub(super) fn read(
        &self,
        place: Lane,
        space: Space,
        address: u64,
        into: &mut [u8],
    ) -> Result<()> {
        let (Lane(Warp { device, sm, index }, lane), size, into) =
            (place, into.len() as u32, into.as_mut_ptr());
        match space {
            Space::Generic => {
                call!(self, 99 readGenericMemory(device, sm, index, lane, address, into, size))
            }
            Space::Local => {
                call!(self, 19 readLocalMemory(device, sm, index, lane, address, into, size))
            }
            Space::Shared => {
                call!(self, 18 readSharedMemory(device, sm, index, address, into, size))
            }
            Space::Parameter => {
                call!(self, 17 readParamMemory(device, sm, index, address, into, size))
            }
        }
    }

    pub(super) fn write(
        &self,
        place: Lane,
        space: Space,
        address: u64,
        bytes: &[u8],
    ) -> Result<()> {
        let (Lane(Warp { device, sm, index }, lane), size, bytes) =
            (place, bytes.len() as u32, bytes.as_ptr());
        match space {
            Space::Generic => {
                call!(self, 100 writeGenericMemory(device, sm, index, lane, address, bytes, size))
            }
            Space::Local => {
                call!(self, 27 writeLocalMemory(device, sm, index, lane, address, bytes, size))
            }
            Space::Shared => {
                call!(self, 26 writeSharedMemory(device, sm, index, address, bytes, size))
            }
            Space::Parameter => {
                call!(self, 25 writeParamMemory(device, sm, index, address, bytes, size))
            }
        }
    }
}

const NO_PREDICATE: Failure = Failure { call: "readPredicates", code: 0x04 };
