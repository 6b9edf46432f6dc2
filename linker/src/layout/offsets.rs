//! Placing sections and common symbols, by class.

use std::mem;
use std::ops::Range;

use foldhash::HashMap;
use jitscope_rpc_schema::{Place, Segment, Segments};
use object::elf;

use super::constants::{ConstantPool, Piece};
use super::islands::{self, Run};
use super::position::{Area, Chunk, Position};
use crate::arch::Cpu;
use crate::error::{FileDefect, LinkError, Result};
use crate::input::{Class, GlobalId, Priority, Role, Section, SectionId, Stage};
use crate::names::printable;
use crate::resolve::{Definition, ObjectId, Resolution, Strength};

/// The most bytes that a link may have to fill in, which one message must carry.
pub(crate) const CONTENTS_LIMIT: u64 = 1 << 29;

/// The most that a segment may take with its zero-filled part.
const SEGMENT_LIMIT: u64 = 1 << 36;

/// Where a section went.
#[derive(Clone)]
enum Placement {
    Nowhere,
    Whole(Position),
    Pieces(Box<[Piece]>),
}

#[derive(Default)]
pub(crate) struct Layout<'a> {
    pub(crate) segments: Segments<Area>,
    pub(crate) tls: Area,
    pub(crate) chunks: Vec<Chunk<'a>>,
    /// The extent of each set of sections that is named like a C identifier.
    pub(crate) enumerable: HashMap<&'a [u8], Range<Position>>,
    pub(crate) commons: HashMap<GlobalId, Position>,
    /// The function that was made of each `.init` and `.fini` section.
    pub(crate) fragments: Vec<(Stage, Place)>,
    /// The arrays of constructors and destructors, each with its place among the chunks.
    pub(crate) arrays: Vec<(Stage, Priority, usize)>,
    /// Empty unless the code is too long for its branches.
    pub(crate) runs: Vec<Run>,
    /// For each object's sections up to its last loaded one, all in a row; and where each object's
    /// begin, and the last one's end.
    placements: Vec<Placement>,
    firsts: Vec<usize>,
}

/// A loaded section, with its name if that is enumerable. Sorted, they are in the output's order.
type SortedSection<'a> = (Class, Option<&'a [u8]>, ObjectId, SectionId);

impl<'a> Layout<'a> {
    pub(crate) fn new(resolution: &Resolution<'a>) -> Result<Self> {
        let mut layout = Self { firsts: vec![0], ..Self::default() };
        let mut total = 0;
        for object in &resolution.objects {
            let last = object.sections.iter().rposition(|section| section.class().is_some());
            total += last.map_or(0, |index| index + 1);
            layout.firsts.push(total);
        }
        layout.placements = vec![Placement::Nowhere; total];

        // The slots of IFUNCs come first, or the zero-filled data before them would have to be sent.
        let slots: u64 = resolution.objects.iter().map(|object| u64::from(object.ifuncs)).sum();
        if slots > 0 {
            layout.append(Segment::Data, 8 * slots, 8);
        }

        let entries = sorted_sections(resolution)?;
        let (small, rest) = entries.split_at(entries.partition_point(|it| it.0 < Class::LargeZero));
        let mut pool = ConstantPool::default();
        let small = layout.place_runs(resolution, &mut pool, small)?;
        small.iter().try_for_each(|entry| layout.place(resolution, &mut pool, *entry))?;
        layout.place_commons(resolution, false)?;
        rest.iter().try_for_each(|entry| layout.place(resolution, &mut pool, *entry))?;
        layout.place_commons(resolution, true)?;
        Ok(layout)
    }

