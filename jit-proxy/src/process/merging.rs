//! Merged entries, for a process that the proxy's own target controls.

use std::ops::Range;
use std::rc::Rc;

use jitscope_debug_target::gpu::is_lane;
use jitscope_debug_target::{
    Actions, Address, Breakpoint, Client, Instrumented, Pid, Reason, Target, ThreadId,
};
use jitscope_inspect::Memory;
use jitscope_inspect::sources::perf::PerfFiles;

use crate::client::ClientConfig;
use crate::hint::Hint;
use crate::merge::{Merged, Scope, Stack, Stacks};
use crate::monitor::Change;
use crate::records::Records;
use crate::synthetic;
use jitscope_gdb_shim::calls::Calls;

/// How far the debugger is with its first look at a process, in which it reads whole lists.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FirstLook {
    /// An attach in non-stop mode lets the process run on before the debugger has looked at all.
    Awaited,
    Begun,
    Over,
}

pub(super) struct Merging {
    pid: Pid,
    pub(super) merged: Merged,
    first_look: FirstLook,
    /// The breakpoints that are not in memory: at synthetic addresses, or in code that has gone.
    deferred: Vec<(Address, Actions)>,
    pub(super) records: Option<Records>,
    calls: Calls,
    hint: Hint,
    client: Rc<ClientConfig>,
    stacks: Stacks,
}

impl Merging {
    pub(super) fn new(pid: Pid, client: Rc<ClientConfig>) -> Self {
        Self { hint: Hint::of(pid), ..Self::of(pid, Merged::new(Rc::clone(&client)), client) }
    }

    /// lldb has no first look at a child that it follows.
    pub(super) fn fork(&self, child: Pid) -> Self {
        let first_look =
            if self.client.client == Client::Lldb { FirstLook::Over } else { FirstLook::Awaited };
        Self {
            first_look,
            deferred: self.deferred.clone(),
            ..Self::of(child, self.merged.fork(), Rc::clone(&self.client))
        }
    }

    fn of(pid: Pid, merged: Merged, client: Rc<ClientConfig>) -> Self {
        let (deferred, stacks, calls, hint) = Default::default();
        Self {
            pid,
            merged,
            first_look: FirstLook::Awaited,
            deferred,
            records: PerfFiles::of(pid).ok().map(Records::new),
            calls,
            hint,
            client,
            stacks,
        }
    }

