//! Building a debug object for machine code that no object file describes.
//!
//! An engine says what it knows about a [`Function`], which may be only a name and a range, and this
//! module writes the symbol, the DWARF and the unwind rules that a compiler would have.

mod info;
mod lines;
mod unwind;
mod variable;
mod write;

use std::ops::Range;
use std::path::Path;

use object::pod;

use self::lines::Row;
pub use self::unwind::Unwind;
use self::variable::Variable;
pub use self::variable::{Location, Type};
pub use crate::arch::Register;
use crate::debug_object::Draft;
use crate::section::DwarfSection;
use crate::section::Stream;
use crate::symbols::{self, Binding, SymbolKind};
use crate::{Address, DebugObject, Error, Machine, Region, RegionKind};

/// What an engine knows about one function that it has compiled.
///
/// Only the name and the range are required. Mistakes are reported when the description is used.
#[derive(Clone, Debug)]
pub struct Function {
    machine: Machine,
    name: String,
    code: Range<Address>,
    files: Vec<Vec<u8>>,
    /// The number of the file for the next lines, counted from 1; 0 until one is named.
    file: u32,
    /// In order of offset.
    rows: Vec<Row>,
    unwind: Option<Unwind>,
    result: Option<Type>,
    variables: Vec<Variable>,
}

impl Function {
    /// Describes the `size` bytes of code at `start`.
    pub fn new(name: impl Into<String>, start: impl Into<Address>, size: usize) -> Self {
        let start = start.into();
        Self {
            machine: Machine::HOST,
            name: name.into(),
            code: start..Address(start.0.wrapping_add(size as u64)),
            files: Vec::new(),
            file: 0,
            rows: Vec::new(),
            unwind: None,
            result: None,
            variables: Vec::new(),
        }
    }

    /// Says which machine the code is for, if not [this one](Machine::HOST).
    pub fn machine(&mut self, machine: Machine) -> &mut Self {
        self.machine = machine;
        self
    }

    /// Names the source file of the lines that follow. Call it again for code from another file.
    pub fn file(&mut self, path: impl AsRef<Path>) -> &mut Self {
        let path = path.as_ref().as_os_str().as_encoded_bytes();
        let index = self.files.iter().position(|file| file == path).unwrap_or_else(|| {
            self.files.push(path.to_vec());
            self.files.len() - 1
        });
        self.file = index as u32 + 1;
        self
    }

    /// Says that the code from `offset` up to the next such offset comes from `line`, counted
    /// from 1. Calls may come in any order. The lowest offset also covers the code before it.
    pub fn line(&mut self, offset: usize, line: u32) -> &mut Self {
        let row = Row { offset: offset as u64, file: self.file, line };
        self.rows.insert(self.rows.partition_point(|other| other.offset <= row.offset), row);
        self
    }

    /// Says how to find the caller. Without this, debuggers guess and exceptions cannot pass.
    pub fn unwind(&mut self, rules: Unwind) -> &mut Self {
        self.unwind = Some(rules);
        self
    }

    /// Adds the next parameter.
    pub fn parameter(&mut self, name: impl Into<String>, of: Type, at: Location) -> &mut Self {
        self.variables.push(Variable { name: name.into(), of, at, is_parameter: true });
        self
    }

    /// Adds a local variable.
    pub fn local(&mut self, name: impl Into<String>, of: Type, at: Location) -> &mut Self {
        self.variables.push(Variable { name: name.into(), of, at, is_parameter: false });
        self
    }

    /// Says that the function returns a value as a C function would, for `finish` and for calls.
    pub fn returns(&mut self, result: Type) -> &mut Self {
        self.result = Some(result);
        self
    }

    /// Where the code lies.
    pub fn range(&self) -> Range<Address> {
        self.code.clone()
    }

    /// Writes the description for debuggers.
    ///
    /// # Errors
    /// If the range or a name is empty, a line has no file or lies outside the code, or the unwind
    /// rules cannot be parsed.
    pub fn to_debug_object(&self) -> Result<DebugObject, Error> {
        self.check()?;
        let mut draft = Draft::with_capacity(384);
        write::text(&mut draft.buffer, self.name.as_bytes());
        draft.end_stream(Stream::Names);
        let (kind, binding) = (SymbolKind::Function, Binding::Global);
        let symbol = symbols::record(0, self.code.start, self.size(), kind, binding);
        draft.buffer.extend_from_slice(pod::bytes_of(&symbol));
        draft.end_stream(Stream::GlobalSymbols);

        if !self.rows.is_empty() || self.has_types() {
            info::write_unit(&mut draft, self);
            draft.end_stream(Stream::Dwarf(DwarfSection::Info));
            info::write_abbreviations(&mut draft.buffer, self);
            draft.end_stream(Stream::Dwarf(DwarfSection::Abbrev));
            lines::write(&mut draft.buffer, self);
            draft.end_stream(Stream::Dwarf(DwarfSection::Line));
        }
        let region = Region { kind: RegionKind::Code, range: self.range() };
        if let Some(unwind) = &self.unwind {
            unwind.write_debug_frame(self.machine.cpu(), &mut draft, &region)?;
            draft.end_stream(Stream::Dwarf(DwarfSection::Frame));
        }
        draft.finish(self.machine, vec![region])
    }

    /// Writes the unwind rules, if there are any, as an `.eh_frame` section that works wherever it
    /// lies. They are checked by [`to_debug_object`](Self::to_debug_object).
    pub fn to_eh_frame(&self) -> Option<Vec<u8>> {
        self.unwind.as_ref().map(|unwind| unwind.to_eh_frame(self.machine.cpu(), &self.code))
    }

    /// The same, as a section for each range of code, since an unwinder's tables must not interleave.
    #[doc(hidden)]
    pub fn eh_frames(&self) -> impl Iterator<Item = (Range<Address>, Vec<u8>)> {
        self.to_eh_frame().map(|section| (self.range(), section)).into_iter()
    }

    fn size(&self) -> u64 {
        self.code.end.0 - self.code.start.0
    }

    fn has_types(&self) -> bool {
        self.result.is_some() || !self.variables.is_empty()
    }

    fn check(&self) -> Result<(), Error> {
        if self.code.is_empty() {
            return Err(Error::InvalidRange(self.range()));
        }
        let variables = self.variables.iter().map(|variable| variable.name.as_bytes());
        let mut names = variables.chain(self.files.iter().map(Vec::as_slice));
        symbols::check_name(self.name.as_bytes())?;
        names.try_for_each(symbols::check_name)?;
        self.rows.iter().try_for_each(|&Row { offset, file, line }| match file {
            0 => Err(Error::LineWithoutFile { line }),
            _ if offset >= self.size() => Err(Error::StrayLine { line, offset, size: self.size() }),
            _ => Ok(()),
        })
    }
}
