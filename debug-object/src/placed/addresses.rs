//! The addresses that come with an object file.

use crate::{Address, Error};

/// Where each section lies, by the position of its header.
#[derive(Clone, Copy)]
pub(super) struct Addresses<'a>(&'a [Address]);

impl<'a> Addresses<'a> {
    pub(super) fn new(addresses: &'a [Address], sections: usize) -> Result<Self, Error> {
        match addresses.len() {
            count if count > sections => Err(Error::object_file(format_args!(
                "{count} addresses were given for its {sections} sections"
            ))),
            _ => Ok(Self(addresses)),
        }
    }

    /// `None` if the section is not loaded.
    pub(super) fn of(self, position: usize) -> Option<Address> {
        self.0.get(position).copied().filter(|address| address.0 != 0)
    }
}
