//! Following a file that an engine appends to, and now and then writes anew.

use std::fs::{File, Metadata};
use std::io::{self, BufReader, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};

use jitscope_gpu::input::ReadError;

const MAX_FILE_SIZE: u64 = 2 << 30;

/// How many of the last bytes read must still be there for the file to count as the same.
const WITNESS: u64 = 256;

#[derive(Default)]
pub(super) struct Tail {
    /// The inode, the length, and the time of the last change to the contents or the owner.
    stamp: (u64, u64, i64, i64),
    offset: u64,
    witness: Vec<u8>,
}

/// The part of a file that has yet to be read.
pub(super) struct Unread<'a> {
    pub(super) reader: BufReader<&'a File>,
    pub(super) length: u64,
    /// Whether what was read before is no longer in the file.
    pub(super) is_rewritten: bool,
}

impl Tail {
    /// Whether the file has changed since this was last asked.
    pub(super) fn has_changed(&mut self, file: &Metadata) -> bool {
        let stamp = (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        std::mem::replace(&mut self.stamp, stamp) != stamp
    }

    pub(super) fn resume<'a>(&mut self, mut file: &'a File) -> Result<Unread<'a>, ReadError> {
        let size = file.metadata()?.len();
        if size > MAX_FILE_SIZE {
            return Err(ReadError::Not("under 2 GiB, which is the limit for a perf file"));
        }
        let is_rewritten = !self.last_bytes(file).is_ok_and(|bytes| bytes == self.witness);
        if is_rewritten {
            (self.offset, self.witness) = (0, Vec::new());
        }
        file.seek(SeekFrom::Start(self.offset))?;
        let reader = BufReader::with_capacity(64 << 10, file);
        Ok(Unread { reader, length: size.saturating_sub(self.offset), is_rewritten })
    }

    pub(super) fn advance(&mut self, file: &File, consumed: u64) -> io::Result<()> {
        self.offset += consumed;
        self.witness = self.last_bytes(file)?;
        Ok(())
    }

    fn last_bytes(&self, file: &File) -> io::Result<Vec<u8>> {
        let length = self.offset.min(WITNESS);
        let mut bytes = vec![0; length as usize];
        file.read_exact_at(&mut bytes, self.offset - length).map(|()| bytes)
    }
}
