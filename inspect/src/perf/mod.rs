//! The files that engines write for Linux perf, as a source of symbols.
//!
//! node, the JVM, CPython and .NET tell debuggers nothing, but will list their functions in
//! `/tmp/perf-PID.map` or in a jitdump file. Each record becomes a [`DebugObject`] with a name,
//! lines if there are any, and unwind rules that follow the frame pointer.

mod files;
mod jitdump;
mod map;
mod record;
mod table;
mod tail;

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use jitscope_debug_object::DebugObject;

use self::files::Files;
use self::record::Record;
pub use self::table::RecordId;
use crate::ids::{Address, Pid};
use crate::loaded;
use crate::memory::{FileMapping, Program};
use crate::process::Process;
use crate::procfs;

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
        let process = Process::open(pid)?;
        Ok(Self { files: Files::new(process.identity()?.pid), process, sizes: Vec::new() })
    }

    /// It costs a few system calls if no file has grown and no memory has been mapped.
    pub fn changes(&mut self) -> Changes {
        let Self { process, files, sizes } = self;
        // Of these numbers, the whole size and that of the data change only with the mappings.
        let now = fs::read(procfs::path(process.live_thread(), "statm")).unwrap_or_default();
        let now: Vec<_> = now.split(|&byte| byte == b' ').step_by(5).map(Vec::from).collect();
        if now != *sizes {
            *sizes = now;
            files.find_dumps(process, &process.mappings().unwrap_or_default());
        }
        files.catch_up(process);
        let mut loaded = None;
        let (added, removed) = files.table.report(|record| {
            for_debugger(record, process, loaded.get_or_insert_with(|| loaded_files(process)))
        });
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
    read_with(program, |record| wanted(&record.code).then(|| record.describe(program))?)
}

/// The same, in the form that [`Changes::added`] has.
pub(crate) fn read_for_debugger(
    program: &dyn Program,
    wanted: impl Fn(&Range<Address>) -> bool,
) -> Reading {
    let loaded = loaded_files(program);
    read_with(program, |record| {
        wanted(&record.code).then(|| for_debugger(record, program, &loaded))?
    })
}

fn read_with(program: &dyn Program, describe: impl Fn(&Record) -> Option<DebugObject>) -> Reading {
    let Ok(identity) = program.identity() else { return Reading::default() };
    let mut files = Files::new(identity.pid);
    files.find_dumps(program, &program.mappings().unwrap_or_default());
    files.catch_up(program);
    let objects = files.table.report(describe).0.into_iter().map(|(_, object)| object).collect();
    Reading { objects, paths: files.paths.into_iter().collect(), warnings: files.warnings }
}

fn for_debugger(
    record: &Record,
    program: &dyn Program,
    loaded: &[FileMapping],
) -> Option<DebugObject> {
    let object = record.describe(program)?;
    let is_in_file = FileMapping::at(loaded, record.code.start).is_some();
    Some(if is_in_file { object.only_unwind_rules() } else { object })
}

/// The mappings of the files that debuggers take symbols from.
fn loaded_files(program: &dyn Program) -> Vec<FileMapping> {
    let all = program.mappings().unwrap_or_default();
    let starts = all.iter().filter(|mapping| loaded::starts_an_elf_file(program, mapping));
    let paths: HashSet<&Path> = starts.map(|mapping| &*mapping.path).collect();
    all.iter().filter(|mapping| paths.contains(&*mapping.path)).cloned().collect()
}

/// Reads `bytes` in both formats, for a program whose memory they also are.
#[cfg(feature = "fuzzing")]
pub(crate) fn fuzz(bytes: &[u8]) {
    use self::table::{Format, Table};

    let (mut table, length) = (Table::default(), bytes.len() as u64);
    let consumed = map::read(&mut &*bytes, &mut |record| {
        record.into_iter().for_each(|record| table.insert(record, Format::Map));
    });
    assert!(consumed.is_ok_and(|consumed| consumed <= length));
    let found = &mut |event| match event {
        jitdump::Event::Loaded(record) => table.insert(record, Format::Jitdump),
        jitdump::Event::Moved { from, to } => table.relocate(from, to),
        jitdump::Event::Malformed => {}
    };
    let _ = jitdump::Reader::default().read(&mut io::Cursor::new(bytes), length, &mut 0, found);
    let (added, _) = table.report(|record| record.describe(&bytes));
    let objects: Vec<_> = added.iter().map(|(_, object)| object).collect();
    assert!(!matches!(
        DebugObject::merge(&objects),
        Err(jitscope_debug_object::Error::Overlap(..))
    ));
}
