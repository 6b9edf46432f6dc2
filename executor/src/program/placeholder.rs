//! The placeholder: an empty shared library, whose address range the program's links then fill.
//!
//! The loader maps the range and remembers where the headers are. Those are then swapped for ones
//! that grow with each link, so one library serves any number of them.
//!
//! ```text
//! headers | hash | symbols | names | frame index | code | constants | copies | variables
//! ```
//!
//! If it has to lie in a certain place it is written for that, as an executable without PIE is. Some
//! symbolizers take such a file for the executable, so otherwise the loader chooses.

use std::io;
use std::mem::offset_of;
use std::ops::Range;

use jitscope_debug_object::Machine;
use jitscope_debug_object::records::{self, READ_WRITE};
use jitscope_rpc_schema::{ExecutorAddr, Extent, Segment, Segments};
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Sym64};
use object::{LittleEndian as LE, bytes_of, bytes_of_slice};

use super::frame_index::FrameIndex;
use super::region::{self, MappedRegion};
use super::symbols::{Capacity, SymbolTable};
use crate::arch::REACH;
use crate::error::RequestError;
use crate::loader::Library;
use crate::memory::{self, Reservation, SlabId, Window, ZONE_SIZE, page_size};
use crate::memory_file::MemoryFile;
use crate::native::Trust;

const SEGMENTS: usize = 7;
const ENTRIES: usize = 7;
const SEGMENT_SIZE: u64 = size_of::<ProgramHeader64<LE>>() as u64;
const FIRST_SEGMENT: u64 = size_of::<FileHeader64<LE>>() as u64;
const DYNAMIC: u64 = FIRST_SEGMENT + SEGMENTS as u64 * SEGMENT_SIZE;
/// Zeroes that are the file's one symbol and its one name.
const NOTHING: u64 = DYNAMIC + (ENTRIES * size_of::<Dyn64<LE>>()) as u64;
const HASH: u64 = NOTHING + size_of::<Sym64<LE>>() as u64;

/// Room for copies of libraries' variables.
const COPIES_SIZE: u64 = 1 << 20;

/// What one link takes of a placeholder.
pub(super) struct Needs<'a> {
    pub(super) extents: Segments<Extent>,
    pub(super) symbols: Capacity,
    pub(super) near: &'a [u64],
    /// The value of `DT_RUNPATH`.
    pub(super) folders: &'a [u8],
    /// Such a link gets a placeholder of its own, with no room between its segments.
    pub(super) is_compact: bool,
}

pub(super) struct Placeholder {
    pub(super) range: Range<u64>,
    /// What the loader has added to the addresses in its headers.
    pub(super) base: u64,
    pub(super) symbols: SymbolTable,
    pub(super) frames: FrameIndex,
    pub(super) copies: MappedRegion,
    /// What symbolizers open.
    pub(super) file: Option<MemoryFile>,
    library: Library,
    headers: MappedRegion,
    slab: SlabId,
    /// As far as links have come in each zone.
    filled: Segments<Range<u64>>,
}

/// A placeholder that the loader has mapped.
struct Mapped {
    start: u64,
    base: u64,
    library: Library,
    file: MemoryFile,
}

/// Where the parts go, counted from the start.
struct Layout {
    capacity: Capacity,
    frames: Range<u64>,
    copies_size: u64,
    zones: Segments<Range<u64>>,
}

impl Placeholder {
    pub(super) fn new(trust: Trust, needs: &Needs<'_>) -> Result<Self, RequestError> {
        let layout = Layout::new(needs)?;
        // Another thread may take the range between our giving it up and the loader's asking.
        let mut tries = (0..8).map(|_| layout.load(trust, needs).transpose());
        let loaded = tries.find_map(|it| it).unwrap_or(Err(io::ErrorKind::AddrInUse.into()));
        loaded
            .and_then(|mapped| layout.populate(trust, needs, mapped))
            .map_err(RequestError::Placeholder)
    }

    /// Memory for a link, if all that it needs is to be had here.
    pub(super) fn reserve(&self, needs: &Needs<'_>) -> Result<Option<Reservation>, RequestError> {
        let used = self.filled[Segment::Data].end - self.range.start;
        let suits = !needs.is_compact
            && self.symbols.can_hold(needs.symbols)
            && self.frames.can_hold(needs.extents[Segment::ReadOnly].size)
            && used < REACH
            && Window::around(needs.near).holds(self.range.start, used);
        if suits { self.reserve_anywhere(&needs.extents) } else { Ok(None) }
    }

