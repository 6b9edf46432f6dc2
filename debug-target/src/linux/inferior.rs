//! One traced process, and access to its memory and registers.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;
use std::rc::Rc;
use std::{fs, io};

use super::glibc::Glibc;
use super::space::Space;
use super::thread::Thread;
use super::waits::Waits;
use crate::arch::native::{General, RegisterFile, Slots};
use crate::breakpoint::{Actions, Watch};
use crate::error::{Error, Result};
use crate::event::{Motion, Reason, Syscalls};
use crate::ids::{Address, Pid, ThreadId, Tid};
use crate::procfs;
use crate::signal::SignalSet;
use crate::sys::spawn::Child;

pub(super) enum Phase {
    /// On its way through a shell or a wrapper to its program.
    Launching {
        child: Child,
        program: PathBuf,
        execs_left: usize,
    },
    /// Some of its threads are yet to be found or stopped.
    Attaching,
    /// A child of a fork that the client has not been told of.
    Unannounced,
    Live,
    /// To be let go once every thread has stopped.
    Detaching,
    /// Killed, and not yet reaped.
    Dying,
    Gone,
}

/// A thread that is passing a site, which is out of memory meanwhile.
pub(super) struct StepOver {
    pub(super) tid: Tid,
    pub(super) address: Address,
    /// The thread's own signal mask.
    pub(super) blocked: Option<SignalSet>,
}

/// An event that has been collected and not yet filtered.
pub(super) struct Pending {
    pub(super) tid: Tid,
    pub(super) reason: Reason,
}

pub(super) struct Inferior {
    pid: Pid,
    /// Whether it was running before the server came, so that it should outlive the server.
    pub(super) attached: bool,
    pub(super) caught_syscalls: Syscalls,
    pub(super) phase: Phase,
    /// Whether the start of its present program has been given out as an event.
    pub(super) is_known: bool,
    /// Whether it has been reaped, so that its number may be another process's by now.
    pub(super) reaped: bool,
    pub(super) threads: BTreeMap<Tid, Thread>,
    threads_added: u64,
    /// Oldest first.
    pub(super) events: VecDeque<Pending>,
    pub(super) space: Rc<RefCell<Space>>,
    /// Whether `space` is its parent's, as after `vfork`.
    pub(super) borrows_space: bool,
    pub(super) watches: Vec<(Watch, Actions)>,
    /// The software breakpoints that are among `watches`, since they could not be written.
    pub(super) in_registers: BTreeSet<Address>,
    /// The breakpoints in code that an engine has yet to write.
    pub(super) unwritten: BTreeMap<Address, Actions>,
    /// What every thread's debug registers should hold, for `watches`.
    pub(super) slots: Slots,
    pub(super) step_over: Option<StepOver>,
    /// Looked up when it first matters.
    pub(super) glibc: OnceCell<Option<Glibc>>,
    pub(super) waits: Rc<Waits>,
}

impl Inferior {
    /// A process whose leader is traced and has a stop on its way.
    pub(super) fn new(pid: Pid, phase: Phase, waits: Rc<Waits>) -> io::Result<Self> {
        let mut inferior = Self {
            pid,
            attached: false,
            caught_syscalls: Syscalls::None,
            phase,
            is_known: false,
            reaped: false,
            threads: BTreeMap::new(),
            threads_added: 0,
            events: VecDeque::new(),
            space: Rc::new(RefCell::new(Space::open(pid.leader())?)),
            borrows_space: false,
            watches: Vec::new(),
            in_registers: BTreeSet::new(),
            unwritten: BTreeMap::new(),
            slots: Slots::default(),
            step_over: None,
            glibc: OnceCell::new(),
            waits,
        };
        inferior.add_thread(pid.leader(), None);
        Ok(inferior)
    }

    pub(super) fn pid(&self) -> Pid {
        self.pid
    }

    pub(super) fn is_live(&self) -> bool {
        matches!(self.phase, Phase::Live)
    }

    pub(super) fn is_still(&self) -> bool {
        self.threads.values().all(Thread::is_still)
    }

    pub(super) fn hold(&mut self) {
        self.threads.values_mut().for_each(Thread::hold);
    }

