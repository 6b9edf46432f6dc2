//! The sources that are in the program's memory, but go to debuggers the same way as perf files.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use jitscope_debug_object::described::{Function, Unwind};
use jitscope_debug_object::ranges::RangeMap;
use jitscope_debug_object::{Address, DebugObject, Machine};

use super::bare::BareCode;
use super::record::{Line, Record};
use super::table::{FileKind, RecordId, Table};
use crate::process::{FileMapping, Program};
use crate::sources::frames::RegisteredFrames;
use crate::sources::hotspot::{self, Jvm};
use crate::sources::origin::Origin;

/// The objects that have come since the last look, and those that have gone.
type Report<T = DebugObject> = (Vec<(RecordId, T)>, Vec<RecordId>);

/// A JVM's code as perf records.
#[derive(Default)]
pub(super) struct JvmRecords {
    jvm: Option<Jvm>,
    table: Table,
}

impl JvmRecords {
    pub(super) fn follow_mappings(&mut self, program: &dyn Program, mappings: &[FileMapping]) {
        if self.jvm.is_none() {
            self.jvm = Jvm::find(program, mappings);
        }
    }

    /// `None` if the program has no JVM.
    pub(super) fn origin(&self) -> Option<Origin> {
        Some(Origin::Hotspot { file: self.jvm.as_ref()?.library.display().to_string() })
    }

    pub(super) fn exist(&self) -> bool {
        self.jvm.is_some()
    }

    /// The code cache is never out of date, so what the `files` say of it is dropped.
    pub(super) fn report<T>(
        &mut self,
        program: &dyn Program,
        files: &mut Table,
        warnings: &mut Vec<String>,
        describe: impl FnMut(&Record) -> Option<T>,
    ) -> Report<T> {
        let Some(jvm) = &mut self.jvm else { return Report::default() };
        match jvm.changes(program) {
            Ok(changes) => {
                changes.removed.iter().for_each(|code| self.table.retain_in(code, |_| false));
                let records = changes.added.into_iter().filter_map(record);
                records.for_each(|record| self.table.insert(record, FileKind::Map));
            }
            Err(error) => warnings.push(format!(
                "{}: {error}; `jcmd PID Compiler.perfmap` will name its code",
                jvm.library.display()
            )),
        }
        jvm.code_cache().iter().for_each(|range| files.retain_in(range, |_| false));
        self.table.report(describe)
    }
}

fn record(function: hotspot::Function) -> Option<Record> {
    let hotspot::Function { name, code, lines, frame_size, unwind } = function;
    let mut record = Record::new(&name, code.start.0, code.end.0 - code.start.0)?;
    if let Some((file, rows)) = lines {
        let file: Arc<Path> = Path::new(&file).into();
        let line =
            |row: hotspot::Row| Line { offset: row.offset, file: file.clone(), number: row.line };
        record.lines = rows.into_iter().map(line).collect();
    }
    Some(Record { frame_size, unwind, ..record })
}

/// The functions that have been registered with libgcc.
#[derive(Default)]
pub(super) struct FrameRecords {
    frames: RegisteredFrames,
    /// The code of each function, and its section.
    live: RangeMap<(RecordId, Address)>,
    /// Where each section's functions start.
    sections: HashMap<Address, Vec<Address>>,
}

impl FrameRecords {
    pub(super) fn follow_mappings(&mut self, program: &dyn Program, mappings: Vec<FileMapping>) {
        self.frames.follow_mappings(program, mappings);
    }

    pub(super) fn origin(&self) -> Origin {
        let files = self.frames.unwinders().into_iter().map(|file| file.display().to_string());
        Origin::Libgcc { files: files.collect() }
    }

    /// A function replaces those that it overlaps, since a section's going may be noticed late.
    pub(super) fn report(&mut self, program: &dyn Program) -> Report {
        let changes = self.frames.changes(program);
        let (mut added, mut removed) = (BTreeMap::new(), Vec::new());
        for section in changes.removed {
            for start in self.sections.remove(&section).unwrap_or_default() {
                if self.live.get(start).is_some_and(|&(_, owner)| owner == section) {
                    removed.extend(self.live.remove(start).map(|(id, _)| id));
                }
            }
        }
        for function in changes.added {
            let Some(object) = describe(program.machine(), &function.code, function.rules) else {
                continue;
            };
            let overlapped = self.live.overlapping(&function.code).map(|(code, _)| code.start);
            for start in Vec::from_iter(overlapped) {
                let id = self.live.remove(start).map(|(id, _)| id);
                removed.extend(id.filter(|id| added.remove(id).is_none()));
            }
            let id = RecordId::next();
            self.sections.entry(function.section).or_default().push(function.code.start);
            self.live.insert(function.code, (id, function.section));
            added.insert(id, object);
        }
        (added.into_iter().collect(), removed)
    }
}

/// The functions that were found by reading code.
#[derive(Default)]
pub(super) struct BareRecords(BareCode);

impl BareRecords {
    pub(super) fn follow_mappings(&mut self, mappings: &[FileMapping]) {
        self.0.follow_mappings(mappings);
    }

    /// `None` if the program has no engine whose code is read.
    pub(super) fn origin(&self) -> Option<Origin> {
        Some(Origin::Code { file: self.0.engine.as_ref()?.display().to_string() })
    }

    pub(super) fn report(&mut self, program: &dyn Program) -> Report {
        let changes = self.0.changes(program);
        let described = |(id, code, rules)| Some((id, describe(program.machine(), &code, rules)?));
        (changes.added.into_iter().filter_map(described).collect(), changes.removed)
    }
}

/// It is named as a record with no name is, since lldb looks for rules only where it has a symbol.
fn describe(machine: Machine, code: &Range<Address>, rules: Unwind) -> Option<DebugObject> {
    let Range { start, end } = *code;
    let record = Record::new(b"", start.0, end.0 - start.0)?;
    let mut described = Function::new(&record.name, start, record.size() as usize);
    described.machine(machine).unwind(rules).to_debug_object().ok()
}
