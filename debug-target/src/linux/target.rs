//! Live processes as a [`Target`].

use std::ops::Range;
use std::path::PathBuf;

use jitscope_inspect::process::r_debug;

use super::Linux;
use super::inferior::{Inferior, Phase};
use super::thread::{State, Thread};
use crate::arch::{self, Cpu};
use crate::breakpoint::{Actions, Breakpoint};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::event::{Action, Event, Freeze, Motion, Policy, Reason, Stop, Syscalls};
use crate::ids::{Address, Pid, ThreadId, Threads};
use crate::procfs::{self, Mapping};
use crate::target::{Instrumented, Library, LibraryRange, Lifecycle, System, Target};

impl Target for Linux {
    fn cpu(&self, _: Threads) -> &'static Cpu {
        arch::host()
    }

    fn processes(&self) -> Vec<Pid> {
        self.live().map(Inferior::pid).collect()
    }

    fn threads(&self) -> Vec<ThreadId> {
        self.live().flat_map(Inferior::thread_ids).collect()
    }

    fn stop_reason(&self, thread: ThreadId) -> Option<Reason> {
        self.inferior(thread.pid).ok()?.stop_reason(thread.tid)
    }

    fn registers(&mut self, thread: ThreadId, numbers: Range<usize>) -> Result<Vec<Vec<u8>>> {
        Ok(self.inferior_mut(thread.pid)?.general(thread.tid)?.values(thread.tid, numbers)?)
    }

    fn set_registers(&mut self, thread: ThreadId, values: &[(usize, &[u8])]) -> Result<()> {
        let inferior = self.inferior_mut(thread.pid)?;
        let mut file = inferior.registers(thread.tid)?;
        for &(number, value) in values {
            file.set(number, value).ok_or(Error::NoRegister(number))?;
        }
        inferior.set_registers(thread.tid, &file)
    }

    fn read(&mut self, thread: ThreadId, address: Address, into: &mut [u8]) -> usize {
        self.inferior(thread.pid).map_or(0, |inferior| inferior.read_some(address, into))
    }

    fn write(&mut self, thread: ThreadId, address: Address, bytes: &[u8]) -> Result<()> {
        self.inferior_mut(thread.pid)?.write(address, bytes)
    }

    fn insert(&mut self, pid: Pid, breakpoint: Breakpoint, actions: Actions) -> Result<()> {
        let inferior = self.inferior_mut(pid)?;
        match breakpoint {
            Breakpoint::Software(address) => inferior.insert_breakpoint(address, actions),
            Breakpoint::Hardware(watch) => inferior.insert_watch(watch, actions),
        }
    }

    fn remove(&mut self, pid: Pid, breakpoint: Breakpoint) -> Result<()> {
        let inferior = self.inferior_mut(pid)?;
        match breakpoint {
            Breakpoint::Software(address) => inferior.remove_breakpoint(address)?,
            Breakpoint::Hardware(watch) => inferior.remove_watch(watch)?,
        }
        Ok(())
    }

    fn resume(&mut self, action: &mut dyn FnMut(ThreadId) -> Option<Action>) -> Result<Vec<Pid>> {
        let mut resumed = Vec::new();
        for thread in self.live_threads_mut().filter(|thread| !thread.is_unannounced) {
            match action(thread.id) {
                Some(Action::Run(motion, signal)) if thread.motion.is_none() => {
                    (thread.motion, thread.reported) = (Some(motion), None);
                    thread.signals.extend(signal);
                    resumed.push(thread.id.pid);
                }
                Some(Action::Pause) if thread.motion.is_some() => {
                    thread.requested_stop.get_or_insert(Reason::Paused);
                }
                _ => {}
            }
        }
        self.lost_runner |= !self.policy.non_stop;
        resumed.dedup();
        Ok(resumed)
    }

    fn hold(&mut self, which: Threads) {
        let threads = self.inferiors.values_mut().flat_map(|it| it.threads.values_mut());
        threads.filter(|thread| which.contains(thread.id)).for_each(Thread::hold);
    }

    fn next_event(&mut self, freeze: Freeze) -> Option<Event> {
        self.find_event(freeze)
    }

    fn take_stop(&mut self) -> Option<Stop> {
        self.take_found()
    }

    fn detach(&mut self, pid: Pid) -> Result<()> {
        self.inferior_mut(pid)?.start_detaching();
        self.log.notice(format_args!("Detaching from process {pid}"));
        Ok(())
    }

    fn drive(&mut self, freeze: Freeze) {
        for inferior in self.inferiors.values_mut() {
            if !matches!(inferior.phase, Phase::Launching { .. } | Phase::Dying) {
                inferior.drive(freeze);
            }
        }
    }

    fn is_still(&self, which: Threads) -> bool {
        self.all_threads(which, Thread::is_still)
    }

    fn is_running(&self) -> bool {
        !self.all_threads(Threads::default(), |thread| thread.motion.is_none())
    }

    /// No signal is sent, so it works on a program that blocks or ignores SIGINT.
    fn set_interrupt(&mut self, is_wanted: bool) {
        self.interrupt = is_wanted;
    }

    fn next_simultaneous(&mut self, pid: Pid) -> Option<Event> {
        self.find_simultaneous(pid)
    }

    fn connect(&mut self, _: Client) {
        self.changes.clear();
        for inferior in self.inferiors.values_mut() {
            inferior.is_known = false;
            for thread in inferior.threads.values_mut().filter(|it| it.state == State::AtJobStop) {
                thread.state = State::Stopped;
            }
        }
    }

    fn disconnect(&mut self) {
        self.policy = Policy::unattended();
        (self.interrupt, self.lost_runner) = (false, false);
        for inferior in self.inferiors.values_mut() {
            inferior.remove_all_breakpoints();
            inferior.caught_syscalls = Syscalls::None;
            inferior.forget_thread_options(&self.policy);
            for thread in inferior.threads.values_mut() {
                thread.motion = thread.motion.take().map(|_| Motion::Continue);
                thread.requested_stop = None;
                // The next client must not follow a fork again, or look for a breakpoint.
                if !matches!(thread.reported, None | Some(Reason::Signal(_) | Reason::Paused)) {
                    thread.reported = Some(Reason::Started);
                }
            }
        }
    }

    fn set_policy(&mut self, policy: &Policy) {
        self.policy = policy.clone();
    }

    fn retained(&self) -> Vec<Pid> {
        self.inferiors.keys().copied().collect()
    }

    fn find(&self, which: Threads) -> Result<ThreadId> {
        let found = self.live().find_map(|inferior| {
            let thread = ThreadId { pid: inferior.pid(), tid: inferior.find(which.tid)? };
            which.contains(thread).then_some(thread)
        });
        found.ok_or(Error::NoThread)
    }

    fn name_and_core(&self, thread: ThreadId) -> Option<(String, u32)> {
        // gdbserver finds no name for a thread that the kernel counts as another process.
        let is_foreign = self.inferior(thread.pid).is_ok_and(|it| it.is_foreign(thread.tid));
        procfs::name_and_core(thread.tid).filter(|_| !is_foreign)
    }

    fn executable(&self, pid: Pid) -> Result<PathBuf> {
        Ok(procfs::executable(self.inferior(pid)?.any_thread())?)
    }

    fn mappings(&self, pid: Pid) -> Result<Vec<Mapping>> {
        Ok(procfs::mappings(self.inferior(pid)?.any_thread())?)
    }

    fn libraries(&mut self, pid: Pid, range: LibraryRange) -> Result<Vec<Library>> {
        let inferior = self.inferior(pid)?;
        match range {
            LibraryRange::All => inferior.libraries(),
            LibraryRange::From { namespace, link_map, previous } => {
                Ok(r_debug::libraries_from(inferior, namespace, link_map, previous))
            }
        }
    }

    fn lifecycle(&mut self) -> Option<&mut dyn Lifecycle> {
        Some(self)
    }

    fn system(&mut self) -> Option<&mut dyn System> {
        Some(self)
    }

    fn instrumented(&mut self) -> Option<&mut dyn Instrumented> {
        Some(self)
    }
}
