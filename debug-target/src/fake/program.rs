//! The fake process's memory and files.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use jitscope_debug_object::Machine;
use jitscope_inspect::process::{FileMapping, Identity, Program};
use jitscope_inspect::{Memory, PAGE_SIZE, ReadError};

use crate::ids::Address;

/// Every address is readable, and holds zero until it is written. Clones share the memory.
#[derive(Clone, Default)]
pub struct FakeProgram {
    pages: Rc<RefCell<HashMap<u64, Vec<u8>>>>,
    /// By ascending address.
    pub mappings: Vec<FileMapping>,
}

impl FakeProgram {
    pub fn write(&self, address: Address, bytes: &[u8]) {
        let mut pages = self.pages.borrow_mut();
        for number in address.0 / PAGE_SIZE..(address.0 + bytes.len() as u64).div_ceil(PAGE_SIZE) {
            let page = pages.entry(number).or_insert_with(|| vec![0; PAGE_SIZE as usize]);
            crate::overlay::overlay(page, Address(number * PAGE_SIZE), address, bytes);
        }
    }
}

impl Memory for FakeProgram {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), ReadError> {
        buffer.fill(0);
        for number in address.0 / PAGE_SIZE..(address.0 + buffer.len() as u64).div_ceil(PAGE_SIZE) {
            if let Some(page) = self.pages.borrow().get(&number) {
                crate::overlay::overlay(buffer, address, Address(number * PAGE_SIZE), page);
            }
        }
        Ok(())
    }
}

impl Program for FakeProgram {
    fn machine(&self) -> Machine {
        Machine::HOST
    }

    fn identity(&self) -> io::Result<Identity> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn mappings(&self) -> Result<Vec<FileMapping>, ReadError> {
        Ok(self.mappings.clone())
    }

    fn open_mapped(&self, mapping: &FileMapping) -> Result<File, ReadError> {
        Ok(File::open(&mapping.path)?)
    }

    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        Some(path.into())
    }
}
