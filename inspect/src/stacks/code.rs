//! All the code of one program: what is at an address, and how to unwind from there.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use jitscope_debug_object::ranges::RangeMap;
use jitscope_debug_object::{Address, Symbolizer};
use jitscope_gpu::input::Memory;

use super::file::{self, ElfFile, Files, VDSO};
use super::generated::{Generated, Moment};
use super::place::{Place, SharedFile};
use super::registers::Registers;
use super::rules::Memories;
use super::unit::Unit;
use super::walk::{Backtrace, Walk};
use crate::process::{FileMapping, Program};

/// How the kernel's names start for memory that only looks like a file.
const NO_FILES: [&str; 2] = ["/dev/zero", "/memfd:"];

/// For a name that perf gives a mapping.
fn is_file(path: &Path) -> bool {
    path.is_absolute() && path.as_os_str() != "//anon" || path == VDSO
}

/// How far above its own addresses a file has been loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Bias(u64);

impl Bias {
    pub(super) fn in_file(self, address: Address) -> Address {
        address - self.0
    }

    pub(super) fn in_program(self, address: Address) -> Address {
        address + self.0
    }
}

struct Mapped {
    mapping: FileMapping,
    /// The one that shows the file's start, by which a core tells whether the file has changed.
    first: FileMapping,
    file: OnceCell<Option<Rc<ElfFile>>>,
}

/// A file that cannot be read leaves its frames without names.
#[derive(Default)]
pub struct Code {
    files: Rc<Files>,
    mapped: RangeMap<Rc<Mapped>>,
    /// `None` until the first look.
    generated: Option<Generated>,
    has_new_mappings: bool,
    has_missed: Cell<bool>,
    warnings: RefCell<Vec<String>>,
}

impl Code {
    /// With nothing mapped.
    pub fn new(files: &Rc<Files>) -> Self {
        Self { files: Rc::clone(files), ..Self::default() }
    }

    /// With the files that `program` has now.
    pub fn of(program: &dyn Program, files: &Rc<Files>) -> Self {
        let mut code = Self::new(files);
        code.follow_mappings(program);
        code
    }

    /// Adds the files that `program` has mapped since.
    pub fn follow_mappings(&mut self, program: &dyn Program) {
        let vdso = program.vdso().and_then(|start| {
            let range = start..start + file::size_in_memory(program, start).ok()?;
            Some(FileMapping { range, offset: 0, path: VDSO.into() })
        });
        let mut first: Option<FileMapping> = None;
        for mapping in program.mappings().unwrap_or_default().into_iter().chain(vdso) {
            first.take_if(|first| first.path != mapping.path || mapping.offset == 0);
            let first = first.get_or_insert_with(|| mapping.clone());
            if self.mapped.get(mapping.range.start).is_none_or(|known| known.mapping != mapping) {
                self.has_new_mappings = true;
                self.insert(mapping, first.clone());
            }
        }
    }

    /// For a child of the program.
    pub fn fork(&self) -> Self {
        Self { mapped: self.mapped.clone(), ..Self::new(&self.files) }
    }

    /// Has the next look search the program's files again, if it has mapped one at `path`.
    pub fn expect(&mut self, path: &Path) {
        self.has_new_mappings |= is_file(path);
    }

    /// The program has mapped code, as the kernel tells perf.
    pub fn map(&mut self, range: Range<Address>, offset: u64, path: PathBuf) {
        if is_file(&path) {
            let mapping = FileMapping { range, offset, path };
            self.insert(mapping.clone(), mapping);
        } else {
            self.mapped.overwrite(range, None);
        }
    }

    fn insert(&mut self, mapping: FileMapping, first: FileMapping) {
        let range = mapping.range.clone();
        self.mapped.overwrite(range, Some(Mapped { mapping, first, file: OnceCell::new() }.into()));
    }

