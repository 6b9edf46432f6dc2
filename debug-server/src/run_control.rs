//! All-stop and non-stop mode, and the queue of stops that the client is yet to be told of.
//!
//! A target's threads stop one by one, which is non-stop mode. All-stop mode adds one rule: a stop
//! is taken only once every thread is still, and then all are held. Events that arrive meanwhile wait
//! in the target for a later resume.

use std::collections::VecDeque;

use jitscope_debug_target::{Action, Event, Freeze, Pid, Reason, Result, Stop, Target, Threads};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    NonStop,
    /// The rest are all-stop mode. Here the client is waiting for nothing.
    Held,
    Running,
    /// A stop is waiting for the other threads to be still.
    Stopping,
}

pub(crate) struct RunControl {
    mode: Mode,
    /// Whether one all-stop report settles the events of all threads, as lldb expects.
    reports_all_threads: bool,
    /// Whether the client understands [`Reason::NoneRunning`].
    pub(crate) knows_none_running: bool,
    reports: VecDeque<Stop>,
    /// In non-stop mode, what the client has been told and has not acknowledged.
    unacknowledged: Option<Stop>,
}

impl RunControl {
    /// In all-stop mode, with which every client starts.
    pub(crate) fn new(reports_all_threads: bool) -> Self {
        Self {
            mode: Mode::Held,
            reports_all_threads,
            knows_none_running: false,
            reports: VecDeque::new(),
            unacknowledged: None,
        }
    }

    pub(crate) fn is_non_stop(&self) -> bool {
        self.mode == Mode::NonStop
    }

    pub(crate) fn set_non_stop(&mut self, is_on: bool) {
        if is_on != self.is_non_stop() {
            self.mode = if is_on { Mode::NonStop } else { Mode::Held };
        }
    }

    /// Gives each thread the first action that names it.
    pub(crate) fn resume(
        &mut self,
        target: &mut dyn Target,
        actions: &[(Threads, Action)],
    ) -> Result<()> {
        target.resume(&mut |thread| {
            let (_, action) = actions.iter().find(|(which, _)| which.contains(thread))?;
            // The client sent this before it saw the stop, so it cannot mean to undo it.
            let mut untaken = self.reports.iter().chain(&self.unacknowledged);
            (!untaken.any(|stop| stop.concerns(thread))).then(|| action.clone())
        })?;
        if self.mode == Mode::Held {
            self.mode = Mode::Running;
        }
        Ok(())
    }

    /// In all-stop mode, stops every thread and reports nothing.
    pub(crate) fn hold(&mut self, target: &mut dyn Target) {
        target.hold(Threads::default());
        self.mode = Mode::Held;
    }

    /// Does all that can be done without waiting.
    pub(crate) fn advance(&mut self, target: &mut dyn Target) {
        loop {
            let freeze = match self.mode {
                Mode::NonStop | Mode::Running => Freeze::None,
                Mode::Held | Mode::Stopping => Freeze::All,
            };
            match (target.next_event(freeze), self.mode) {
                (Some(Event::Stop), Mode::Running) if !target.is_still(Threads::default()) => {
                    self.mode = Mode::Stopping;
                }
                (Some(Event::Stop), _) => self.take_stop(target),
                (Some(_), _) => {}
                (None, Mode::Stopping) if target.is_still(Threads::default()) => {
                    self.mode = Mode::Running
                }
                (None, _) => return target.drive(freeze),
            }
        }
    }

    fn take_stop(&mut self, target: &mut dyn Target) {
        let Some(mut stop) = target.take_stop() else { return };
        if stop.reason == Reason::NoneRunning && !self.knows_none_running {
            if self.is_non_stop() {
                return;
            }
            stop.reason = Reason::Interrupted;
        }
        if !self.is_non_stop() {
            // Such a client asks each thread why it has stopped, so these need no report.
            while self.reports_all_threads && target.next_simultaneous(stop.thread.pid).is_some() {
                target.take_stop();
            }
            self.hold(target);
        }
        self.reports.push_back(stop);
    }

    /// Whether there is a report, and the client is not still busy with the last.
    pub(crate) fn has_news(&self) -> bool {
        self.unacknowledged.is_none() && !self.reports.is_empty()
    }

    /// Takes the oldest report. In non-stop mode, asking for it acknowledges the one before.
    pub(crate) fn next_report(&mut self) -> Option<Stop> {
        let stop = self.reports.pop_front();
        self.unacknowledged = stop.clone().filter(|_| self.is_non_stop());
        stop
    }

    /// Drops the reports that [`held_threads`] can give again.
    pub(crate) fn forget_reports(&mut self) {
        self.reports.retain(|stop| matches!(stop.reason, Reason::Exited(_)));
    }

    pub(crate) fn forget_process(&mut self, pid: Pid) {
        self.reports.retain(|stop| stop.thread.pid != pid);
    }

    pub(crate) fn report_again(&mut self, stops: Vec<Stop>) {
        self.reports.extend(stops);
    }
}

/// The stop of each thread that the client believes to be stopped.
pub(crate) fn held_threads(target: &dyn Target) -> Vec<Stop> {
    let stop = |thread| Some(Stop { thread, reason: target.stop_reason(thread)? });
    target.threads().into_iter().filter_map(stop).collect()
}

/// Does all that can be done without waiting, for a target that has no client. Says whether a
/// process has exited.
pub(crate) fn advance_unattended(target: &mut dyn Target) -> bool {
    let mut has_exited = false;
    while let Some(event) = target.next_event(Freeze::None) {
        if event == Event::Stop {
            has_exited |=
                target.take_stop().is_some_and(|stop| matches!(stop.reason, Reason::Exited(_)));
        }
    }
    target.drive(Freeze::None);
    has_exited
}
