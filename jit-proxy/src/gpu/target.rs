//! The accelerator target: a process that has libraries and nothing else.
//!
//! Clients need a thread and a program counter before they will look at libraries, so there is one
//! thread, whose registers are unavailable. Whatever would need a GPU is refused. To continue is to
//! wait until the code objects change.
//!
//! It claims to be the server's kind of machine even to a client that knows GPUs. LLDB 23 accepts an
//! `amdgpu` target, but then aborts at the first stop unless the user has told it the model.

use std::io;
use std::ops::Range;
use std::sync::LazyLock;

use jitscope_debug_target::arch::{self, Cpu};
use jitscope_debug_target::{
    Action, Actions, Address, Breakpoint, Client, Error, Event, Exit, Freeze, Library,
    LibraryRange, Motion, NO_PROCESS, PacketReply, Pid, Reason, Result, Stop, Target, ThreadId,
    Threads, Tid,
};

use super::libraries::Libraries;
use super::library_info::{KnownObjects, LIBRARY_INFO};
use super::state::Accelerator;

const REFUSAL: Error =
    Error::Refused("the accelerator target only shows code objects, and cannot reach the GPU");
const THREAD: ThreadId = ThreadId { pid: NO_PROCESS, tid: Tid(1) };

enum State {
    Held(Reason),
    Running,
    Gone,
}

pub(super) struct CodeObjects {
    accelerator: Accelerator,
    libraries: Libraries,
    known: KnownObjects,
    client: Client,
    state: State,
    is_interrupted: bool,
}

impl CodeObjects {
    pub(super) fn new(accelerator: Accelerator) -> io::Result<Self> {
        Ok(Self {
            accelerator,
            libraries: Libraries::new()?,
            known: KnownObjects::default(),
            client: Client::Gdb,
            state: State::Held(Reason::LibrariesChanged),
            is_interrupted: false,
        })
    }

    fn due_stop(&self) -> Option<Reason> {
        match self.state {
            State::Running if self.accelerator.has_ended() => Some(Reason::Exited(Exit::Code(0))),
            State::Running if !self.libraries.are(&self.accelerator.loaded()) => {
                Some(Reason::LibrariesChanged)
            }
            State::Running if self.is_interrupted => Some(Reason::Interrupted),
            _ => None,
        }
    }
}

impl Target for CodeObjects {
    fn cpu(&self, _: Threads) -> &'static Cpu {
        static BARE: LazyLock<Cpu> = LazyLock::new(|| arch::host().bare([0, 1]));
        if self.client == Client::Lldb { &BARE } else { arch::host() }
    }

    fn processes(&self) -> Vec<Pid> {
        self.threads().iter().map(|thread| thread.pid).collect()
    }

    fn threads(&self) -> Vec<ThreadId> {
        if matches!(self.state, State::Gone) { Vec::new() } else { vec![THREAD] }
    }

    fn stop_reason(&self, _: ThreadId) -> Option<Reason> {
        if let State::Held(reason) = &self.state { Some(reason.clone()) } else { None }
    }

    fn registers(&mut self, thread: ThreadId, numbers: Range<usize>) -> Result<Vec<Vec<u8>>> {
        let count = self.cpu(thread.into()).register_sizes.len();
        Ok(numbers.take_while(|&number| number < count).map(|_| Vec::new()).collect())
    }

    fn set_registers(&mut self, _: ThreadId, _: &[(usize, &[u8])]) -> Result<()> {
        Err(REFUSAL)
    }

    fn read(&mut self, _: ThreadId, _: Address, _: &mut [u8]) -> usize {
        0
    }

    fn write(&mut self, _: ThreadId, _: Address, _: &[u8]) -> Result<()> {
        Err(REFUSAL)
    }

    fn insert(&mut self, _: Pid, _: Breakpoint, _: Actions) -> Result<()> {
        Err(REFUSAL)
    }

    fn remove(&mut self, _: Pid, _: Breakpoint) -> Result<()> {
        Err(REFUSAL)
    }

    fn resume(&mut self, action: &mut dyn FnMut(ThreadId) -> Option<Action>) -> Result<Vec<Pid>> {
        match (action(THREAD).ok_or(Error::NoThread)?, &self.state) {
            (Action::Run(Motion::Step(_), _), _) => return Err(REFUSAL),
            (Action::Run(..), State::Held(_)) => {
                self.state = State::Running;
                return Ok(self.processes());
            }
            (Action::Pause, State::Running) => self.is_interrupted = true,
            _ => {}
        }
        Ok(Vec::new())
    }

    fn hold(&mut self, _: Threads) {
        if matches!(self.state, State::Running) {
            self.state = State::Held(Reason::Paused);
        }
    }

    fn next_event(&mut self, freeze: Freeze) -> Option<Event> {
        (freeze == Freeze::None && self.due_stop().is_some()).then_some(Event::Stop)
    }

    fn take_stop(&mut self) -> Option<Stop> {
        let reason = self.due_stop()?;
        // A client need not ask for the list, and must not be stopped again for this change.
        self.libraries.list(&self.accelerator.loaded());
        self.is_interrupted &= reason != Reason::Interrupted;
        self.state = if matches!(reason, Reason::Exited(_)) {
            State::Gone
        } else {
            State::Held(reason.clone())
        };
        Some(Stop { thread: THREAD, reason })
    }

    /// The native program is not this client's to end.
    fn detach(&mut self, _: Pid) -> Result<()> {
        self.state = State::Gone;
        Ok(())
    }

    fn set_interrupt(&mut self, is_wanted: bool) {
        self.is_interrupted = is_wanted;
    }

    fn connect(&mut self, client: Client) {
        self.client = client;
    }

    fn packet(&mut self, _: Option<Pid>, packet: &[u8]) -> Option<PacketReply> {
        let answer = self.known.answer(packet.strip_prefix(LIBRARY_INFO)?, &self.accelerator);
        Some(answer.map(|value| value.to_string()))
    }

    fn libraries(&mut self, _: Pid, range: LibraryRange) -> Result<Vec<Library>> {
        let mut libraries = self.libraries.list(&self.accelerator.loaded());
        match range {
            LibraryRange::All => libraries.insert(0, Library::default()),
            LibraryRange::From { link_map, .. } => libraries.retain(|it| it.link_map >= link_map),
        }
        Ok(libraries)
    }
}
