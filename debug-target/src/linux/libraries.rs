//! The dynamic loader's list of loaded files, which the auxiliary vector leads to.

use jitscope_inspect::process::r_debug;
use jitscope_inspect::process::r_debug::Library;
use jitscope_inspect::{Memory, ReadError};

use super::inferior::Inferior;
use crate::error::{Error, Result};
use crate::ids::Address;

impl Inferior {
    /// Where the loader stores the address of `r_debug`.
    pub(super) fn debug_pointer(&self) -> Result<Address> {
        let headers = self.auxiliary_value(libc::AT_PHDR).zip(self.auxiliary_value(libc::AT_PHNUM));
        let found =
            headers.and_then(|(at, count)| r_debug::debug_pointer(self, Address(at), count));
        found.ok_or(Error::NoLibraryList)
    }

    /// The program and then its libraries. Empty until the loader has made its list.
    pub(super) fn libraries(&self) -> Result<Vec<Library>> {
        r_debug::libraries(self, self.debug_pointer()?).map_err(|_| Error::NoLibraryList)
    }
}

impl Memory for Inferior {
    fn read(&self, address: Address, buffer: &mut [u8]) -> std::result::Result<(), ReadError> {
        Inferior::read(self, address, buffer).map_err(|_| ReadError::Unreadable(address))
    }
}
