//! One process as the debugger sees it, and when the debugger must be told of its JIT code.

mod merging;

use std::rc::Rc;

use jitscope_debug_target::{
    Actions, Address, Breakpoint, Client, Instrumented, Library, Motion, Pid, Reason, Result, Stop,
    Syscalls, Target, ThreadId, overlay,
};
use jitscope_engines::Taken;
use jitscope_inspect::Memory;
use jitscope_inspect::sources::jit::Descriptor;

use self::merging::Merging;
use crate::announcer::Announcer;
use crate::client::{ClientConfig, JitMode};
use crate::merge::Scope;
use crate::monitor::{Interface, Monitored};
use crate::replay::Replay;
use crate::synthetic::{self, SymbolFile};

/// A longer read is not for a descriptor. It may be for a core file, which must get the truth.
const LONGEST_PATCHED_READ: usize = 1024;

/// Which entries the debugger is shown.
enum View {
    Replay(Replay),
    Merged(Box<Merging>),
}

pub(crate) struct Process {
    pid: Pid,
    client: Rc<ClientConfig>,
    view: View,
    pub(crate) announcer: Announcer,
    /// The engines' own.
    interfaces: Vec<Interface>,
    /// The dynamic linker's function, at which the debugger stops twice for each library.
    linker: Option<Address>,
    /// Where the debugger first set a breakpoint on a rendezvous. lldb watches no other.
    first_watched: Option<Interface>,
    /// Whether it seems to have the synthetic library. The first list of libraries decides.
    has_library: Option<bool>,
}

impl Process {
    /// `None` if the client wants nothing done about JIT engines.
    pub(crate) fn new(pid: Pid, client: &Rc<ClientConfig>) -> Option<Self> {
        let view = match client.mode {
            JitMode::Off => return None,
            JitMode::Replay => View::Replay(Replay::default()),
            JitMode::Merge => View::Merged(Merging::new(pid, Rc::clone(client)).into()),
        };
        Some(Self {
            pid,
            client: Rc::clone(client),
            view,
            announcer: Announcer::default(),
            interfaces: Vec::new(),
            linker: None,
            first_watched: None,
            has_library: None,
        })
    }

    pub(crate) fn fork(&self, child: Pid) -> Self {
        Self {
            pid: child,
            client: Rc::clone(&self.client),
            view: match &self.view {
                View::Replay(_) => View::Replay(Replay::default()),
                View::Merged(merged) => View::Merged(merged.fork(child).into()),
            },
            announcer: Announcer::default(),
            interfaces: self.interfaces.clone(),
            ..*self
        }
    }

    fn merged(&mut self) -> Option<&mut Merging> {
        if let View::Merged(merged) = &mut self.view { Some(merged) } else { None }
    }

    fn all_interfaces(&self) -> impl Iterator<Item = Interface> {
        let synthetic = matches!(self.view, View::Merged(_)).then_some(synthetic::INTERFACE);
        synthetic.into_iter().chain(self.interfaces.iter().copied())
    }

    /// Every rendezvous at which the debugger would read an entry, the synthetic one first.
    fn watched(&self, target: &dyn Instrumented) -> impl Iterator<Item = Address> {
        let has_breakpoint = move |address: Address| {
            matches!(&self.view, View::Merged(merged) if merged.is_deferred(address))
                || target.has_breakpoint(self.pid, address..address + 1)
        };
        let watches_all = self.client.client == Client::Gdb;
        let watched =
            self.all_interfaces().filter(move |&it| watches_all || self.first_watched == Some(it));
        watched
            .map(|interface| interface.rendezvous)
            .filter(move |&address| has_breakpoint(address))
    }

    fn is_watched(&self, target: &dyn Instrumented, address: Address) -> bool {
        self.watched(target).any(|rendezvous| rendezvous == address)
    }

