//! Room for veneers, in a link whose code is longer than a branch reaches.
//!
//! The code is cut into *runs* of whole sections, each no longer than that reach unless one section
//! is. A run has an *island* at each end, and a branch that falls short goes by way of the nearer
//! one. Which do is known only with addresses, so an island has room for every destination in its run.

use foldhash::HashSet;
use object::LittleEndian as LE;

use crate::arch::Veneers;
use crate::input::{GlobalId, SectionId};
use crate::relocation::Operand;
use crate::resolve::{ObjectId, Resolution};

/// Where a run's islands start in the code segment. Its sections lie between them.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub(crate) islands: [u64; 2],
}

impl Run {
    /// The island that is nearer to the code at `offset`, if one of `runs` has that.
    pub(crate) fn island_for(runs: &[Self], offset: u64) -> Option<u64> {
        let run = runs.iter().find(|run| (run.islands[0]..run.islands[1]).contains(&offset))?;
        run.islands.into_iter().min_by_key(|start| start.abs_diff(offset))
    }
}

/// A section of code, and whether it must follow the one before with nothing between.
pub(super) struct Piece {
    pub(super) object: ObjectId,
    pub(super) section: SectionId,
    pub(super) is_attached: bool,
}

/// Cuts `code` into runs, and gives the number of pieces and the size of an island for each. There
/// are none if every branch is sure to reach.
pub(super) fn cut(
    resolution: &Resolution<'_>,
    veneers: Veneers,
    code: &[Piece],
) -> Vec<(usize, u64)> {
    let footprint = |piece: &Piece| {
        let section = resolution[piece.object].section(piece.section);
        section.size().saturating_add(section.align())
    };
    // The stubs come last. Half of the reach is margin enough for what else the linker adds.
    let stubs = resolution.globals.len() as u64 * resolution.cpu.stub_size();
    if code.iter().map(footprint).fold(stubs, u64::saturating_add) < veneers.reach / 2 {
        return Vec::new();
    }
    let mut length = code.first().map_or(0, footprint);
    let mut runs = vec![0];
    for (index, piece) in code.iter().enumerate().skip(1) {
        length = length.saturating_add(footprint(piece));
        if length > veneers.reach && !piece.is_attached {
            runs.push(index);
            length = footprint(piece);
        }
    }
    runs.push(code.len());
    let describe = |run: &[Piece]| (run.len(), destinations(resolution, run) * veneers.size);
    runs.windows(2).map(|ends| describe(&code[ends[0]..ends[1]])).collect()
}

#[derive(PartialEq, Eq, Hash)]
enum Name {
    Global(GlobalId),
    Local(ObjectId, u32),
}

/// How many places the branches in `run` lead to, at most.
fn destinations(resolution: &Resolution<'_>, run: &[Piece]) -> u64 {
    let mut found = HashSet::default();
    for piece in run {
        let object = &resolution[piece.object];
        for relocation in object.section(piece.section).relocations {
            let howto = object.cpu.howto(relocation.r_type(LE, false));
            if howto.is_some_and(|it| it.formula.0 == Operand::Callee) {
                let index = relocation.r_sym(LE, false);
                let global = object.symbols.get(index as usize).and_then(|it| it.global);
                let name = global.map_or(Name::Local(piece.object, index), Name::Global);
                found.insert((name, relocation.r_addend.get(LE)));
            }
        }
    }
    found.len() as u64
}
