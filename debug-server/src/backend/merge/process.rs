//! One process's JIT code, and how far the debugger has been told of it.

use std::collections::BTreeSet;
use std::rc::Rc;

use jitscope_inspect::sources::perf::PerfFiles;

use super::audience::Audience;
use super::catalogue::{Catalogue, Notice, Scope};
use super::entry::{Code, Key};
use super::phantom::{self, SymbolFile};
use super::stage::{self, Stage, Venue};
use crate::backend::error::Result;
use crate::backend::overlay::overlay;
use crate::backend::ptrace::Inferior;
use crate::breakpoint::Actions;
use crate::ids::{Address, Pid};
use crate::protocol::Client;
use crate::script::{Script, Wanted};

pub(super) struct Merged {
    pub(super) catalogue: Catalogue,
    pub(super) stage: Stage,
    /// The engines' own.
    pub(super) venues: Vec<Venue>,
    /// Whether the debugger must be told before the program runs on.
    pub(super) is_urgent: bool,
    /// What the waiting images have been held against.
    pub(super) matched: Option<Rc<Wanted>>,
    /// Whether the debugger is still having its first look, in which it reads whole lists.
    is_fresh: bool,
    has_been_read: bool,
    /// Whether it is said to have the phantom library. The first list of libraries decides.
    pub(super) has_phantom: Option<bool>,
    /// Where the debugger first set a breakpoint on a rendezvous. lldb watches no other.
    first_watched: Option<Venue>,
    /// The breakpoints that are not in memory: in the phantom range, or in code that has gone.
    withheld: Vec<(Address, Actions)>,
    perf: Option<PerfFiles>,
    side_loaded: Vec<(Address, Rc<SymbolFile>)>,
    audience: Rc<Audience>,
}

impl Merged {
    pub(super) fn new(pid: Pid, audience: Rc<Audience>) -> Self {
        Self {
            catalogue: Catalogue::new(),
            stage: Stage::default(),
            venues: Vec::new(),
            is_urgent: false,
            matched: None,
            is_fresh: true,
            has_been_read: false,
            has_phantom: None,
            first_watched: None,
            withheld: Vec::new(),
            perf: PerfFiles::of(pid).ok(),
            side_loaded: Vec::new(),
            audience,
        }
    }

    /// A debugger that follows a fork keeps what it knew, so the child has the same entries.
    pub(super) fn fork(&self, child: Pid) -> Self {
        Self {
            catalogue: self.catalogue.clone(),
            venues: self.venues.clone(),
            has_phantom: self.has_phantom,
            first_watched: self.first_watched,
            withheld: self.withheld.clone(),
            side_loaded: self.side_loaded.clone(),
            ..Self::new(child, Rc::clone(&self.audience))
        }
    }

    /// The rendezvous at `address`, if the debugger would read an entry there.
    pub(super) fn watched_at(&self, inferior: &Inferior, address: Address) -> Option<Venue> {
        self.watched(inferior).find(|venue| venue.rendezvous == address)
    }

    /// Every rendezvous at which the debugger would read an entry, the phantom first.
    pub(super) fn watched(&self, inferior: &Inferior) -> impl Iterator<Item = Venue> {
        self.all_venues().filter(move |&venue| {
            let is_withheld = self.withheld.iter().any(|(at, _)| *at == venue.rendezvous);
            (is_withheld || inferior.has_breakpoint(venue.rendezvous))
                && (self.audience.client == Client::Gdb || self.first_watched == Some(venue))
        })
    }

    fn all_venues(&self) -> impl Iterator<Item = Venue> {
        [Venue::PHANTOM].into_iter().chain(self.venues.iter().copied())
    }

    /// An attach in non-stop mode lets the process run on before the debugger has looked at all.
    pub(super) fn resuming(&mut self, inferior: &Inferior) {
        self.stage.resumed(|tid| inferior.stop_reason(tid).is_none());
        self.is_fresh &= !self.has_been_read;
        self.audience.script.iter().for_each(|script| script.expect_changes());
    }

    /// Takes in what the perf files have gained.
    pub(super) fn read_perf_files(&mut self, inferior: &Inferior) {
        let changes = self.perf.as_mut().map(PerfFiles::changes).unwrap_or_default();
        changes.warnings.iter().for_each(|text| self.audience.warn(text));
        for record in changes.removed {
            self.remove(inferior, Key::Recorded(record));
        }
        for (record, object) in changes.added {
            self.catalogue.add(Key::Recorded(record), Code::Record(object.into()), false);
        }
    }

