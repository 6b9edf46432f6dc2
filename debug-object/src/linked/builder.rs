//! Collecting the parts of a debug object.

use std::collections::BTreeMap;
use std::ops::Range;

use object::read::elf::Sym;
use object::{LittleEndian as LE, pod};

use crate::debug_object::{Field, ObjectWriter};
use crate::section::{DwarfSection, Stream};
use crate::symbols::{self, Binding, Symbol, SymbolKind};
use crate::{Address, DebugObject, Error, Machine, Region, RegionKind, frame};

/// A field of a DWARF section that holds an offset into a DWARF section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference {
    /// Where the field starts in its own section.
    pub offset: u32,
    /// Its size in bytes: 4 or 8.
    pub width: u8,
    /// The section that its value is an offset into.
    pub target: DwarfSection,
}

/// Collects the parts of a [`DebugObject`], in any order. [`finish`](Self::finish) reports errors.
#[derive(Debug, Default)]
pub struct Builder {
    machine: Machine,
    regions: Vec<Region>,
    names: Vec<u8>,
    locals: Vec<Symbol>,
    globals: Vec<Symbol>,
    dwarf: BTreeMap<DwarfSection, (Vec<u8>, Vec<Reference>)>,
    eh_frames: Vec<(Address, Vec<u8>)>,
    error: Option<Error>,
}

impl Builder {
    /// Starts an object that describes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says which machine the code is for, if not [this one](Machine::HOST).
    pub fn machine(&mut self, machine: Machine) -> &mut Self {
        self.machine = machine;
        self
    }

    /// Adds a range of memory. Ranges must not be empty or overlap.
    pub fn region(&mut self, kind: RegionKind, range: Range<Address>) -> &mut Self {
        self.regions.push(Region { kind, range });
        self
    }

    /// Adds a symbol, which must lie in a region or at the end of one.
    pub fn symbol(
        &mut self,
        name: &[u8],
        address: Address,
        size: u64,
        kind: SymbolKind,
        binding: Binding,
    ) -> &mut Self {
        if let Err(error) = symbols::check_name(name) {
            self.error.get_or_insert(error);
        }
        self.foreign_symbol(name, address, &symbols::record(0, address, size, kind, binding));
        self
    }

    /// Adds a symbol with the size, type and binding of `like`, whatever those are.
    pub(crate) fn foreign_symbol(&mut self, name: &[u8], address: Address, like: &Symbol) {
        let mut record = Symbol { st_shndx: Default::default(), ..*like };
        record.st_name.set(LE, self.names.len() as u32);
        record.st_value.set(LE, address.0);
        self.names.extend_from_slice(name);
        self.names.push(0);
        if record.is_local() { self.locals.push(record) } else { self.globals.push(record) }
    }

    /// Adds the unwind rules of a relocated `.eh_frame` section that lies at `address`. Rules for
    /// code outside the object's regions, such as code that the linker discarded, are left out.
    pub fn eh_frame(&mut self, address: Address, bytes: &[u8]) -> &mut Self {
        self.eh_frames.push((address, bytes.to_vec()));
        self
    }

    /// Adds a whole DWARF section, relocated as if this object stood alone.
    pub fn dwarf(
        &mut self,
        section: DwarfSection,
        bytes: Vec<u8>,
        references: Vec<Reference>,
    ) -> &mut Self {
        if self.dwarf.insert(section, (bytes, references)).is_some() {
            self.error.get_or_insert(Error::DuplicateSection(section));
        }
        self
    }

    /// Makes the object.
    ///
    /// # Errors
    /// If any part broke the rule that its method states.
    pub fn finish(mut self) -> Result<DebugObject, Error> {
        self.error.map_or(Ok(()), Err)?;
        self.regions.sort_by_key(|region| region.range.start);
        let symbols = [
            (Stream::Names, self.names.as_slice()),
            (Stream::LocalSymbols, pod::bytes_of_slice(&self.locals)),
            (Stream::GlobalSymbols, pod::bytes_of_slice(&self.globals)),
        ];
        let sizes = (symbols.iter().map(|(_, bytes)| bytes.len()))
            .chain(self.dwarf.values().map(|(bytes, _)| bytes.len()))
            .chain(self.eh_frames.iter().map(|(_, bytes)| bytes.len() * 3 / 2));
        let mut out = ObjectWriter::with_capacity(sizes.sum());
        out.fields.reserve(self.dwarf.values().map(|(_, references)| references.len()).sum());

        for (stream, bytes) in symbols {
            out.buffer.extend_from_slice(bytes);
            out.end_stream(stream);
        }
        for &section in DwarfSection::ALL {
            if let Some((bytes, references)) = self.dwarf.remove(&section) {
                out.buffer.extend_from_slice(&bytes);
                for reference in references {
                    out.fields.push(field(section, reference)?);
                }
            }
            if section == DwarfSection::Frame {
                for (address, bytes) in &self.eh_frames {
                    frame::append_eh_frame(&mut out, *address, bytes, &self.regions)
                        .map_err(Error::eh_frame)?;
                }
            }
            out.end_stream(Stream::Dwarf(section));
        }
        out.finish(self.machine, self.regions)
    }
}

fn field(section: DwarfSection, reference: Reference) -> Result<Field, Error> {
    let Reference { offset, width, target } = reference;
    match width {
        4 | 8 => Ok(Field { offset, is_64_bit: width == 8, target }),
        _ => Err(Error::InvalidReference { section, offset }),
    }
}