    /// Takes what the monitor has found, perhaps because a thread has `hit` an internal breakpoint.
    pub(crate) fn take_changes(
        &mut self,
        target: &dyn Instrumented,
        monitored: &mut Monitored,
        hit: Option<Address>,
    ) {
        self.interfaces.clear();
        self.interfaces.extend(monitored.engines.interfaces());
        self.linker = monitored.linker();
        let changes = monitored.engines.take_changes();
        if !changes.is_empty() {
            self.announcer.try_again();
        }
        let memory: &dyn Memory = &*monitored.program;
        let descriptor = hit.and_then(|address| monitored.engines.descriptor_for(memory, address));
        let is_watched_here = hit.is_some_and(|address| self.is_watched(target, address));
        let is_listening = self.watched(target).next().is_some();
        match &mut self.view {
            View::Merged(merged) => {
                if let (Some(script), Some(_)) = (&self.client.script, descriptor) {
                    script.catch_up();
                }
                changes.into_iter().for_each(|change| merged.take(target, memory, change));
            }
            View::Replay(replay) => match descriptor.map(|it| Descriptor::read(memory, it)) {
                Some(Ok(own)) if is_listening => {
                    replay.rendezvous(memory, &changes, own, is_watched_here)
                }
                _ => drop(replay.forget_removed(&changes)),
            },
        }
    }

    pub(crate) fn take_gpu_code(&mut self, target: &mut dyn Instrumented) {
        self.announcer.try_again();
        self.merged().into_iter().for_each(|merged| merged.take_gpu_code(target));
    }

    /// Lets the program run its new GPU code, unless the debugger must first hear of that.
    pub(crate) fn release_gpu_code(
        &mut self,
        target: &mut dyn Instrumented,
        is_only_process: bool,
    ) {
        if target.gpus().is_none()
            || self.announcer.is_busy()
            || self.must_announce(target, is_only_process)
        {
            return;
        }
        let (pid, is_all_told) = (self.pid, self.merged().is_none_or(|it| !it.merged.has_news()));
        target.gpus().into_iter().for_each(|gpus| gpus.acknowledge(pid, is_all_told));
    }

    /// Whether the debugger must be told what is new before the program runs on.
    fn is_urgent(&mut self, target: &dyn Instrumented, is_only_process: bool) -> bool {
        let is_urgent = match &mut self.view {
            View::Replay(replay) => replay.owed() > 0,
            View::Merged(merged) => merged.is_urgent(target, is_only_process),
        };
        is_urgent && !self.announcer.is_ignored()
    }

    /// The system calls at which the process is to stop. `None` if that is the client's affair.
    pub(crate) fn syscalls(&self, monitored: &Monitored) -> Option<Syscalls> {
        let (View::Merged(merged), Client::Lldb) = (&self.view, self.client.client) else {
            return None;
        };
        let records = merged.records.as_ref()?;
        Some(if records.are_awaited(&self.client, &monitored.files) {
            Syscalls::Returns
        } else {
            Syscalls::None
        })
    }

    /// Whether a stop need not be reported.
    pub(crate) fn hides(
        &mut self,
        target: &mut dyn Instrumented,
        monitored: &Monitored,
        stop: &Stop,
        is_only_process: bool,
    ) -> bool {
        let View::Merged(merged) = &mut self.view else { return false };
        let runs_freely = target.runs_freely(stop.thread.into());
        match stop.reason {
            // On a rendezvous that the debugger does not watch, a breakpoint is the user's.
            Reason::Breakpoint(address) => {
                self.is_watched(target, address)
                    && runs_freely
                    && !self.client.user_stops_at(address)
                    && !self.is_urgent(target, is_only_process)
            }
            Reason::Signal(_) if runs_freely => taken(target, stop.thread)
                .is_some_and(|it| self.client.passes(self.pid, &it, &monitored.files)),
            Reason::SyscallReturn(number) if self.client.client == Client::Lldb => {
                merged.called(target, number);
                true
            }
            _ => false,
        }
    }

    /// Whether synthetic stops must be made now, though there is nothing to report.
    pub(crate) fn must_announce(
        &mut self,
        target: &mut dyn Instrumented,
        is_only_process: bool,
    ) -> bool {
        let is_urgent = self.is_urgent(target, is_only_process);
        if !self.announcer.is_busy()
            && let Some(merged) = self.merged().filter(|it| !it.merged.has_news())
        {
            merged.settle(target);
        }
        // A real stop will tell what there is. A series that the client has left half done will not.
        is_urgent && !self.announcer.awaits_real_read() && self.watched(target).next().is_some()
    }