    pub(super) fn reserve_anywhere(
        &self,
        extents: &Segments<Extent>,
    ) -> Result<Option<Reservation>, RequestError> {
        Reservation::within(self.slab, extents)
    }

    /// Whether a displacement reaches `address` from all of the code and constants.
    pub(super) fn reaches(&self, address: u64) -> bool {
        Window::around(&[address])
            .holds(self.range.start, self.copies.start() + ZONE_SIZE - self.range.start)
    }

    pub(super) fn dynamic_section(&self) -> u64 {
        self.range.start + DYNAMIC
    }

    /// Has the program header of `segment` take in `range`. Tools read all that those cover.
    pub(super) fn cover(&mut self, segment: Segment, range: Range<ExecutorAddr>) {
        let filled = &mut self.filled[segment];
        if !range.is_empty() && range.end.0 > filled.end {
            if segment == Segment::Data {
                region::open_gap(filled.end..range.start.0);
            }
            filled.end = range.end.0;
            let header = FIRST_SEGMENT + (1 + segment as u64) * SEGMENT_SIZE;
            for field in [
                offset_of!(ProgramHeader64<LE>, p_memsz),
                offset_of!(ProgramHeader64<LE>, p_filesz),
            ] {
                self.headers.publish(header + field as u64, filled.end - filled.start);
            }
        }
    }

    /// Spares debuggers a library whose file they would not find in a core dump.
    pub(super) fn drop_file(&mut self) {
        if self.file.take().is_some() {
            self.library.forget_path();
        }
    }
}

impl Layout {
    fn new(needs: &Needs<'_>) -> Result<Self, RequestError> {
        let (capacity, extents) = (needs.symbols.ample(), Reservation::in_pages(&needs.extents)?);
        let frames = HASH + capacity.sizes().iter().sum::<u64>();
        let frames =
            frames..frames + FrameIndex::size_for(extents[Segment::ReadOnly].size + ZONE_SIZE / 16);
        let mut end = frames.end.next_multiple_of(page_size());
        let (copies_size, spare) =
            if needs.is_compact { (page_size(), 0) } else { (COPIES_SIZE, ZONE_SIZE) };
        let zones = Segments::from_fn(|segment| {
            let start = end + if segment == Segment::Data { copies_size } else { 0 };
            end = start + extents[segment].size + extents[segment].align + spare;
            start..end
        });
        Ok(Self { capacity, frames, copies_size, zones })
    }

    fn size(&self) -> u64 {
        self.zones[Segment::Data].end
    }

    /// Has the loader map the whole range, unless it chose another place than was wanted.
    fn load(&self, trust: Trust, needs: &Needs<'_>) -> io::Result<Option<Mapped>> {
        let (size, inside) = (self.size(), self.size().min(REACH - ZONE_SIZE));
        let is_bound = !needs.near.is_empty();
        // With nowhere near enough, the linker names the reference that fails.
        let wanted = is_bound
            .then(|| Window::around(needs.near).reserve(size, inside))
            .transpose()?
            .flatten();
        let file = MemoryFile::new(trust, &self.headers(wanted.unwrap_or(0), None, needs));
        wanted.map(|start| region::unreserve(trust, start..start + size)).transpose()?;
        let file = file?;
        let library = Library::open_aside(trust, file.path.as_bytes()).map_err(io::Error::other)?;
        let base =
            library.file(trust).map(|it| it.base).filter(|base| wanted.is_none() || *base == 0);
        Ok(base.map(|base| Mapped { start: wanted.unwrap_or(base), base, library, file }))
    }

