//! One process that gdb traces: what becomes of each of its stops, and what gdb reads of it.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use jitscope_debug_target::sys::signals;
use jitscope_debug_target::{Address, Pid, Signal, ThreadId, Tid};
use jitscope_engines::Taken;
use jitscope_gdb_shim::wire::{self, Freedom, Position, Reply, Stop, Verdict};
use jitscope_inspect::process::{Process as Live, Program, procfs};
use jitscope_inspect::sources::jit::Action;
use jitscope_inspect::sources::perf::PerfFiles;

use super::interfaces::{Interfaces, is_trap};
use crate::client::ClientConfig;
use crate::hint::Hint;
use crate::loaded_files::LoadedFiles;
use crate::merge::{Merged, Scope, Stack, Stacks};
use crate::records::Records;
use crate::synthetic;

/// How long a stop may wait for gdb's event loop to load the synthetic library.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Process {
    pid: Pid,
    client: Rc<ClientConfig>,
    program: Rc<Live>,
    interfaces: Interfaces,
    merged: Merged,
    records: Records,
    hint: Hint,
    stacks: Stacks,
    /// How many descriptors gdb has read in its walk of the lists, if one is due.
    walked: Option<usize>,
    /// Whether a thread seems to be at a rendezvous, and gdb has yet to read the descriptor.
    is_announcing: bool,
    /// Whether the last stop was in the dynamic linker, whose next may be at the same place.
    is_in_linker: bool,
    /// The thread that last passed a rendezvous.
    engine_thread: Option<Tid>,
    waiting_since: Option<Instant>,
    /// The breakpoints that the user has been warned of.
    unwritable: BTreeSet<Address>,
}

impl Process {
    pub(super) fn start(pid: Pid, memory: File, client: &Rc<ClientConfig>) -> Option<Self> {
        let mut process = Self::new(pid, memory, client)?;
        process.interfaces.look_at_files(&*process.program);
        process.take_changes();
        process.read_perf_files();
        process.hint = Hint::of(pid);
        process.hint.give_if_due(client, &*process.program, pid);
        Some(process)
    }

    pub(super) fn fork(&self, child: Pid, memory: File) -> Option<Self> {
        Some(Self {
            interfaces: self.interfaces.clone(),
            merged: self.merged.fork(),
            ..Self::new(child, memory, &self.client)?
        })
    }

    fn new(pid: Pid, memory: File, client: &Rc<ClientConfig>) -> Option<Self> {
        Some(Self {
            pid,
            client: Rc::clone(client),
            records: Records::new(
                PerfFiles::following(Live::with_memory(pid, memory.try_clone().ok()?)).ok()?,
            ),
            hint: Hint::default(),
            program: Rc::new(Live::with_memory(pid, memory)),
            interfaces: Interfaces::default(),
            merged: Merged::new(Rc::clone(client)),
            stacks: Stacks::default(),
            walked: Some(0),
            is_announcing: false,
            is_in_linker: false,
            engine_thread: None,
            waiting_since: None,
            unwritable: BTreeSet::new(),
        })
    }

    /// Adds what the shim must know of this process.
    pub(super) fn describe(&self, reply: &mut Reply) {
        reply.has_code |= self.merged.has_had_code();
        reply.wants_stacks |= self.merged.wants_stacks();
        reply.wants_every_stop |= self.is_in_linker
            || self.merged.wants_stacks()
            || self.merged.has_news()
            || self.records.files.exist();
        reply.wants_calls |= self.records.are_awaited(&self.client, &self.interfaces.files);
        reply.wants_library = reply.wants_library.or(self.wants_library().then_some(self.pid.0));
        let interfaces = self.interfaces.engines.interfaces().chain([synthetic::INTERFACE]);
        reply.interfaces.extend(interfaces.map(|it| [it.rendezvous.0, it.descriptor.0]));
    }

    pub(super) fn parts(&self) -> (&dyn Program, &LoadedFiles) {
        (&*self.program, &self.interfaces.files)
    }

    fn has_library(&self) -> Option<bool> {
        self.client.script.as_ref()?.has_library(self.pid)
    }

    fn wants_library(&self) -> bool {
        self.has_library().is_none()
            && self.interfaces.rendezvous().next().is_none()
            && self.merged.has_news()
    }

