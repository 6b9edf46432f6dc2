//! Reading one file, up to a limit.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use jitscope_linker::error::{FileDefect, Result};
use jitscope_linker::input::{Blob, Format, identify};
use jitscope_linker::names::printable;

/// The most that one input may hold.
const FILE_LIMIT: u64 = 4 << 30;

/// The most that a linker script may hold, and that is read of any file before it is recognised.
const TEXT_LIMIT: u64 = 16 << 20;

/// A pipe tells its length only at its end, so what follows this much waits in a temporary file.
const TAKEN_ON_TRUST: u64 = 1 << 30;

pub(super) fn read(path: &Path) -> Result<Blob> {
    let name = path.as_os_str().as_encoded_bytes();
    Ok(Blob::new(name, contents(path).map_err(|defect| defect.in_file(printable(name)))?))
}

pub(super) fn check_size(size: u64) -> Result<(), FileDefect> {
    if size > FILE_LIMIT { Err(too_large("one input", FILE_LIMIT)) } else { Ok(()) }
}

fn contents(path: &Path) -> Result<Vec<u8>, FileDefect> {
    let file = File::open(path).map_err(FileDefect::Unreadable)?;
    let metadata = file.metadata().map_err(FileDefect::Unreadable)?;
    check_size(metadata.len())?;
    let read_until = |bytes: &mut Vec<u8>, end: u64| {
        let expected = (metadata.len().min(end) as usize).saturating_sub(bytes.len());
        bytes.try_reserve_exact(expected).map_err(|error| FileDefect::Unreadable(error.into()))?;
        (&file).take(end - bytes.len() as u64).read_to_end(bytes).map_err(FileDefect::Unreadable)
    };
    let length = if metadata.is_file() { metadata.len() } else { TAKEN_ON_TRUST };
    let mut bytes = Vec::new();
    read_until(&mut bytes, length.min(TEXT_LIMIT + 1))?;
    if bytes.len() as u64 > TEXT_LIMIT {
        if let Format::Text = identify(&bytes)? {
            return Err(too_large("a linker script", TEXT_LIMIT));
        }
        read_until(&mut bytes, length)?;
    }
    if !metadata.is_file() && bytes.len() as u64 == TAKEN_ON_TRUST {
        let (mut rest, size) =
            spool(file.take(FILE_LIMIT - TAKEN_ON_TRUST + 1)).map_err(FileDefect::Unspooled)?;
        check_size(TAKEN_ON_TRUST + size)?;
        rest.read_to_end(&mut bytes).map_err(FileDefect::Unspooled)?;
    }
    Ok(bytes)
}

fn spool(mut stream: impl Read) -> io::Result<(File, u64)> {
    let mut copy = tempfile::tempfile()?;
    let size = io::copy(&mut stream, &mut copy)?;
    copy.rewind()?;
    Ok((copy, size))
}

fn too_large(what: &'static str, limit: u64) -> FileDefect {
    FileDefect::TooLarge { what, limit }
}
