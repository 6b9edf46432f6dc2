//! Breakpoints in GPU code, and which lanes a hit is reported for.

use std::collections::{BTreeMap, BTreeSet};

use super::driver::{Driver, LaneState};
use crate::arch;
use crate::breakpoint::Actions;
use crate::bytecode::Context;
use crate::ids::Address;
use crate::log::Log;
use crate::target::Conditional;

#[derive(Default)]
pub(super) struct Breakpoints {
    pub(super) set: BTreeMap<Address, Actions>,
    /// Those that were set when the GPU last ran. Waves may still be at them.
    pub(super) armed: BTreeSet<Address>,
    pub(super) conditional: Conditional,
}

impl Breakpoints {
    /// Those that have been set since the GPU last ran.
    pub(super) fn new_ones(&self) -> impl Iterator<Item = Address> + Clone {
        self.set.keys().copied().filter(|address| !self.armed.contains(address))
    }

    pub(super) fn wants_each_lane(&self, address: Address) -> bool {
        let is_judged_here = self.set.get(&address).is_some_and(|it| !it.conditions.is_empty());
        match &self.conditional {
            Conditional::Anywhere => !is_judged_here,
            Conditional::At(addresses) => !is_judged_here && addresses.contains(&address),
        }
    }

    /// Whether the lane is at a breakpoint whose hit is to be reported.
    pub(super) fn stops(&self, driver: &mut dyn Driver, lane: &LaneState, log: &Log) -> bool {
        let mut context = StoppedLane { driver, lane, log };
        self.set.get(&lane.pc).is_some_and(|actions| actions.perform(&mut context))
    }
}

/// A lane's value for a register of the host's CPU. Only what unwinding needs is known.
pub(super) fn register(number: usize, pc: Address, sp: Address) -> Option<Vec<u8>> {
    let cpu = arch::host();
    let value = match number {
        _ if number == cpu.pc => pc,
        _ if number == cpu.sp => sp,
        _ if cpu.starts_unwinding(number) => Address::NULL,
        _ => return None,
    };
    Some(value.0.to_le_bytes().into())
}

struct StoppedLane<'a> {
    driver: &'a mut dyn Driver,
    lane: &'a LaneState,
    log: &'a Log,
}

impl Context for StoppedLane<'_> {
    fn register(&mut self, number: usize) -> Option<Vec<u8>> {
        register(number, self.lane.pc, self.driver.stack_pointer(self.lane, 0))
    }

    fn read(&mut self, address: Address, into: &mut [u8]) -> usize {
        self.driver.read(self.lane, address, into)
    }

    fn print(&mut self, text: &[u8]) {
        String::from_utf8_lossy(text).lines().for_each(|line| self.log.notice(line));
    }
}
