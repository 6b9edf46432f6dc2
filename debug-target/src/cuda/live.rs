//! The back end for NVIDIA's GPUs: an agent's answers, with what the cubins say of the code.

use std::cell::RefCell;
use std::collections::hash_map::{Entry, HashMap};
use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::rc::Rc;
use std::{env, fs};

use jitscope_gpu::cuda::{
    Bank, Described, ExceptionCode, LiveView, Space, Store, ThreadName, ThreadState,
};
use jitscope_inspect::process::LoadedFile;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::connection::Connection;
use super::protocol::{Event, Events, Grid, Lane, Request, Selection, Warp, WarpState};
use crate::error::{Error, Result};
use crate::gpu::WithGpus;
use crate::gpu::driver::{
    Driver, DriverEvent, Fault, Faults, LaneState, MOST_LANES, ThreadKey, Vendor, WaveId, Write,
};
use crate::ids::{Address, Pid};
use crate::linux::Linux;
use crate::log::Log;
use crate::signal::Signal;
use crate::target::CodeId;

const _: () = assert!(MOST_LANES <= LiveView::MOST_THREADS);

/// The first of the two in which a function returns its value.
const RESULT_REGISTER: u32 = 4;

/// The flag has the program's driver talk to a debugger, so it is set last.
const SYMBOLS: [&str; 6] = [
    "cuInit",
    "cudbgApiClientPid",
    "cudbgApiClientRevision",
    "cudbgSessionId",
    "cudbgDebuggerCapabilities",
    "cudbgIpcFlag",
];

/// `agent` is a command that calls [`serve`](super::agent::serve) with two more arguments.
pub fn with_cuda(host: Linux, agent: Vec<OsString>, log: &Rc<Log>) -> WithGpus {
    WithGpus::new(host, Box::new(Nvidia { agent }), log)
}

struct Nvidia {
    agent: Vec<OsString>,
}

impl Vendor for Nvidia {
    fn symbols(&self) -> &'static [&'static str] {
        &SYMBOLS
    }

    fn start(&self, pid: Pid, library: &LoadedFile, write: Write) -> Result<Box<dyn Driver>> {
        // The agent runs whatever file the program has loaded.
        if fs::metadata(format!("/proc/{pid}"))?.uid() != rustix::process::geteuid().as_raw() {
            return Err(Error::Refused("it belongs to another user"));
        }
        let (program, arguments) = self.agent.split_first().ok_or(Error::Unsupported)?;
        let mut command = Command::new(program);
        command.args(arguments).arg(pid.to_string()).arg(&library.path);
        // The driver opens its debugger library by name.
        let own = env::var_os("LD_LIBRARY_PATH").filter(|path| !path.is_empty());
        let folders = library
            .path
            .parent()
            .map(Into::into)
            .into_iter()
            .chain(own.iter().flat_map(env::split_paths));
        command.envs(env::join_paths(folders).map(|path| ("LD_LIBRARY_PATH", path)));
        let view = LiveView::new().map_err(|error| Error::Gpu(error.to_string()))?;
        let (agent, started) = Connection::start(command)?;

        let mut flag = Address::NULL;
        let values = [started.agent, started.revision, 0, started.capabilities, 1];
        for (name, value) in SYMBOLS[1..].iter().zip(values) {
            flag = library.symbol(name).ok_or(Error::Unsupported)?;
            write(flag, &value.to_le_bytes())?;
        }
        let (modules, grids, callers) = Default::default();
        Ok(Box::new(Cuda {
            agent,
            flag,
            view,
            modules,
            grids,
            callers,
            last_code: CodeId(0),
            is_stepping: false,
            has_events: false,
            holds_program: false,
        }))
    }
}

#[derive(Default)]
struct Module {
    device: u32,
    code: Vec<CodeId>,
}

struct Cuda {
    agent: Connection,
    flag: Address,
    view: LiveView,
    modules: HashMap<u64, Module>,
    /// By device and id, since the GPU last ran.
    grids: HashMap<(u32, u64), Grid>,
    /// Since anything last moved.
    callers: RefCell<HashMap<ThreadKey, Vec<Address>>>,
    last_code: CodeId,
    is_stepping: bool,
    has_events: bool,
    holds_program: bool,
}

fn id_of(Warp { device, sm, index }: Warp) -> WaveId {
    WaveId(u64::from(device) << 32 | u64::from(sm) << 16 | u64::from(index))
}

fn warp_of(WaveId(id): WaveId) -> Warp {
    Warp {
        device: (id >> 32) as u32,
        sm: u32::from((id >> 16) as u16),
        index: u32::from(id as u16),
    }
}

