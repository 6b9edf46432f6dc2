//! Systems whose dynamic loader this crate cannot ask. The unwinder is handed every table, and the
//! only other JIT that shows is one that the two symbols are bound to.

use std::ffi::c_void;
use std::io;

use super::unwinder::Oracle;
use crate::{Address, Error};

pub(crate) fn intercept(_: Oracle) -> bool {
    false
}

pub(crate) fn keep_intercepting() {}

pub(crate) struct OtherJits;

impl OtherJits {
    pub(crate) const fn new() -> Self {
        Self
    }

    pub(crate) fn displace(&mut self, _: Address) -> bool {
        false
    }
}

pub(crate) fn have_separate_libraries(_: Address, _: Address) -> bool {
    false
}

pub(crate) fn check_other_jits(_: Address) -> Result<(), Error> {
    Ok(())
}

pub(crate) fn jit_symbols() -> Vec<(*mut c_void, unsafe extern "C" fn())> {
    Vec::new()
}

pub(crate) fn load_interface_library() -> io::Result<(*mut c_void, unsafe extern "C" fn())> {
    Err(io::ErrorKind::Unsupported.into())
}
