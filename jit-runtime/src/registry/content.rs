//! What a request brings.

use jitscope_debug_object::{DebugObject, Elf, Region, Symbolizer};

pub(crate) enum Content {
    Object(DebugObject),
    /// An image that cannot be merged.
    Image(Elf),
}

impl Content {
    pub(super) fn regions(&self) -> &[Region] {
        match self {
            Self::Object(object) => object.regions(),
            Self::Image(image) => image.regions(),
        }
    }

    pub(super) fn size(&self) -> usize {
        match self {
            Self::Object(object) => object.size(),
            Self::Image(image) => image.bytes().len(),
        }
    }

    pub(super) fn symbolizer(&self) -> Symbolizer {
        match self {
            Self::Object(object) => Symbolizer::new(&object.to_elf()),
            Self::Image(image) => Symbolizer::new(image),
        }
    }
}
