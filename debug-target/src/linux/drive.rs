//! Restarting and interrupting threads to match what the client has asked.
//!
//! A thread that must pass a breakpoint in silence *steps over* it: the original code goes back,
//! the thread executes that one instruction, and the breakpoint returns. Meanwhile the other
//! threads are stopped, so that none slips through.

use std::collections::BTreeSet;

use jitscope_inspect::Memory;

use super::inferior::{Inferior, StepOver};
use super::thread::{State, Thread};
use crate::arch::Trivial;
use crate::arch::native::{self, SYSCALL};
use crate::event::{Freeze, Motion, Syscalls};
use crate::ids::{Address, Tid};
use crate::sys::ptrace::{self, Restart};

impl Inferior {
    pub(super) fn drive(&mut self, freeze: Freeze) {
        if self.step_over.is_some() {
            return;
        }
        let passing = if freeze == Freeze::None { self.next_to_step_over() } else { None };
        let eventful: BTreeSet<Tid> = self.events.iter().map(|event| event.tid).collect();
        let mut due = Vec::new();
        for (tid, thread) in &mut self.threads {
            let is_frozen =
                freeze == Freeze::All || freeze == Freeze::Continuing && !thread.is_stepping();
            let runs =
                !is_frozen && passing.is_none() && wants_to_run(thread) && !eventful.contains(tid);
            // Debug registers can be written only to a stopped thread.
            if !runs || thread.slots != self.slots {
                thread.interrupt();
            }
            if runs && thread.is_stopped() {
                due.push(*tid);
            }
        }
        if self.is_still() {
            self.space.borrow_mut().forget_retired();
            if let Some((tid, address)) = passing {
                self.start_step_over(tid, address);
            }
        }
        due.into_iter().for_each(|tid| self.restart(tid));
    }

    /// Restarts a stopped thread as the client has asked.
    pub(super) fn restart(&mut self, tid: Tid) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let how = match thread.motion {
            Some(Motion::Step(_)) => Restart::Step,
            _ if thread.state == State::AtJobStop => Restart::Listen,
            _ if self.caught_syscalls == Syscalls::None => Restart::Continue,
            _ => Restart::Syscall,
        };
        // If it traps again without having moved, that is still the same arrival.
        let stays =
            |&at: &Address| thread.signals.is_empty() && self.space.borrow().site(at).is_some();
        let seen_at = thread.seen_at.filter(stays);
        thread.seen_at = seen_at.filter(|&at| thread.pc() == Some(at));
        thread.skips_at = None;
        // If it has been killed, its last status is on its way.
        let _ = thread.restart(how, self.slots);
    }

    /// A thread that is ready to run, but for a site under it that it has already dealt with.
    pub(super) fn next_to_step_over(&mut self) -> Option<(Tid, Address)> {
        let (space, slots) = (self.space.borrow(), self.slots);
        self.threads.values_mut().find_map(|thread| {
            let (tid, address) = (thread.id.tid, thread.skips_at.or(thread.seen_at)?);
            let is_in_the_way = match space.site(address) {
                Some(site) => thread.skips_at.is_some() || site.client.is_none(),
                None => thread.skips_at.is_some() && slots.passing(address) != slots,
            };
            let passes = is_in_the_way
                && wants_to_run(thread)
                && thread.is_stopped()
                && thread.signals.is_empty()
                && thread.pc() == Some(address)
                && self.events.iter().all(|event| event.tid != tid);
            passes.then_some((tid, address))
        })
    }

    /// Takes a thread past a site in silence. Where it can, that spares the step and the others' halt.
    pub(super) fn pass(&mut self, tid: Tid, address: Address) {
        let Ok(thread) = self.thread(tid) else { return };
        thread.skips_at = Some(address);
        let has_shadow_stack =
            *thread.has_shadow_stack.get_or_insert_with(|| native::has_shadow_stack(tid));
        if let Some(after) = thread.general().ok().and_then(|it| skip(it, self, has_shadow_stack))
            && let Ok(thread) = self.thread(tid)
            && thread.set_general(after).is_ok()
        {
            (thread.skips_at, thread.seen_at) = (None, None);
        }
    }

    fn start_step_over(&mut self, tid: Tid, address: Address) {
        // A system call may wait for one of the stopped threads. Entering it is far enough.
        let is_syscall = self.read_array(address).ok() == Some(SYSCALL);
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        self.step_over = Some(StepOver { tid, address, blocked: thread.block_signals().ok() });
        self.space.borrow_mut().lift(address);
        (thread.seen_at, thread.skips_at) = (None, None);
        let how = if is_syscall { Restart::Syscall } else { Restart::Step };
        let _ = thread.restart(how, self.slots.passing(address));
    }

    /// If a thread that has stopped was stepping over a site, puts that back and returns it.
    pub(super) fn finish_step_over(&mut self, tid: Tid) -> Option<Address> {
        let over = self.step_over.take_if(|over| over.tid == tid)?;
        self.space.borrow_mut().lower();
        if let Some(blocked) = over.blocked {
            let _ = ptrace::set_blocked_signals(tid, blocked);
        }
        Some(over.address)
    }
}

fn wants_to_run(thread: &Thread) -> bool {
    thread.motion.is_some() && thread.requested_stop.is_none()
}

/// The registers after the instruction at the program counter, if that is trivial.
fn skip(
    mut registers: native::General,
    memory: &dyn Memory,
    has_shadow_stack: bool,
) -> Option<native::General> {
    let mut code = [0; 4];
    memory.read(registers.pc(), &mut code).ok()?;
    match native::trivial(code)? {
        Trivial::Nothing(length) => registers.set_pc(registers.pc() + length),
        Trivial::Return if has_shadow_stack => return None,
        Trivial::Return => return native::returned(memory, registers),
    }
    Some(registers)
}
