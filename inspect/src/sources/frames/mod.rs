//! The unwind rules that engines give to libgcc's `__register_frame`, as a source of symbols.
//!
//! An engine does that so that exceptions can pass through its code. Many describe their code in no
//! other way. The rules bring no names, but let a backtrace go on.

mod libgcc;
mod luajit;
mod registry;
mod section;

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;
use std::path::Path;

use jitscope_debug_object::Address;
use jitscope_debug_object::described::{Fde, Unwind};
use jitscope_gpu::input::{Budget, PAGE_SIZE};

use self::libgcc::Libgcc;
use self::registry::Registry;
use super::pace::{Depth, Pace};
use crate::process::{FileMapping, Program, loaded};

/// For the sections that one look reads.
const SIZE_LIMIT: u64 = 256 << 20;

pub(super) struct Function {
    /// The one that has its FDE.
    pub(super) section: Address,
    /// Never empty.
    pub(super) code: Range<Address>,
    pub(super) rules: Unwind,
}

/// What has happened since the last look. Apply `removed` first.
#[derive(Default)]
pub(super) struct Changes {
    pub(super) added: Vec<Function>,
    /// Sections.
    pub(super) removed: Vec<Address>,
}

#[derive(Default)]
pub(super) struct RegisteredFrames {
    mappings: Vec<FileMapping>,
    /// What each mapped file has, by its mappings.
    files: HashMap<Vec<FileMapping>, Option<(Libgcc, Registry)>>,
    /// A hash of each section that has been reported.
    sections: HashMap<Address, u64>,
    /// For the functions that have no rules of their own, by their personality routine.
    stand_ins: HashMap<Address, Option<Unwind>>,
    /// About how many reads those sections take.
    reads: usize,
    pace: Pace,
}

impl RegisteredFrames {
    pub(super) fn follow_mappings(&mut self, program: &dyn Program, mappings: Vec<FileMapping>) {
        let mut earlier = std::mem::take(&mut self.files);
        // A loaded file has several mappings.
        for file in mappings.chunk_by(|a, b| a.path == b.path).filter(|file| file.len() > 1) {
            let find = || Some((Libgcc::find(program, file)?, Registry::default()));
            let (file, found) = earlier.remove_entry(file).unwrap_or_else(|| (file.into(), find()));
            self.files.insert(file, found);
        }
        self.mappings = mappings;
    }

    /// The files whose copy of libgcc has had a registration.
    pub(super) fn unwinders(&self) -> BTreeSet<&Path> {
        let used = self.files.values().flatten().filter(|(_, registry)| !registry.is_empty());
        used.map(|(libgcc, _)| libgcc.file.as_path()).collect()
    }

    pub(super) fn changes(&mut self, program: &dyn Program) -> Changes {
        let depth = self.pace.depth(self.reads);
        let registries = self.files.values_mut().flatten();
        let found: BTreeSet<_> = registries
            .flat_map(|(libgcc, registry)| registry.sections(program, &libgcc.variables, depth))
            .collect();

        let mut changes = Changes::default();
        if depth == Depth::Everything {
            let gone = self.sections.extract_if(|section, _| !found.contains(section));
            changes.removed.extend(gone.map(|(section, _)| section));
            self.reads = 0;
        }
        let (budget, loaded) =
            (&mut Budget::new(SIZE_LIMIT), LazyCell::new(|| loaded::contents(program)));
        for section in found {
            let bytes = section::copy(program, section, budget).unwrap_or_default();
            self.reads += 2 + bytes.len() / PAGE_SIZE as usize;
            let hash = hash(&bytes);
            match self.sections.insert(section, hash) {
                Some(earlier) if earlier == hash => continue,
                Some(_) => changes.removed.push(section),
                None => {}
            }
            let mut functions = self.functions(program, section, &bytes);
            // A file has its own rules. A static program registers them too.
            functions.retain(|Function { code, .. }| {
                FileMapping::at(&self.mappings, code.start).is_none()
                    || !loaded.iter().any(|file| file.contains(&code.start))
            });
            changes.added.append(&mut functions);
        }
        self.pace.finished(depth);
        changes
    }

    fn functions(
        &mut self,
        program: &dyn Program,
        section: Address,
        bytes: &[u8],
    ) -> Vec<Function> {
        let with_rules = |Fde { code, rules, personality }| {
            let stand_in = || {
                let find = |&routine: &Address| luajit::rules(program, &self.mappings, routine);
                self.stand_ins.entry(personality?).or_insert_with_key(find).clone()
            };
            Some(Function { section, code, rules: rules.or_else(stand_in)? })
        };
        Fde::all_in(bytes, section).into_iter().filter_map(with_rules).collect()
    }
}

fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

/// Reads a program whose memory is `bytes`, with libgcc's variables at the start of its second page.
#[cfg(feature = "fuzzing")]
pub(crate) fn fuzz(bytes: &[u8]) {
    let variables = Address(PAGE_SIZE)..Address(PAGE_SIZE + 16);
    let libgcc = Libgcc { file: "".into(), variables: [variables].into() };
    let mut frames = RegisteredFrames::default();
    frames.files.insert(Vec::new(), Some((libgcc, Registry::default())));
    let found = frames.changes(&bytes).added;
    let again = frames.changes(&bytes);
    assert!(again.added.is_empty() && again.removed.is_empty());

    // Little that is random gets as far as a section, so the bytes are also taken as one.
    let section = Address(PAGE_SIZE);
    let copy = section::copy(&bytes, section, &mut Budget::new(SIZE_LIMIT)).unwrap_or_default();
    for Function { code, rules, .. } in
        found.into_iter().chain(frames.functions(&bytes, section, &copy))
    {
        let size = code.end.0.checked_sub(code.start.0).expect("the code is a range");
        let mut function =
            jitscope_debug_object::described::Function::new("f", code.start, size as usize);
        let _ = function.unwind(rules).to_debug_object();
    }
    let _ = luajit::rules_from(bytes);
}
