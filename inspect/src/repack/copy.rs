//! Copying a sparse file. A core is mostly holes where the process had reserved memory.

use std::fs::File;
use std::io::{self, Read, Seek};

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;

pub(super) fn with_holes(mut from: &File, mut to: &File) -> io::Result<()> {
    let mut end = 0;
    loop {
        let start = match seek(from, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => return to.set_len(from.metadata()?.len()),
            start => start?,
        };
        end = seek(from, SeekFrom::Hole(start))?;
        from.seek(io::SeekFrom::Start(start))?;
        to.seek(io::SeekFrom::Start(start))?;
        io::copy(&mut from.take(end - start), &mut to)?;
    }
}