    pub(super) fn judge(&mut self, stop: &Stop, is_only_process: bool) -> Verdict {
        let pc = Address(stop.position.pc);
        // gdb has resumed the thread from a rendezvous without reading an entry there.
        if std::mem::take(&mut self.is_announcing) && stop.is_repeat {
            return Verdict::Report;
        }
        self.merged.settle();
        self.walked = None;
        let taken = Taken { signal: stop.signal, pc, address: Address(stop.fault_address) };
        if stop.has_lost_breakpoint {
            self.merged.announce_nothing();
        } else if !stop.is_repeat && self.client.passes(self.pid, &taken, &self.interfaces.files) {
            return Verdict::Resume;
        }
        if stop.is_breakpoint && self.interfaces.rendezvous().any(|it| it == pc) {
            return self.judge_rendezvous(stop, pc, is_only_process);
        }
        self.is_in_linker = stop.is_breakpoint && self.interfaces.follow_linker(&*self.program, pc);
        self.take_changes();
        if stop.freedom == Freedom::None || self.client.state().needs_true_stops {
            return Verdict::Report;
        }
        // An engine writes these files before it runs the code, but has no rendezvous.
        if !stop.is_repeat && (!self.is_in_linker || self.records.files.exist()) {
            self.read_perf_files();
        }
        self.hint.give_if_due(&self.client, &*self.program, self.pid);
        if self.wants_library()
            && self.waiting_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE
        {
            return Verdict::Wait;
        }
        match self.watched_rendezvous() {
            Some(rendezvous) if self.plan(stop, Scope::Everything) > 0 => self.announce(rendezvous),
            _ => Verdict::Report,
        }
    }

    /// gdb reads one entry at a real stop there.
    fn judge_rendezvous(&mut self, stop: &Stop, pc: Address, is_only_process: bool) -> Verdict {
        if !stop.is_repeat {
            self.hit(pc);
        }
        self.engine_thread = Some(Tid(stop.tid));
        // Each further notice would be a further stop for a user who has a breakpoint there.
        if self.client.user_stops_at(pc) {
            self.plan(stop, Scope::Arrivals);
            return Verdict::Report;
        }
        // A stop in one process has the user look at the others, which have had no chance to tell.
        let can_wait = || is_only_process && stop.freedom == Freedom::Hide && !stop.is_repeat;
        if !self.merged.is_urgent(can_wait)
            && let Some(verdict) = self.interfaces.pass(&*self.program, stop)
        {
            return verdict;
        }
        if self.plan(stop, Scope::Everything) > 1 { self.announce(pc) } else { Verdict::Report }
    }

    fn announce(&mut self, rendezvous: Address) -> Verdict {
        self.is_announcing = true;
        Verdict::Announce(rendezvous.0)
    }

    /// One at which gdb would read an entry, and the user would not stop.
    fn watched_rendezvous(&self) -> Option<Address> {
        let engines = self.interfaces.rendezvous().filter(|&it| is_trap(&*self.program, it));
        let library = (self.has_library() == Some(true)).then_some(synthetic::RENDEZVOUS);
        engines.chain(library).find(|&it| !self.client.user_stops_at(it))
    }

    /// Returns how many notices gdb is owed.
    fn plan(&mut self, stop: &Stop, scope: Scope) -> usize {
        if stop.is_repeat {
            return self.merged.owed();
        }
        let threads = [(stop.tid, stop.position)].into_iter().chain(stop.others.iter().copied());
        let is_scanned = self.merged.wants_stacks();
        let stacks: Vec<_> =
            threads.filter(|_| is_scanned).map(|(tid, at)| self.read_stack(tid, at)).collect();
        self.merged.show_withdrawn(&*self.program, &stacks, Some(Signal(stop.signal)));
        self.merged.plan(scope, &stacks, &self.breakpoints())
    }

    fn read_stack(&mut self, tid: wire::Tid, Position { pc, sp, link }: Position) -> Stack {
        let mappings = || procfs::mappings(Tid(tid)).unwrap_or_default();
        self.stacks.read(&*self.program, mappings, Tid(tid), [pc, sp, link].map(Address))
    }

    /// The script knows the user's breakpoints. gdb's own, on return addresses, show only in memory.
    fn breakpoints(&self) -> impl Fn(Range<Address>) -> bool + use<> {
        let (client, program, pid) = (Rc::clone(&self.client), Rc::clone(&self.program), self.pid);
        let code = LazyCell::new(move || {
            let mut mappings = procfs::mappings(pid.leader()).unwrap_or_default();
            mappings.retain(|mapping| mapping.permissions.contains('x'));
            mappings
        });
        move |range| {
            let is_code = || code.iter().any(|it| (it.start..it.end).contains(&range.start));
            client.script.as_ref().is_some_and(|script| script.has_breakpoint(range.clone()))
                || range.end == range.start + 1 && is_code() && is_trap(&*program, range.start)
        }
    }

