//! Processes with their GPUs as a [`Target`].

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;

use jitscope_debug_object::ranges::RangeMap;
use jitscope_inspect::process::Program;

use super::breakpoints::register;
use super::lanes::{Lane, Run, is_lane, number_of};
use super::process::GpuProcess;
use super::with_gpus::WithGpus;
use crate::arch::{self, Cpu};
use crate::breakpoint::{Actions, Breakpoint};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::event::{Action, Event, Freeze, Motion, Policy, Reason, Stop};
use crate::ids::{Address, Pid, ThreadId, Threads, Tid};
use crate::procfs::Mapping;
use crate::target::{Gpus, Instrumented, Library, LibraryRange, Lifecycle, System, Target};

const FIXED_REGISTERS: Error = Error::Refused(
    "a GPU thread cannot call or jump; in non-stop mode, gdb needs `set displaced-stepping off`",
);
const NO_WATCHPOINTS: Error =
    Error::Refused("a GPU has no watchpoints; in gdb, try `set can-use-hw-watchpoints 0`");

impl WithGpus {
    fn lane(&self, thread: ThreadId) -> Option<&Lane> {
        self.gpus.get(&thread.pid)?.lane(thread.tid)
    }

    fn lanes(&self, which: Threads) -> impl Iterator<Item = ThreadId> {
        self.gpus
            .values()
            .flat_map(|gpu| gpu.threads())
            .filter(move |&thread| which.contains(thread))
    }
}

impl Target for WithGpus {
    fn threads(&self) -> Vec<ThreadId> {
        self.host.threads().into_iter().chain(self.lanes(Threads::default())).collect()
    }

    fn find(&self, which: Threads) -> Result<ThreadId> {
        self.host.find(which).or_else(|error| self.lanes(which).next().ok_or(error))
    }

    fn stop_reason(&self, thread: ThreadId) -> Option<Reason> {
        match self.lane(thread).map(|lane| &lane.run) {
            Some(Run::Held(reason)) => Some(reason.clone()),
            Some(_) => None,
            None => self.host.stop_reason(thread),
        }
    }

    fn registers(&mut self, thread: ThreadId, numbers: Range<usize>) -> Result<Vec<Vec<u8>>> {
        if !is_lane(thread.tid) {
            return self.host.registers(thread, numbers);
        }
        let device = &mut self.gpus.get_mut(&thread.pid).ok_or(Error::NoThread)?.device;
        let (lane, cpu) =
            (device.lanes.listed.get(&thread.tid).ok_or(Error::NoThread)?, arch::host());
        let (pc, sp) =
            (lane.shown_pc(), device.driver.stack_pointer(&lane.state, number_of(thread.tid)));
        // `finish` looks for the value where the host's functions return theirs.
        let holds_result = |number| number == cpu.result || Some(number) == cpu.float_result;
        let is_wanted = device.focus == Some(thread.tid) && numbers.clone().any(holds_result);
        let result = is_wanted.then(|| device.driver.result(&lane.state)).flatten().map(u128::from);
        let value = |(number, &size): (usize, &usize)| match result {
            Some(result) if holds_result(number) => result.to_le_bytes()[..size].to_vec(),
            _ => register(number, pc, sp).unwrap_or_default(),
        };
        Ok(cpu
            .register_sizes
            .iter()
            .enumerate()
            .take(numbers.end)
            .skip(numbers.start)
            .map(value)
            .collect())
    }

    fn set_registers(&mut self, thread: ThreadId, values: &[(usize, &[u8])]) -> Result<()> {
        if is_lane(thread.tid) {
            Err(FIXED_REGISTERS)
        } else {
            self.host.set_registers(thread, values)
        }
    }

    fn read(&mut self, thread: ThreadId, address: Address, into: &mut [u8]) -> usize {
        // Both debuggers would take the code for their own CPU's. gdb must have some, and lldb must
        // have none, or it looks there for the next branch.
        if self.is_gpu_code(thread.pid, address) {
            let nops = arch::NOP.iter().cycle().skip(address.0 as usize % arch::NOP.len());
            into.iter_mut().zip(nops).for_each(|(byte, nop)| *byte = *nop);
            return if self.client == Client::Gdb { into.len() } else { 0 };
        }
        // The host has zeros at the addresses of the GPU's memory, so it is asked last.
        match self.gpus.get_mut(&thread.pid).map(|gpu| gpu.device.read(thread.tid, address, into)) {
            None | Some(0) => self.host.read(thread, address, into),
            Some(length) => length,
        }
    }

