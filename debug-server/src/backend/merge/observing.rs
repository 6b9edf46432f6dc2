//! Taking the engines' rendezvous, and deciding when the debugger is to be told.

use std::rc::Rc;

use jitscope_inspect::sources::jit;
use jitscope_inspect::{Budget, Memory};

use super::Merger;
use super::catalogue::Scope;
use super::entry::{Code, Key};
use super::process::Merged;
use super::stage::Venue;
use crate::backend::follow::{Change, Follower};
use crate::backend::ptrace::{Inferior, Observer};
use crate::event::{Motion, Reason};
use crate::ids::{Address, Pid, Tid};
use crate::protocol::Client;

/// The follower finds what the engines have done, and the merger takes it from there.
pub(crate) struct Merging<'a> {
    pub(crate) follower: &'a mut Follower,
    pub(crate) merger: &'a mut Merger,
}

impl Merging<'_> {
    /// Copies new images while the thread that registered them is stopped, and so they are whole.
    fn take_changes(&mut self, inferior: &Inferior) {
        let pid = inferior.pid();
        let process = self.merger.processes.get_mut(&pid);
        let (Some(followed), Some(process)) = (self.follower.inferior(pid), process) else {
            return;
        };
        if std::mem::take(&mut followed.has_new_files) {
            let venue = |(rendezvous, descriptor)| Venue { rendezvous, descriptor };
            process.venues = followed.engines().map(venue).collect();
        }
        for (_, change) in followed.jit_changes.drain(..) {
            process.stage.try_again();
            let (address, entry) = match change {
                Change::Added(address, entry) => (address, entry),
                Change::Removed(address) => {
                    process.remove(inferior, Key::Listed(address));
                    continue;
                }
            };
            let memory: &dyn Memory = &followed.process;
            match memory.copy(entry.image, entry.size, &mut Budget::default()) {
                Ok(image) => {
                    let is_wanted =
                        process.matched.as_ref().is_some_and(|it| it.could_match(&image));
                    process.is_urgent |= is_wanted;
                    process.catalogue.add(
                        Key::Listed(address),
                        Code::Image(image.into()),
                        is_wanted,
                    );
                }
                Err(error) => self.merger.audience.warn(&format!("JIT entry {address}: {error}")),
            }
        }
    }
}

impl Merger {
    /// Whether the debugger must be told what is new before the program runs on.
    fn is_urgent(&mut self, inferior: &Inferior) -> bool {
        // A stop in one process has the user look at the others, which have had no chance to tell.
        let (wanted, are_several) = (self.audience.wanted(), self.processes.len() > 1);
        let Some(process) = self.processes.get_mut(&inferior.pid()) else { return false };
        let wanted = wanted.filter(|wanted| !wanted.is_everything());
        if let Some(wanted) = &wanted
            && !process.matched.as_ref().is_some_and(|matched| Rc::ptr_eq(matched, wanted))
        {
            process.is_urgent |= process.catalogue.mark_wanted(|image| wanted.could_match(image));
        }
        let is_unsure = wanted.is_none() || are_several || !inferior.runs_freely();
        process.matched = wanted;
        process.catalogue.has_news()
            && (process.is_urgent || is_unsure)
            && !process.stage.is_ignored()
    }

    fn user_stops_at(&self, rendezvous: Address) -> bool {
        self.audience.wanted().is_some_and(|wanted| wanted.stops_at(jit::RENDEZVOUS, rendezvous))
    }

    /// Plans, and says whether a rendezvous must be staged. If the thread's next real stop is at
    /// one, that serves for a lone notice. It cannot end an interlude that `has_begun`: other
    /// threads would be running by then, and their breakpoints may be between two entries.
    fn must_stage(&mut self, inferior: &mut Inferior, tid: Tid, has_begun: bool) -> Option<Venue> {
        let pc = inferior.general(tid).ok()?.pc();
        // Each further notice would be a further stop for a user who has a breakpoint there.
        let is_users = self.user_stops_at(pc);
        let scope = if is_users { Scope::Arrivals } else { Scope::Everything };
        let process =
            self.processes.get_mut(&inferior.pid()).filter(|it| !it.stage.is_ignored())?;
        let here = process.watched_at(inferior, pc);
        let venue = here.or_else(|| process.watched(inferior).next())?;
        let for_free =
            usize::from(here.is_some() && inferior.has_trapped(tid) && (is_users || !has_begun));
        (process.plan(inferior, scope) > for_free).then_some(venue)
    }

