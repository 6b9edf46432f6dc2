//! The sources of records, read together.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use jitscope_debug_object::{Address, DebugObject};

use super::files::Files;
use super::in_memory::{BareRecords, FrameRecords, JvmRecords};
use super::record::Record;
use super::table::RecordId;
use crate::process::{FileMapping, Program, loaded, r_debug};

pub(crate) struct Sources {
    files: Files,
    pub(super) jvm: JvmRecords,
    pub(super) frames: FrameRecords,
    pub(super) bare: BareRecords,
    /// Where the loaded files are, once a record has needed to know.
    pub(super) loaded: Option<Vec<Range<Address>>>,
}

/// What each source has gained and lost since the last look. Apply `removed` first.
pub(crate) struct Look<T> {
    /// From perf files.
    pub(crate) recorded: Vec<(RecordId, T)>,
    /// From a JVM's code cache.
    pub(crate) compiled: Vec<(RecordId, T)>,
    /// Registered with libgcc, without names.
    pub(crate) registered: Vec<(RecordId, DebugObject)>,
    /// Found by reading code, without names.
    pub(crate) found: Vec<(RecordId, DebugObject)>,
    pub(crate) removed: Vec<RecordId>,
    pub(crate) warnings: Vec<String>,
}

impl Sources {
    pub(crate) fn of(program: &dyn Program) -> io::Result<Self> {
        let (jvm, frames, bare, loaded) = Default::default();
        Ok(Self { files: Files::of(program)?, jvm, frames, bare, loaded })
    }

    /// The perf files that have been read.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.paths.iter()
    }

    /// A look must follow a call of this, if the mappings have changed.
    pub(crate) fn follow_mappings(&mut self, program: &dyn Program, mappings: Vec<FileMapping>) {
        self.files.find_dumps(program, &mappings);
        self.jvm.follow_mappings(program, &mappings);
        self.bare.follow_mappings(&mappings);
        self.frames.follow_mappings(program, mappings);
        self.loaded = None;
    }

    /// `describe` is given each new record, and whether its code lies in a loaded file.
    pub(crate) fn look<T>(
        &mut self,
        program: &dyn Program,
        has_new_mappings: bool,
        describe: impl Fn(&Record, bool) -> Option<T>,
    ) -> Look<T> {
        let Self { files, jvm, frames, bare, loaded } = self;
        files.catch_up(program);
        let (compiled, freed) =
            jvm.report(program, &mut files.table, &mut files.warnings, |it| describe(it, false));
        let (registered, deregistered) = frames.report(program);
        let (found, unmapped) = bare.report(program);
        if files.table.has_news() || has_new_mappings && !files.table.is_empty() {
            for file in loaded.get_or_insert_with(|| linked_files(program)) {
                files.table.retain_in(file, Record::is_builtin);
            }
        }
        let is_in_file = |at| loaded.iter().flatten().any(|file| file.contains(&at));
        let (recorded, replaced) = files.table.report(|it| describe(it, is_in_file(it.code.start)));
        let removed = [replaced, freed, deregistered, unmapped].concat();
        let warnings = std::mem::take(&mut files.warnings);
        Look { recorded, compiled, registered, found, removed, warnings }
    }
}

fn linked_files(program: &dyn Program) -> Vec<Range<Address>> {
    let mut files = loaded::contents(program);
    r_debug::retain_linked(program, &mut files);
    files
}
