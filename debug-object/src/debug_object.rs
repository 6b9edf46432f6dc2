//! The debug object, and the one operation behind merging: moving it.
//!
//! An object is a few *streams* of bytes (DWARF sections, symbols, names) and a list of the fields
//! in them that hold an offset into a stream. Merging puts each stream end to end with its like and
//! adds to each such field how far its target moved. No DWARF is parsed, so any producer's works.
//!
//! The streams lie in a shared buffer. Once the object has been written into an ELF file, that file
//! can serve as the buffer, so the DWARF is held once and can still be moved to another file later.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use object::LittleEndian as LE;
use smallvec::{Array, SmallVec};

use crate::region::sort_regions;
use crate::section::{DwarfSection, PerStream, Stream};
use crate::{Address, Error, Machine, Region, symbols};

/// Keeps every offset within 32 bits, with room for ELF's headers.
pub(crate) const MAX_SIZE: usize = 1 << 31;
/// Keeps section numbers below ELF's reserved ones; lldb does not read the extended numbering.
pub(crate) const MAX_REGIONS: usize = 60_000;

/// Symbols, DWARF and unwind rules for some ranges of memory, at their final addresses.
///
/// Cloning shares the bytes.
#[derive(Clone)]
pub struct DebugObject {
    pub(crate) machine: Machine,
    /// Sorted and disjoint. The three lists have room in place for a described function's, since
    /// moving one among many is mostly a wait for memory.
    pub(crate) regions: SmallVec<[Region; 1]>,
    pub(crate) buffer: Arc<Vec<u8>>,
    /// At most one for each stream, in the streams' order.
    pub(crate) extents: SmallVec<[Extent; 6]>,
    pub(crate) fields: SmallVec<[Field; 3]>,
}

/// Where an object's part of one stream lies.
#[derive(Clone)]
pub(crate) struct Extent {
    pub(crate) stream: Stream,
    /// Where the bytes are in the buffer.
    pub(crate) start: u32,
    pub(crate) size: u32,
    /// How much of other objects precedes this part in the stream; fields that point here hold it.
    pub(crate) base: u32,
    /// Which of the object's fields lie in these bytes.
    pub(crate) fields: Range<u32>,
}

/// A field that holds an offset into a DWARF section.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    /// From the start of the extent.
    pub(crate) offset: u32,
    pub(crate) is_64_bit: bool,
    pub(crate) target: DwarfSection,
}

impl Field {
    fn range(self) -> Range<usize> {
        self.offset as usize..self.offset as usize + if self.is_64_bit { 8 } else { 4 }
    }
}

impl DebugObject {
    /// The machine that the code is for.
    pub fn machine(&self) -> Machine {
        self.machine
    }

    /// The memory that the object describes, in order of address.
    pub fn regions(&self) -> &[Region] {
        &self.regions
    }

    /// The lowest address that the object describes.
    #[doc(hidden)]
    pub fn start(&self) -> Option<Address> {
        self.regions.first().map(|region| region.range.start)
    }

    /// The bytes of symbols and DWARF that the object holds.
    pub fn size(&self) -> usize {
        self.extents.iter().map(|extent| extent.size as usize).sum()
    }

    /// The same unwind rules with no regions, symbols or lines, for code that a file describes.
    #[doc(hidden)]
    pub fn only_unwind_rules(mut self) -> Self {
        self.regions.clear();
        self.extents.retain(|extent| extent.stream == Stream::Dwarf(DwarfSection::Frame));
        self
    }

    /// Whether it has DWARF beyond unwind rules.
    #[doc(hidden)]
    pub fn has_units(&self) -> bool {
        self.extent(Stream::Dwarf(DwarfSection::Info)).is_some()
    }

    /// Whether a call in its code could return to `address`. A pointer to a function could not.
    #[doc(hidden)]
    pub fn could_return_to(&self, address: Address) -> bool {
        let streams = self.extents.iter().filter(|extent| extent.stream.holds_symbols());
        let mut symbols = streams.flat_map(|extent| symbols::records(self.bytes_in(extent)));
        self.regions.iter().any(|it| it.kind.is_code() && it.range.contains(&(address - 1)))
            && !symbols.any(|it| it.st_value.get(LE) == address.0 && it.st_size.get(LE) > 0)
    }

