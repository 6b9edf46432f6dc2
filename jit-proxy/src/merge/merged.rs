//! One process's JIT code, and how far the debugger has been told of it.

use std::rc::Rc;

use jitscope_debug_target::{Actions, Address, Breakpoint, Instrumented, Pid, Tid};
use jitscope_inspect::sources::jit::Descriptor;
use jitscope_inspect::sources::perf::PerfFiles;
use jitscope_inspect::{Budget, Memory};

use super::catalogue::{Catalogue, Scope};
use super::entry::{Code, Key};
use super::side_loading::SideLoaded;
use crate::announcer::Notice;
use crate::client::ClientConfig;
use crate::monitor::Change;
use crate::script::BreakpointFilter;
use crate::synthetic;

/// How far the debugger is with its first look at a process, in which it reads whole lists.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FirstLook {
    /// An attach in non-stop mode lets the process run on before the debugger has looked at all.
    Awaited,
    Begun,
    Over,
}

pub(crate) struct Merged {
    pid: Pid,
    client: Rc<ClientConfig>,
    catalogue: Catalogue,
    /// Whether the debugger must be told before the program runs on.
    is_urgent: bool,
    /// What the waiting images have been held against.
    filter: Option<Rc<BreakpointFilter>>,
    first_look: FirstLook,
    /// The breakpoints that are not in memory: at synthetic addresses, or in code that has gone.
    deferred: Vec<(Address, Actions)>,
    perf: Option<PerfFiles>,
    side_loaded: SideLoaded,
}

impl Merged {
    pub(crate) fn new(pid: Pid, client: Rc<ClientConfig>) -> Self {
        Self {
            pid,
            client,
            catalogue: Catalogue::new(),
            is_urgent: false,
            filter: None,
            first_look: FirstLook::Awaited,
            deferred: Vec::new(),
            perf: PerfFiles::of(pid).ok(),
            side_loaded: SideLoaded::default(),
        }
    }

    /// A debugger that follows a fork keeps what it knew, so the child has the same entries.
    pub(crate) fn fork(&self, child: Pid) -> Self {
        Self {
            catalogue: self.catalogue.clone(),
            deferred: self.deferred.clone(),
            side_loaded: self.side_loaded.clone(),
            ..Self::new(child, Rc::clone(&self.client))
        }
    }

    /// Copies a new image while the thread that registered it is stopped, and so it is whole.
    pub(crate) fn take(&mut self, target: &dyn Instrumented, memory: &dyn Memory, change: Change) {
        match change {
            Change::Removed(address) => self.remove(target, Key::Listed(address)),
            Change::Added(address, entry) => {
                match memory.copy(entry.image, entry.size, &mut Budget::default()) {
                    Ok(image) => {
                        let could_match =
                            self.filter.as_ref().is_some_and(|it| it.could_match(&image));
                        self.is_urgent |= could_match;
                        self.catalogue.add(
                            Key::Listed(address),
                            Code::Image(image.into()),
                            could_match,
                        );
                    }
                    Err(error) => self.client.warn(&format!("JIT entry {address}: {error}")),
                }
            }
        }
    }

    /// Takes in what the perf files have gained.
    pub(crate) fn read_perf_files(&mut self, target: &dyn Instrumented) {
        let changes = self.perf.as_mut().map(PerfFiles::changes).unwrap_or_default();
        changes.warnings.iter().for_each(|text| self.client.warn(text));
        for record in changes.removed {
            self.remove(target, Key::Recorded(record));
        }
        for (record, object) in changes.added {
            self.catalogue.add(Key::Recorded(record), Code::Record(object.into()), false);
        }
    }

    fn remove(&mut self, target: &dyn Instrumented, key: Key) {
        self.is_urgent |=
            self.catalogue.remove(key, &|range| target.has_breakpoint(self.pid, range));
    }

    /// Whether the debugger's view is behind.
    pub(crate) fn has_news(&self) -> bool {
        self.catalogue.has_news()
    }

    /// Whether the debugger must be told what is new before the program runs on.
    pub(crate) fn is_urgent(&mut self, target: &dyn Instrumented, is_only_process: bool) -> bool {
        let filter = self.client.filter().filter(|filter| !filter.is_everything());
        if let Some(filter) = &filter
            && !self.filter.as_ref().is_some_and(|last| Rc::ptr_eq(last, filter))
        {
            self.is_urgent |= self.catalogue.mark_matches(|image| filter.could_match(image));
        }
        self.filter = filter;
        // A stop in one process has the user look at the others, which have had no chance to tell.
        let is_sure =
            || self.filter.is_some() && is_only_process && target.runs_freely(self.pid.into());
        self.has_news() && (self.is_urgent || !is_sure())
    }

