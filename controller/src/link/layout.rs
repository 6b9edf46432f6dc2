//! Layout: an offset in a segment for everything that is loaded.
//!
//! No address is known yet. What the linker adds for its own use (stubs, the GOT) goes at the end
//! of a segment, so it can be sized after the relocations have been read.

use std::ops::Range;

use foldhash::HashMap;
use jitscope_rpc_schema::{Extent, Place, Segment, Segments};
use object::elf;

use super::arch;
use super::eh_frame::{self, EhFrame};
use super::merge::{Merger, Piece};
use super::object::{SectionId, Site};
use super::resolve::{GlobalId, ObjectId, Resolution};
use super::section::{Class, Relocation, Role, Section, Stage};
use crate::error::{Flaw, Problem, Result};
use crate::names::printable;

/// The most bytes that a link may have to fill in, which one message must carry.
pub(super) const CONTENTS_LIMIT: u64 = 1 << 29;

/// The most that a segment may take with its zero-filled part.
const SEGMENT_LIMIT: u64 = 1 << 36;

/// A position in the output.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Position {
    Memory(Place),
    /// In the link's thread-local block.
    Tls(u64),
}

impl Position {
    pub(super) fn offset(self, bytes: u64) -> Self {
        match self {
            Self::Memory(place) => Self::Memory(place.offset(bytes)),
            Self::Tls(offset) => Self::Tls(offset.wrapping_add(bytes)),
        }
    }
}

/// Input bytes that stay together, and the relocations in them.
pub(super) struct Chunk<'a> {
    pub(super) object: ObjectId,
    pub(super) section: SectionId,
    /// Where `bytes` starts in the section.
    pub(super) start: u64,
    pub(super) bytes: &'a [u8],
    pub(super) relocations: &'a [Relocation],
    pub(super) to: Position,
}

/// Where a section went.
#[derive(Clone)]
enum Placement {
    Nowhere,
    Whole(Position),
    Pieces(Box<[Piece]>),
}

/// Space that grows at its end.
#[derive(Clone, Copy, Default)]
pub(super) struct Area {
    pub(super) extent: Extent,
    /// Beyond this, all is zero.
    pub(super) filled: u64,
}

impl Area {
    /// Sizes saturate, so that one check afterwards catches any that is absurd.
    pub(super) fn reserve(&mut self, size: u64, align: u64) -> u64 {
        let start = self.extent.size.checked_next_multiple_of(align).unwrap_or(u64::MAX);
        self.extent =
            Extent { size: start.saturating_add(size), align: self.extent.align.max(align) };
        start
    }

    pub(super) fn fill(&mut self, size: u64, align: u64) -> u64 {
        let start = self.reserve(size, align);
        self.filled = self.extent.size;
        start
    }
}

#[derive(Default)]
pub(super) struct Layout<'a> {
    pub(super) segments: Segments<Area>,
    pub(super) tls: Area,
    pub(super) chunks: Vec<Chunk<'a>>,
    pub(super) eh_frame: EhFrame,
    /// The extent of each set of sections that is named like a C identifier.
    pub(super) enumerable: HashMap<&'a [u8], Range<Position>>,
    pub(super) commons: HashMap<GlobalId, Position>,
    /// The function that was made of each `.init` and `.fini` section.
    pub(super) fragments: Vec<(Stage, Place)>,
    /// For each object's sections up to its last loaded one, all in a row; and where each object's
    /// begin, and the last one's end.
    placements: Vec<Placement>,
    firsts: Vec<usize>,
}

/// A loaded section, with its name if that is enumerable. Sorted, they are in the output's order.
type Entry<'a> = (Class, Option<&'a [u8]>, ObjectId, SectionId);

