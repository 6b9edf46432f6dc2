//! The files that engines write for Linux perf, as a source of symbols.
//!
//! node, the JVM, CPython and .NET tell debuggers nothing, but will list their functions in
//! `/tmp/perf-PID.map` or in a jitdump file. Each record becomes a [`DebugObject`] with a name,
//! lines if there are any, and unwind rules that are read from its code.
//!
//! No record says that its code has gone. One that lies where a loaded file is has been outlived,
//! unless it is one of V8's builtins, which are part of V8's own file.

mod describe;
mod files;
mod fork;
mod frames;
mod jitdump;
mod map;
mod names;
mod record;
mod table;
mod tail;
mod v8;

use std::ops::Range;
use std::path::PathBuf;
use std::{fs, io};

use jitscope_debug_object::{Address, DebugObject};

use self::files::Files;
pub use self::names::typeable_names;
use self::record::Record;
pub use self::table::RecordId;
use self::table::Table;
use crate::process::{Pid, Process, Program, loaded, procfs, r_debug};

/// Follows the perf files of a live process for a debugger. Make a new one after an exec.
pub struct PerfFiles {
    process: Process,
    files: Files,
    /// The sizes of the address space when its mappings were last searched for a jitdump.
    sizes: Vec<Vec<u8>>,
}

/// What has happened since the last look. Apply `removed` first; then no two records overlap.
#[derive(Debug, Default)]
pub struct Changes {
    /// An object has one region, or none if its code lies in a loaded file, as V8's builtins do.
    /// It then brings only unwind rules, because debuggers allow an address only one section.
    pub added: Vec<(RecordId, DebugObject)>,
    pub removed: Vec<RecordId>,
    pub warnings: Vec<String>,
}

impl PerfFiles {
    pub fn of(pid: Pid) -> io::Result<Self> {
        Self::following(Process::open(pid)?)
    }

    pub fn following(process: Process) -> io::Result<Self> {
        Ok(Self { files: Files::of(&process)?, process, sizes: Vec::new() })
    }

    /// Whether the process had any at the last look.
    pub fn exist(&self) -> bool {
        !self.files.paths.is_empty()
    }

    /// It costs a few system calls if no file has grown and no memory has been mapped.
    pub fn changes(&mut self) -> Changes {
        let Self { process, files, sizes } = self;
        // Of these numbers, the whole size and that of the data change only with the mappings.
        let now = fs::read(procfs::path(process.live_thread(), "statm")).unwrap_or_default();
        let now: Vec<_> = now.split(|&byte| byte == b' ').step_by(5).map(Vec::from).collect();
        let has_new_mappings = now != *sizes;
        if has_new_mappings {
            *sizes = now;
            files.find_dumps(process, &process.mappings().unwrap_or_default());
        }
        files.catch_up(process);
        let loaded = match has_new_mappings || files.table.has_news() {
            true => drop_outlived(&mut files.table, process),
            false => Vec::new(),
        };
        let (added, removed) = files.table.report(|record| for_debugger(record, process, &loaded));
        Changes { added, removed, warnings: std::mem::take(&mut files.warnings) }
    }
}

/// What a program's perf files say now.
#[derive(Default)]
pub(crate) struct Reading {
    pub(crate) objects: Vec<DebugObject>,
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) warnings: Vec<String>,
}

/// Reads the records whose code is `wanted`, each with its name.
pub(crate) fn read(program: &dyn Program, wanted: impl Fn(&Range<Address>) -> bool) -> Reading {
    read_with(program, |record, _| wanted(&record.code).then(|| record.describe(program))?)
}

/// As [`read`], in the form that [`Changes::added`] has.
pub(crate) fn read_for_debugger(
    program: &dyn Program,
    wanted: impl Fn(&Range<Address>) -> bool,
) -> Reading {
    read_with(program, |record, loaded| {
        wanted(&record.code).then(|| for_debugger(record, program, loaded))?
    })
}

fn read_with(
    program: &dyn Program,
    describe: impl Fn(&Record, &[Range<Address>]) -> Option<DebugObject>,
) -> Reading {
    let Ok(mut files) = Files::of(program) else { return Reading::default() };
    files.find_dumps(program, &program.mappings().unwrap_or_default());
    files.catch_up(program);
    let loaded = drop_outlived(&mut files.table, program);
    let (added, _) = files.table.report(|record| describe(record, &loaded));
    let objects = added.into_iter().map(|(_, object)| object).collect();
    Reading { objects, paths: files.paths.into_iter().collect(), warnings: files.warnings }
}

fn for_debugger(
    record: &Record,
    program: &dyn Program,
    loaded: &[Range<Address>],
) -> Option<DebugObject> {
    let object = record.describe_for_debugger(program)?;
    let is_in_file = loaded.iter().any(|file| file.contains(&record.code.start));
    Some(if is_in_file { object.only_unwind_rules() } else { object })
}

/// Returns where the loaded files are, unless there is no record to care.
fn drop_outlived(table: &mut Table, program: &dyn Program) -> Vec<Range<Address>> {
    let mut loaded = if table.is_empty() { Vec::new() } else { loaded::contents(program) };
    r_debug::retain_linked(program, &mut loaded);
    loaded.iter().for_each(|file| table.retain_in(file, Record::is_builtin));
    loaded
}

/// Reads `bytes` in both formats, for a program whose memory they also are.
#[cfg(feature = "fuzzing")]
pub(crate) fn fuzz(bytes: &[u8]) {
    use self::table::FileKind;

    frames::fuzz(bytes);
    let (mut table, length) = (Table::default(), bytes.len() as u64);
    let consumed = map::read(&mut &*bytes, &mut |record| {
        record.into_iter().for_each(|record| table.insert(record, FileKind::Map));
    });
    assert!(consumed.is_ok_and(|consumed| consumed <= length));
    let found = &mut |event| match event {
        jitdump::Event::Loaded(record) => table.insert(record, FileKind::Jitdump),
        jitdump::Event::Moved { from, to } => table.relocate(from, to),
        jitdump::Event::Malformed => {}
    };
    let _ = jitdump::Reader::default().read(&mut io::Cursor::new(bytes), length, &mut 0, found);
    let (added, _) = table.report(|record| record.describe_for_debugger(&bytes));
    let objects: Vec<_> = added.iter().map(|(_, object)| object).collect();
    assert!(!matches!(
        DebugObject::merge(&objects),
        Err(jitscope_debug_object::Error::Overlap(..))
    ));
}