    /// The debugger is hearing some of what is new, and so is to hear all of it.
    pub(crate) fn announcing(&mut self) {
        self.is_urgent |= self.has_news();
    }

    /// Returns how many notices the debugger is owed.
    pub(crate) fn plan(&mut self, target: &dyn Instrumented, scope: Scope) -> usize {
        self.catalogue.plan(scope, &|range| target.has_breakpoint(self.pid, range));
        if let Some(script) = &self.client.script {
            self.side_loaded.unload(&mut self.catalogue, script);
        }
        self.catalogue.notices().len()
    }

    /// Has the script load what is new as symbol files, if it can.
    pub(crate) fn side_load(&mut self, target: &dyn Instrumented) {
        if let Some(script) = self.client.script.clone()
            && self.has_news()
            && script.can_load()
        {
            self.plan(target, Scope::Arrivals);
            self.side_loaded.load(&mut self.catalogue, &script, self.pid);
        }
    }

    /// The user is being shown a thread that has stopped.
    pub(crate) fn stopped_at(&mut self, tid: Tid, pc: Address, sp: Address) {
        self.catalogue.stopped_at(tid, pc, sp);
    }

    /// The debugger is reading something of the process.
    pub(crate) fn reading(&mut self) {
        if self.first_look == FirstLook::Awaited {
            self.first_look = FirstLook::Begun;
        }
    }

    pub(crate) fn resumed(&mut self) {
        if self.first_look == FirstLook::Begun {
            self.first_look = FirstLook::Over;
        }
        if let Some(script) = &self.client.script {
            script.expect_changes();
        }
    }

    /// A descriptor that heads the whole list, if the debugger is having its first look. Every
    /// descriptor shows the same, since lldb reads only one. gdb skips repeats.
    pub(crate) fn whole_list(&mut self, target: &dyn Instrumented) -> Option<Vec<u8>> {
        if self.first_look == FirstLook::Over {
            return None;
        }
        self.read_perf_files(target);
        self.plan(target, Scope::Arrivals);
        self.catalogue.notices().retain(|notice| matches!(notice, Notice::Unregister(_)));
        Some(Descriptor::at_rest(self.catalogue.first()).encode())
    }

    /// The descriptor for a debugger that is at a rendezvous.
    pub(crate) fn next_notice(&mut self) -> Vec<u8> {
        let (action, relevant) = Notice::fields(self.catalogue.notices().pop_front());
        Descriptor { action, relevant, first: self.catalogue.first() }.encode()
    }

    /// Reads from the synthetic entries, and returns how many bytes that was.
    pub(crate) fn read_entries(&self, address: Address, into: &mut [u8]) -> usize {
        self.catalogue.read(address, into)
    }

    pub(crate) fn is_deferred(&self, address: Address) -> bool {
        self.deferred.iter().any(|(deferred, _)| *deferred == address)
    }

    /// Keeps a new breakpoint out of memory if need be, and says whether it has.
    pub(crate) fn defer(
        &mut self,
        target: &dyn Instrumented,
        address: Address,
        actions: &Actions,
    ) -> bool {
        // Code that the debugger has yet to hear of may lie there, with no instruction starting here.
        let is_stale = self.catalogue.has_arrivals()
            && self.catalogue.is_stale(address)
            && !target.has_breakpoint(self.pid, address..address + 1);
        let is_deferred = is_stale || synthetic::contains(address);
        if is_deferred {
            self.remove_deferred(address);
            self.deferred.push((address, actions.clone()));
        }
        is_deferred
    }

    pub(crate) fn remove_deferred(&mut self, address: Address) {
        self.deferred.retain(|(deferred, _)| *deferred != address);
    }

    /// The debugger is up to date. A breakpoint that it has kept in code that had gone is meant for
    /// the code that is there now.
    pub(crate) fn settle(&mut self, target: &mut dyn Instrumented) {
        self.is_urgent = false;
        self.catalogue.sweep();
        let is_due = |&mut (at, _): &mut _| !synthetic::contains(at) && self.catalogue.is_live(at);
        for (address, actions) in self.deferred.extract_if(.., is_due) {
            if let Err(error) = target.insert(self.pid, Breakpoint::Software(address), actions) {
                tracing::warn!("cannot set a breakpoint in new code: {error}");
            }
        }
    }
}
