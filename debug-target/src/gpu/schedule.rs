//! Which wave moves next, and which lane's stop the client hears of.
//!
//! A debugger takes lanes for threads that run by themselves, but a wave moves as one, and so does
//! a GPU that is resumed. It is resumed only when there is nothing else to do:
//!
//! 1. A lane that is told to step has its wave stepped.
//! 2. A lane that is told to continue to a breakpoint just ahead of it, as for `finish`, has its wave
//!    stepped there. Otherwise thousands of others would get there too, and each would be reported.
//! 3. Each wave that is at a breakpoint or a fault is reported, and is then stepped past it.
//!
//! A wave's hit is reported for one lane. Where the client may turn that lane down, the others
//! follow in turn. The client steps each past the breakpoint, so that step is only pretended, until
//! the last.

use std::time::{Duration, Instant};

use super::device::{Arrival, Device};
use super::driver::{LaneState, WaveId};
use super::lanes::{Lane, Progress, Run};
use crate::error::Result;
use crate::event::{Freeze, Motion, Policy, Reason};
use crate::ids::{Address, Tid};
use crate::log::Log;
use crate::signal::{Exit, Signal};

/// How long a wave is stepped towards a breakpoint. It may be waiting for another block.
const LONGEST_PURSUIT: Duration = Duration::from_secs(5);

pub(super) type LaneStop = (Tid, Reason);

/// What is to happen next.
pub(super) enum Next {
    Report(LaneStop),
    /// Nothing, until the driver or the client has news.
    Wait,
    /// The GPU can be resumed.
    Run,
}

/// A breakpoint that the client seems to have set for one lane.
#[derive(Clone, Copy)]
pub(super) struct Goal {
    pub(super) lane: Tid,
    address: Address,
    /// `None` once the lane's wave has been there.
    deadline: Option<Instant>,
}

pub(super) struct Scheduler<'a> {
    pub(super) device: &'a mut Device,
    pub(super) goal: &'a mut Option<Goal>,
    pub(super) policy: &'a Policy,
    pub(super) log: &'a Log,
}