    /// Whether synthetic stops must come before a real one, whose thread could make them.
    pub(crate) fn must_announce_before(
        &mut self,
        target: &mut dyn Instrumented,
        stop: &Stop,
    ) -> bool {
        let is_at_rendezvous =
            matches!(stop.reason, Reason::Breakpoint(address) if self.is_watched(target, address));
        // An engine writes these files before it runs the code, but has no rendezvous.
        let is_in_linker = matches!(stop.reason, Reason::Breakpoint(it) if self.linker == Some(it));
        if let Some(merged) = self.merged().filter(|_| !is_at_rendezvous && !is_in_linker) {
            merged.read_perf_files(target);
        }
        let is_put_off = match self.client.client {
            // It shows the user the first stop after an interrupt, whatever it is.
            Client::Lldb => stop.reason == Reason::Interrupted,
            // It would read the watched value afresh, or fail to find the watched frame.
            Client::Gdb => {
                let has_arrivals = self.merged().is_none_or(|it| it.merged.has_arrivals());
                !is_at_rendezvous && !has_arrivals && matches!(stop.reason, Reason::Hardware(_))
                    || !is_at_rendezvous && self.client.state().needs_true_stops
            }
        };
        if is_put_off {
            return false;
        }
        let is_trapped = matches!(stop.reason, Reason::Breakpoint(_));
        self.next_rendezvous(target, stop.thread, is_trapped, false).is_some()
    }

    /// Plans, and says where a synthetic stop must be made, if one must.
    ///
    /// A thread that `is_trapped` at a rendezvous has a real stop coming, which serves for a lone
    /// notice. That cannot end a series that `has_begun`: other threads would be running by then,
    /// and their breakpoints may be between two entries.
    fn next_rendezvous(
        &mut self,
        target: &mut dyn Instrumented,
        thread: ThreadId,
        is_trapped: bool,
        has_begun: bool,
    ) -> Option<Address> {
        if self.announcer.is_ignored() {
            return None;
        }
        let Ok(pc) = program_counter(target, thread) else {
            // The thread has been killed, and would be picked again and again.
            self.announcer.give_up();
            return None;
        };
        let is_there = self.is_watched(target, pc);
        let rendezvous = if is_there { pc } else { self.watched(target).next()? };
        // Each further notice would be a further stop for a user who has a breakpoint there.
        let is_users = self.client.user_stops_at(rendezvous);
        let owed = match &mut self.view {
            View::Replay(replay) => replay.owed(),
            View::Merged(merged) if is_users => merged.plan(target, Scope::Arrivals),
            View::Merged(merged) => merged.plan(target, Scope::Everything),
        };
        let is_one_free = is_there && is_trapped && (is_users || !has_begun);
        (owed > usize::from(is_one_free)).then_some(rendezvous)
    }

    /// The next synthetic stop of a thread that the client has resumed. `None` ends the series,
    /// which goes on only while the other threads are frozen for it.
    pub(crate) fn next_stop(
        &mut self,
        target: &mut dyn Instrumented,
        thread: ThreadId,
        motion: &Motion,
        is_trapped: bool,
        are_others_frozen: bool,
    ) -> Option<Reason> {
        if let Some(step) = self.announcer.step_off(thread.tid, motion, self.client.client) {
            return Some(step);
        }
        self.announcer.leave(thread.tid);
        if !are_others_frozen || *motion != Motion::Continue {
            return None;
        }
        let rendezvous = self.next_rendezvous(target, thread, is_trapped, true);
        if let Some(merging) = self.merged() {
            merging.merged.announcing();
        }
        self.announcer.enter(target, thread, rendezvous?).ok()
    }

    /// The client is about to hear of a real stop.
    pub(crate) fn reporting(&mut self, target: &mut dyn Instrumented, stop: &Stop) {
        let Ok(pc) = program_counter(target, stop.thread) else { return };
        let is_lldb = self.client.client == Client::Lldb;
        let is_trap =
            matches!(stop.reason, Reason::Breakpoint(_) | Reason::Step | Reason::Hardware(_));
        if is_trap && self.is_watched(target, pc) {
            if let Some(merged) = self.merged() {
                merged.plan(target, Scope::Arrivals);
                merged.merged.announcing();
            }
            self.announcer.expect_read(stop.thread.tid, stop.reason.clone());
        } else if let Some(merged) = self.merged().filter(|_| stop.reason != Reason::Paused) {
            // No synthetic stop could come before these.
            if is_lldb
                && (stop.reason == Reason::Interrupted || !target.runs_freely(stop.thread.into()))
            {
                merged.side_load(target);
            }
            merged.show_frames(target);
        }
    }