    fn breakpoints<'a>(
        &self,
        target: &'a dyn Instrumented,
    ) -> impl Fn(Range<Address>) -> bool + use<'a> {
        let pid = self.pid;
        move |range| target.has_breakpoint(pid, range)
    }

    pub(super) fn take(&mut self, target: &dyn Instrumented, memory: &dyn Memory, change: Change) {
        self.merged.take(memory, change, &self.breakpoints(target));
    }

    pub(super) fn take_gpu_code(&mut self, target: &mut dyn Instrumented) {
        let changes = target.gpus().map(|gpus| gpus.take_code(self.pid)).unwrap_or_default();
        if let Some(script) = self.client.script.as_ref().filter(|_| !changes.is_empty()) {
            script.catch_up();
        }
        changes.into_iter().for_each(|it| self.merged.take_gpu_code(it, &self.breakpoints(target)));
    }

    pub(super) fn read_perf_files(&mut self, target: &dyn Instrumented) {
        let breakpoints = self.breakpoints(target);
        if let Some(records) = &mut self.records {
            self.merged.read_perf_files(&mut records.files, &breakpoints);
        }
    }

    /// A thread is at a system call.
    pub(super) fn called(&mut self, target: &dyn Instrumented, number: u64) {
        if let Some((stops, records)) = self.calls.count(number).zip(self.records.as_mut()) {
            records.count(stops);
            self.read_perf_files(target);
        }
    }

    fn give_hint(&mut self, target: &dyn Instrumented) {
        if self.hint.is_pending()
            && let Ok(program) = target.program(self.pid)
        {
            self.hint.give_if_due(&self.client, &*program, self.pid);
        }
    }

    /// Whether the debugger must be told what is new before the program runs on.
    pub(super) fn is_urgent(&mut self, target: &dyn Instrumented, is_only_process: bool) -> bool {
        // A stop in one process has the user look at the others, which have had no chance to tell.
        self.merged.is_urgent(|| is_only_process && target.runs_freely(self.pid.into()))
    }

    /// Returns how many notices the debugger is owed.
    pub(super) fn plan(&mut self, target: &mut dyn Instrumented, scope: Scope) -> usize {
        if self.merged.owed() > 0 && !self.merged.has_arrivals() {
            return self.merged.owed();
        }
        let stacks = self.read_stacks(target);
        self.merged.plan(scope, &stacks, &self.breakpoints(target))
    }

    /// Has lldb's script load what is new as symbol files, if it can.
    pub(super) fn side_load(&mut self, target: &mut dyn Instrumented) {
        let stacks = self.read_stacks(target);
        self.merged.side_load(self.pid, &stacks, &self.breakpoints(target));
    }

    /// The user may be about to look at any thread that is still.
    pub(super) fn show_frames(&mut self, target: &mut dyn Instrumented) {
        self.give_hint(target);
        for stack in self.read_stacks(target) {
            self.merged.show_frames(stack);
        }
    }

    /// Those of the threads that are still, if they matter.
    fn read_stacks(&mut self, target: &mut dyn Instrumented) -> Vec<Stack> {
        let Some(Ok(program)) = self.merged.wants_stacks().then(|| target.program(self.pid)) else {
            return Vec::new();
        };
        let signal = match target.peek_stop().map(|stop| stop.reason) {
            Some(Reason::Signal(signal)) => Some(signal),
            _ => None,
        };
        let target: &mut dyn Target = target;
        let mut threads = target.threads();
        threads.retain(|&thread| {
            thread.pid == self.pid && !is_lane(thread.tid) && target.is_still(thread.into())
        });
        let read = |thread: ThreadId| {
            let cpu = target.cpu(thread.into());
            let link = cpu.link_register.map_or(Ok(Address::NULL), |it| target.pointer(thread, it));
            let position = [
                target.pointer(thread, cpu.pc).ok()?,
                target.pointer(thread, cpu.sp).ok()?,
                link.ok()?,
            ];
            let mappings = || target.mappings(thread.pid).unwrap_or_default();
            Some(self.stacks.read(&*program, mappings, thread.tid, position))
        };
        let stacks: Vec<_> = threads.into_iter().filter_map(read).collect();
        self.merged.show_withdrawn(&*program, &stacks, signal);
        stacks
    }

    /// The debugger is reading something of the process.
    pub(super) fn reading(&mut self) {
        if self.first_look == FirstLook::Awaited {
            self.first_look = FirstLook::Begun;
        }
    }

    pub(super) fn resumed(&mut self) {
        if self.first_look == FirstLook::Begun {
            self.first_look = FirstLook::Over;
        }
    }

    /// A descriptor that heads the whole list, if the debugger is having its first look. Every
    /// descriptor shows the same, since lldb reads only one. gdb skips repeats.
    pub(super) fn whole_list(&mut self, target: &mut dyn Instrumented) -> Option<Vec<u8>> {
        if self.first_look == FirstLook::Over {
            return None;
        }
        self.read_perf_files(target);
        self.give_hint(target);
        let stacks = self.read_stacks(target);
        let descriptor = self.merged.whole_list(&stacks, &self.breakpoints(target));
        stacks.into_iter().for_each(|stack| self.merged.show_frames(stack));
        Some(descriptor)
    }

    pub(super) fn is_deferred(&self, address: Address) -> bool {
        self.deferred.iter().any(|(deferred, _)| *deferred == address)
    }

    /// Keeps a new breakpoint out of memory if need be, and says whether it has.
    pub(super) fn defer(
        &mut self,
        target: &dyn Instrumented,
        address: Address,
        actions: &Actions,
    ) -> bool {
        // No instruction of the new code there need start at this address.
        let is_stale =
            self.merged.is_stale(address) && !target.has_breakpoint(self.pid, address..address + 1);
        let is_deferred = is_stale || synthetic::contains(address);
        if is_deferred {
            self.remove_deferred(address);
            self.deferred.push((address, actions.clone()));
        }
        is_deferred
    }

    pub(super) fn remove_deferred(&mut self, address: Address) {
        self.deferred.retain(|(deferred, _)| *deferred != address);
    }

    /// The debugger is up to date. A breakpoint that it has kept in code that had gone is meant for
    /// the code that is there now.
    pub(super) fn settle(&mut self, target: &mut dyn Instrumented) {
        self.merged.settle();
        let is_due = |&mut (at, _): &mut _| !synthetic::contains(at) && self.merged.is_live(at);
        for (address, actions) in self.deferred.extract_if(.., is_due) {
            if let Err(error) = target.insert(self.pid, Breakpoint::Software(address), actions) {
                tracing::warn!("cannot set a breakpoint in new code: {error}");
            }
        }
    }
}