fn place_of(lane: &LaneState) -> Lane {
    Lane(warp_of(lane.wave), lane.index)
}

fn fault(code: u32, pc: Option<u64>) -> Fault {
    let (code, place) = (ExceptionCode(code), pc.map(|pc| format!(" at {pc:#x}")));
    let description = format!("{code}{}", place.unwrap_or_default());
    Fault { signal: Signal(code.signal()), description, is_fatal: code.is_fatal() }
}

impl Cuda {
    fn warps(&self, selection: Selection) -> Result<Vec<WaveId>> {
        Ok(self.agent.call::<Vec<_>>(&Request::Warps(selection))?.into_iter().map(id_of).collect())
    }

    /// During a step, the next answer is the step's.
    fn ask<T: DeserializeOwned>(&self, request: &Request) -> Option<T> {
        (!self.is_stepping).then(|| self.agent.call(request).ok()).flatten()
    }

    fn end_step(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_stepping) { self.agent.answer() } else { Ok(()) }
    }

    fn take(&mut self, event: Event) -> Vec<DriverEvent> {
        match event {
            Event::Image { module, device, cubin } => {
                let known = self.modules.entry(module).or_default();
                known.device = device;
                match self.view.load(module, cubin.into_vec()) {
                    Ok(Some(Described { symbol_file, code })) => {
                        self.last_code.0 += 1;
                        known.code.push(self.last_code);
                        let symbol_file = symbol_file.bytes().to_vec();
                        vec![DriverEvent::Loaded { id: self.last_code, symbol_file, code }]
                    }
                    Ok(None) => Vec::new(),
                    Err(error) => {
                        vec![DriverEvent::Warning(format!("a cubin cannot be debugged: {error}"))]
                    }
                }
            }
            Event::Unloaded { module } => {
                self.view.unload(module);
                let code = self.modules.remove(&module).unwrap_or_default().code;
                code.into_iter().map(DriverEvent::Unloaded).collect()
            }
            Event::Stopped => vec![DriverEvent::Stopped],
        }
    }
}

