//! How much a link is given for what it asks: whole pages, or a share of some.

use std::sync::atomic::{AtomicUsize, Ordering};

use jitscope_rpc_schema::{Extent, Segment, Segments};

use super::forced::{self, Support};
use super::space::page_size;

/// So many small links get whole pages, since sharing saves nothing among a few.
const UNSHARED: usize = 16;

/// A debugger writes a breakpoint as part of a whole word, which must not reach a neighbour.
const GRANULE: u64 = 16;

pub(super) fn round_up(extents: &Segments<Extent>) -> Segments<Extent> {
    static SMALL_LINKS: AtomicUsize = AtomicUsize::new(0);
    let page = page_size();
    let is_small = |Extent { size, align }: Extent| (1..2 * page).contains(&size) && align < page;
    // One with no code may be a block from `Session::allocate`, which promises pages.
    let may_share =
        is_small(extents[Segment::Code]) && SMALL_LINKS.fetch_add(1, Ordering::Relaxed) >= UNSHARED;
    let support = may_share.then(forced::support);
    Segments::from_fn(|segment| {
        let needed = match segment {
            Segment::Code => Support::Code,
            Segment::ReadOnly => Support::Constants,
            Segment::Data => Support::None,
        };
        let Extent { size, align } = extents[segment];
        match is_small(extents[segment]) && support >= Some(needed) {
            // With a byte to spare, the return address of a last call is not the neighbour's.
            true => {
                Extent { size: (size + 1).next_multiple_of(GRANULE), align: align.max(GRANULE) }
            }
            false => in_pages(extents[segment]),
        }
    })
}

pub(super) fn in_pages(Extent { size, align }: Extent) -> Extent {
    Extent { size: size.next_multiple_of(page_size()), align: align.max(page_size()) }
}
