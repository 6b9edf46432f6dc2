//! How a synthetic stop looks to the debugger.
//!
//! A debugger reads one entry at a rendezvous. So for each notice a thread is reported to have
//! stopped at one, and then to have stepped off it, with its registers overridden to match. The
//! debugger's read of the descriptor is answered with the notice. Nothing is written to the program,
//! so it comes to no harm however the debugger leaves.

use std::collections::{BTreeMap, HashMap, VecDeque};

use jitscope_debug_target::arch::Cpu;
use jitscope_debug_target::{
    Address, Client, Motion, Reason, Result, Target, ThreadId, Tid, overlay,
};
use jitscope_inspect::sources::jit::Action;

use crate::synthetic;

/// How many stops in a row a debugger may leave unread before it is taken to have no interest.
const MOST_UNREAD: usize = 2;

/// An entry for the debugger to read or to forget, by its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Notice {
    Register(Address),
    Unregister(Address),
}

impl Notice {
    /// What a descriptor says of a notice, or of there being none.
    pub(crate) fn fields(notice: Option<Self>) -> (Action, Address) {
        match notice {
            Some(Self::Register(entry)) => (Action::Register, entry),
            Some(Self::Unregister(entry)) => (Action::Unregister, entry),
            None => (Action::None, Address::NULL),
        }
    }
}

/// A call that a thread seems to have made from where it really is.
struct Call {
    cpu: &'static Cpu,
    caller: Frame,
    /// The registers that the debugger is shown in place of the thread's own, by number.
    overrides: BTreeMap<usize, Vec<u8>>,
    has_stepped: bool,
}

struct Frame {
    pc: Address,
    sp: Address,
    frame_pointer: Address,
}

impl Call {
    fn set(&mut self, number: usize, value: Address) {
        self.overrides.insert(number, value.0.to_le_bytes().into());
    }

    /// Puts the thread before a function's first instruction.
    fn enter(&mut self, function: Address) {
        self.set(self.cpu.pc, function);
        match self.cpu.link_register {
            Some(link) => self.set(link, self.caller.pc),
            None => self.set(self.cpu.sp, self.caller.sp - 8),
        }
    }

    /// Puts it in a function that has made a frame record, by which debuggers unwind unknown code.
    fn enter_body(&mut self, pc: Address) {
        self.overrides.clear();
        self.enter(pc);
        self.set(self.cpu.sp, self.record());
        self.set(self.cpu.frame_pointer, self.record());
    }

    fn record(&self) -> Address {
        self.caller.sp - 16
    }
}

/// The synthetic stops of one process.
#[derive(Default)]
pub(crate) struct Announcer {
    calls: HashMap<Tid, Call>,
    /// The threads at a rendezvous for which the debugger has yet to read a descriptor.
    expected: VecDeque<(Tid, Reason)>,
    /// How many threads in a row it has let leave a rendezvous without reading anything.
    unread: usize,
}

impl Announcer {
    pub(crate) fn overrides(&mut self, tid: Tid) -> Option<&mut BTreeMap<usize, Vec<u8>>> {
        self.calls.get_mut(&tid).map(|call| &mut call.overrides)
    }

    /// The debugger is being shown a thread at a rendezvous, in truth or not.
    pub(crate) fn expect_read(&mut self, tid: Tid, reason: Reason) {
        self.expected.push_back((tid, reason));
    }

    /// The debugger is reading a descriptor. Says whether that is for a thread at a rendezvous.
    pub(crate) fn take_read(&mut self) -> bool {
        let is_expected = self.expected.pop_front().is_some();
        if is_expected {
            self.unread = 0;
        }
        is_expected
    }

    /// Says whether the debugger has resumed a thread from its breakpoint without reading anything.
    /// After a step lldb waits for the trap itself, so that says nothing.
    pub(crate) fn resumed(&mut self, is_resumed: impl Fn(Tid) -> bool) -> bool {
        let before = self.unread;
        self.expected.retain(|(tid, reason)| {
            self.unread += usize::from(is_resumed(*tid) && *reason != Reason::Step);
            !is_resumed(*tid)
        });
        self.unread > before
    }

    /// Whether a thread is at a rendezvous in the debugger's eyes.
    pub(crate) fn is_busy(&self) -> bool {
        !self.calls.is_empty() || !self.expected.is_empty()
    }

    /// Whether that is so only of threads that really are at one.
    pub(crate) fn awaits_real_read(&self) -> bool {
        self.calls.is_empty() && !self.expected.is_empty()
    }

    /// Whether the debugger has a breakpoint on a rendezvous but reads no entries there.
    pub(crate) fn is_ignored(&self) -> bool {
        self.unread > MOST_UNREAD
    }

    /// Makes no more synthetic stops until there is something new.
    pub(crate) fn give_up(&mut self) {
        self.unread = MOST_UNREAD + 1;
    }

    /// There is something new, for which the debugger gets another chance.
    pub(crate) fn try_again(&mut self) {
        self.unread = 0;
    }

    /// Puts a thread at a rendezvous, as if it had called that from where it really is.
    pub(crate) fn enter(
        &mut self,
        target: &mut dyn Target,
        thread: ThreadId,
        rendezvous: Address,
    ) -> Result<Reason> {
        let cpu = target.cpu(thread.into());
        let caller = Frame {
            pc: target.pointer(thread, cpu.pc)?,
            sp: target.pointer(thread, cpu.sp)?,
            frame_pointer: target.pointer(thread, cpu.frame_pointer)?,
        };
        let mut call = Call { cpu, caller, overrides: BTreeMap::new(), has_stepped: false };
        if call.caller.pc != rendezvous {
            call.enter(rendezvous);
        }
        self.calls.insert(thread.tid, call);
        self.expect_read(thread.tid, Reason::Breakpoint(rendezvous));
        Ok(Reason::Breakpoint(rendezvous))
    }

    /// Ends the step by which the debugger passes its breakpoint, if that is what `motion` is.
    pub(crate) fn step_off(&mut self, tid: Tid, motion: &Motion, client: Client) -> Option<Reason> {
        let call = self.calls.get_mut(&tid)?;
        if *motion == Motion::Continue || std::mem::replace(&mut call.has_stepped, true) {
            return None;
        }
        // On such a CPU lldb recovers no stack pointer from a frame record, and gcc's code needs one.
        if client == Client::Lldb && call.cpu.link_register.is_some() {
            call.enter(synthetic::BEYOND_CODE);
        } else {
            call.enter_body(synthetic::BEYOND);
        }
        Some(Reason::Step)
    }

    pub(crate) fn leave(&mut self, tid: Tid) {
        self.calls.remove(&tid);
    }

    /// Has `bytes`, which were read at `address`, show what the calls would have put on the stack.
    pub(crate) fn show_frames(&self, address: Address, bytes: &mut [u8]) {
        for call in self.calls.values().filter(|call| !call.overrides.is_empty()) {
            let record = [call.caller.frame_pointer, call.caller.pc].map(|it| it.0.to_le_bytes());
            overlay(bytes, address, call.record(), record.as_flattened());
        }
    }
}