    pub(super) fn remove(&mut self, inferior: &Inferior, key: Key) {
        self.is_urgent |= self.catalogue.remove(key, &|range| inferior.has_breakpoint_in(range));
    }

    /// Returns how many notices the debugger is owed.
    pub(super) fn plan(&mut self, inferior: &Inferior, scope: Scope) -> usize {
        self.catalogue.plan(scope, &|range| inferior.has_breakpoint_in(range));
        let notices = self.catalogue.notices();
        self.side_loaded.retain(|&(entry, _)| {
            let owed = notices.iter().position(|&notice| notice == Notice::Unregister(entry));
            if let (Some(index), Some(script)) = (owed, &self.audience.script) {
                notices.remove(index);
                script.unload(&module_name(entry));
            }
            owed.is_none()
        });
        notices.len()
    }

    /// Has the script load what is new as symbol files, where no rendezvous can be staged.
    pub(super) fn side_load(&mut self, inferior: &Inferior, script: &Script) {
        self.plan(inferior, Scope::Arrivals);
        let mut loaded = BTreeSet::new();
        for notice in self.catalogue.notices().clone() {
            if let Notice::Register(address) = notice
                && let Some(entry) = self.catalogue.entry_mut(address)
                && let Ok(file) = SymbolFile::new(entry.bytes())
                && script.load(inferior.pid(), &module_name(address), &file.path())
            {
                entry.is_side_loaded = true;
                self.side_loaded.push((address, Rc::new(file)));
                loaded.insert(address);
            }
        }
        let is_loaded = |it: &Notice| matches!(it, Notice::Register(at) if loaded.contains(at));
        self.catalogue.notices().retain(|notice| !is_loaded(notice));
    }

    /// Reads memory as the debugger is to see it.
    pub(super) fn read(&mut self, inferior: &Inferior, address: Address, into: &mut [u8]) -> usize {
        self.has_been_read = true;
        let length = if phantom::contains(address) {
            stage::read_phantom(&self.catalogue, address, into)
        } else {
            inferior.read_some(address, into)
        };
        let bytes = &mut into[..length];
        self.stage.show_frames(address, bytes);
        let descriptors = self.all_venues().map(|venue| venue.descriptor);
        let read: Vec<_> =
            descriptors.filter(|&it| stage::reads_descriptor(address, bytes, it)).collect();
        let shown = if read.is_empty() {
            None
        } else if self.is_fresh {
            // Every descriptor shows the whole list, since lldb reads only one. gdb skips repeats.
            self.read_perf_files(inferior);
            self.plan(inferior, Scope::Arrivals);
            Some(stage::whole_list(&mut self.catalogue))
        } else {
            self.stage.next_notice(&mut self.catalogue)
        };
        for descriptor in read {
            overlay(bytes, address, descriptor, shown.as_deref().unwrap_or_default());
        }
        length
    }

    pub(super) fn insert_breakpoint(
        &mut self,
        inferior: &mut Inferior,
        address: Address,
        actions: Actions,
    ) -> Result<()> {
        if !self.all_venues().any(|venue| Some(venue) == self.first_watched) {
            let venue = self.all_venues().find(|venue| venue.rendezvous == address);
            self.first_watched = venue;
        }
        // Code that the debugger has yet to hear of may lie there, with no instruction starting here.
        let is_haunted = self.catalogue.has_arrivals()
            && self.catalogue.is_haunted(address)
            && !inferior.has_breakpoint(address);
        if !is_haunted && !phantom::contains(address) {
            return inferior.insert_breakpoint(address, actions);
        }
        self.withheld.retain(|(at, _)| *at != address);
        self.withheld.push((address, actions));
        Ok(())
    }

    pub(super) fn remove_breakpoint(&mut self, inferior: &mut Inferior, address: Address) {
        self.withheld.retain(|(at, _)| *at != address);
        inferior.remove_breakpoint(address);
    }

    /// The debugger is up to date. A breakpoint that it has kept in code that had gone is meant for
    /// the code that is there now.
    pub(super) fn settle(&mut self, inferior: &mut Inferior) {
        self.is_urgent = false;
        self.catalogue.sweep();
        let is_due = |&mut (at, _): &mut _| !phantom::contains(at) && self.catalogue.is_live(at);
        for (address, actions) in self.withheld.extract_if(.., is_due) {
            if let Err(error) = inferior.insert_breakpoint(address, actions) {
                tracing::warn!("cannot set a breakpoint in new code: {error}");
            }
        }
    }
}

/// As lldb names the entries that it reads itself.
fn module_name(entry: Address) -> String {
    format!("JIT({entry})")
}