    fn write(&mut self, thread: ThreadId, address: Address, bytes: &[u8]) -> Result<()> {
        if self.is_gpu_code(thread.pid, address) {
            return Err(Error::Memory(address));
        }
        match self.gpus.get_mut(&thread.pid).map(|gpu| gpu.device.write(thread.tid, address, bytes))
        {
            None | Some(Err(_)) => self.host.write(thread, address, bytes),
            Some(Ok(())) => Ok(()),
        }
    }

    fn insert(&mut self, pid: Pid, breakpoint: Breakpoint, actions: Actions) -> Result<()> {
        let address = breakpoint.address();
        let is_loaded = self.loaded_at(pid, address);
        if let Some(gpu) = self.gpus.get_mut(&pid) {
            if is_loaded && breakpoint.is_for_code() {
                return gpu.device.insert(address, actions);
            } else if !breakpoint.is_for_code() && gpu.device.has_memory_at(address) {
                return Err(NO_WATCHPOINTS);
            }
        }
        if self.is_gpu_code(pid, address) {
            Ok(())
        } else {
            self.host.insert(pid, breakpoint, actions)
        }
    }

    fn remove(&mut self, pid: Pid, breakpoint: Breakpoint) -> Result<()> {
        let address = breakpoint.address();
        if !self.is_gpu_code(pid, address) {
            return self.host.remove(pid, breakpoint);
        }
        self.attempt(pid, |gpu| gpu.device.remove(address));
        Ok(())
    }

    fn resume(&mut self, action: &mut dyn FnMut(ThreadId) -> Option<Action>) -> Result<Vec<Pid>> {
        let mut continuing = BTreeSet::new();
        let mut action = |thread: ThreadId| {
            let action = action(thread);
            if matches!(action, Some(Action::Run(Motion::Continue, _))) {
                self.is_all_stopped = false;
                continuing.extend((!is_lane(thread.tid)).then_some(thread.pid));
            }
            action
        };
        let mut resumed = BTreeSet::from_iter(self.host.resume(&mut action)?);
        for (&pid, gpu) in &mut self.gpus {
            resumed.extend(gpu.resume(&mut action).then_some(pid));
        }
        for pid in continuing {
            self.gpus.entry(pid).and_modify(GpuProcess::host_continues);
        }
        Ok(resumed.into_iter().collect())
    }

    fn hold(&mut self, which: Threads) {
        self.gpus.values_mut().for_each(|gpu| gpu.hold(which));
        self.host.hold(which);
    }

    fn next_event(&mut self, freeze: Freeze) -> Option<Event> {
        self.find_event(freeze)
    }

    fn take_stop(&mut self) -> Option<Stop> {
        match self.found.take() {
            Some(pid) => self.take_lane_stop(pid),
            None => self.host.take_stop().inspect(|stop| {
                self.is_interrupted &= stop.reason != Reason::Interrupted;
            }),
        }
    }

    fn next_simultaneous(&mut self, pid: Pid) -> Option<Event> {
        self.found = None;
        self.host.next_simultaneous(pid)
    }

    fn detach(&mut self, pid: Pid) -> Result<()> {
        self.forget(pid);
        self.host.detach(pid)
    }

    fn drive(&mut self, freeze: Freeze) {
        for pid in self.pids() {
            self.attempt(pid, |gpu| gpu.drive(freeze));
        }
        self.host.drive(freeze);
    }

