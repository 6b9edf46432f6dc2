//! The records that perf's events write; see perf_event_open(2).

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use jitscope_debug_object::Machine;
use jitscope_debug_object::cursor::Cursor;
use jitscope_debug_target::{Address, Pid, ThreadId, Tid};
use jitscope_inspect::ReadError;
use jitscope_inspect::stacks::{Registers, StackCopy};
use perf_event_open_sys::bindings as perf;

/// Nanoseconds on the monotonic clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(pub(crate) u64);

impl Time {
    pub(crate) fn now() -> Self {
        let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
        Self(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
    }
}

pub(crate) struct Record {
    pub(crate) time: Time,
    pub(crate) thread: ThreadId,
    pub(crate) event: Event,
}

pub(crate) enum Event {
    /// `None` for a 32-bit program, and for a thread that has left its program for good.
    Sampled(Option<Box<Sample>>),
    /// The engine has passed a rendezvous, or has written to a perf file.
    CodeChanged,
    Mapped { range: Range<Address>, offset: u64, path: PathBuf },
    Named { name: String, is_exec: bool },
    Started { parent: ThreadId },
    Ended,
    Lost(u64),
}

pub(crate) struct Sample {
    pub(crate) registers: Registers,
    pub(crate) stack: StackCopy,
}

type Fields<'a> = Cursor<'a, &'static str>;

const HEADER_SIZE: u64 = 8;

/// The ids and the time with which every record but a sample ends.
const TRAILER_SIZE: usize = 16;

/// Those of other kinds are passed over.
pub(crate) fn parse_all(bytes: &[u8]) -> impl Iterator<Item = Record> {
    let mut rest = Cursor::new("a record", bytes);
    let mut next = move || {
        let (kind, flags, size) = (rest.u32()?, rest.u16()?, u64::from(rest.u16()?));
        let body = rest.take(size.saturating_sub(HEADER_SIZE))?;
        parse(kind, flags.into(), body)
    };
    std::iter::from_fn(move || next().ok()).flatten()
}

fn parse(kind: u32, flags: u32, body: &[u8]) -> Result<Option<Record>, ReadError> {
    let fields = &mut Cursor::new("a record", body);
    if kind == perf::PERF_RECORD_SAMPLE {
        let (thread, time) = (thread(fields)?, Time(fields.u64()?));
        let event = if fields.is_empty() { Event::CodeChanged } else { Event::Sampled(sample(fields)?) };
        return Ok(Some(Record { time, thread, event }));
    }
    let trailer = &mut Cursor::new("a record", &body[body.len().saturating_sub(TRAILER_SIZE)..]);
    let (writer, time) = (thread(trailer)?, Time(trailer.u64()?));
    let (thread, event) = match kind {
        perf::PERF_RECORD_MMAP => {
            let (thread, start, length) = (thread(fields)?, Address(fields.u64()?), fields.u64()?);
            let (offset, path) = (fields.u64()?, OsStr::from_bytes(fields.c_string()?).into());
            (thread, Event::Mapped { range: start..start + length, offset, path })
        }
        perf::PERF_RECORD_COMM => {
            let (thread, name) = (thread(fields)?, String::from_utf8_lossy(fields.c_string()?).into());
            (thread, Event::Named { name, is_exec: flags & perf::PERF_RECORD_MISC_COMM_EXEC != 0 })
        }
        perf::PERF_RECORD_FORK => {
            let (pid, _parent, tid) = (Pid(id(fields)?), id(fields)?, Tid(id(fields)?));
            (ThreadId { pid, tid }, Event::Started { parent: writer })
        }
        perf::PERF_RECORD_EXIT => (writer, Event::Ended),
        perf::PERF_RECORD_LOST => {
            let (_event, count) = (fields.u64()?, fields.u64()?);
            (writer, Event::Lost(count))
        }
        _ => return Ok(None),
    };
    Ok(Some(Record { time, thread, event }))
}

fn id(fields: &mut Fields) -> Result<i32, ReadError> {
    Ok(fields.u32()?.cast_signed())
}

fn thread(fields: &mut Fields) -> Result<ThreadId, ReadError> {
    Ok(ThreadId { pid: Pid(id(fields)?), tid: Tid(id(fields)?) })
}

fn sample(fields: &mut Fields) -> Result<Option<Box<Sample>>, ReadError> {
    if fields.u64()? != u64::from(perf::PERF_SAMPLE_REGS_ABI_64) {
        return Ok(None);
    }
    let count = u64::from(Registers::sampled(Machine::HOST)?.count_ones());
    let registers = Registers::from_sample(Machine::HOST, fields.take(8 * count)?)?;
    // The record has room for the longest copy, and then says how much of it is in use.
    let room = fields.u64()?;
    let bytes = fields.take(room)?;
    let used = if room == 0 { 0 } else { fields.u64()?.min(room) as usize };
    let stack = StackCopy { start: registers.sp().unwrap_or_default(), bytes: bytes[..used].into() };
    Ok(Some(Sample { registers, stack }.into()))
}
