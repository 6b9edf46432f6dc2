//! The sources that are in the program's memory, but go to debuggers the same way as perf files.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use jitscope_debug_object::described::{Function, Unwind};
use jitscope_debug_object::{Address, DebugObject, Machine};

use super::record::{Line, Record};
use super::table::{FileKind, RecordId, Table};
use crate::process::{FileMapping, Program};
use crate::sources::frames::RegisteredFrames;
use crate::sources::hotspot::{self, Jvm};
use crate::sources::origin::Origin;

/// The objects that have come since the last look, and those that have gone.
type Report = (Vec<(RecordId, DebugObject)>, Vec<RecordId>);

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
    pub(super) fn report(
        &mut self,
        program: &dyn Program,
        files: &mut Table,
        warnings: &mut Vec<String>,
    ) -> Report {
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
        self.table.report(|record| record.describe(program))
    }
}

fn record(hotspot::Function { name, code, lines }: hotspot::Function) -> Option<Record> {
    let mut record = Record::new(&name, code.start.0, code.end.0 - code.start.0)?;
    if let Some((file, rows)) = lines {
        let file: Arc<Path> = Path::new(&file).into();
        let line = |row: hotspot::Row| Line { offset: row.offset, file: file.clone(), number: row.line };
        record.lines = rows.into_iter().map(line).collect();
    }
    Some(record)
}

/// The functions that have been registered with libgcc.
#[derive(Default)]
pub(super) struct FrameRecords {
    frames: RegisteredFrames,
    /// By their section.
    reported: HashMap<Address, Vec<RecordId>>,
}

impl FrameRecords {
    pub(super) fn follow_mappings(&mut self, program: &dyn Program, mappings: Vec<FileMapping>) {
        self.frames.follow_mappings(program, mappings);
    }

    pub(super) fn origin(&self) -> Origin {
        let files = self.frames.unwinders().into_iter().map(|file| file.display().to_string());
        Origin::Libgcc { files: files.collect() }
    }

    /// The objects may overlap each other, or any other code.
    pub(super) fn report(&mut self, program: &dyn Program) -> Report {
        let changes = self.frames.changes(program);
        let removed = changes.removed.iter().filter_map(|section| self.reported.remove(section));
        let (mut added, removed) = (Vec::new(), removed.flatten().collect());
        for (section, functions) in changes.added {
            for object in functions.into_iter().filter_map(|it| describe(program.machine(), it)) {
                let id = RecordId::next();
                self.reported.entry(section).or_default().push(id);
                added.push((id, object));
            }
        }
        (added, removed)
    }
}

/// It is named as a record with no name is, since lldb looks for rules only where it has a symbol.
fn describe(machine: Machine, (code, rules): (Range<Address>, Unwind)) -> Option<DebugObject> {
    let record = Record::new(b"", code.start.0, code.end.0 - code.start.0)?;
    let mut function = Function::new(&record.name, code.start, record.size() as usize);
    function.machine(machine).unwind(rules).to_debug_object().ok()
}