impl<'a> Layout<'a> {
    pub(super) fn new(resolution: &Resolution<'a>) -> Result<Self> {
        let mut layout = Self { firsts: vec![0], ..Self::default() };
        let mut total = 0;
        for object in &resolution.objects {
            let last = object.sections.iter().rposition(|section| section.class().is_some());
            total += last.map_or(0, |index| index + 1);
            layout.firsts.push(total);
        }
        layout.placements = vec![Placement::Nowhere; total];

        let entries = sorted_sections(resolution)?;
        let (small, rest) = entries.split_at(entries.partition_point(|it| it.0 < Class::LargeZero));
        let mut merger = Merger::default();
        small.iter().try_for_each(|entry| layout.place(resolution, &mut merger, *entry))?;
        layout.place_commons(resolution, false)?;
        rest.iter().try_for_each(|entry| layout.place(resolution, &mut merger, *entry))?;
        layout.place_commons(resolution, true)?;
        eh_frame::lay_out(resolution, &mut layout)?;
        Ok(layout)
    }

    fn place(
        &mut self,
        resolution: &Resolution<'a>,
        merger: &mut Merger<'a>,
        (class, group, object, id): Entry<'a>,
    ) -> Result<()> {
        let section = resolution[object].section(id);
        let chunk = |start, bytes, to| Chunk {
            object,
            section: id,
            start,
            bytes,
            relocations: section.relocations,
            to,
        };
        let pieces = (class == Class::ReadOnly && group.is_none()).then(|| {
            merger.merge(section, |start, bytes, align| {
                let to = self.allot(class, bytes.len() as u64, align);
                self.chunks.push(chunk(start, bytes, to));
                to
            })
        });
        let placement = pieces.flatten().map(Placement::Pieces).unwrap_or_else(|| {
            let to = match class {
                Class::Fragment(stage) => self.wrap(stage, section, |bytes, to| Chunk {
                    relocations: &[],
                    ..chunk(0, bytes, to)
                }),
                _ => self.allot(class, section.size(), section.align()),
            };
            self.chunks.push(chunk(0, section.bytes, to));
            if let Some(group) = group {
                self.enumerable.entry(group).or_insert(to..to).end = to.offset(section.size());
            }
            Placement::Whole(to)
        });
        self.set(object, id, placement);
        self.check_limits(&resolution[object].file.name)
    }

