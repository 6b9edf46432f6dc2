//! Finding a program's perf files, judging whether to believe them, and reading what is new.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jitscope_gpu::input::ReadError;

use super::jitdump::{self, Event};
use super::record::Record;
use super::table::{FileKind, MAX_RECORDS, Table};
use super::tail::Tail;
use super::{fork, map, v8};
use crate::process::{FileMapping, Pid, Program};

/// Why a file is not believed.
#[derive(Debug, thiserror::Error)]
enum Untrusted {
    #[error("it is ignored, because user {0} owns it and the program is another's")]
    ForeignOwner(u32),
    #[error("it is ignored, because it is older than the process; an earlier one left it")]
    Stale,
}

pub(super) struct Files {
    /// As the program knows it.
    pid: Pid,
    map: Tail,
    dumps: Vec<Dump>,
    mappings: Vec<FileMapping>,
    pub(super) table: Table,
    /// The files that have been read.
    pub(super) paths: BTreeSet<PathBuf>,
    /// Each is given once.
    pub(super) warnings: Vec<String>,
    warned: HashSet<String>,
}

struct Dump {
    path: PathBuf,
    file: File,
    tail: Tail,
    reader: jitdump::Reader,
}

impl Files {
    /// Starts with the records of the code that `program` has inherited. That is settled now,
    /// while the parent that a debugger has just seen fork is sure to be there.
    pub(super) fn of(program: &dyn Program) -> io::Result<Self> {
        let mut files = Self::new(program.identity()?.pid);
        for ancestor in fork::ancestors(program) {
            let Ok(identity) = ancestor.identity() else { continue };
            let mut theirs = Self::new(identity.pid);
            theirs.find_dumps(&ancestor, &ancestor.mappings().unwrap_or_default());
            theirs.catch_up(&ancestor);
            for record in theirs.table.into_records() {
                if fork::is_inherited(&record, &ancestor, program) {
                    files.table.insert(record, FileKind::Inherited);
                    files.paths.extend(std::mem::take(&mut theirs.paths));
                }
            }
        }
        Ok(files)
    }

    fn new(pid: Pid) -> Self {
        Self {
            pid,
            map: Tail::default(),
            dumps: Vec::new(),
            mappings: Vec::new(),
            table: Table::default(),
            paths: BTreeSet::new(),
            warnings: Vec::new(),
            warned: HashSet::new(),
        }
    }

    /// A jitdump can be in any folder. The engine maps it, so that perf learns which.
    pub(super) fn find_dumps(&mut self, program: &dyn Program, mappings: &[FileMapping]) {
        self.mappings = mappings.to_vec();
        for mapping in mappings {
            let path = mapping.original_path();
            if jitdump::is_named_for(path, self.pid)
                && self.dumps.iter().all(|dump| dump.path != path)
            {
                let (tail, reader) = Default::default();
                match program.open_mapped(mapping) {
                    Ok(file) => self.dumps.push(Dump { path: path.into(), file, tail, reader }),
                    Err(error) => self.note(path, Err(error)),
                }
            }
        }
    }

    pub(super) fn catch_up(&mut self, program: &dyn Program) {
        let path = PathBuf::from(format!("/tmp/perf-{}.map", self.pid));
        if let Some(outcome) = self.read_map(program, &path).transpose() {
            self.note(&path, outcome);
        }
        for index in 0..self.dumps.len() {
            if let Some(outcome) =
                self.dumps[index].read(program, &self.mappings, &mut self.table).transpose()
            {
                self.note(&self.dumps[index].path.clone(), outcome);
            }
        }
    }

    /// `None` if there is nothing new, or else whether all that is new made sense.
    fn read_map(&mut self, program: &dyn Program, path: &Path) -> Result<Option<bool>, ReadError> {
        let Some(path) = program.resolve(path) else { return Ok(None) };
        let Some(metadata) = fs::symlink_metadata(&path).ok().filter(|it| self.map.has_changed(it))
        else {
            return Ok(None);
        };
        // Anyone can put a link or a pipe at a predictable path in /tmp.
        check(program, &metadata)?;
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options().read(true).custom_flags(flags).open(path)?;
        let metadata = file.metadata()?;
        check(program, &metadata)?;
        if program.identity()?.started.is_some_and(|at| metadata.modified().is_ok_and(|it| it < at))
        {
            return Err(ReadError::other(Untrusted::Stale));
        }

        let unread = self.map.resume(&file)?;
        if unread.is_rewritten {
            self.table.clear(FileKind::Map);
        }
        let mut is_sound = true;
        let consumed = map::read(&mut unread.reader.take(unread.length), &mut |it| match it {
            Some(record) => insert(&mut self.table, record, FileKind::Map, &self.mappings),
            None => is_sound = false,
        })?;
        self.map.advance(&file, consumed)?;
        Ok(Some(is_sound))
    }

    fn note(&mut self, path: &Path, outcome: Result<bool, ReadError>) {
        if outcome.is_ok() {
            self.paths.insert(path.into());
        }
        let warning = match outcome {
            Err(error) => error.to_string(),
            Ok(_) if self.table.overflowed => format!("only {MAX_RECORDS} functions are kept"),
            Ok(false) => "some of its records are malformed, and are left out".to_owned(),
            Ok(true) => return,
        };
        let warning = format!("{}: {warning}", path.display());
        if self.warned.insert(warning.clone()) {
            self.warnings.push(warning);
        }
    }
}

impl Dump {
    /// As [`Files::read_map`].
    fn read(
        &mut self,
        program: &dyn Program,
        mappings: &[FileMapping],
        table: &mut Table,
    ) -> Result<Option<bool>, ReadError> {
        let metadata = self.file.metadata()?;
        if !self.tail.has_changed(&metadata) {
            return Ok(None);
        }
        check(program, &metadata)?;
        let mut unread = self.tail.resume(&self.file)?;
        if unread.is_rewritten {
            self.reader = jitdump::Reader::default();
            table.clear(FileKind::Jitdump);
        }
        let (mut consumed, mut is_sound) = (0, true);
        let found = &mut |event| match event {
            Event::Loaded(record) => insert(table, record, FileKind::Jitdump, mappings),
            Event::Moved { from, to } => table.relocate(from, to),
            Event::Malformed => is_sound = false,
        };
        let outcome = self.reader.read(&mut unread.reader, unread.length, &mut consumed, found);
        self.tail.advance(&self.file, consumed)?;
        outcome.map(|()| Some(is_sound))
    }
}

fn insert(table: &mut Table, record: Record, kind: FileKind, mappings: &[FileMapping]) {
    if record.is_builtin() {
        let copies = v8::copies(&record.code, mappings).into_iter();
        copies.filter_map(|start| record.moved_to(start)).for_each(|copy| table.insert(copy, kind));
    }
    table.insert(record, kind);
}

/// Names that a stranger wrote could mislead whoever debugs the program.
fn check(program: &dyn Program, file: &Metadata) -> Result<(), ReadError> {
    let (owner, reader) = (file.uid(), rustix::process::geteuid().as_raw());
    if !file.is_file() {
        Err(ReadError::Not("a regular file"))
    } else if owner == 0 || owner == reader || program.identity()?.users.contains(&owner) {
        Ok(())
    } else {
        Err(ReadError::other(Untrusted::ForeignOwner(owner)))
    }
}
