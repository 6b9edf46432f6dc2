//! The jitdump file: a header, then records that each give their kind and size.
//!
//! The format is in Linux's `tools/perf/Documentation/jitdump-specification.txt`. The crate
//! `linux-perf-data` reads it too, but trusts its sizes and counts, and so aborts on a damaged file.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{BufRead, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use jitscope_debug_object::Address;
use jitscope_debug_object::cursor::Cursor;
use jitscope_gpu::input::ReadError;

use super::record::{Line, Record};
use super::v8;
use crate::process::Pid;

const MAGIC: u32 = 0x4a69_5444;
const HEADER_SIZE: usize = 40;
const PREFIX_SIZE: u64 = 16;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const CODE_DEBUG_INFO: u32 = 2;

/// How much is read of a record. What follows a function's name is its code, which is not needed.
const MAX_LOAD: u64 = 64 << 10;
const MAX_DEBUG_INFO: u64 = 16 << 20;
/// How much may be held of lines whose code has yet to come.
const MAX_PENDING: usize = 64 << 20;
const MAX_LINES: u64 = 1 << 16;
/// An address, two numbers and an empty path.
const SHORTEST_LINE: u64 = 17;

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

/// A record of lines. It comes before its code, whose name says how to read its rows.
struct Lines {
    count: u64,
    rows: Vec<u8>,
}

/// Lines by the start of their code. LLVM's JITLink writes a whole module's before any of its code.
#[derive(Default)]
struct Pending {
    lines: HashMap<u64, Lines>,
    size: usize,
}

impl Pending {
    fn insert(&mut self, start: u64, lines: Lines) {
        self.remove(start);
        if self.size > MAX_PENDING {
            *self = Self::default();
        }
        self.size += size_of::<Lines>() + lines.rows.len();
        self.lines.insert(start, lines);
    }

    fn remove(&mut self, start: u64) -> Option<Lines> {
        let lines = self.lines.remove(&start)?;
        self.size -= size_of::<Lines>() + lines.rows.len();
        Some(lines)
    }
}

/// Whether `path` is a jitdump of the process. JavaScriptCore puts a thread's id in the name too.
pub(super) fn is_named_for(path: &Path, pid: Pid) -> bool {
    let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
    let ids = name.strip_prefix("jit-").and_then(|rest| rest.strip_suffix(".dump"));
    ids.is_some_and(|ids| ids.split('-').any(|id| id.parse() == Ok(pid.0)))
}

/// The place reached in one file.
#[derive(Default)]
pub(super) struct Reader {
    /// `None` until the header has been read.
    is_v8: Option<bool>,
    pending: Pending,
    /// Whether this V8 has shown that it writes paths properly.
    has_sound_paths: bool,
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
            let mut fields = Cursor::new("a record", &prefix);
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
            let event = self.record(kind, &mut Cursor::new("a record", &body));
            event.unwrap_or(Some(Event::Malformed)).map(&mut *found);
        }
        Ok(())
    }

    fn header(&mut self, file: &mut (impl BufRead + Seek), length: u64) -> Result<u64, ReadError> {
        let mut header = [0; HEADER_SIZE];
        file.read_exact(&mut header)?;
        let mut fields = Cursor::new("the header", &header);
        let (magic, _version, size) = (fields.u32()?, fields.u32()?, u64::from(fields.u32()?));
        if magic != MAGIC || !(HEADER_SIZE as u64..=length).contains(&size) {
            return Err(ReadError::Not("a little-endian jitdump file"));
        }
        let (_machine, padding) = (fields.u32()?, fields.u32()?);
        file.seek_relative(size as i64 - HEADER_SIZE as i64)?;
        self.is_v8 = Some(padding == V8_MARK);
        Ok(size)
    }

    fn record(&mut self, kind: u32, body: &mut Cursor) -> Result<Option<Event>, ReadError> {
        match kind {
            CODE_LOAD => {
                let (_thread, _vma) = (body.u64()?, body.u64()?);
                let (start, size, _index) = (body.u64()?, body.u64()?, body.u64()?);
                let record = Record::new(body.c_string()?, start, size);
                let lines = self.pending.remove(start);
                let Some(mut record) = record else { return Ok(None) };
                if let Some(lines) = lines {
                    // Damaged lines do not cost the function its name.
                    record.lines = self.read_lines(&record, &lines).unwrap_or_default();
                }
                Ok(Some(Event::Loaded(record)))
            }
            CODE_MOVE => {
                let (_thread, _vma) = (body.u64()?, body.u64()?);
                Ok(Some(Event::Moved { from: Address(body.u64()?), to: Address(body.u64()?) }))
            }
            CODE_DEBUG_INFO => {
                let (start, count) = (body.u64()?, body.u64()?.min(MAX_LINES));
                if count * SHORTEST_LINE > body.rest().len() as u64 {
                    return Err(ReadError::Truncated("a record"));
                }
                self.pending.insert(start, Lines { count, rows: body.rest().to_vec() });
                Ok(None)
            }
            _ => Ok(None),
        }
    }

    fn read_lines(&mut self, record: &Record, lines: &Lines) -> Result<Vec<Line>, ReadError> {
        let (start, count) = (record.code.start.0, lines.count);
        let mut body = Cursor::new("a record", &lines.rows);
        let mut script = None;
        if self.is_v8 == Some(true) {
            if !v8::is_optimised(&record.name) {
                script = v8::script(&record.name, count, body.rest().len() as u64);
            } else if !self.has_sound_paths {
                return Ok(Vec::new());
            }
        }
        let mut file: Arc<Path> = Path::new(script.unwrap_or_default()).into();
        let mut lines = Vec::new();
        for _ in 0..count {
            let (address, number, _discriminator) = (body.u64()?, body.u32()?, body.u32()?);
            if let Some(script) = script {
                self.has_sound_paths =
                    body.take(script.len() as u64 + 1)?.starts_with(script.as_bytes());
            } else {
                match body.c_string()? {
                    // The same file as before.
                    b"\xff" => {}
                    name => file = Path::new(OsStr::from_bytes(name)).into(),
                }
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