    /// The client is about to hear of a real stop.
    fn reporting(&mut self, inferior: &mut Inferior, tid: Tid, reason: &Reason) {
        let process = self.processes.get_mut(&inferior.pid());
        let (Some(process), Ok(registers)) = (process, inferior.general(tid)) else { return };
        if process.watched_at(inferior, registers.pc()).is_some()
            && matches!(reason, Reason::Breakpoint(_) | Reason::Step | Reason::Hardware(_))
        {
            process.is_urgent |= process.plan(inferior, Scope::Arrivals) > 0;
            process.stage.expect_read(tid);
        } else if *reason != Reason::Paused {
            process.catalogue.visit(tid, registers.pc(), registers.sp());
        }
    }
}

impl Observer for Merging<'_> {
    fn started(&mut self, inferior: &mut Inferior) {
        self.follower.started(inferior);
        let process = Merged::new(inferior.pid(), Rc::clone(&self.merger.audience));
        self.merger.processes.insert(inferior.pid(), process);
        self.take_changes(inferior);
    }

    fn forked(&mut self, parent: Pid, child: &mut Inferior) {
        self.follower.forked(parent, child);
        let process = self.merger.processes.get(&parent).map(|parent| parent.fork(child.pid()));
        self.merger.processes.extend(process.map(|process| (child.pid(), process)));
    }

    fn ended(&mut self, pid: Pid) {
        self.follower.ended(pid);
        self.merger.processes.remove(&pid);
    }

    fn hit(&mut self, inferior: &mut Inferior, tid: Tid, probe: Address) {
        self.follower.hit(inferior, tid, probe);
        self.take_changes(inferior);
        let process = self.merger.processes.get(&inferior.pid());
        if let Some(script) = &self.merger.audience.script
            && process.is_some_and(|it| it.venues.iter().any(|venue| venue.rendezvous == probe))
        {
            script.catch_up();
        }
    }

    fn absorbs(&mut self, inferior: &mut Inferior, tid: Tid, address: Address) -> bool {
        let process = self.merger.processes.get(&inferior.pid());
        // On a rendezvous that the debugger does not watch, a breakpoint is the user's.
        let is_ours = |process: &Merged| {
            process.venues.iter().any(|venue| venue.rendezvous == address)
                && (!inferior.has_breakpoint(address)
                    || process.watched_at(inferior, address).is_some())
        };
        process.is_some_and(is_ours)
            && inferior.thread_runs_freely(tid)
            && !self.merger.user_stops_at(address)
            && !self.merger.is_urgent(inferior)
    }

    fn precedes(&mut self, inferior: &mut Inferior, tid: Tid, reason: &Reason, may: bool) -> bool {
        use Reason as R;
        let merger = &mut *self.merger;
        let Some(process) = merger.processes.get_mut(&inferior.pid()) else { return false };
        let is_looked_at = !matches!(
            reason,
            R::Exec(_) | R::Exited(_) | R::ThreadCreated | R::ThreadExited(_) | R::NoneRunning
        );
        if is_looked_at && may {
            // An engine writes these files before it runs the code, but has no rendezvous.
            if !matches!(reason, R::Breakpoint(at) if process.watched_at(inferior, *at).is_some()) {
                process.read_perf_files(inferior);
            }
            // lldb shows the user the first stop after an interrupt, whatever it is.
            if (reason, merger.audience.client) == (&R::Interrupted, Client::Lldb) {
                let script =
                    merger.audience.script.as_ref().filter(|_| process.catalogue.has_news());
                script.filter(|it| it.can_load()).inspect(|it| process.side_load(inferior, it));
            } else if merger.must_stage(inferior, tid, false).is_some() {
                return true;
            }
        }
        if is_looked_at {
            merger.reporting(inferior, tid, reason);
        }
        false
    }

    fn interjects(&mut self, inferior: &mut Inferior) -> bool {
        let is_urgent = self.merger.is_urgent(inferior);
        let Some(process) = self.merger.processes.get_mut(&inferior.pid()) else { return false };
        if !process.catalogue.has_news() && !process.stage.is_busy() {
            process.settle(inferior);
        }
        is_urgent && !process.stage.is_busy() && process.watched(inferior).next().is_some()
    }

    fn acts(
        &mut self,
        inferior: &mut Inferior,
        tid: Tid,
        motion: &Motion,
        has_floor: bool,
    ) -> Option<Reason> {
        let process = self.merger.processes.get_mut(&inferior.pid())?;
        if let Some(step) = process.stage.step_off(tid, motion) {
            return Some(step);
        }
        process.stage.leave(tid);
        if !has_floor || *motion != Motion::Continue {
            return None;
        }
        let venue = self.merger.must_stage(inferior, tid, true);
        let process = self.merger.processes.get_mut(&inferior.pid())?;
        process.is_urgent |= process.catalogue.has_news();
        Some(process.stage.enter(tid, inferior.general(tid).ok()?, venue?))
    }
}
