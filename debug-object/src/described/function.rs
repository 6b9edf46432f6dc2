//! A function's code, lines and unwind rules, and writing the whole description.

use std::ops::Range;
use std::path::Path;

use object::pod;

use super::body::{self, Item};
use super::code::Code;
use super::info::Unit;
use super::lines::{self, Prologue, Row};
use super::prologue;
use super::types::{TypeId, Types};
use super::unwind::Unwind;
use super::write;
use crate::debug_object::ObjectWriter;
use crate::section::{DwarfSection, Stream};
use crate::symbols::{self, Binding, SymbolKind};
use crate::{Address, DebugObject, Error, Machine, Region, RegionKind};

/// What an engine knows about one function that it has compiled.
///
/// Only the name and the range are required. Mistakes are reported when the description is used.
#[derive(Clone, Debug)]
pub struct Function {
    machine: Machine,
    name: String,
    code: Code,
    files: Vec<Vec<u8>>,
    /// The number of the file for the next lines, counted from 1; 0 until one is named.
    pub(super) file: u32,
    /// In order of offset.
    rows: Vec<Row>,
    unwind: Option<Unwind>,
    /// Further symbols, with their offsets.
    labels: Vec<(String, Range<usize>)>,
    wants_unit: bool,
    pub(super) types: Types,
    pub(super) result: Option<TypeId>,
    pub(super) body: Vec<Item>,
    /// The first that a method met.
    mistake: Option<Box<Error>>,
}

fn range(start: Address, size: usize) -> Range<Address> {
    start..Address(start.0.wrapping_add(size as u64))
}

impl Function {
    /// Describes the `size` bytes of code at `start`.
    pub fn new(name: impl Into<String>, start: impl Into<Address>, size: usize) -> Self {
        Self {
            machine: Machine::HOST,
            name: name.into(),
            code: Code { first: range(start.into(), size), others: Vec::new() },
            files: Vec::new(),
            file: 0,
            rows: Vec::new(),
            unwind: None,
            labels: Vec::new(),
            wants_unit: false,
            types: Types::default(),
            result: None,
            body: Vec::new(),
            mistake: None,
        }
    }

    /// Says which machine the code is for, if not [this one](Machine::HOST).
    pub fn machine(&mut self, machine: Machine) -> &mut Self {
        self.machine = machine;
        self
    }

    /// Adds code of the function that lies elsewhere, such as its cold paths.
    ///
    /// Offsets count on through the parts as if they lay end to end, in the order given.
    pub fn part(&mut self, start: impl Into<Address>, size: usize) -> &mut Self {
        self.code.others.push(range(start.into(), size));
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
        self.line_and_column(offset, line, 0)
    }

    /// As [`line`](Self::line), with a column counted from 1, or 0 for none.
    pub fn line_and_column(&mut self, offset: usize, line: u32, column: u32) -> &mut Self {
        let row =
            Row { offset: offset as u64, file: self.file, line, column, ends_prologue: false };
        self.rows.insert(self.rows.partition_point(|other| other.offset <= row.offset), row);
        self
    }

    /// Marks the line that was added at `offset` as the end of the prologue. lldb otherwise takes
    /// the first one whose number differs from the prologue's.
    #[doc(hidden)]
    pub fn end_prologue(&mut self, offset: usize) -> &mut Self {
        if let Some(row) = self.rows.iter_mut().rfind(|row| row.offset == offset as u64) {
            row.ends_prologue = true;
        }
        self
    }

    /// Says how to find the caller. Without this, debuggers guess and exceptions cannot pass.
    pub fn unwind(&mut self, rules: Unwind) -> &mut Self {
        self.unwind = Some(rules);
        self
    }

    /// Adds a local symbol for some offsets of the first part, or for one place if they are empty.
    /// Frames keep the function's name, and a breakpoint on the label is set just there.
    #[doc(hidden)]
    pub fn label(&mut self, name: impl Into<String>, offsets: Range<usize>) -> &mut Self {
        // Debuggers would name frames after a symbol that is inside the function.
        if offsets.end > 0 {
            self.name_in_dwarf();
        }
        self.labels.push((name.into(), offsets));
        self
    }

    /// Has the name written as DWARF even if there are no lines. Debuggers prefer that to any symbol.
    #[doc(hidden)]
    pub fn name_in_dwarf(&mut self) -> &mut Self {
        self.wants_unit = true;
        self
    }

    /// Gives the function its final name and start, for an adapter that learns those last. Unwind
    /// rules are dropped for `rules`, since they may hold the old start.
    #[doc(hidden)]
    pub fn place(
        &mut self,
        name: &str,
        start: impl Into<Address>,
        rules: Option<Unwind>,
    ) -> &mut Self {
        let size = self.code.first.end.0.wrapping_sub(self.code.first.start.0);
        self.code.first = range(start.into(), size as usize);
        (self.name, self.unwind) = (name.into(), rules);
        self
    }

    /// Where the code lies; its first part, if it has several.
    pub fn range(&self) -> Range<Address> {
        self.code.first.clone()
    }

