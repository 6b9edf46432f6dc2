//! The jitdump file: a header, then records that each give their kind and size.
//!
//! The format is in Linux's `tools/perf/Documentation/jitdump-specification.txt`. The crate
//! `linux-perf-data` reads it too, but trusts its sizes and counts, and so aborts on a damaged file.

use std::ffi::OsStr;
use std::io::{BufRead, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::record::{Line, Record};
use crate::fields::Fields;
use crate::ids::Address;
use crate::read_error::ReadError;

const MAGIC: u32 = 0x4a69_5444;
const HEADER_SIZE: usize = 40;
const PREFIX_SIZE: u64 = 16;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const CODE_DEBUG_INFO: u32 = 2;

/// How much is read of a record. What follows a function's name is its code, which is not needed.
const MAX_LOAD: u64 = 64 << 10;
const MAX_DEBUG_INFO: u64 = 16 << 20;
const MAX_LINES: u64 = 1 << 16;

/// What V8 puts in the header's padding.
const V8_MARK: u32 = 0xdead_beef;
/// V8 and LLVM add this to the address of each line, because `perf inject` puts the code after an
/// ELF header.
const INJECTED_HEADER: u64 = 0x40;

pub(super) enum Event {
    Loaded(Record),
    Moved { from: Address, to: Address },
    Malformed,
}

/// The place reached in one file.
#[derive(Default)]
pub(super) struct Reader {
    /// `None` until the header has been read.
    is_v8: Option<bool>,
    /// They come before the code that they are for.
    lines: Option<(u64, Vec<Line>)>,
}

impl Reader {
    /// Reads the whole records among the next `available` bytes, and counts them in `consumed`.
    pub(super) fn read(
        &mut self,
        file: &mut (impl BufRead + Seek),
        available: u64,
        consumed: &mut u64,
        found: &mut dyn FnMut(Event),
    ) -> Result<(), ReadError> {
        if self.is_v8.is_none() {
            if available < HEADER_SIZE as u64 {
                return Ok(());
            }
            *consumed += self.header(file, available)?;
        }
        let mut body = Vec::new();
        while available - *consumed >= PREFIX_SIZE {
            let mut prefix = [0; PREFIX_SIZE as usize];
            file.read_exact(&mut prefix)?;
            let mut fields = Fields::new("a record", &prefix);
            let (kind, size) = (fields.u32()?, u64::from(fields.u32()?));
            if size > available - *consumed {
                break;
            }
            let rest = size.checked_sub(PREFIX_SIZE).ok_or(ReadError::Truncated("a record"))?;
            let wanted = rest.min(match kind {
                CODE_LOAD | CODE_MOVE => MAX_LOAD,
                CODE_DEBUG_INFO => MAX_DEBUG_INFO,
                _ => 0,
            });
            body.resize(wanted as usize, 0);
            file.read_exact(&mut body)?;
            file.seek_relative((rest - wanted) as i64)?;
            *consumed += size;
            let event = self.record(kind, &mut Fields::new("a record", &body));
            event.unwrap_or(Some(Event::Malformed)).map(&mut *found);
        }
        Ok(())
    }

    fn header(&mut self, file: &mut (impl BufRead + Seek), length: u64) -> Result<u64, ReadError> {
        let mut header = [0; HEADER_SIZE];
        file.read_exact(&mut header)?;
        let mut fields = Fields::new("the header", &header);
        let (magic, _version, size) = (fields.u32()?, fields.u32()?, u64::from(fields.u32()?));
        if magic != MAGIC || !(HEADER_SIZE as u64..=length).contains(&size) {
            return Err(ReadError::Not("a little-endian jitdump file"));
        }
        let (_machine, padding) = (fields.u32()?, fields.u32()?);
        file.seek_relative(size as i64 - HEADER_SIZE as i64)?;
        self.is_v8 = Some(padding == V8_MARK);
        Ok(size)
    }

    fn record(&mut self, kind: u32, body: &mut Fields) -> Result<Option<Event>, ReadError> {
        match kind {
            CODE_LOAD => {
                let (_thread, _vma) = (body.u64()?, body.u64()?);
                let (start, size, _index) = (body.u64()?, body.u64()?, body.u64()?);
                let record = Record::new(body.c_string()?, start, size);
                let lines = self.lines.take_if(|(code, _)| *code == start).unwrap_or_default().1;
                let mut record = record.map(|record| Record { lines, ..record });
                record.iter_mut().filter(|_| self.is_v8 == Some(true)).for_each(mend_v8_paths);
                Ok(record.map(Event::Loaded))
            }
            CODE_MOVE => {
                let (_thread, _vma) = (body.u64()?, body.u64()?);
                Ok(Some(Event::Moved { from: Address(body.u64()?), to: Address(body.u64()?) }))
            }
            CODE_DEBUG_INFO => {
                let start = body.u64()?;
                self.lines = Some((start, self.read_lines(start, body)?));
                Ok(None)
            }
            _ => Ok(None),
        }
    }

    fn read_lines(&self, start: u64, body: &mut Fields) -> Result<Vec<Line>, ReadError> {
        let (mut lines, mut file): (_, Arc<Path>) = (Vec::new(), Arc::from(Path::new("")));
        for _ in 0..body.u64()?.min(MAX_LINES) {
            let (address, number, _discriminator) = (body.u64()?, body.u32()?, body.u32()?);
            match body.c_string()? {
                // The same file as before.
                b"\xff" => {}
                name => file = Path::new(OsStr::from_bytes(name)).into(),
            }
            if number > 0 && !file.as_os_str().is_empty() {
                lines.push(Line {
                    offset: address.wrapping_sub(start),
                    file: Arc::clone(&file),
                    number,
                });
            }
        }
        lines.sort_by_key(|line| line.offset);
        // LLVM leaves no mark, but its first line is always that of the first instruction.
        if self.is_v8 == Some(true) || lines.first().is_some_and(|it| it.offset == INJECTED_HEADER)
        {
            lines
                .iter_mut()
                .for_each(|line| line.offset = line.offset.wrapping_sub(INJECTED_HEADER));
        }
        Ok(lines)
    }
}

/// node 20 writes a few stray bytes in place of each path. The name has the function's own script,
/// as in `JS:*add /src/a.js:4:16`.
fn mend_v8_paths(record: &mut Record) {
    let is_path = |path: &str| path.contains(['/', '.', ':']) && !path.contains(char::is_control);
    let script = record.name.rsplitn(3, ':').nth(2).and_then(|it| it.split_once(' '));
    let script: Option<Arc<Path>> = script.map(|(_, path)| Path::new(path).into());
    record.lines.retain_mut(|line| {
        line.file.to_str().is_some_and(is_path) || script.clone().map(|it| line.file = it).is_some()
    });
}