    /// Makes one object that describes all that `objects` do.
    ///
    /// # Errors
    /// If two of them overlap or are for different machines, or the result would be
    /// [too large](Error::TooLarge).
    pub fn merge(objects: &[impl Borrow<Self>]) -> Result<Self, Error> {
        let machine = common_machine(objects)?;
        let regions = all_regions(objects)?;
        let sizes = total_sizes(objects)?;
        let mut merged = ObjectWriter::default();
        for stream in Stream::all().filter(|&stream| sizes[stream] > 0) {
            let mut bases = PerStream::default();
            for object in objects.iter().map(Borrow::borrow) {
                if let Some(extent) = object.extent(stream) {
                    object.append_moved(extent, &bases, &mut merged.buffer);
                    let moved =
                        |&field: &Field| Field { offset: field.offset + bases[stream], ..field };
                    merged.fields.extend(object.fields_in(extent).iter().map(moved));
                }
                object.add_sizes_to(&mut bases);
            }
            merged.end_stream(stream);
        }
        merged.finish(machine, regions)
    }

    pub(crate) fn extent(&self, stream: Stream) -> Option<&Extent> {
        self.extents.iter().find(|extent| extent.stream == stream)
    }

    pub(crate) fn bytes_in(&self, extent: &Extent) -> &[u8] {
        &self.buffer[extent.start as usize..][..extent.size as usize]
    }

    pub(crate) fn fields_in(&self, extent: &Extent) -> &[Field] {
        &self.fields[extent.fields.start as usize..extent.fields.end as usize]
    }

    pub(crate) fn add_sizes_to(&self, sizes: &mut PerStream) {
        for extent in &self.extents {
            sizes[extent.stream] += extent.size;
        }
    }

    /// How far each of the object's streams moves if it is placed at `bases`.
    pub(crate) fn distances_to(&self, bases: &PerStream) -> PerStream {
        let mut distances = PerStream::default();
        for extent in &self.extents {
            distances[extent.stream] = bases[extent.stream].wrapping_sub(extent.base);
        }
        distances
    }

    /// Corrects `copy`, which holds the bytes of `extent`, for streams that moved by `distances`.
    pub(crate) fn correct(&self, extent: &Extent, distances: &PerStream, copy: &mut [u8]) {
        for field in self.fields_in(extent) {
            // Streams are under 4 GiB, so the high half of a 64-bit offset never changes.
            if let Some(low) = copy[field.range()].first_chunk_mut() {
                let distance = distances[Stream::Dwarf(field.target)];
                *low = u32::from_le_bytes(*low).wrapping_add(distance).to_le_bytes();
            }
        }
        if extent.stream.holds_symbols() {
            for symbol in symbols::records_mut(copy) {
                symbol
                    .st_name
                    .set(LE, symbol.st_name.get(LE).wrapping_add(distances[Stream::Names]));
                symbol.st_shndx = Default::default();
            }
        }
    }

    /// Appends the bytes of `extent` as they read when the object's streams start at `bases`.
    pub(crate) fn append_moved(&self, extent: &Extent, bases: &PerStream, output: &mut Vec<u8>) {
        let start = output.len();
        output.extend_from_slice(self.bytes_in(extent));
        self.correct(extent, &self.distances_to(bases), &mut output[start..]);
    }

    pub(crate) fn from_parts(
        machine: Machine,
        regions: Vec<Region>,
        buffer: Vec<u8>,
        extents: Vec<Extent>,
        fields: Vec<Field>,
    ) -> Result<Self, Error> {
        let (regions, extents, fields) = (snug(regions), snug(extents), snug(fields));
        Self { machine, regions, buffer: Arc::new(buffer), extents, fields }.checked()
    }

