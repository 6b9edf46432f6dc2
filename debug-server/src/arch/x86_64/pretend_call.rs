//! How a thread would look if it had called a function from where it stands.

use super::registers::General;
use crate::ids::Address;

pub(crate) struct PretendCall {
    pub(crate) caller: General,
}

impl PretendCall {
    pub(crate) fn new(caller: General) -> Self {
        Self { caller }
    }

    /// Before the function's first instruction.
    pub(crate) fn at_entry(&self, function: Address) -> General {
        let mut registers = self.caller;
        registers.set_pc(function);
        registers.set_sp(self.caller.sp() - 8);
        registers
    }

    /// Once the function has made a frame record, by which debuggers unwind from unknown code.
    pub(crate) fn inside(&self, pc: Address) -> General {
        let (mut registers, (record, _)) = (self.at_entry(pc), self.frame());
        registers.set_sp(record);
        registers.set(libc::RBP, record.0);
        registers
    }

    /// What the call would have put on the stack, and where.
    pub(crate) fn frame(&self) -> (Address, Vec<u8>) {
        let record = [self.caller.get(libc::RBP), self.caller.pc().0];
        (self.caller.sp() - 16, record.map(u64::to_le_bytes).concat())
    }
}
