//! One process's GPU side, from the driver's first event to its last.

use std::ops::Range;

use super::device::Device;
use super::driver::{Driver, DriverEvent};
use super::lanes::{Lane, Progress, Run};
use super::schedule::{Goal, LaneStop, Next, Scheduler};
use crate::error::Result;
use crate::event::{Action, Freeze, Motion, Policy, Reason};
use crate::ids::{Address, Pid, ThreadId, Threads, Tid};
use crate::log::Log;
use crate::signal::Signal;
use crate::sys::signals;
use crate::target::CodeChange;

/// What the client is yet to learn of a process's GPU code.
#[derive(Default)]
pub(super) struct CodeNews {
    pub(super) changes: Vec<CodeChange>,
    /// Where it may still believe there to be some.
    pub(super) unloaded: Vec<Range<Address>>,
}

impl CodeNews {
    /// That all of a device's code has gone.
    pub(super) fn withdraw(&mut self, device: &Device) {
        for (range, &id) in device.code.iter() {
            self.changes.push(CodeChange::Unloaded(id));
            self.unloaded.push(range);
        }
    }
}

pub(super) struct GpuProcess {
    pid: Pid,
    pub(super) device: Device,
    goal: Option<Goal>,
    /// Whether the client has told any of its threads to continue.
    is_resumed: bool,
    /// Whether the goal is to be chosen again.
    has_new_orders: bool,
    /// The stop that has been found. It waits while its lane is held.
    pub(super) due: Option<LaneStop>,
    can_run: bool,
    /// Whether the process has been killed for a fault, so that the GPU is to be left alone.
    is_doomed: bool,
}

impl GpuProcess {
    pub(super) fn new(pid: Pid, driver: Box<dyn Driver>) -> Self {
        let device = Device::new(driver);
        Self {
            pid,
            device,
            goal: None,
            is_resumed: true,
            has_new_orders: false,
            due: None,
            can_run: false,
            is_doomed: false,
        }
    }

    pub(super) fn lane(&self, tid: Tid) -> Option<&Lane> {
        self.device.lanes.listed.get(&tid)
    }

    pub(super) fn threads(&self) -> impl Iterator<Item = ThreadId> {
        self.device.lanes.listed.keys().map(|&tid| ThreadId { pid: self.pid, tid })
    }

    pub(super) fn has_running_lane(&self) -> bool {
        self.device.lanes.find(|lane| !lane.is_held()).is_some()
    }

    /// Takes in the driver's events. Says whether the host is to be stopped for a fault that has no lane.
    pub(super) fn poll(&mut self, news: &mut CodeNews, notices: &mut Vec<String>) -> Result<bool> {
        let mut has_orphan = false;
        for event in self.device.driver.events()? {
            match event {
                DriverEvent::Loaded { id, symbol_file, code } => {
                    code.into_iter().for_each(|range| self.device.code.overwrite(range, Some(id)));
                    news.changes.push(CodeChange::Loaded(id, symbol_file));
                }
                DriverEvent::Unloaded(id) => {
                    news.unloaded.extend(self.device.unload(id));
                    news.changes.push(CodeChange::Unloaded(id));
                }
                DriverEvent::Stepped => self.device.end_step()?,
                DriverEvent::Stopped => {
                    let orphan = self.device.find_stopped()?;
                    has_orphan |= orphan.is_some();
                    notices.extend(
                        orphan.map(|it| format!("{}, in a thread that has exited", it.description)),
                    );
                }
                DriverEvent::Warning(text) => notices.push(format!("warning: {text}")),
            }
        }
        Ok(has_orphan)
    }

