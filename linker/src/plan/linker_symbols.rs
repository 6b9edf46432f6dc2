//! The symbols that the linker defines itself, each for one link.

use jitscope_rpc_schema::{Place, Segment};

use crate::input::{Class, Stage};
use crate::layout::{Chunk, Layout, Position};
use crate::resolve::Resolution;

#[derive(Clone, Copy)]
pub(crate) enum LinkerSymbol<'n> {
    /// `__start_NAME` or `__stop_NAME`, which exists only if that section does.
    Section(&'n [u8], End),
    Array(Stage, End),
    Code(End),
    Data(End),
    ZeroesStart,
    TlsBlock,
    Got,
    DsoHandle,
}

#[derive(Clone, Copy)]
pub(crate) enum End {
    First,
    Last,
}

/// Where the linker's own additions begin.
pub(crate) struct SyntheticSections {
    /// Where `.eh_frame` goes on, with the stubs' records and the terminator.
    pub(crate) eh_frame_end: Place,
    pub(crate) first_stub: Place,
    pub(crate) dso_handle: Place,
    pub(crate) got: Place,
}

pub fn is_linker_defined(name: &[u8]) -> bool {
    LinkerSymbol::named(name).is_some()
}

impl<'n> LinkerSymbol<'n> {
    pub(crate) fn named(name: &'n [u8]) -> Option<Self> {
        use End::{First, Last};
        Some(match name {
            b"_TLS_MODULE_BASE_" => Self::TlsBlock,
            b"_GLOBAL_OFFSET_TABLE_" => Self::Got,
            b"__dso_handle" => Self::DsoHandle,
            b"__executable_start" => Self::Code(First),
            b"etext" | b"_etext" | b"__etext" => Self::Code(Last),
            b"data_start" | b"__data_start" => Self::Data(First),
            b"edata" | b"_edata" | b"__bss_start" => Self::ZeroesStart,
            b"end" | b"_end" => Self::Data(Last),
            b"__preinit_array_start" => Self::Array(Stage::Preinit, First),
            b"__preinit_array_end" => Self::Array(Stage::Preinit, Last),
            b"__init_array_start" => Self::Array(Stage::Init, First),
            b"__init_array_end" => Self::Array(Stage::Init, Last),
            b"__fini_array_start" => Self::Array(Stage::Fini, First),
            b"__fini_array_end" => Self::Array(Stage::Fini, Last),
            _ => match name.strip_prefix(b"__start_") {
                Some(section) => Self::Section(section, First),
                None => Self::Section(name.strip_prefix(b"__stop_")?, Last),
            },
        })
    }

    pub(crate) fn position(
        self,
        resolution: &Resolution<'_>,
        layout: &Layout<'_>,
        synthetic: &SyntheticSections,
    ) -> Option<Position> {
        let data = |offset| Place { segment: Segment::Data, offset };
        Some(Position::Memory(match self {
            Self::Section(name, End::First) => return Some(layout.enumerable.get(name)?.start),
            Self::Section(name, End::Last) => return Some(layout.enumerable.get(name)?.end),
            Self::TlsBlock => return Some(Position::Tls(0)),
            Self::Array(stage, end) => {
                array_bounds(resolution, layout, stage).map_or(synthetic.got, |it| it[end as usize])
            }
            Self::Code(End::First) => Place { segment: Segment::Code, offset: 0 },
            Self::Code(End::Last) => synthetic.first_stub,
            Self::Data(End::First) => data(0),
            Self::Data(End::Last) => data(layout.segments[Segment::Data].extent.size),
            Self::ZeroesStart => data(layout.segments[Segment::Data].filled),
            Self::Got => synthetic.got,
            Self::DsoHandle => synthetic.dso_handle,
        }))
    }
}

fn array_bounds(
    resolution: &Resolution<'_>,
    layout: &Layout<'_>,
    stage: Stage,
) -> Option<[Place; 2]> {
    let class = |chunk: &Chunk<'_>| resolution[chunk.object].section(chunk.section).class();
    let mut places = layout.chunks.iter().filter_map(|chunk| match (class(chunk), chunk.to) {
        (Some(Class::Array(its, _)), Position::Memory(place)) if its == stage => {
            Some([place, place.offset(chunk.bytes.len() as u64)])
        }
        _ => None,
    });
    let first = places.next()?;
    Some([first[0], places.next_back().unwrap_or(first)[1]])
}