    /// Makes room for a fragment, with the start of a function before it and the end after.
    fn wrap(
        &mut self,
        stage: Stage,
        section: &Section<'_>,
        chunk: impl Fn(&'a [u8], Position) -> Chunk<'a>,
    ) -> Position {
        let [before, after] = arch::AROUND_FRAGMENT;
        let lead = (before.len() as u64).next_multiple_of(section.align());
        let size = lead + section.size() + after.len() as u64;
        let room = self.append(Segment::Code, size, section.align());
        let (entry, body) = (room.offset(lead - before.len() as u64), room.offset(lead));
        self.fragments.push((stage, entry));
        self.chunks.push(chunk(before, Position::Memory(entry)));
        self.chunks.push(chunk(after, Position::Memory(body.offset(section.size()))));
        Position::Memory(body)
    }

    /// Huge ones go last, like `.lbss`, or they would push the others out of reach.
    fn place_commons(&mut self, resolution: &Resolution<'a>, huge: bool) -> Result<()> {
        for (id, global) in resolution.globals() {
            if let Some((object, symbol)) = resolution.definer(global)
                && matches!(symbol.site, Site::Common { .. })
                && huge == (symbol.size > 1 << 16)
            {
                let class = if symbol.kind == elf::STT_TLS { Class::TlsZero } else { Class::Zero };
                let position = self.allot(class, symbol.size, global.common_align);
                self.commons.insert(id, position);
                self.check_limits(&resolution[object].file.name)?;
            }
        }
        Ok(())
    }

    fn allot(&mut self, class: Class, size: u64, align: u64) -> Position {
        let segment = match class {
            Class::TlsData => return Position::Tls(self.tls.fill(size, align)),
            Class::TlsZero => return Position::Tls(self.tls.reserve(size, align)),
            Class::Zero | Class::LargeZero => {
                let offset = self.segments[Segment::Data].reserve(size, align);
                return Position::Memory(Place { segment: Segment::Data, offset });
            }
            Class::Code | Class::Fragment(_) => Segment::Code,
            Class::ReadOnly | Class::Array(..) => Segment::ReadOnly,
            Class::Data => Segment::Data,
        };
        Position::Memory(self.append(segment, size, align))
    }

    /// Makes room at the end of `segment` for bytes that will be filled in.
    pub(super) fn append(&mut self, segment: Segment, size: u64, align: u64) -> Place {
        Place { segment, offset: self.segments[segment].fill(size, align) }
    }

    pub(super) fn check_limits(&self, file: &str) -> Result<()> {
        let areas = Segment::ALL.map(|segment| self.segments[segment]);
        let filled =
            areas.iter().fold(self.tls.extent.size, |sum, it| sum.saturating_add(it.filled));
        let (what, limit) = match self.segments[Segment::Data].extent.size {
            _ if filled > CONTENTS_LIMIT => ("code and initialised data", CONTENTS_LIMIT),
            size if size > SEGMENT_LIMIT => ("zero-filled data", SEGMENT_LIMIT),
            _ => return Ok(()),
        };
        Err(Problem::TooLarge { what, limit, file: file.into() }.into())
    }

    fn set(&mut self, object: ObjectId, section: SectionId, placement: Placement) {
        self.placements[self.firsts[object.0 as usize] + section.0 as usize] = placement;
    }

    fn placement(&self, object: ObjectId, section: SectionId) -> &Placement {
        let object = object.0 as usize;
        let own = &self.placements[self.firsts[object]..self.firsts[object + 1]];
        own.get(section.0 as usize).unwrap_or(&Placement::Nowhere)
    }

    /// Where the byte at `offset` in a section went.
    pub(super) fn find(
        &self,
        object: ObjectId,
        section: SectionId,
        offset: u64,
    ) -> Option<Position> {
        match self.placement(object, section) {
            Placement::Nowhere => None,
            Placement::Whole(start) => Some(start.offset(offset)),
            Placement::Pieces(pieces) => {
                let piece = pieces[..pieces.partition_point(|it| it.start <= offset)].last()?;
                Some(piece.to.offset(offset - piece.start))
            }
        }
    }

    /// Whether a section was taken apart, so that its offsets do not move together.
    pub(super) fn is_merged(&self, object: ObjectId, section: SectionId) -> bool {
        matches!(self.placement(object, section), Placement::Pieces(_))
    }
}

fn sorted_sections<'a>(resolution: &Resolution<'a>) -> Result<Vec<Entry<'a>>> {
    let mut entries = Vec::new();
    // Sections with one enumerable name must lie together, even if their flags differ.
    let mut shared = HashMap::<&[u8], Class>::default();
    for (id, object) in resolution.objects() {
        for (index, section) in object.sections() {
            let Role::Loaded(class) = section.role else { continue };
            let group = section.is_enumerable().then_some(section.name);
            if let Some(group) = group {
                let known = shared.entry(group).or_insert(class);
                *known = join(*known, class).ok_or_else(|| clash(section).in_file(object.file))?;
            }
            entries.push((class, group, id, index));
        }
    }
    for (class, group, ..) in &mut entries {
        *class = group.map_or(*class, |group| shared[group]);
    }
    entries.sort_by_key(|&(class, group, ..)| (class, group));
    Ok(entries)
}

/// The class that can hold sections of both.
fn join(a: Class, b: Class) -> Option<Class> {
    use Class::{Code, Data, LargeZero, ReadOnly, TlsData, TlsZero, Zero};
    match (a.min(b), a.max(b)) {
        _ if a == b => Some(a),
        (Code, ReadOnly) => Some(Code),
        (ReadOnly | Data | Zero, Data | Zero | LargeZero) => Some(Data),
        (TlsData, TlsZero) => Some(TlsData),
        _ => None,
    }
}

fn clash(section: &Section<'_>) -> Flaw {
    let why = "needs other memory than an earlier section of that name";
    Flaw::Section { section: printable(section.name), why }
}