    fn hit(&mut self, rendezvous: Address) {
        self.interfaces.engines.hit(&*self.program, rendezvous);
        self.take_changes();
    }

    fn take_changes(&mut self) {
        let breakpoints = self.breakpoints();
        for change in self.interfaces.engines.take_changes() {
            self.merged.take(&*self.program, change, &breakpoints);
        }
    }

    fn read_perf_files(&mut self) {
        let breakpoints = self.breakpoints();
        self.merged.read_perf_files(&mut self.records.files, &breakpoints);
    }

    pub(super) fn select(&mut self, tid: wire::Tid, position: Position) {
        if self.merged.wants_stacks() {
            let stack = self.read_stack(tid, position);
            self.merged.show_frames(stack);
        }
    }

    /// A thread is at a system call, and stops again after that if a breakpoint could lie in new code.
    pub(super) fn called(&mut self, tid: Tid, stops: u32) {
        self.records.count(stops);
        self.read_perf_files();
        if self.merged.is_urgent(|| true) {
            self.interrupt(tid);
        }
    }

    /// In an entry's code, gdb takes that for a library that has gone, and says nothing.
    pub(super) fn breakpoint_failed(&mut self, address: Address) {
        if self.merged.is_live(address) && self.unwritable.insert(address) {
            let advice = "the program's code cannot be written to; use `hbreak`";
            self.client.warn(&format!("cannot insert the breakpoint at {address}: {advice}"));
        }
    }

    pub(super) fn expect_walk(&mut self) {
        self.walked = Some(0);
    }

    /// What gdb is to read in place of a descriptor. `None` if it is the user who is reading.
    pub(super) fn descriptor(&mut self, rendezvous: Option<Address>) -> Option<Vec<u8>> {
        if let Some(rendezvous) = rendezvous {
            // The shim asks nothing about a step that ends at a rendezvous.
            if !std::mem::take(&mut self.is_announcing) {
                self.hit(rendezvous);
                self.merged.plan(Scope::Arrivals, &[], &self.breakpoints());
            }
            let descriptor = self.merged.next_notice();
            let entry =
                (descriptor.action == Action::Register).then(|| self.read(descriptor.relevant));
            return Some([descriptor.encode(), entry.unwrap_or_default()].concat());
        }
        // Each descriptor heads the whole list, and gdb skips the repeats.
        let descriptors =
            self.interfaces.rendezvous().count() + usize::from(self.has_library() == Some(true));
        let walked = self.walked.as_mut().filter(|walked| **walked < descriptors)?;
        *walked += 1;
        let stacks =
            self.merged.wants_stacks().then(|| self.stacks.read_still(&*self.program, self.pid));
        let stacks = stacks.unwrap_or_default();
        Some(self.merged.whole_list(&stacks, &self.breakpoints()))
    }

    /// Synthetic memory, up to the end of one entry.
    pub(super) fn read(&self, address: Address) -> Vec<u8> {
        let length = synthetic::ENTRIES.0.saturating_sub(address.0) as usize;
        let mut bytes = vec![0; length.max(self.merged.rest_of_entry(address))];
        self.merged.read(address, &mut bytes);
        bytes
    }

    pub(super) fn is_holding(&self) -> bool {
        self.merged.has_arrivals()
    }

    /// Brings about a stop, before which the held code is announced. The shim hides the stop itself.
    pub(super) fn interrupt_engine(&self) {
        let threads = self.engine_thread.into_iter().chain([self.pid.leader()]);
        let _ = threads.filter(|_| self.is_holding()).any(|tid| self.interrupt(tid));
    }

    /// Stops every thread, if held code may have a breakpoint by now.
    pub(super) fn interrupt_if_urgent(&mut self) {
        if self.is_holding() && self.merged.is_urgent(|| true) {
            procfs::threads(self.pid).into_iter().for_each(|tid| _ = self.interrupt(tid));
        }
    }

    fn interrupt(&self, tid: Tid) -> bool {
        signals::stop(ThreadId { pid: self.pid, tid })
    }
}
