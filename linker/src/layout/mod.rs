//! Layout: an offset in a segment for everything that is loaded.
//!
//! No address is known yet. What the linker adds for its own use (stubs, the GOT) goes at the end
//! of a segment, so it can be sized after the relocations have been read.

mod constants;
mod eh_frame;
mod islands;
mod offsets;
mod position;

pub(crate) use eh_frame::{EhFrame, FUNCTION_FIELD};
pub(crate) use islands::Run;
pub(crate) use offsets::{CONTENTS_LIMIT, Layout};
pub(crate) use position::{Chunk, Position};
