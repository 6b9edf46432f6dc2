//! From records to a count for each stack.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::io;
use std::rc::Rc;

use jitscope_debug_target::{Pid, ThreadId};
use jitscope_inspect::stacks::{Code, Files};

use crate::process::Process;
use crate::profile::{Counts, ThreadName};
use crate::record::{Event, Record, Time};
use crate::sampler::Sampler;

pub(crate) struct Recorder {
    pub(crate) sampler: Sampler,
    pub(crate) counts: Counts,
    files: Rc<Files>,
    processes: HashMap<Pid, Process>,
    /// Those that came after the last look had begun.
    waiting: Vec<Record>,
}

impl Recorder {
    pub(crate) fn new(sampler: Sampler, counts: Counts) -> Self {
        let (files, processes, waiting) = Default::default();
        Self { sampler, counts, files, processes, waiting }
    }

    /// Takes in a process that is running already.
    pub(crate) fn process(&mut self, pid: Pid) -> io::Result<&mut Process> {
        Ok(match self.processes.entry(pid) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(entry) => entry.insert(Process::running(pid, &self.files)?),
        })
    }

    pub(crate) fn needs_frequent_looks(&self) -> bool {
        self.processes.values().any(|process| process.needs_frequent_looks)
    }

    /// Counts every sample so far.
    pub(crate) fn catch_up(&mut self) -> io::Result<()> {
        let start = Time::now();
        self.waiting.append(&mut self.sampler.take());
        let looked_at = self.look();
        // A change that was made during a look may be in what the look found.
        self.waiting.append(&mut self.sampler.take());
        self.waiting.sort_by_key(|record| record.time);
        for Record { time, thread, event } in &self.waiting {
            if let Event::CodeChanged = event
                && looked_at.contains(&thread.pid)
                && let Some(process) = self.processes.get_mut(&thread.pid)
            {
                process.note_change(*time);
            }
        }

        let later = self.waiting.split_off(self.waiting.partition_point(|it| it.time < start));
        let (due, lost) = (std::mem::replace(&mut self.waiting, later), self.counts.lost);
        due.into_iter().try_for_each(|record| self.apply(record))?;
        if self.counts.lost > lost {
            self.processes.values_mut().for_each(Process::find_mappings);
        }
        Ok(())
    }

    /// Looks at the generated code of each process that has some, and has been active.
    fn look(&mut self) -> BTreeSet<Pid> {
        let mut active = BTreeSet::new();
        for Record { thread, event, .. } in &self.waiting {
            let Some(process) = self.processes.get_mut(&thread.pid) else { continue };
            match event {
                Event::Mapped { path, .. } => process.code.expect(path),
                Event::Sampled(_) | Event::CodeChanged if process.code.has_looked() => {
                    active.insert(thread.pid);
                }
                _ => {}
            }
        }
        for pid in &active {
            self.processes.entry(*pid).and_modify(|process| process.look(&self.sampler));
        }
        active
    }

    fn apply(&mut self, Record { time, thread, event }: Record) -> io::Result<()> {
        let ThreadId { pid, tid } = thread;
        match event {
            Event::Sampled(sample) => {
                // The record of its start must have been lost.
                let Some(process) = self.processes.get_mut(&pid) else {
                    self.counts.lost += 1;
                    return self.process(pid).map(drop);
                };
                let unwound = sample.map(|sample| process.unwind(&sample, time, &self.sampler));
                let (places, is_complete) = unwound.unwrap_or_default();
                let thread = process.threads.get(&tid).filter(|&name| *name != process.name).cloned();
                self.counts.add(ThreadName { process: Rc::clone(&process.name), thread }, places, is_complete);
                self.counts.warnings.extend(process.code.take_warnings());
            }
            Event::CodeChanged => {}
            Event::Mapped { range, offset, path } => self.process(pid)?.code.map(range, offset, path),
            Event::Named { name, is_exec: true } => {
                self.processes.insert(pid, Process::new(pid, name.into(), Code::new(&self.files))?);
            }
            Event::Named { name, is_exec: false } => {
                let (process, name) = (self.process(pid)?, Rc::from(name));
                if tid == pid.leader() {
                    process.name = Rc::clone(&name);
                }
                process.threads.insert(tid, name);
            }
            Event::Started { parent } => {
                let theirs = self.process(parent.pid)?;
                let name = Rc::clone(theirs.threads.get(&parent.tid).unwrap_or(&theirs.name));
                if pid == parent.pid {
                    theirs.threads.insert(tid, name);
                } else {
                    let child = Process::new(pid, name, theirs.code.fork())?;
                    self.processes.insert(pid, child);
                }
            }
            Event::Ended => {
                if let Entry::Occupied(mut process) = self.processes.entry(pid) {
                    process.get_mut().threads.remove(&tid);
                    if process.get().threads.is_empty() {
                        process.remove();
                    }
                }
            }
            Event::Lost(count) => self.counts.lost += count,
        }
        Ok(())
    }
}