impl Scheduler<'_> {
    fn lane(&mut self, tid: Tid) -> Option<&mut Lane> {
        self.device.lanes.listed.get_mut(&tid)
    }

    /// `is_resumed` says whether the client has told the process to go on.
    pub(super) fn next(&mut self, freeze: Freeze, is_resumed: bool) -> Result<Next> {
        if let Some(tid) = self.device.lanes.find(|lane| lane.run == Run::Pausing) {
            self.device.suspend()?;
            let has_exited = self.lane(tid).is_none_or(|lane| lane.progress == Progress::Exited);
            let reason =
                if has_exited { Reason::ThreadExited(Exit::Code(0)) } else { Reason::Paused };
            return Ok(Next::Report((tid, reason)));
        } else if !self.device.is_suspended() {
            return Ok(Next::Wait);
        }
        while let Some(tid) = self.device.lanes.find(Lane::steps) {
            if let Some(next) = self.step(tid)? {
                return Ok(next);
            }
        }
        self.device
            .lanes
            .listed
            .retain(|_, lane| lane.is_held() || lane.progress != Progress::Exited);
        let continuing = self.device.lanes.find(Lane::continues);
        let has_held = self.device.lanes.find(Lane::is_held).is_some();
        if freeze != Freeze::None || has_held && self.policy.non_stop {
            return Ok(Next::Wait);
        } else if has_held {
            // The client has locked the others.
            let moved = continuing.map(|tid| self.advance(tid)).transpose()?;
            return Ok(moved.flatten().unwrap_or(Next::Wait));
        } else if !is_resumed {
            return Ok(Next::Wait);
        }
        let is_pursued = |goal: &Goal| goal.deadline.is_some_and(|it| Instant::now() < it);
        if let Some(goal) = self.goal.filter(is_pursued)
            && let Some(next) = self.advance(goal.lane)?
        {
            return Ok(next);
        }
        self.next_stopped_wave()
    }

    /// Looks at the client's breakpoints, as it resumes some threads.
    pub(super) fn choose_goal(&mut self) {
        let device = &mut *self.device;
        let earlier =
            self.goal.take().filter(|it| device.breakpoints.set.contains_key(&it.address));
        let lane = earlier.map(|goal| goal.lane).or(device.focus).filter(|_| device.is_suspended());
        let candidates: Vec<_> = earlier
            .map(|goal| goal.address)
            .into_iter()
            .chain(device.breakpoints.new_ones())
            .collect();
        *self.goal = earlier;
        let Some((&tid, Lane { state, .. })) =
            lane.and_then(|it| device.lanes.listed.get_key_value(&it))
        else {
            return;
        };
        if candidates.is_empty() || earlier.is_some_and(|goal| goal.deadline.is_some()) {
            return;
        }
        // It is to return, as it may be once more in a recursion, or to get past a prologue.
        let callers = device.driver.callers(state);
        let returning = candidates.iter().find(|address| callers.contains(address));
        let is_entering = device.has_stepped && device.driver.starts_function(state.pc);
        let entering =
            candidates.iter().filter(|&&address| is_entering && address > state.pc).min();
        if let Some(&address) = entering.or(returning) {
            let deadline = Some(Instant::now() + LONGEST_PURSUIT);
            *self.goal = Some(Goal { lane: tid, address, deadline });
        }
    }

    /// Goes on with a step. `None` if the lane has gone.
    fn step(&mut self, tid: Tid) -> Result<Option<Next>> {
        let Some(id) = self.lane(tid).map(|lane| lane.state.wave) else { return Ok(None) };
        let wave = self.device.read_wave(id)?;
        // Some clients take every lane that they find at a breakpoint to have hit it.
        let has_untold = self.device.arrivals.get_mut(&id).is_some_and(|arrival| {
            arrival.untold.retain(|&other| other != tid);
            !arrival.untold.is_empty()
        });
        let Some(lane) = self.device.lanes.listed.get_mut(&tid) else { return Ok(None) };
        let Run::Resumed(Motion::Step(range)) = &lane.run else { return Ok(None) };
        // A debugger cannot step in code that it knows nothing of, such as the driver's `printf`.
        let is_over =
            !range.contains(&lane.state.pc) && self.device.code.get(lane.state.pc).is_some();
        match lane.progress {
            // The client may only be passing a breakpoint on the last instruction.
            Progress::Exited if !lane.is_ahead => lane.is_ahead = true,
            Progress::Exited if self.policy.thread_events || self.policy.thread_options => {
                return Ok(Some(Next::Report((tid, Reason::ThreadExited(Exit::Code(0))))));
            }
            Progress::Exited => {
                self.device.lanes.listed.remove(&tid);
                return Ok(None);
            }
            Progress::None if has_untold && range.is_empty() && !lane.is_ahead => {
                lane.is_ahead = true
            }
            Progress::Moved if is_over && lane.state.fault.is_none() => {}
            _ => {
                self.device.arrivals.entry(id).and_modify(|arrival| arrival.untold.clear());
                return self.move_on(&wave, Some(tid)).map(Some);
            }
        }
        Ok(Some(Next::Report((tid, Reason::Step))))
    }

    /// Moves a lane that continues by one instruction. `None` if it has gone.
    fn advance(&mut self, tid: Tid) -> Result<Option<Next>> {
        let Some(id) = self.lane(tid).map(|lane| lane.state.wave) else { return Ok(None) };
        let wave = self.device.read_wave(id)?;
        self.lane(tid).is_some().then(|| self.move_on(&wave, Some(tid))).transpose()
    }

    /// Reports what a wave has come to, or else steps it.
    fn move_on(&mut self, wave: &[LaneState], wanted: Option<Tid>) -> Result<Next> {
        if let Some(stop) = self.stop_of(wave, wanted) {
            return Ok(Next::Report(stop));
        }
        let is_wanted =
            |lane: &&LaneState| wanted.is_some() && self.device.lanes.id(lane) == wanted;
        let lane = wave.iter().find(is_wanted).or_else(|| wave.iter().find(|lane| lane.is_active));
        lane.or(wave.first()).map(|lane| self.device.step(wave, lane)).transpose()?;
        Ok(Next::Wait)
    }

    fn next_stopped_wave(&mut self) -> Result<Next> {
        loop {
            let reported =
                self.device.lanes.waves().into_iter().rfind(|id| self.is_in_the_way(*id));
            let Some(id) = reported.or_else(|| self.device.stopped.pop_front()) else {
                return Ok(Next::Run);
            };
            let wave = self.device.read_wave(id)?;
            let active = wave.iter().find(|lane| lane.is_active);
            if active.is_some_and(|lane| self.device.breakpoints.set.contains_key(&lane.pc)) {
                return self.move_on(&wave, None);
            } else if let Some(stop) = self.stop_of(&wave, None) {
                return Ok(Next::Report(stop));
            }
        }
    }

    /// Whether a listed wave is at a breakpoint, or has a fault that it cannot get past.
    fn is_in_the_way(&self, id: WaveId) -> bool {
        let is_stuck = |Lane { state, .. }: &Lane| {
            state.wave == id
                && (state.is_active && self.device.breakpoints.set.contains_key(&state.pc)
                    || state.fault.as_ref().is_some_and(|fault| fault.is_fatal))
        };
        self.device.lanes.find(is_stuck).is_some()
    }

    /// The next stop to report of a wave as it is, if possible for the `wanted` lane.
    fn stop_of(&mut self, wave: &[LaneState], wanted: Option<Tid>) -> Option<LaneStop> {
        let id = wave.first()?.wave;
        let mut lanes: Vec<_> = wave.iter().collect();
        let preferred = [wanted, self.goal.map(|goal| goal.lane), self.device.focus];
        let rank = |tid: Option<Tid>| preferred.iter().position(|&it| tid.is_some() && it == tid);
        lanes.sort_by_key(|lane| rank(self.device.lanes.id(lane)).unwrap_or(preferred.len()));
        let is_new = !self.device.arrivals.contains_key(&id);

        let faulting = lanes.iter().find_map(|lane| Some((*lane, lane.fault.as_ref()?)));
        if let Some((lane, fault)) = faulting.filter(|(_, fault)| is_new || fault.is_fatal) {
            let tid = self.arrive(wave, &[lane])?;
            // A locked lane cannot be reported.
            let tid = if self.lane(tid)?.is_held() { wanted? } else { tid };
            return Some((tid, Reason::Signal(fault.signal)));
        }
        lanes.retain(|lane| lane.is_active);
        let pc = lanes.first()?.pc;
        if !self.device.breakpoints.set.contains_key(&pc) {
            let is_own_trap = is_new
                && !self.device.has_stepped
                && !self.device.breakpoints.armed.contains(&pc)
                && self.device.trapped.contains(&id);
            let tid = is_own_trap.then(|| self.arrive(wave, &lanes[..1]))??;
            return Some((tid, Reason::Signal(Signal::TRAP)));
        }
        let mut next = None;
        if is_new {
            let Device { breakpoints, driver, lanes: listed, .. } = &mut *self.device;
            let goal = self.goal.as_mut().filter(|goal| goal.address == pc);
            // The client may have set it for any lane that it knows.
            let is_goal = goal.is_some() && listed.id(lanes[0]).is_some();
            if let Some(goal) = goal.filter(|goal| listed.id(lanes[0]) == Some(goal.lane)) {
                goal.deadline = None;
            }
            let most = if is_goal || breakpoints.wants_each_lane(pc) { lanes.len() } else { 1 };
            let stops = |lane: &&LaneState| breakpoints.stops(&mut **driver, lane, self.log);
            let stopping: Vec<_> = lanes.into_iter().filter(stops).take(most).collect();
            next = self.arrive(wave, &stopping);
        }
        let Device { arrivals, lanes, .. } = &mut *self.device;
        let untold = &mut arrivals.get_mut(&id)?.untold;
        let mut offered = next.into_iter().chain(std::iter::from_fn(|| untold.pop_front()));
        let tid = offered.find(|tid| lanes.listed.get(tid).is_some_and(|lane| !lane.is_held()))?;
        Some((tid, Reason::Breakpoint(pc)))
    }

    /// Notes that the client is to hear of these lanes of `wave`, and returns the first.
    fn arrive(&mut self, wave: &[LaneState], stopping: &[&LaneState]) -> Option<Tid> {
        if !stopping.is_empty() {
            let kept = self.goal.map(|goal| goal.lane);
            self.device.lanes.list(wave, &Run::Resumed(Motion::Continue), kept);
        }
        let mut ids = stopping.iter().filter_map(|lane| self.device.lanes.id(lane));
        let (first, untold) = (ids.next(), ids.collect());
        self.device.arrivals.insert(wave.first()?.wave, Arrival { untold });
        first
    }
}
