//! Which debugger is at the other end.

use super::request::{Request, Setup};
use super::signals::Numbering;

/// The two dialects of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Client {
    Gdb,
    Lldb,
}

impl Client {
    /// Tells them apart by the first request. lldb offers to read the registers of four CPUs,
    /// and gdb only those of one.
    pub(crate) fn of(first: &[u8]) -> Self {
        let is_lldb = match Request::parse(first) {
            Some(Request::Setup(Setup::Supported(features))) => features
                .iter()
                .any(|it| it.starts_with("xmlRegisters=") && it.contains(",arm,mips")),
            _ => first == b"QThreadSuffixSupported" || first == b"QListThreadsInStopReply",
        };
        if is_lldb { Self::Lldb } else { Self::Gdb }
    }

    pub(crate) fn numbering(self) -> Numbering {
        match self {
            Self::Gdb => Numbering::Gdb,
            Self::Lldb => Numbering::Linux,
        }
    }
}
