//! The files that engines write for Linux perf, as a source of symbols.
//!
//! node, the JVM, CPython and .NET tell debuggers nothing, but will list their functions in
//! `/tmp/perf-PID.map` or in a jitdump file. Each record becomes a [`DebugObject`] with a name,
//! lines if there are any, and unwind rules that are read from its code.
//!
//! No record says that its code has gone. One that lies where a loaded file is has been outlived,
//! unless it is one of V8's builtins, which are part of V8's own file.
//!
//! A JVM's code cache, the frames registered with libgcc and bare code need no file, but have no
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
mod sources;
mod stripped;
mod table;
mod tail;
mod unwind;
mod v8;

use std::ops::Range;
use std::{fs, io};

use jitscope_debug_object::ranges::RangeMap;
use jitscope_debug_object::{Address, DebugObject};

pub use self::names::typeable_names;
pub(crate) use self::record::Record;
use self::sources::Look;
pub(crate) use self::sources::Sources;
pub use self::table::RecordId;
use super::image::Kind;
use super::origin::Origin;
use crate::process::{Pid, Process, Program, procfs};

/// Follows the perf files of a live process for a debugger. Make a new one after an exec.
pub struct PerfFiles {
    process: Process,
    sources: Sources,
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
        Ok(Self { sources: Sources::of(&process)?, process, sizes: Vec::new() })
    }

    /// Whether the process had any, or a JVM, at the last look.
    pub fn exist(&self) -> bool {
        self.sources.paths().next().is_some() || self.sources.jvm.exist()
    }

    /// It costs a few system calls if no file has grown and no memory has been mapped.
    pub fn changes(&mut self) -> Changes {
        let Self { process, sources, sizes } = self;
        // Of these numbers, the whole size and that of the data change only with the mappings.
        let now = fs::read(procfs::path(process.live_thread(), "statm")).unwrap_or_default();
        let now: Vec<_> = now.split(|&byte| byte == b' ').step_by(5).map(Vec::from).collect();
        let has_new_mappings = now != *sizes;
        if has_new_mappings {
            *sizes = now;
            sources.follow_mappings(process, process.mappings().unwrap_or_default());
        }
        // A debugger stops in the dynamic linker, between a library's mapping and its listing.
        sources.loaded = None;
        let had_files = sources.paths().next().is_some();
        let Look { mut recorded, compiled, mut registered, found, removed, warnings } = sources
            .look(process, has_new_mappings, |it, is_in_file| {
                for_debugger(it, process, is_in_file)
            });
        recorded.extend(compiled);
        if !had_files && sources.paths().next().is_some() {
            recorded.extend(stripped::rules_for_program(process).map(|it| (RecordId::next(), it)));
        }
        registered.extend(found);
        Changes { added: recorded, nameless: registered, removed, warnings }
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
        read_with(program, wanted, |record, is_in_file| for_debugger(record, program, is_in_file));
    if let Some(group) = reading.groups.iter_mut().find(|group| group.kind == Kind::Perf) {
        group.objects.extend(stripped::rules_for_program(program));
    }
    reading
}

fn read_with(
    program: &dyn Program,
    wanted: impl Fn(&Range<Address>) -> bool,
    describe: impl Fn(&Record, bool) -> Option<DebugObject>,
) -> Reading {
    let Ok(mut sources) = Sources::of(program) else { return Reading::default() };
    sources.follow_mappings(program, program.mappings().unwrap_or_default());
    let look = sources.look(program, true, |it, is_in_file| {
        wanted(&it.code).then(|| describe(it, is_in_file))?
    });

    let paths = sources.paths().map(|path| path.display().to_string()).collect();
    let sources = [
        Some((Kind::Perf, Origin::Perf { files: paths }, look.recorded)),
        sources.jvm.origin().map(|origin| (Kind::Jvm, origin, look.compiled)),
        Some((Kind::Unwind, sources.frames.origin(), look.registered)),
        sources.bare.origin().map(|origin| (Kind::Unwind, origin, look.found)),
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
    Reading { groups, warnings: look.warnings }
}

fn for_debugger(record: &Record, program: &dyn Program, is_in_file: bool) -> Option<DebugObject> {
    let object = record.describe_for_debugger(program)?;
    Some(if is_in_file { object.only_unwind_rules() } else { object })
}

/// Reads `bytes` in both formats, for a program whose memory they also are.
#[cfg(feature = "fuzzing")]
pub(crate) fn fuzz(bytes: &[u8]) {
    use self::table::{FileKind, Table};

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
