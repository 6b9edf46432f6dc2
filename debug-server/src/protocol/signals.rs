//! Signal numbers on the wire. gdb has a numbering of its own, the same on every system, in which
//! the real-time signals lie in three separate runs. lldb takes Linux's if the server offers them.

use jitscope_debug_target::Signal;

/// gdb's numbers for Linux's signals 1 to 31.
const CLASSIC: [u8; 31] = [
    1, 2, 3, 4, 5, 6, 10, 8, 9, 30, 11, 31, 13, 14, 15, UNKNOWN, 20, 19, 17, 18, 21, 22, 16, 24,
    25, 26, 27, 28, 23, 32, 12,
];
/// gdb has no name for SIGSTKFLT.
const UNKNOWN: u8 = 143;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Numbering {
    Gdb,
    Linux,
}

impl Numbering {
    pub(crate) fn encode(self, signal: Signal) -> u8 {
        match (self, signal.0 as u8) {
            (Self::Linux, number) => number,
            (Self::Gdb, number @ 1..=31) => CLASSIC[usize::from(number - 1)],
            (Self::Gdb, 32) => 77,
            (Self::Gdb, number @ 33..=63) => number + 12,
            (Self::Gdb, 64) => 78,
            (Self::Gdb, _) => UNKNOWN,
        }
    }

    /// `None` for zero, and for a signal that Linux lacks.
    pub(crate) fn decode(self, number: u8) -> Option<Signal> {
        (1..=64).map(Signal).find(|&signal| self.encode(signal) == number)
    }
}
