//! The GPU threads that the client knows of.
//!
//! A GPU runs 200,000 at once, and a debugger takes time for each. So only the waves that have
//! lately stopped are listed.

use std::collections::{BTreeMap, HashMap, VecDeque};

use super::driver::{LaneState, MOST_LANES, ThreadKey, WaveId};
use crate::event::{Motion, Reason};
use crate::ids::{Address, NO_PROCESS, Tid};

const MOST_WAVES: usize = 8;

/// Whether a thread is a GPU's. Their ids are beyond Linux's range.
pub fn is_lane(tid: Tid) -> bool {
    tid.0 >= NO_PROCESS.0
}

pub(super) fn tid_of(number: usize) -> Tid {
    Tid(NO_PROCESS.0 + number as i32)
}

pub(super) fn number_of(tid: Tid) -> usize {
    (tid.0 - NO_PROCESS.0) as usize
}

/// What the client believes of a lane.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Run {
    Held(Reason),
    Resumed(Motion),
    Pausing,
}

/// How far a lane has come since the client last heard of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    None,
    Moved,
    Exited,
}

pub(super) struct Lane {
    pub(super) state: LaneState,
    pub(super) run: Run,
    pub(super) progress: Progress,
    /// Whether the client has been told of a step that the lane has not made.
    pub(super) is_ahead: bool,
}

impl Lane {
    /// Still in the same instruction, but no longer at any breakpoint.
    pub(super) fn shown_pc(&self) -> Address {
        self.state.pc + u64::from(self.is_ahead)
    }

    pub(super) fn is_held(&self) -> bool {
        matches!(self.run, Run::Held(_))
    }

    pub(super) fn continues(&self) -> bool {
        self.run == Run::Resumed(Motion::Continue)
    }

    pub(super) fn steps(&self) -> bool {
        matches!(self.run, Run::Resumed(Motion::Step(_)))
    }
}

#[derive(Default)]
pub(super) struct Lanes {
    pub(super) listed: BTreeMap<Tid, Lane>,
    /// The most lately listed last.
    waves: VecDeque<WaveId>,
    /// A thread that is listed again has the id that it had, unless very many have come between.
    ids: HashMap<ThreadKey, Tid>,
    keys: HashMap<Tid, ThreadKey>,
    next_number: usize,
    /// Whether the client waits to hear of each lane that exits, as gdb does while it stops them all.
    pub(super) reports_exits: bool,
}

impl Lanes {
    pub(super) fn waves(&self) -> Vec<WaveId> {
        self.waves.iter().copied().collect()
    }

    pub(super) fn id(&self, lane: &LaneState) -> Option<Tid> {
        self.ids.get(&lane.key).copied().filter(|tid| self.listed.contains_key(tid))
    }

    pub(super) fn find(&self, is_wanted: impl Fn(&Lane) -> bool) -> Option<Tid> {
        self.listed.iter().find(|(_, lane)| is_wanted(lane)).map(|(&tid, _)| tid)
    }

    /// Lists a wave, whose new lanes start with `run`. The oldest may go, unless it has `kept`.
    pub(super) fn list(&mut self, wave: &[LaneState], run: &Run, kept: Option<Tid>) {
        let Some(id) = wave.first().map(|lane| lane.wave) else { return };
        self.update(id, wave);
        for state in wave {
            let tid = self.ids.get(&state.key).copied().unwrap_or_else(|| self.new_id(state.key));
            let (run, progress) = (run.clone(), Progress::None);
            let new = Lane { state: state.clone(), run, progress, is_ahead: false };
            self.listed.entry(tid).or_insert(new).state = state.clone();
        }
        self.waves
            .retain(|&other| other != id && self.listed.values().any(|it| it.state.wave == other));
        let is_spare = |&wave: &WaveId| {
            let mut lanes = self.listed.iter().filter(|(_, lane)| lane.state.wave == wave);
            lanes.all(|(&tid, lane)| lane.continues() && Some(tid) != kept)
        };
        if self.waves.len() >= MOST_WAVES
            && !self.reports_exits
            && let Some(oldest) =
                self.waves.iter().position(is_spare).and_then(|at| self.waves.remove(at))
        {
            self.listed.retain(|_, lane| lane.state.wave != oldest);
        }
        self.waves.push_back(id);
    }

    fn new_id(&mut self, key: ThreadKey) -> Tid {
        let mut ids =
            (self.next_number..self.next_number + MOST_LANES).map(|it| tid_of(it % MOST_LANES));
        let tid = ids.find(|tid| !self.listed.contains_key(tid)).unwrap_or(tid_of(0));
        self.next_number = number_of(tid) + 1;
        self.keys.insert(tid, key).map(|earlier| self.ids.remove(&earlier));
        self.ids.insert(key, tid);
        tid
    }

    /// Takes what is at `wave` now. A lane that has exited goes, unless the client is waiting for it.
    pub(super) fn update(&mut self, wave: WaveId, now: &[LaneState]) {
        self.listed.retain(|_, lane| {
            if lane.state.wave != wave || lane.progress == Progress::Exited {
                return true;
            }
            match now.iter().find(|state| state.key == lane.state.key) {
                Some(state) => {
                    lane.is_ahead &= state.pc == lane.state.pc;
                    lane.state = state.clone();
                }
                None if lane.steps() || lane.run == Run::Pausing => {
                    lane.progress = Progress::Exited
                }
                None if self.reports_exits && lane.continues() => {
                    (lane.run, lane.progress) = (Run::Pausing, Progress::Exited)
                }
                None => return false,
            }
            true
        });
    }
}