    /// Does what can be done without waiting, and says whether a stop is [due](Self::due).
    pub(super) fn find_stop(&mut self, freeze: Freeze, policy: &Policy, log: &Log) -> Result<bool> {
        self.can_run = false;
        if self.is_doomed {
            return Ok(false);
        } else if freeze == Freeze::All {
            return self.device.suspend().map(|()| false);
        }
        let Device { lanes, breakpoints, .. } = &self.device;
        self.due.take_if(|(tid, reason)| {
            !lanes.listed.contains_key(tid)
                || matches!(reason, Reason::Breakpoint(at) if !breakpoints.set.contains_key(at))
        });
        if self.due.is_none() {
            let mut scheduler =
                Scheduler { device: &mut self.device, goal: &mut self.goal, policy, log };
            if std::mem::take(&mut self.has_new_orders) {
                scheduler.choose_goal();
            }
            match scheduler.next(freeze, self.is_resumed)? {
                Next::Report(stop) => self.due = Some(stop),
                Next::Run => self.can_run = true,
                Next::Wait => {}
            }
        }
        let lane = self.due.as_ref().and_then(|(tid, _)| self.lane(*tid));
        Ok(lane
            .is_some_and(|lane| !lane.is_held() && (freeze == Freeze::None || !lane.continues())))
    }

    pub(super) fn drive(&mut self, freeze: Freeze) -> Result<()> {
        if std::mem::take(&mut self.can_run) && freeze == Freeze::None {
            self.device.resume()?;
        }
        Ok(())
    }

    /// Takes the stop that is due, and holds its lane.
    pub(super) fn take_stop(&mut self) -> Option<LaneStop> {
        let (tid, reason) = self.due.take()?;
        let listed = &mut self.device.lanes.listed;
        if matches!(reason, Reason::ThreadExited(_)) {
            listed.remove(&tid);
        } else {
            let lane = listed.get_mut(&tid)?;
            lane.run = Run::Held(reason.clone());
            lane.progress =
                if lane.progress == Progress::Exited { lane.progress } else { Progress::None };
            self.device.focus = Some(tid);
        }
        Some((tid, reason))
    }

    /// Has a lane stop for `reason`: one that the client has resumed, or else any. Says whether the
    /// GPU has one.
    pub(super) fn interrupt(&mut self, reason: Reason) -> Result<bool> {
        let device = &mut self.device;
        device.suspend()?;
        if device.lanes.listed.is_empty()
            && let Some(&wave) = device.driver.waves()?.first()
        {
            let lanes = device.read_wave(wave)?;
            device.lanes.list(&lanes, &Run::Resumed(Motion::Continue), None);
        }
        let is_running = |lane: &Lane| !lane.is_held();
        let focus = device.focus.filter(|tid| device.lanes.listed.get(tid).is_some_and(is_running));
        let lane = focus.or_else(|| device.lanes.find(is_running));
        if self.due.is_none() {
            self.due = lane.map(|tid| (tid, reason));
        }
        Ok(lane.is_some())
    }

    /// The client has told a thread of the host to continue.
    pub(super) fn host_continues(&mut self) {
        self.is_resumed = true;
    }

    /// Gives each lane its action, and says whether that resumed one.
    pub(super) fn resume(&mut self, action: &mut dyn FnMut(ThreadId) -> Option<Action>) -> bool {
        let mut has_resumed = false;
        for (&tid, lane) in &mut self.device.lanes.listed {
            match action(ThreadId { pid: self.pid, tid }) {
                Some(Action::Run(motion, signal)) if lane.is_held() => {
                    // As a process dies of a fault's signal. No handler could make the GPU go on.
                    if signal.is_some() && lane.state.fault.as_ref().is_some_and(|it| it.is_fatal) {
                        signals::kill(self.pid);
                        self.is_doomed = true;
                    } else if signal == Some(Signal::INT) {
                        signals::signal_thread(self.pid.leader(), Signal::INT);
                    }
                    self.is_resumed |= motion == Motion::Continue;
                    (lane.run, has_resumed) = (Run::Resumed(motion), true);
                }
                Some(Action::Pause) if !lane.is_held() => lane.run = Run::Pausing,
                _ => {}
            }
        }
        self.has_new_orders |= has_resumed;
        has_resumed
    }

    pub(super) fn hold(&mut self, which: Threads) {
        if which.pid.is_some_and(|pid| pid != self.pid) {
            return;
        }
        self.is_resumed &= which.tid.is_some();
        for (&tid, lane) in &mut self.device.lanes.listed {
            if which.tid.is_none_or(|it| it == tid) && !lane.is_held() {
                // The client has no use for a step that is told late.
                self.due.take_if(|due| *due == (tid, Reason::Step));
                lane.run = Run::Held(Reason::Paused);
                if lane.progress == Progress::Moved {
                    lane.progress = Progress::None;
                }
            }
        }
    }
}
