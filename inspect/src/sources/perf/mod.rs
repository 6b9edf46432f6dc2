//! The files that engines write for Linux perf, as a source of symbols.
//!
//! node, the JVM, CPython and .NET tell debuggers nothing, but will list their functions in
//! `/tmp/perf-PID.map` or in a jitdump file. Each record becomes a [`DebugObject`] with a name,
//! lines if there are any, and unwind rules that are read from its code.
//!
//! No record says that its code has gone. One that lies where a loaded file is has been outlived,
//! unless it is one of V8's builtins, which are part of V8's own file.
//!
//! A JVM's code cache, the frames registered with libgcc and [bare] code need no file, but have no
//! rendezvous either. So they are read at the same moments.

mod bare;
mod describe;
mod files;
mod fork;
mod in_memory;
mod jitdump;
mod map;
mod names;
mod record;
mod stripped;
mod table;
mod tail;
mod unwind;
mod v8;

use std::ops::Range;
use std::{fs, io};

use jitscope_debug_object::ranges::RangeMap;
use jitscope_debug_object::{Address, DebugObject};

use self::files::Files;
use self::in_memory::{BareRecords, FrameRecords, JvmRecords};
pub use self::names::typeable_names;
use self::record::Record;
pub use self::table::RecordId;
use self::table::Table;
use super::image::Kind;
use super::origin::Origin;
use crate::process::{Pid, Process, Program, loaded, procfs, r_debug};

/// Follows the perf files of a live process for a debugger. Make a new one after an exec.
pub struct PerfFiles {
    process: Process,
    files: Files,
    jvm: JvmRecords,
    frames: FrameRecords,
    bare: BareRecords,
    /// The sizes of the address space when its mappings were last searched for a jitdump.
    sizes: Vec<Vec<u8>>,
}

/// What has happened since the last look. Apply `removed` first; then no two records overlap.
#[derive(Debug, Default)]
pub struct Changes {
    /// An object has one region, or none if its code lies in a loaded file, as V8's builtins do.
    /// It then brings only unwind rules, because debuggers allow an address only one section.
    pub added: Vec<(RecordId, DebugObject)>,
    /// Functions of which only the unwind rules are known. Each must give way to any other
    /// description of its code, earlier or later.
    pub nameless: Vec<(RecordId, DebugObject)>,
    pub removed: Vec<RecordId>,
    pub warnings: Vec<String>,
}

impl PerfFiles {
    pub fn of(pid: Pid) -> io::Result<Self> {
        Self::following(Process::open(pid)?)
    }

    pub fn following(process: Process) -> io::Result<Self> {
        let (jvm, frames, bare, sizes) = Default::default();
        Ok(Self { files: Files::of(&process)?, process, jvm, frames, bare, sizes })
    }

    /// Whether the process had any, or a JVM, at the last look.
    pub fn exist(&self) -> bool {
        !self.files.paths.is_empty() || self.jvm.exist()
    }

    /// It costs a few system calls if no file has grown and no memory has been mapped.
    pub fn changes(&mut self) -> Changes {
        let Self { process, files, jvm, frames, bare, sizes } = self;
        // Of these numbers, the whole size and that of the data change only with the mappings.
        let now = fs::read(procfs::path(process.live_thread(), "statm")).unwrap_or_default();
        let now: Vec<_> = now.split(|&byte| byte == b' ').step_by(5).map(Vec::from).collect();
        let has_new_mappings = now != *sizes;
        if has_new_mappings {
            *sizes = now;
            let mappings = process.mappings().unwrap_or_default();
            files.find_dumps(process, &mappings);
            jvm.follow_mappings(process, &mappings);
            bare.follow_mappings(&mappings);
            frames.follow_mappings(process, mappings);
        }
        let had_files = !files.paths.is_empty();
        files.catch_up(process);
        let own_rules =
            (!had_files && !files.paths.is_empty()).then(|| stripped::rules_for_program(process));
        let (compiled, freed) =
            jvm.report(process, &mut files.table, &mut files.warnings, |record| {
                record.describe_for_debugger(process)
            });
        let (mut nameless, deregistered) = frames.report(process);
        let (found, unmapped) = bare.report(process);
        nameless.extend(found);
        let loaded = match has_new_mappings || files.table.has_news() {
            true => drop_outlived(&mut files.table, process),
            false => Vec::new(),
        };
        let (mut added, mut removed) =
            files.table.report(|record| for_debugger(record, process, &loaded));
        added.extend(
            compiled.into_iter().chain(own_rules.flatten().map(|it| (RecordId::next(), it))),
        );
        removed.extend(freed.into_iter().chain(deregistered).chain(unmapped));
        Changes { added, nameless, removed, warnings: std::mem::take(&mut files.warnings) }
    }
}