    /// The client has resumed some of the threads.
    pub(crate) fn resumed(&mut self, is_held: impl Fn(ThreadId) -> bool) {
        let is_unread = self.announcer.resumed(|tid| !is_held(ThreadId { pid: self.pid, tid }));
        self.client.script.iter().for_each(|script| script.expect_changes());
        match &mut self.view {
            View::Merged(merged) => merged.resumed(),
            View::Replay(replay) => {
                replay.resumed();
                if is_unread {
                    replay.drop_notices();
                }
            }
        }
    }

    /// Reads memory as the debugger is to see it.
    pub(crate) fn read(
        &mut self,
        target: &mut dyn Instrumented,
        thread: ThreadId,
        address: Address,
        into: &mut [u8],
    ) -> usize {
        let length = match &self.view {
            _ if !synthetic::contains(address) => target.read(thread, address, into),
            View::Merged(merging) => merging.merged.read(address, into),
            View::Replay(_) => synthetic::read(address, into),
        };
        let bytes = &mut into[..length];
        self.announcer.show_frames(address, bytes);
        match &mut self.view {
            View::Merged(merged) => merged.reading(),
            View::Replay(replay) => replay.patch(address, bytes),
        }
        if length <= LONGEST_PATCHED_READ {
            self.show_descriptors(target, address, bytes);
        }
        length
    }

    /// A notice goes in any descriptor that is read, and not only in that of the rendezvous: gdb
    /// takes a library's for the program's if both export one.
    fn show_descriptors(
        &mut self,
        target: &mut dyn Instrumented,
        address: Address,
        bytes: &mut [u8],
    ) {
        let descriptors = self.all_interfaces().map(|interface| interface.descriptor);
        let is_read =
            |descriptor: &Address| descriptor.0.wrapping_sub(address.0) < bytes.len() as u64;
        let read: Vec<_> = descriptors.filter(is_read).collect();
        if read.is_empty() {
            return;
        }
        let whole_list = self.merged().and_then(|merged| merged.whole_list(target));
        let (offset, shown) = match (whole_list, &mut self.view) {
            (Some(descriptor), _) => (0, descriptor),
            _ if !self.announcer.take_read() => return,
            (None, View::Merged(merging)) => (0, merging.merged.next_notice().encode()),
            (None, View::Replay(replay)) => (Descriptor::ACTION, replay.next_notice()),
        };
        for descriptor in read {
            overlay(bytes, address, descriptor + offset, &shown);
        }
    }

    pub(crate) fn insert_breakpoint(
        &mut self,
        target: &mut dyn Instrumented,
        memory: &dyn Memory,
        address: Address,
        actions: Actions,
    ) -> Result<()> {
        if !self.all_interfaces().any(|interface| Some(interface) == self.first_watched) {
            let found = self.all_interfaces().find(|interface| interface.rendezvous == address);
            self.first_watched = found;
            if let (Some(watched), View::Replay(replay), Client::Lldb) =
                (found, &mut self.view, self.client.client)
            {
                let others = self.interfaces.iter().filter(|&&other| other != watched);
                let descriptors = [&watched].into_iter().chain(others).map(|it| it.descriptor);
                replay.join_lists(memory, &Vec::from_iter(descriptors));
            }
        }
        if self.merged().is_some_and(|merged| merged.defer(target, address, &actions)) {
            return Ok(());
        }
        target.insert(self.pid, Breakpoint::Software(address), actions)
    }

    pub(crate) fn remove_breakpoint(&mut self, address: Address) {
        if let Some(merged) = self.merged() {
            merged.remove_deferred(address);
        }
    }

    /// Adds the synthetic library to a whole list. It comes right after the program, because gdb
    /// asks for what follows the last library that it knows.
    pub(crate) fn add_library(&mut self, file: &SymbolFile, libraries: &mut Vec<Library>) {
        if let [program, _, ..] = &libraries[..]
            && *self.has_library.get_or_insert(self.interfaces.is_empty())
        {
            libraries.insert(1, file.as_library(program.namespace));
        }
    }
}

fn program_counter(target: &mut dyn Target, thread: ThreadId) -> Result<Address> {
    target.pointer(thread, target.cpu(thread.into()).pc)
}

fn taken(target: &mut dyn Target, thread: ThreadId) -> Option<Taken> {
    let info = target.system()?.signal_info(thread).ok()?;
    Some(Taken {
        signal: info.signal().0,
        pc: program_counter(target, thread).ok()?,
        address: Address(info.address()),
    })
}