    /// Reads what has become of the generated code.
    pub fn look(&mut self, program: &dyn Program) {
        let has_new_mappings =
            std::mem::take(&mut self.has_new_mappings) || self.generated.is_none();
        let warnings = self.generated.get_or_insert_default().look(program, has_new_mappings);
        self.warnings.get_mut().extend(warnings);
    }

    /// Whether any frame so far has been in code that no file has rules for.
    pub fn may_be_generated(&self) -> bool {
        self.has_missed.get()
    }

    pub fn has_looked(&self) -> bool {
        self.generated.is_some()
    }

    /// Where the engine announces changes, if it has been seen to free code.
    pub fn rendezvous_to_watch(&self) -> impl Iterator<Item = Address> {
        self.generated.iter().flat_map(Generated::rendezvous_to_watch)
    }

    /// The perf files, by the program's paths, if it has been seen to reuse memory that they list.
    pub fn files_to_watch(&self) -> impl Iterator<Item = &PathBuf> {
        self.generated.iter().flat_map(Generated::files_to_watch)
    }

    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }

    pub fn backtrace(
        &self,
        program: &dyn Program,
        stack: &dyn Memory,
        registers: Registers,
        moment: Moment,
    ) -> Backtrace {
        let cpu = registers.cpu;
        let rules_at = &|address| {
            let in_file = self.in_file(program, address).and_then(|(file, at)| file.rules(cpu, at));
            in_file.or_else(|| {
                self.has_missed.set(true);
                self.units(address, moment).find_map(|unit| unit.rules(cpu, program, address))
            })
        };
        Walk { memory: Memories { stack, program }, rules_at }.backtrace(registers)
    }

    pub fn place(&self, program: &dyn Program, address: Address, moment: Moment) -> Place {
        let mut generated = self.units(address, moment).map(|unit| unit.frames(address));
        if let Some(frames) = generated.find(|frames| !frames.is_empty()) {
            Place::Generated(frames)
        } else if let Some((file, address)) = self.in_file(program, address) {
            Place::File(SharedFile(Rc::clone(file)), address)
        } else {
            Place::Unknown
        }
    }

    /// Asks the entry or file that has code at `address` now.
    pub(super) fn ask<T>(
        &self,
        program: &dyn Program,
        address: Address,
        question: impl FnOnce(&Symbolizer, Bias) -> Option<T>,
    ) -> Option<T> {
        if let Some(symbolizer) = self.units(address, Moment::After).find_map(Unit::symbolizer) {
            return question(symbolizer, Bias(0));
        }
        let (file, in_file) = self.in_file(program, address)?;
        file.symbols.ask(|symbolizer| question(symbolizer, Bias(address.0.wrapping_sub(in_file))))
    }

    /// The slot through which the file with code at `address` calls `name`, if the loader binds that.
    pub(super) fn slot(
        &self,
        program: &dyn Program,
        address: Address,
        name: &str,
    ) -> Option<Address> {
        let (file, in_file) = self.in_file(program, address)?;
        Some(address + file.slot(name)?.wrapping_sub(in_file))
    }

    fn units(&self, address: Address, moment: Moment) -> impl Iterator<Item = &Unit> {
        self.generated.iter().flat_map(move |generated| generated.units(address, moment))
    }

    /// The file with code at `address`, and that address in its terms.
    fn in_file(&self, program: &dyn Program, address: Address) -> Option<(&Rc<ElfFile>, u64)> {
        let Mapped { mapping, first, file } = self.mapped.get(address)?.as_ref();
        let open = || {
            self.files.open(program, first).unwrap_or_else(|error| {
                let warning = format!("{}: {error}", first.original_path().display());
                let is_file = !NO_FILES.iter().any(|it| warning.starts_with(it));
                self.warnings.borrow_mut().extend(is_file.then_some(warning));
                None
            })
        };
        let file = file.get_or_init(open).as_ref()?;
        Some((file, file.address_of(mapping.offset_of(address)?)?))
    }
}