    /// Writes the description for debuggers.
    ///
    /// # Errors
    /// If a range or a name is empty, a line has no file or lies outside the code, the unwind rules
    /// cannot be parsed, or another part broke the rule that its method states.
    pub fn to_debug_object(&self) -> Result<DebugObject, Error> {
        self.check()?;
        let mut out = ObjectWriter::with_capacity(384);
        self.write_symbols(&mut out);
        let unit = Unit {
            name: &self.name,
            file: self.files.first().map_or(self.name.as_bytes(), Vec::as_slice),
            code: &self.code,
            types: &self.types,
            result: self.result,
            body: &self.body,
        };
        if !self.rows.is_empty() || unit.has_types() || self.code.is_split() || self.wants_unit {
            let (used, lists) = unit.write(&mut out);
            out.end_stream(Stream::Dwarf(DwarfSection::Info));
            used.write(&mut out.buffer);
            out.end_stream(Stream::Dwarf(DwarfSection::Abbrev));
            // lldb adds the size of the function's prologue to the address of any symbol in it.
            let prologue =
                if self.labels.is_empty() { Prologue::Unmarked } else { Prologue::Empty };
            lines::write(&mut out.buffer, &self.files, &self.rows, &self.code, prologue);
            out.end_stream(Stream::Dwarf(DwarfSection::Line));
            lists.add_to(&mut out);
        }
        if let Some(unwind) = &self.unwind {
            unwind.write_debug_frame(self.machine.cpu(), &mut out, &self.code)?;
            out.end_stream(Stream::Dwarf(DwarfSection::Frame));
        }
        let regions =
            self.code.parts().map(|it| Region { kind: RegionKind::Code, range: it.addresses });
        out.finish(self.machine, regions.collect())
    }

    /// Writes the unwind rules, if there are any, as an `.eh_frame` section that works wherever it
    /// lies. They are checked by [`to_debug_object`](Self::to_debug_object).
    pub fn to_eh_frame(&self) -> Option<Vec<u8>> {
        Some(self.unwind.as_ref()?.to_eh_frame(self.machine.cpu(), self.code.parts()))
    }

    /// An `.eh_frame` section for each part, since an unwinder's tables must not interleave.
    #[doc(hidden)]
    pub fn eh_frames(&self) -> impl Iterator<Item = (Range<Address>, Vec<u8>)> {
        self.code.parts().filter_map(|part| {
            let addresses = part.addresses.clone();
            Some((addresses, self.unwind.as_ref()?.to_eh_frame(self.machine.cpu(), [part])))
        })
    }

    /// Holds [`Unwind::Leaf`] or [`Unwind::FramePointer`] against the code, and gives a copy with
    /// exact rules where the code tells more. `read` fills a buffer from an address, and says
    /// whether it could.
    ///
    /// # Errors
    /// If the code has been written, and does not start as its rules say.
    #[doc(hidden)]
    pub fn fitted_to_code(
        &self,
        read: impl Fn(Address, &mut [u8]) -> bool,
    ) -> Result<Option<Self>, Error> {
        let Some(unwind) = &self.unwind else { return Ok(None) };
        let rules = prologue::fit(unwind, self.machine.cpu(), &self.code, read)?;
        Ok(rules.map(|rules| Self { unwind: Some(Unwind::Rules(rules)), ..self.clone() }))
    }

    /// Runs `step`, and keeps its error for [`to_debug_object`](Self::to_debug_object).
    pub(super) fn attempt<T>(
        &mut self,
        step: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Option<T> {
        step(self).map_err(|error| self.mistake.get_or_insert(Box::new(error))).ok()
    }

    /// Further parts are named as compilers name them: `f.cold`, `f.cold.2` and so on.
    fn write_symbols(&self, out: &mut ObjectWriter) {
        let symbol = |name: u32, code: &Range<Address>, binding| {
            let size = code.end.0 - code.start.0;
            symbols::record(name, code.start, size, SymbolKind::Function, binding)
        };
        write::text(&mut out.buffer, self.name.as_bytes());
        let mut locals = Vec::new();
        for (number, part) in (1..).zip(&self.code.others) {
            locals.push(symbol(out.position(), part, Binding::Local));
            let suffix = if number == 1 { String::new() } else { format!(".{number}") };
            write::text(&mut out.buffer, format!("{}.cold{suffix}", self.name).as_bytes());
        }
        for (name, offsets) in &self.labels {
            let code = range(self.code.first.start + offsets.start as u64, offsets.len());
            locals.push(symbol(out.position(), &code, Binding::Local));
            write::text(&mut out.buffer, name.as_bytes());
        }
        out.end_stream(Stream::Names);
        out.buffer.extend_from_slice(pod::bytes_of_slice(&locals));
        out.end_stream(Stream::LocalSymbols);
        out.buffer.extend_from_slice(pod::bytes_of(&symbol(0, &self.code.first, Binding::Global)));
        out.end_stream(Stream::GlobalSymbols);
    }

    fn check(&self) -> Result<(), Error> {
        self.code.check()?;
        symbols::check_name(self.name.as_bytes())?;
        self.mistake.as_deref().map_or(Ok(()), |mistake| Err(mistake.clone()))?;
        self.files.iter().try_for_each(|file| symbols::check_name(file))?;
        self.labels.iter().try_for_each(|(name, _)| symbols::check_name(name.as_bytes()))?;
        let size = self.code.size();
        self.rows.iter().try_for_each(|&Row { offset, file, line, .. }| match file {
            0 => Err(Error::LineWithoutFile { line }),
            _ if offset >= size => Err(Error::StrayLine { line, offset, size }),
            _ => Ok(()),
        })?;
        self.types.check_finite()?;
        body::check(&self.body, size)
    }
}
