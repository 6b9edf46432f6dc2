//! Reading one file, up to a limit.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use jitscope_linker::error::{FileDefect, Result};
use jitscope_linker::input::Blob;
use jitscope_linker::names::printable;

/// The most that is read from one file.
const FILE_LIMIT: u64 = 4 << 30;

pub(super) fn read(path: &Path) -> Result<Blob> {
    let read = || {
        let file = File::open(path).map_err(FileDefect::Unreadable)?;
        let metadata = file.metadata().map_err(FileDefect::Unreadable)?;
        // A pipe has no length until it ends, and a device may never end.
        let length = if metadata.is_file() { metadata.len() } else { FILE_LIMIT + 1 };
        let mut bytes = Vec::with_capacity(metadata.len().min(FILE_LIMIT) as usize);
        if metadata.len() <= FILE_LIMIT {
            file.take(length).read_to_end(&mut bytes).map_err(FileDefect::Unreadable)?;
        }
        let fits = metadata.len().max(bytes.len() as u64) <= FILE_LIMIT;
        fits.then_some(bytes).ok_or(FileDefect::TooLarge(FILE_LIMIT))
    };
    let name = path.as_os_str().as_encoded_bytes();
    Ok(Blob::new(name, read().map_err(|defect| defect.in_file(printable(name)))?))
}