impl Driver for Cuda {
    fn waker(&self) -> BorrowedFd<'_> {
        self.agent.waker()
    }

    fn events(&mut self) -> Result<Vec<DriverEvent>> {
        let mut all = Vec::new();
        self.has_events |= self.agent.take_wakes()?;
        if self.is_stepping && self.agent.has_answer() {
            self.end_step()?;
            all.push(DriverEvent::Stepped);
        }
        if !self.is_stepping && std::mem::take(&mut self.has_events) {
            let Events { events, holds_program } = self.agent.call(&Request::Events)?;
            self.holds_program |= holds_program;
            all.extend(events.into_iter().flat_map(|event| self.take(event)));
        }
        Ok(all)
    }

    fn acknowledge(&mut self) -> Result<()> {
        if self.is_stepping || !std::mem::take(&mut self.holds_program) {
            return Ok(());
        }
        self.agent.call(&Request::Acknowledge)
    }

    fn give_up(&mut self, write: Write) -> Result<()> {
        write(self.flag, &0_u32.to_le_bytes())
    }

    fn suspend(&mut self) -> Result<()> {
        if self.is_stepping { self.end_step() } else { self.agent.call(&Request::Suspend) }
    }

    fn resume(&mut self) -> Result<()> {
        self.grids.clear();
        self.callers.take();
        self.agent.call(&Request::Resume)
    }

    fn step(&mut self, lane: &LaneState) -> Result<()> {
        self.is_stepping = true;
        self.callers.take();
        self.agent.ask(&Request::Step(place_of(lane)))
    }

    fn set_breakpoint(&mut self, address: Address, is_set: bool) -> Result<()> {
        let module = self.view.module_at(address).and_then(|module| self.modules.get(&module));
        let Some(&Module { device, .. }) = module else { return Ok(()) };
        self.agent.call(&Request::Breakpoint { device, address: address.0, is_set })
    }

    fn waves(&mut self) -> Result<Vec<WaveId>> {
        self.warps(Selection::All)
    }

    fn trapped_waves(&mut self) -> Result<Vec<WaveId>> {
        self.warps(Selection::Trapped)
    }

    fn faults(&mut self) -> Result<Faults> {
        let Some((code, pc)) = self.agent.call(&Request::Exception)? else {
            return Ok(Faults::In(Vec::new()));
        };
        let mut faulting = Vec::new();
        for wave in self.warps(Selection::NearException)? {
            faulting
                .extend(self.lanes(wave)?.iter().any(|lane| lane.fault.is_some()).then_some(wave));
        }
        Ok(if faulting.is_empty() { Faults::Orphan(fault(code, pc)) } else { Faults::In(faulting) })
    }

    fn lanes(&mut self, wave: WaveId) -> Result<Vec<LaneState>> {
        let warp @ Warp { device, .. } = warp_of(wave);
        let state: Option<WarpState> = self.agent.call(&Request::Warp(warp))?;
        let Some(WarpState { grid, block, error_pc, lanes }) = state else { return Ok(Vec::new()) };
        if !self.grids.contains_key(&(device, grid)) {
            self.grids
                .insert((device, grid), self.agent.call(&Request::Grid { device, id: grid })?);
        }
        let lanes = lanes.into_iter().map(|lane| LaneState {
            key: ThreadKey { device, launch: grid, block, thread: lane.thread },
            wave,
            index: lane.index,
            pc: Address(lane.pc),
            is_active: lane.is_active,
            fault: (lane.exception != 0).then(|| fault(lane.exception, error_pc)),
        });
        Ok(lanes.collect())
    }

    fn name_and_core(&self, lane: &LaneState) -> (String, u32) {
        let (ThreadKey { launch, block, thread, .. }, warp) = (lane.key, warp_of(lane.wave));
        let grid = self.grids.get(&(warp.device, launch));
        let name = ThreadName {
            kernel: grid.and_then(|grid| self.view.function_name(Address(grid.entry))),
            block,
            thread,
            place: [warp.device, warp.sm, warp.index, lane.index],
            is_active: lane.is_active,
        };
        (name.to_string(), warp.sm)
    }

    fn callers(&mut self, lane: &LaneState) -> Vec<Address> {
        Suspended(self, lane).callers().unwrap_or_default()
    }

    fn result(&mut self, lane: &LaneState) -> Option<u64> {
        let word = |number| Suspended(self, lane).register(Bank::General, number).map(u64::from);
        Some(word(RESULT_REGISTER)? | word(RESULT_REGISTER + 1).unwrap_or(0) << 32)
    }

    fn starts_function(&self, address: Address) -> bool {
        self.view.starts_function(address)
    }

    fn stack_pointer(&mut self, lane: &LaneState, number: usize) -> Address {
        LiveView::stack_pointer(&Suspended(self, lane), number)
    }

    fn owner(&self, address: Address) -> Option<usize> {
        LiveView::owner(address)
    }

    fn read(&mut self, lane: &LaneState, address: Address, into: &mut [u8]) -> usize {
        self.view.read(&Suspended(self, lane), address, into)
    }

    fn write(&mut self, state: &LaneState, address: Address, bytes: &[u8]) -> Result<()> {
        let (stores, lane) =
            (self.view.stores(&Suspended(self, state), address, bytes), place_of(state));
        stores.ok_or(Error::Memory(address))?.into_iter().try_for_each(|store| {
            self.agent.call(&match store {
                Store::Register(bank, number, value) => {
                    Request::SetRegister(lane, bank, number, value)
                }
                Store::Memory(space, address, bytes) => {
                    Request::Write { lane, space, address, bytes }
                }
            })
        })
    }
}

/// A lane of a GPU that is suspended.
struct Suspended<'a>(&'a Cuda, &'a LaneState);

impl ThreadState for Suspended<'_> {
    fn pc(&self) -> Address {
        self.1.pc
    }

    fn callers(&self) -> Option<Vec<Address>> {
        let (cuda, mut known) = (self.0, self.0.callers.borrow_mut());
        if let Entry::Vacant(entry) = known.entry(self.1.key) {
            let callers: Vec<u64> = cuda.ask(&Request::Callers(place_of(self.1)))?;
            entry.insert(callers.into_iter().map(Address).collect());
        }
        known.get(&self.1.key).cloned()
    }

    fn indices(&self) -> Option<[[u32; 3]; 4]> {
        let ThreadKey { device, launch, block, thread } = self.1.key;
        let grid = self.0.grids.get(&(device, launch))?;
        Some([thread, block, grid.threads, grid.blocks])
    }

    fn register(&self, bank: Bank, number: u32) -> Option<u32> {
        self.0.ask(&Request::Register(place_of(self.1), bank, number))
    }

    fn read(&self, space: Space, address: u64, into: &mut [u8]) -> usize {
        let request =
            Request::Read { lane: place_of(self.1), space, address, length: into.len() as u32 };
        let bytes: ByteBuf = self.0.ask(&request).unwrap_or_default();
        into.iter_mut().zip(bytes).map(|(slot, byte)| *slot = byte).count()
    }
}