    /// Places the code at the start of `entries` if it needs islands, and returns what is left.
    fn place_runs<'e>(
        &mut self,
        resolution: &Resolution<'a>,
        pool: &mut ConstantPool<'a>,
        mut entries: &'e [SortedSection<'a>],
    ) -> Result<&'e [SortedSection<'a>]> {
        let Some(veneers) = resolution.cpu.veneers() else { return Ok(entries) };
        let mut previous = None;
        let code = entries.iter().take_while(|(class, ..)| *class < Class::ReadOnly);
        let pieces = code.map(|&(_, group, object, section)| {
            let is_attached = mem::replace(&mut previous, group) == group && group.is_some();
            islands::Piece { object, section, is_attached }
        });
        for (count, island_size) in islands::cut(resolution, veneers, &Vec::from_iter(pieces)) {
            let run;
            (run, entries) = entries.split_at(count);
            let align = resolution.cpu.stub_size();
            let before = self.append(Segment::Code, island_size, align).offset;
            run.iter().try_for_each(|entry| self.place(resolution, pool, *entry))?;
            let after = self.append(Segment::Code, island_size, align).offset;
            self.runs.push(Run { islands: [before, after] });
        }
        Ok(entries)
    }

    fn place(
        &mut self,
        resolution: &Resolution<'a>,
        pool: &mut ConstantPool<'a>,
        (class, group, object, id): SortedSection<'a>,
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
            pool.merge(section, |start, bytes, align| {
                let to = self.allocate(class, bytes.len() as u64, align);
                self.chunks.push(chunk(start, bytes, to));
                to
            })
        });
        let placement = pieces.flatten().map(Placement::Pieces).unwrap_or_else(|| {
            let to = match class {
                Class::Fragment(stage) => self.wrap(resolution.cpu, stage, section, |bytes, to| {
                    Chunk { relocations: &[], ..chunk(0, bytes, to) }
                }),
                _ => self.allocate(class, section.size(), section.align()),
            };
            if let Class::Array(stage, priority) = class {
                self.arrays.push((stage, priority, self.chunks.len()));
            }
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
        cpu: &dyn Cpu,
        stage: Stage,
        section: &Section<'_>,
        chunk: impl Fn(&'a [u8], Position) -> Chunk<'a>,
    ) -> Position {
        let [before, after] = cpu.around_fragment();
        let lead = (before.len() as u64).next_multiple_of(section.align());
        let size = lead + section.size() + after.len() as u64;
        let space = self.append(Segment::Code, size, section.align());
        let (entry, body) = (space.offset(lead - before.len() as u64), space.offset(lead));
        self.fragments.push((stage, entry));
        self.chunks.push(chunk(before, Position::Memory(entry)));
        self.chunks.push(chunk(after, Position::Memory(body.offset(section.size()))));
        Position::Memory(body)
    }

    /// Huge ones go last, like `.lbss`, or they would push the others out of reach.
    fn place_commons(&mut self, resolution: &Resolution<'a>, huge: bool) -> Result<()> {
        for (id, global) in resolution.globals() {
            if let Definition::Own { strength: Strength::Common { size }, .. } = global.definition
                && huge == (size > 1 << 16)
                && let Some((object, symbol)) = resolution.definer(global)
            {
                let class = if symbol.kind == elf::STT_TLS { Class::TlsZero } else { Class::Zero };
                let position = self.allocate(class, symbol.size, global.common_align);
                self.commons.insert(id, position);
                self.check_limits(&resolution[object].file.name)?;
            }
        }
        Ok(())
    }

    fn allocate(&mut self, class: Class, size: u64, align: u64) -> Position {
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
    pub(crate) fn append(&mut self, segment: Segment, size: u64, align: u64) -> Place {
        Place { segment, offset: self.segments[segment].fill(size, align) }
    }

    pub(crate) fn check_limits(&self, file: &str) -> Result<()> {
        let areas = Segment::ALL.map(|segment| self.segments[segment]);
        let filled =
            areas.iter().fold(self.tls.extent.size, |sum, it| sum.saturating_add(it.filled));
        let (what, limit) = match self.segments[Segment::Data].extent.size {
            _ if filled > CONTENTS_LIMIT => ("code and initialised data", CONTENTS_LIMIT),
            size if size > SEGMENT_LIMIT => ("zero-filled data", SEGMENT_LIMIT),
            _ => return Ok(()),
        };
        Err(LinkError::TooLarge { what, limit, file: file.into() }.into())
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
    pub(crate) fn find(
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
    pub(crate) fn is_merged(&self, object: ObjectId, section: SectionId) -> bool {
        matches!(self.placement(object, section), Placement::Pieces(_))
    }
}

fn sorted_sections<'a>(resolution: &Resolution<'a>) -> Result<Vec<SortedSection<'a>>> {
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

fn clash(section: &Section<'_>) -> FileDefect {
    let why = "needs other memory than an earlier section of that name";
    FileDefect::Section { section: printable(section.name), why }
}