    /// Checks everything that the rest of the crate relies on, in an object that stands alone.
    fn checked(mut self) -> Result<Self, Error> {
        if !self.machine.can_be_described() {
            return Err(Error::UnknownMachine);
        }
        if self.buffer.len() > MAX_SIZE || self.regions.len() > MAX_REGIONS {
            return Err(Error::TooLarge);
        }
        sort_regions(&mut self.regions)?;
        let names = self.extent(Stream::Names).map_or(&[][..], |names| self.bytes_in(names));
        for extent in &self.extents {
            let mut fields = self.fields_in(extent).iter();
            if let Stream::Dwarf(section) = extent.stream
                && let Some(field) = fields.find(|field| field.range().end > extent.size as usize)
            {
                return Err(Error::InvalidReference { section, offset: field.offset });
            }
            if extent.stream.holds_symbols() {
                symbols::check(self.bytes_in(extent), names, &self.regions)?;
            }
        }
        Ok(self)
    }
}

impl fmt::Debug for DebugObject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("DebugObject");
        fields.field("regions", &self.regions).field("size", &self.size()).finish()
    }
}

/// Two objects are equal if they describe the same, wherever their bytes lie.
impl PartialEq for DebugObject {
    fn eq(&self, other: &Self) -> bool {
        self.to_bytes() == other.to_bytes()
    }
}

impl Eq for DebugObject {}

/// The machine that all `objects` are for.
pub(crate) fn common_machine(objects: &[impl Borrow<DebugObject>]) -> Result<Machine, Error> {
    let mut machines = objects.iter().map(|object| object.borrow().machine);
    let first = machines.next().unwrap_or(Machine::HOST);
    match machines.find(|&other| other != first) {
        Some(other) => Err(Error::MixedMachines(first, other)),
        None => Ok(first),
    }
}

/// The regions of all `objects`, sorted.
pub(crate) fn all_regions(objects: &[impl Borrow<DebugObject>]) -> Result<Vec<Region>, Error> {
    let mut regions = Vec::with_capacity(objects.len());
    for object in objects {
        regions.extend_from_slice(object.borrow().regions());
    }
    sort_regions(&mut regions)?;
    Ok(regions)
}

/// How long each stream is with all `objects` in it.
pub(crate) fn total_sizes(objects: &[impl Borrow<DebugObject>]) -> Result<PerStream, Error> {
    let (mut sizes, mut total) = (PerStream::default(), 0);
    for object in objects.iter().map(Borrow::borrow) {
        total += object.size();
        if total > MAX_SIZE {
            return Err(Error::TooLarge);
        }
        object.add_sizes_to(&mut sizes);
    }
    Ok(sizes)
}

/// An object being written, one stream after the other in the streams' order.
#[derive(Default)]
pub(crate) struct ObjectWriter {
    pub(crate) buffer: Vec<u8>,
    pub(crate) fields: Vec<Field>,
    extents: Vec<Extent>,
}

impl ObjectWriter {
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self {
            buffer: Vec::with_capacity(bytes),
            fields: Vec::new(),
            extents: Vec::with_capacity(6),
        }
    }

    fn stream_start(&self) -> u32 {
        self.extents.last().map_or(0, |last| last.start.wrapping_add(last.size))
    }

    /// The length so far of the stream being written. `finish` catches one that has wrapped.
    pub(crate) fn position(&self) -> u32 {
        (self.buffer.len() as u32).wrapping_sub(self.stream_start())
    }

    /// Appends a 32-bit offset into `target`.
    pub(crate) fn refer(&mut self, target: DwarfSection, offset: u32) {
        self.fields.push(Field { offset: self.position(), is_64_bit: false, target });
        self.buffer.extend_from_slice(&offset.to_le_bytes());
    }

    /// Says that the bytes and fields added since the last call are `stream`.
    pub(crate) fn end_stream(&mut self, stream: Stream) {
        let first_field = self.extents.last().map_or(0, |last| last.fields.end);
        let fields = first_field..self.fields.len() as u32;
        let (start, size) = (self.stream_start(), self.position());
        if size > 0 || !fields.is_empty() {
            self.extents.push(Extent { stream, start, size, base: 0, fields });
        }
    }

    pub(crate) fn finish(
        self,
        machine: Machine,
        regions: Vec<Region>,
    ) -> Result<DebugObject, Error> {
        let Self { buffer, fields, extents } = self;
        DebugObject::from_parts(machine, regions, buffer, extents, fields)
    }
}

fn snug<A: Array>(items: Vec<A::Item>) -> SmallVec<A> {
    let mut items = SmallVec::from_vec(items);
    items.shrink_to_fit();
    items
}
