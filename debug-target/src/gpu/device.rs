//! One process's GPUs, which stop and go as one: whether they run, and what their listed lanes hold.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use jitscope_debug_object::ranges::RangeMap;

use super::breakpoints::Breakpoints;
use super::driver::{Driver, Fault, Faults, LaneState, WaveId};
use super::lanes::{Lanes, Progress, tid_of};
use crate::breakpoint::Actions;
use crate::error::{Error, Result};
use crate::ids::{Address, Tid};
use crate::target::CodeId;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Running,
    Suspended,
    /// Suspended, but for this wave.
    Stepping {
        wave: WaveId,
        from: Address,
    },
}

/// A wave's arrival at a breakpoint or a fault. It lasts until the wave moves.
pub(super) struct Arrival {
    /// The lanes for which the client has yet to hear of it.
    pub(super) untold: VecDeque<Tid>,
}

pub(super) struct Device {
    pub(super) driver: Box<dyn Driver>,
    state: State,
    pub(super) lanes: Lanes,
    pub(super) breakpoints: Breakpoints,
    /// The code that is loaded.
    pub(super) code: RangeMap<CodeId>,
    /// The waves that may have stopped by themselves, and have not been looked at since.
    pub(super) stopped: VecDeque<WaveId>,
    /// Those of them that stopped at a breakpoint, or at a trap of the program's own.
    pub(super) trapped: HashSet<WaveId>,
    pub(super) arrivals: HashMap<WaveId, Arrival>,
    /// Whether a wave has been stepped since the GPU ran, and so may have moved any other.
    pub(super) has_stepped: bool,
    /// Whether the listed lanes may have moved since they were read.
    is_stale: bool,
    /// The lane that the client has last looked at.
    pub(super) focus: Option<Tid>,
}

impl Device {
    pub(super) fn new(driver: Box<dyn Driver>) -> Self {
        Self {
            driver,
            state: State::Running,
            lanes: Lanes::default(),
            breakpoints: Breakpoints::default(),
            code: RangeMap::new(),
            stopped: VecDeque::new(),
            trapped: HashSet::new(),
            arrivals: HashMap::new(),
            has_stepped: false,
            is_stale: false,
            focus: None,
        }
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.state == State::Suspended
    }

    /// Afterwards nothing moves, and the listed lanes are as the GPU has them.
    pub(super) fn suspend(&mut self) -> Result<()> {
        if !self.is_suspended() {
            self.driver.suspend()?;
            self.end_step()?;
        }
        if self.state == State::Running {
            (self.state, self.is_stale) = (State::Suspended, true);
            // A wave may have reached one meanwhile, and a driver may resume it past that.
            if !self.breakpoints.armed.is_empty() {
                self.find_trapped()?;
            }
        }
        if std::mem::take(&mut self.is_stale) {
            self.lanes.waves().into_iter().try_for_each(|wave| self.read_wave(wave).map(drop))?;
        }
        Ok(())
    }

    fn find_trapped(&mut self) -> Result<()> {
        self.stopped = self.driver.trapped_waves()?.into();
        self.trapped = self.stopped.iter().copied().collect();
        Ok(())
    }

    /// The driver says that waves have stopped. Returns a fault that no lane is left to bear.
    pub(super) fn find_stopped(&mut self) -> Result<Option<Fault>> {
        let has_looked = self.state == State::Running && !self.breakpoints.armed.is_empty();
        self.suspend()?;
        if !has_looked {
            self.find_trapped()?;
        }
        match self.driver.faults()? {
            Faults::In(waves) => waves.into_iter().rev().for_each(|it| self.stopped.push_front(it)),
            Faults::Orphan(fault) => return Ok(Some(fault)),
        }
        Ok(None)
    }

    pub(super) fn resume(&mut self) -> Result<()> {
        self.driver.resume()?;
        self.breakpoints.armed = self.breakpoints.set.keys().copied().collect();
        self.arrivals.clear();
        (self.state, self.has_stepped) = (State::Running, false);
        Ok(())
    }

