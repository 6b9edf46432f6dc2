//! `struct r_debug`, by which the dynamic linker tells debuggers what it has loaded. ROCm's runtime
//! has one of its own.

use super::fault::Fault;
use super::memory::Memory;
use crate::ids::Address;

pub(crate) struct RDebug {
    /// The head of a list of `link_map`s.
    pub(crate) first: Address,
    /// An empty function that is called before and after each change.
    pub(crate) function: Address,
    /// False in the middle of a change.
    pub(crate) consistent: bool,
}

impl RDebug {
    pub(crate) fn read(memory: &dyn Memory, address: Address) -> Result<Self, Fault> {
        let [_version, first, function, state] = memory.words(address)?;
        Ok(Self {
            first: Address(first),
            function: Address(function),
            consistent: state as u32 == 0,
        })
    }
}
