//! `struct r_debug`, by which the dynamic linker tells debuggers what it has loaded. ROCm's runtime
//! has one of its own.

use crate::ids::Address;
use crate::memory::Memory;
use crate::read_error::ReadError;

pub struct RDebug {
    /// The head of a list of `link_map`s.
    pub first: Address,
    /// An empty function that is called before and after each change.
    pub function: Address,
    /// False in the middle of a change.
    pub consistent: bool,
}

impl RDebug {
    pub fn read(memory: &dyn Memory, address: Address) -> Result<Self, ReadError> {
        let [_version, first, function, state] = memory.words(address)?;
        Ok(Self {
            first: Address(first),
            function: Address(function),
            consistent: state as u32 == 0,
        })
    }
}
