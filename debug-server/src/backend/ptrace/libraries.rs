//! The dynamic loader's list of loaded files.
//!
//! The auxiliary vector leads to the program headers, those to the dynamic section, and its
//! `DT_DEBUG` entry to `struct r_debug`. That heads a list of `link_map`s, and since glibc 2.35 it
//! also points to the `r_debug` of the next `dlmopen` namespace.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use super::inferior::Inferior;
use crate::backend::error::{Error, Result};
use crate::backend::interface::Library;
use crate::ids::Address;

const DT_DEBUG: u64 = 21;
/// The program may have scribbled over its lists, so no walk trusts them to end.
const LONGEST_LIST: usize = 1 << 16;

impl Inferior {
    /// Where the loader stores the address of `r_debug`.
    pub(crate) fn debug_pointer(&self) -> Result<Address> {
        let dynamic = self.dynamic_section().ok_or(Error::NoLibraryList)?;
        for entry in (0..LONGEST_LIST as u64).map(|index| dynamic + 16 * index) {
            match self.read_pointer(entry)?.0 {
                0 => break,
                DT_DEBUG => return Ok(entry + 8),
                _ => {}
            }
        }
        Err(Error::NoLibraryList)
    }

    fn dynamic_section(&self) -> Option<Address> {
        const HEADER_SIZE: u64 = size_of::<libc::Elf64_Phdr>() as u64;
        let headers = Address(self.auxiliary_value(libc::AT_PHDR)?);
        let count = self.auxiliary_value(libc::AT_PHNUM)?;
        let address_of = |kind: u32| {
            let mut each = (0..count).map(|index| headers + HEADER_SIZE * index);
            let header = each.find(|&at| self.read_array(at).ok() == Some(kind.to_ne_bytes()))?;
            self.read_pointer(header + 16).ok()
        };
        Some(headers - address_of(libc::PT_PHDR)?.0 + address_of(libc::PT_DYNAMIC)?.0)
    }

    /// The program and then its libraries. Empty until the loader has made its list.
    pub(crate) fn libraries(&self) -> Result<Vec<Library>> {
        let mut libraries = Vec::new();
        let mut namespace = self.read_pointer(self.debug_pointer()?)?;
        let mut seen = Vec::new();
        while namespace.0 != 0 && seen.len() < 256 && !seen.contains(&namespace) {
            seen.push(namespace);
            let first = self.read_pointer(namespace + 8)?;
            libraries.extend(self.libraries_from(namespace, first, Address(0)));
            let has_next = i32::from_ne_bytes(self.read_array(namespace)?) >= 2;
            namespace = if has_next { self.read_pointer(namespace + 40)? } else { Address(0) };
        }
        Ok(libraries)
    }

    /// Part of one namespace's list, as far as it is whole.
    pub(crate) fn libraries_from(
        &self,
        namespace: Address,
        mut link_map: Address,
        mut previous: Address,
    ) -> Vec<Library> {
        let mut libraries = Vec::new();
        while libraries.len() < LONGEST_LIST
            && let Ok(bytes) = self.read_array::<40>(link_map)
        {
            let words = bytes.as_chunks().0;
            let [bias, name, dynamic, next, back] =
                std::array::from_fn(|index| Address(u64::from_ne_bytes(words[index])));
            if back != previous {
                break;
            }
            let name = OsString::from_vec(self.read_string(name, libc::PATH_MAX as usize)).into();
            libraries.push(Library { name, link_map, bias: bias.0, dynamic, namespace });
            (previous, link_map) = (link_map, next);
        }
        libraries
    }
}