    fn populate(&self, trust: Trust, needs: &Needs<'_>, mapped: Mapped) -> io::Result<Placeholder> {
        let Mapped { start, base, library, file } = mapped;
        let mut filled =
            Segments::from_fn(|it| start + self.zones[it].start..start + self.zones[it].start);
        let (code, data, end) =
            (filled[Segment::Code].start, filled[Segment::Data].start, start + self.size());
        filled[Segment::Data].start -= self.copies_size;
        region::reserve_over(trust, code..end)?;
        let copies = MappedRegion::over(trust, data - self.copies_size..data, &[])?;
        let head = self.headers(start - base, Some(start), needs);
        let mut tables = MappedRegion::over(trust, start..code, &head)?;
        let headers = tables.take(HASH);
        let parts = self.capacity.sizes().map(|size| tables.take(size));
        let mut symbols = SymbolTable::new(parts, self.capacity, base);
        symbols.add_text(needs.folders);
        // Only now may lookups come here.
        Library::open(trust, file.path.as_bytes()).map_err(io::Error::other)?;
        let zones =
            Segments::from_fn(|it| start + self.zones[it].start..start + self.zones[it].end);
        Ok(Placeholder {
            range: start..end,
            base,
            symbols,
            frames: FrameIndex::new(tables),
            copies,
            file: Some(file),
            library,
            headers,
            slab: memory::adopt(zones),
            filled,
        })
    }

    /// All of a file that is written for `start`, or what takes its place in memory `at` an address.
    /// The file claims none of the zones, since lldb would prefer that to what debug objects say.
    fn headers(&self, start: u64, at: Option<u64>, needs: &Needs<'_>) -> Vec<u8> {
        let segment = |kind, flags, offsets| {
            let align = if kind == elf::PT_LOAD { page_size() } else { 8 };
            records::Segment { align, ..records::Segment::mapped(kind, flags, offsets, start) }
        };
        let zone = |which, flags, extra| {
            let start = self.zones[which].start;
            segment(elf::PT_LOAD, flags, start - extra..start)
        };
        let [hash, symbols, names] = self.capacity.sizes();
        let (loads, symbols, names) = if at.is_some() {
            let loads = [
                segment(elf::PT_LOAD, elf::PF_R, 0..self.frames.end),
                zone(Segment::Code, elf::PF_R | elf::PF_X, 0),
                zone(Segment::ReadOnly, elf::PF_R, 0),
                zone(Segment::Data, READ_WRITE, self.copies_size),
            ];
            (loads, HASH + hash, HASH + hash + symbols..HASH + hash + symbols + names)
        } else {
            let last_page =
                segment(elf::PT_LOAD, elf::PF_R, self.size() - page_size()..self.size());
            let last_page = records::Segment { file: 0..0, ..last_page };
            let unused = segment(elf::PT_NULL, elf::PF_R, 0..0);
            let first = segment(elf::PT_LOAD, READ_WRITE, 0..HASH + 8);
            ([first, last_page, unused.clone(), unused], NOTHING, NOTHING..HASH)
        };
        let others: [_; SEGMENTS - 4] = [
            segment(elf::PT_DYNAMIC, READ_WRITE, DYNAMIC..NOTHING),
            segment(elf::PT_GNU_EH_FRAME, elf::PF_R, self.frames.clone()),
            records::Segment::stack(false),
        ];
        // The loader has added the base to these by the time that they are replaced.
        let tables = at.unwrap_or(start);
        let entries: [_; ENTRIES] = [
            (elf::DT_HASH, tables + HASH),
            (elf::DT_SYMTAB, tables + symbols),
            (elf::DT_SYMENT, size_of::<Sym64<LE>>() as u64),
            (elf::DT_STRTAB, tables + names.start),
            (elf::DT_STRSZ, names.end - names.start),
            (if needs.folders.is_empty() { elf::DT_NULL } else { elf::DT_RUNPATH }, 1),
            (elf::DT_NULL, 0),
        ];
        // Programs that read their own header take the addresses of an `ET_DYN` for offsets.
        let kind = if at == Some(start) { elf::ET_EXEC } else { elf::ET_DYN };
        [
            bytes_of(&records::file_header(Machine::HOST, kind, SEGMENTS as u16)),
            bytes_of_slice(&loads.map(|it| it.header())),
            bytes_of_slice(&others.map(|it| it.header())),
            bytes_of_slice(&entries.map(records::dynamic_entry)),
            bytes_of(&Sym64::<LE>::default()),
            bytes_of_slice(&[self.capacity.buckets(), 1]),
        ]
        .concat()
    }
}