    pub(super) fn add_thread(&mut self, tid: Tid, motion: Option<Motion>) {
        let id = ThreadId { pid: self.pid, tid };
        self.waits.watch(id);
        self.threads_added += 1;
        self.threads.insert(tid, Thread::new(id, self.threads_added, motion));
    }

    pub(super) fn thread(&mut self, tid: Tid) -> Result<&mut Thread> {
        self.threads.get_mut(&tid).ok_or(Error::NoThread)
    }

    /// In order of creation.
    pub(super) fn thread_ids(&self) -> Vec<ThreadId> {
        let mut threads: Vec<_> = self.threads.values().filter(|it| !it.is_unannounced).collect();
        threads.sort_by_key(|thread| thread.ordinal);
        threads.into_iter().map(|thread| thread.id).collect()
    }

    /// The thread `wanted` if it is alive; for `None`, the leader or else any other.
    pub(super) fn find(&self, wanted: Option<Tid>) -> Option<Tid> {
        let alive = |tid: &Tid| self.threads.contains_key(tid);
        match wanted {
            Some(_) => wanted.filter(alive),
            None => Some(self.pid.leader()).filter(alive).or(self.threads.keys().next().copied()),
        }
    }

    /// A thread through which `/proc` shows the process. A dead leader shows no memory or files.
    pub(super) fn any_thread(&self) -> Tid {
        self.find(None).unwrap_or(self.pid.leader())
    }

    pub(super) fn is_foreign(&self, tid: Tid) -> bool {
        self.threads.get(&tid).is_some_and(|thread| thread.is_foreign)
    }

    /// Why a thread is stopped, if the client believes that it is.
    pub(super) fn stop_reason(&self, tid: Tid) -> Option<Reason> {
        let thread = self.threads.get(&tid).filter(|thread| thread.motion.is_none())?;
        Some(thread.reported.clone().unwrap_or(Reason::Paused))
    }

    /// Reads up to the first unreadable page, and returns how many bytes that was. No breakpoint
    /// shows.
    pub(super) fn read_some(&self, address: Address, into: &mut [u8]) -> usize {
        self.space.borrow().read(address, into)
    }

    pub(super) fn read(&self, address: Address, into: &mut [u8]) -> Result<()> {
        match self.read_some(address, into) {
            length if length == into.len() => Ok(()),
            length => Err(Error::Memory(address + length as u64)),
        }
    }

    pub(super) fn read_array<const N: usize>(&self, address: Address) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    pub(super) fn read_pointer(&self, address: Address) -> Result<Address> {
        self.read_array(address).map(u64::from_ne_bytes).map(Address)
    }

    /// Writes even to read-only pages, and underneath any breakpoint.
    pub(super) fn write(&mut self, address: Address, bytes: &[u8]) -> Result<()> {
        self.space.borrow_mut().write(address, bytes)
    }

    pub(super) fn general(&mut self, tid: Tid) -> Result<General> {
        self.thread(tid)?.general()
    }

    pub(super) fn set_general(&mut self, tid: Tid, general: General) -> Result<()> {
        self.thread(tid)?.set_general(general)
    }

    pub(super) fn registers(&mut self, tid: Tid) -> Result<RegisterFile> {
        Ok(RegisterFile::read(tid, self.general(tid)?)?)
    }

    pub(super) fn set_registers(&mut self, tid: Tid, registers: &RegisterFile) -> Result<()> {
        self.set_general(tid, registers.general)?;
        Ok(registers.write_extended(tid)?)
    }

    pub(super) fn auxiliary_vector(&self) -> Result<Vec<u8>> {
        Ok(fs::read(procfs::path(self.any_thread(), "auxv"))?)
    }

    /// The value of one of the `AT_*` entries.
    pub(super) fn auxiliary_value(&self, kind: u64) -> Option<u64> {
        let vector = self.auxiliary_vector().ok()?;
        let entries = vector.as_chunks::<8>().0.as_chunks::<2>().0;
        let [_, value] = entries.iter().find(|[key, _]| u64::from_ne_bytes(*key) == kind)?;
        Some(u64::from_ne_bytes(*value))
    }
}
