//! Whether a debugger can find the two symbols.
//!
//! It looks them up by name in the file on disk. `strip` removes `.symtab`, and they are in
//! `.dynsym` only if the link was told to export them. The program works either way, so nobody
//! notices until a breakpoint silently fails to resolve.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use jitscope_debug_object::maps;

use super::linux;
use super::symbol_table::{DESCRIPTOR, PROGRAM, RENDEZVOUS, binding};
use crate::{Address, Error};

const MAPS: &str = "/proc/self/maps";

/// Checks the file that holds the `rendezvous` function.
pub(crate) fn check_symbols(rendezvous: Address) -> Result<(), Error> {
    let (path, inode) = file_at(rendezvous).map_err(Error::file(MAPS))?;
    let is_program = fs::read_link(PROGRAM).is_ok_and(|program| program == path);
    let to_open = if is_program { PROGRAM.into() } else { library(&path, inode, rendezvous)? };
    if defines_both(&to_open).map_err(Error::file(&path))? {
        return Ok(());
    }
    Err(Error::HiddenSymbols { path, is_program })
}

/// The kernel's name for the file that is mapped at `address`, and its inode.
fn file_at(address: Address) -> io::Result<(PathBuf, u64)> {
    let text = fs::read(MAPS)?;
    let line = maps::lines(&text).find(|line| line.range.contains(&address) && line.inode != 0);
    let file = line.map(|line| (OsStr::from_bytes(line.name).into(), line.inode));
    file.ok_or_else(|| io::Error::other(format!("no file is mapped at {address}")))
}

/// The path at which a debugger finds the library that the kernel calls `name`.
fn library(name: &Path, inode: u64, address: Address) -> Result<PathBuf, Error> {
    let Some(former) = name.as_os_str().as_bytes().strip_suffix(b" (deleted)") else {
        return Ok(name.into());
    };
    // The kernel says that of a memfd too, which was loaded by a path under /proc that still works.
    let is_it = |path: &PathBuf| fs::metadata(path).is_ok_and(|file| file.ino() == inode);
    linux::loaded_path(address).filter(is_it).ok_or_else(|| {
        let cause = "it has been deleted or replaced since it was loaded, so a debugger that \
                     attaches now will not see JIT-compiled code; restart the program";
        Error::file(OsStr::from_bytes(former))(io::Error::new(io::ErrorKind::NotFound, cause))
    })
}

fn defines_both(path: &Path) -> io::Result<bool> {
    Ok(binding(path, DESCRIPTOR)?.is_some() && binding(path, RENDEZVOUS)?.is_some())
}