/// What a program's perf files say now.
#[derive(Default)]
pub(crate) struct Reading {
    /// None is empty, and no two objects overlap.
    pub(crate) groups: Vec<Group>,
    pub(crate) warnings: Vec<String>,
}

/// The functions from one source.
pub(crate) struct Group {
    pub(crate) kind: Kind,
    pub(crate) origin: Origin,
    pub(crate) objects: Vec<DebugObject>,
}

/// Reads the records whose code is `wanted`, each with its name.
pub(crate) fn read(program: &dyn Program, wanted: impl Fn(&Range<Address>) -> bool) -> Reading {
    read_with(program, wanted, |record, _| record.describe(program))
}

/// As [`read`], in the form that [`Changes::added`] has.
pub(crate) fn read_for_debugger(
    program: &dyn Program,
    wanted: impl Fn(&Range<Address>) -> bool,
) -> Reading {
    let mut reading =
        read_with(program, wanted, |record, loaded| for_debugger(record, program, loaded));
    if let Some(group) = reading.groups.iter_mut().find(|group| group.kind == Kind::Perf) {
        group.objects.extend(stripped::rules_for_program(program));
    }
    reading
}

fn read_with(
    program: &dyn Program,
    wanted: impl Fn(&Range<Address>) -> bool,
    describe: impl Fn(&Record, &[Range<Address>]) -> Option<DebugObject>,
) -> Reading {
    let Ok(mut files) = Files::of(program) else { return Reading::default() };
    let (mut jvm, mut frames) = (JvmRecords::default(), FrameRecords::default());
    let mut bare = BareRecords::default();
    let mappings = program.mappings().unwrap_or_default();
    files.find_dumps(program, &mappings);
    jvm.follow_mappings(program, &mappings);
    bare.follow_mappings(&mappings);
    frames.follow_mappings(program, mappings);

    files.catch_up(program);
    let (compiled, _) =
        jvm.report(program, &mut files.table, &mut files.warnings, |record| describe(record, &[]));
    let (nameless, _) = frames.report(program);
    let loaded = drop_outlived(&mut files.table, program);
    let (recorded, _) = files.table.report(|it| wanted(&it.code).then(|| describe(it, &loaded))?);

    let paths = files.paths.iter().map(|path| path.display().to_string()).collect();
    let sources = [
        Some((Kind::Perf, Origin::Perf { files: paths }, recorded)),
        jvm.origin().map(|origin| (Kind::Jvm, origin, compiled)),
        Some((Kind::Unwind, frames.origin(), nameless)),
        bare.origin().map(|origin| (Kind::Unwind, origin, bare.report(program).0)),
    ];
    let mut taken = RangeMap::new();
    let mut claim = |object: &DebugObject| {
        let Some(code) = object.regions().first().map(|it| &it.range) else { return true };
        let is_free = wanted(code) && taken.is_vacant(code);
        if is_free {
            taken.insert(code.clone(), ());
        }
        is_free
    };
    let groups = sources.into_iter().flatten().map(|(kind, origin, added)| {
        let objects = added.into_iter().map(|(_, object)| object).filter(&mut claim).collect();
        Group { kind, origin, objects }
    });
    let groups = groups.filter(|group| !group.objects.is_empty()).collect();
    Reading { groups, warnings: files.warnings }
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

    unwind::fuzz(bytes);
    bare::fuzz(bytes);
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