    fn wakers(&self) -> Vec<BorrowedFd<'_>> {
        self.gpus.values().map(|gpu| gpu.device.driver.waker()).collect()
    }

    fn is_running(&self) -> bool {
        self.host.is_running() || self.has_running_lane()
    }

    fn set_interrupt(&mut self, is_wanted: bool) {
        self.is_interrupted = is_wanted;
        self.host.set_interrupt(is_wanted);
    }

    fn connect(&mut self, client: Client) {
        self.client = client;
        self.host.connect(client);
    }

    fn disconnect(&mut self) {
        self.pids().into_iter().for_each(|pid| self.forget(pid));
        (self.is_interrupted, self.is_all_stopped) = (false, false);
        self.policy = Policy::unattended();
        self.host.disconnect();
    }

    fn set_policy(&mut self, policy: &Policy) {
        // gdb asks for these events as it begins to stop all threads.
        self.is_all_stopped |=
            policy.non_stop && policy.thread_events && !self.policy.thread_events;
        self.policy = policy.clone();
        self.gpus
            .values_mut()
            .for_each(|gpu| gpu.device.lanes.reports_exits = policy.thread_events);
        self.host.set_policy(policy);
    }

    fn monitor(&mut self, command: &str) -> Option<String> {
        self.run_command(command)
    }

    fn name_and_core(&self, thread: ThreadId) -> Option<(String, u32)> {
        match self.lane(thread) {
            Some(lane) => Some(self.gpus[&thread.pid].device.driver.name_and_core(&lane.state)),
            None => self.host.name_and_core(thread),
        }
    }

    fn exception(&self, thread: ThreadId) -> Option<String> {
        Some(self.lane(thread)?.state.fault.as_ref()?.description.clone())
    }

    /// lldb takes a return address outside executable memory for the end of the stack.
    fn mappings(&self, pid: Pid) -> Result<Vec<Mapping>> {
        let host = self.host.mappings(pid)?;
        let Some(gpu) = self.gpus.get(&pid) else { return Ok(host) };
        let mut all = RangeMap::new();
        let code = gpu.device.code.iter().map(|(Range { start, end }, _)| Mapping {
            start,
            end,
            permissions: "rx".to_owned(),
            offset: 0,
            name: PathBuf::new(),
        });
        host.into_iter().chain(code).for_each(|it| all.overwrite(it.start..it.end, Some(it)));
        Ok(all
            .iter()
            .map(|(Range { start, end }, it)| Mapping { start, end, ..it.clone() })
            .collect())
    }

    fn instrumented(&mut self) -> Option<&mut dyn Instrumented> {
        Some(self)
    }

    // The rest is the host's alone. A GPU is suspended whenever it is looked at, and so is still.

    fn is_still(&self, which: Threads) -> bool {
        self.host.is_still(which)
    }

    fn cpu(&self, which: Threads) -> &'static Cpu {
        self.host.cpu(which)
    }

    fn processes(&self) -> Vec<Pid> {
        self.host.processes()
    }

    fn retained(&self) -> Vec<Pid> {
        self.host.retained()
    }

    fn executable(&self, pid: Pid) -> Result<PathBuf> {
        self.host.executable(pid)
    }

    fn libraries(&mut self, pid: Pid, range: LibraryRange) -> Result<Vec<Library>> {
        self.host.libraries(pid, range)
    }

    fn lifecycle(&mut self) -> Option<&mut dyn Lifecycle> {
        self.host.lifecycle()
    }

    fn system(&mut self) -> Option<&mut dyn System> {
        self.host.system()
    }
}

impl Instrumented for WithGpus {
    fn has_breakpoint(&self, pid: Pid, range: Range<Address>) -> bool {
        let on_gpu = self
            .gpus
            .get(&pid)
            .and_then(|gpu| gpu.device.breakpoints.set.range(range.clone()).next());
        on_gpu.is_some() || self.host.has_breakpoint(pid, range)
    }

    fn runs_freely(&self, which: Threads) -> bool {
        self.host.runs_freely(which)
            && self.lanes(which).filter_map(|it| self.lane(it)).all(Lane::continues)
    }

    fn peek_stop(&self) -> Option<Stop> {
        let Some(pid) = self.found else { return self.host.peek_stop() };
        let (tid, reason) = self.gpus.get(&pid)?.due.clone()?;
        Some(Stop { thread: ThreadId { pid, tid }, reason })
    }

    fn pass_stop(&mut self) {
        match self.found.take().and_then(|pid| self.gpus.get_mut(&pid)) {
            Some(gpu) => gpu.due = None,
            None => self.host.pass_stop(),
        }
    }

    fn take_notices(&mut self) -> Vec<String> {
        [self.host.take_notices(), std::mem::take(&mut self.notices)].concat()
    }

    fn gpus(&mut self) -> Option<&mut dyn Gpus> {
        Some(self)
    }

    fn program(&self, pid: Pid) -> io::Result<Box<dyn Program>> {
        self.host.program(pid)
    }

    fn insert_internal(&mut self, pid: Pid, address: Address) -> Result<()> {
        self.host.insert_internal(pid, address)
    }

    fn remove_internal(&mut self, pid: Pid, address: Address) {
        self.host.remove_internal(pid, address);
    }

    fn spare_thread(&self, pid: Pid) -> Option<Tid> {
        self.host.spare_thread(pid)
    }
}
