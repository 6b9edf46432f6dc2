//! One sampled process, and which code it had at the time of each sample.
//!
//! Most engines never free code, and a look every few milliseconds finds all that is new. Once one has
//! been seen to, its rendezvous and perf files are watched. Each change then has a time, and is looked
//! at right away.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::rc::Rc;

use jitscope_debug_target::{Address, Pid, Tid};
use jitscope_inspect::process::{Process as Live, Program, procfs};
use jitscope_inspect::stacks::{Code, Files, Moment, Place};

use crate::record::{Sample, Time};
use crate::sampler::{Events, Sampler};

pub(crate) struct Process {
    pid: Pid,
    pub(crate) name: Rc<str>,
    /// With their names.
    pub(crate) threads: HashMap<Tid, Rc<str>>,
    pub(crate) code: Code,
    live: Live,
    /// When the last look but one began, and the last.
    looks: [Time; 2],
    /// From the first to the last change that was noted between those looks.
    changes: Option<RangeInclusive<Time>>,
    watched_calls: BTreeMap<Address, Events>,
    watched_files: BTreeSet<PathBuf>,
    /// Whether it reuses memory and cannot be watched.
    pub(crate) needs_frequent_looks: bool,
}

impl Process {
    pub(crate) fn new(pid: Pid, name: Rc<str>, code: Code) -> io::Result<Self> {
        // One that has ended still has samples.
        let live = Live::open(pid).or_else(|_| File::open("/dev/null").map(|it| Live::with_memory(pid, it)))?;
        let threads = [(pid.leader(), Rc::clone(&name))].into();
        let (looks, changes, watched_calls, watched_files, needs_frequent_looks) = Default::default();
        Ok(Self { pid, name, threads, code, live, looks, changes, watched_calls, watched_files, needs_frequent_looks })
    }

    /// One whose start was not seen.
    pub(crate) fn running(pid: Pid, files: &Rc<Files>) -> io::Result<Self> {
        let name = |tid| procfs::name_and_core(tid).map_or("??".into(), |(name, _)| name.into());
        let mut process = Self::new(pid, name(pid.leader()), Code::new(files))?;
        process.threads.extend(procfs::threads(pid).into_iter().map(|tid| (tid, name(tid))));
        process.find_mappings();
        Ok(process)
    }

    /// For when the kernel's word of them may have been lost.
    pub(crate) fn find_mappings(&mut self) {
        self.code.follow_mappings(&self.live);
    }

    pub(crate) fn look(&mut self, sampler: &Sampler) {
        if !self.live.has_memory() {
            return;
        }
        (self.looks, self.changes) = ([self.looks[1], Time::now()], None);
        self.code.look(&self.live);
        for function in self.code.rendezvous_to_watch() {
            self.watched_calls.entry(function).or_insert_with(|| {
                let events = sampler.watch_calls(self.pid, function);
                self.needs_frequent_looks |= events.is_err();
                events.unwrap_or_default()
            });
        }
        for path in self.code.files_to_watch() {
            if self.watched_files.insert(path.clone()) {
                let ours = self.live.resolve(path);
                self.needs_frequent_looks |= ours.is_none_or(|it| sampler.watch_writes(self.pid, &it).is_err());
            }
        }
    }

    /// Times must come in order.
    pub(crate) fn note_change(&mut self, time: Time) {
        self.changes = Some(self.changes.as_ref().map_or(time, |it| *it.start())..=time);
    }

    fn moment(&self, time: Time) -> Moment {
        let [earlier, later] = self.looks;
        match &self.changes {
            Some(changes) if changes.contains(&time) => Moment::Between,
            Some(changes) if time < *changes.start() => Moment::Before,
            None if time.0 < earlier.0.midpoint(later.0) => Moment::Before,
            _ => Moment::After,
        }
    }

    /// The places on a sample's stack, innermost first, and whether those are all.
    pub(crate) fn unwind(&mut self, sample: &Sample, time: Time, sampler: &Sampler) -> (Vec<Place>, bool) {
        let moment = self.moment(time);
        let walk = |it: &Self| it.code.backtrace(&it.live, &sample.stack, sample.registers, moment);
        let mut backtrace = walk(self);
        if self.code.may_be_generated() && !self.code.has_looked() {
            self.look(sampler);
            backtrace = walk(self);
        }
        let places = backtrace.frames.iter().map(|it| self.code.place(&self.live, it.inside, moment));
        (places.collect(), backtrace.is_complete)
    }
}
