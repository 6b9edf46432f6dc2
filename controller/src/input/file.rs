//! Reading one file, up to a limit.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use jitscope_linker::error::{FileDefect, Result};
use jitscope_linker::input::{Blob, Format, identify};
use jitscope_linker::names::printable;

/// The most that one input may hold.
const FILE_LIMIT: u64 = 4 << 30;

/// The same for a pipe or a device, whose length is known only once the memory is spent.
const STREAM_LIMIT: u64 = 1 << 30;

/// The same for a linker script. No more than this is read of a file before it is recognised.
const TEXT_LIMIT: u64 = 16 << 20;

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
    let length = if metadata.is_file() { metadata.len() } else { STREAM_LIMIT + 1 };
    let mut bytes = Vec::new();
    read_until(&mut bytes, length.min(TEXT_LIMIT + 1))?;
    if bytes.len() as u64 > TEXT_LIMIT {
        if let Format::Text = identify(&bytes)? {
            return Err(too_large("a linker script", TEXT_LIMIT));
        }
        read_until(&mut bytes, length)?;
    }
    if !metadata.is_file() && bytes.len() as u64 > STREAM_LIMIT {
        return Err(too_large("a pipe or a device", STREAM_LIMIT));
    }
    Ok(bytes)
}

fn too_large(what: &'static str, limit: u64) -> FileDefect {
    FileDefect::TooLarge { what, limit }
}