    pub(super) fn read_wave(&mut self, wave: WaveId) -> Result<Vec<LaneState>> {
        let lanes = self.driver.lanes(wave)?;
        self.lanes.update(wave, &lanes);
        Ok(lanes)
    }

    /// Begins to move a wave by one instruction, past any breakpoint. It is for `lane`'s sake.
    pub(super) fn step(&mut self, wave: &[LaneState], lane: &LaneState) -> Result<()> {
        let from = wave.iter().find(|lane| lane.is_active).unwrap_or(lane).pc;
        self.place_breakpoint(from, false)?;
        self.driver.step(lane)?;
        self.arrivals.remove(&lane.wave);
        for listed in self.lanes.listed.values_mut().filter(|it| it.state.wave == lane.wave) {
            listed.is_ahead = false;
            if listed.steps() && listed.state.is_active {
                listed.progress = Progress::Moved;
            }
        }
        self.state = State::Stepping { wave: lane.wave, from };
        (self.has_stepped, self.is_stale) = (true, true);
        Ok(())
    }

    pub(super) fn end_step(&mut self) -> Result<()> {
        let State::Stepping { wave, from } = self.state else { return Ok(()) };
        self.state = State::Suspended;
        self.stopped.retain(|&other| other != wave);
        self.stopped.push_front(wave);
        self.place_breakpoint(from, true)
    }

    /// Takes the client's breakpoint out of the code for a step, or puts it back, if it has one there.
    fn place_breakpoint(&mut self, address: Address, is_set: bool) -> Result<()> {
        if !self.breakpoints.set.contains_key(&address) {
            return Ok(());
        }
        self.driver.set_breakpoint(address, is_set)
    }

    pub(super) fn insert(&mut self, address: Address, actions: Actions) -> Result<()> {
        self.suspend()?;
        if !self.breakpoints.set.contains_key(&address) {
            self.driver.set_breakpoint(address, true)?;
        }
        self.breakpoints.set.insert(address, actions);
        Ok(())
    }

    pub(super) fn remove(&mut self, address: Address) -> Result<()> {
        self.suspend()?;
        self.place_breakpoint(address, false)?;
        self.breakpoints.set.remove(&address);
        Ok(())
    }

    /// Its breakpoints go with it. Returns where it was.
    pub(super) fn unload(&mut self, id: CodeId) -> Vec<Range<Address>> {
        let its = self.code.iter().filter(|(_, owner)| **owner == id);
        let ranges: Vec<_> = its.map(|(range, _)| range).collect();
        for range in &ranges {
            self.code.remove(range.start);
            self.breakpoints.set.retain(|address, _| !range.contains(address));
        }
        ranges
    }

    /// The lane through which `thread` sees `address`. A host's thread sees the GPU's memory too,
    /// and lldb never says which thread it is reading for.
    fn viewer(&mut self, thread: Tid, address: Address) -> Option<LaneState> {
        let named = self.driver.owner(address).map_or(thread, tid_of);
        if self.lanes.listed.contains_key(&named) {
            self.suspend().ok()?;
            self.focus = Some(named);
        } else if named != thread || !self.is_suspended() {
            return None;
        }
        Some(self.lanes.listed.get(&self.focus?)?.state.clone())
    }

    pub(super) fn read(&mut self, thread: Tid, address: Address, into: &mut [u8]) -> usize {
        self.viewer(thread, address).map_or(0, |lane| self.driver.read(&lane, address, into))
    }

    pub(super) fn has_memory_at(&mut self, address: Address) -> bool {
        let any = self.focus.unwrap_or(Tid(0));
        self.driver.owner(address).is_some() || self.read(any, address, &mut [0]) > 0
    }

    pub(super) fn write(&mut self, thread: Tid, address: Address, bytes: &[u8]) -> Result<()> {
        let lane = self.viewer(thread, address).ok_or(Error::Memory(address))?;
        self.driver.write(&lane, address, bytes)
    }
}
