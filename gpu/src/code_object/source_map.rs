//! From an image's addresses to its source.

use jitscope_debug_object::image::Image as Elf;
use jitscope_debug_object::{Address, Frame, Symbolizer};

use super::line_info::LineInfo;

/// A [`Symbolizer`] that also takes an image that has line tables and no units.
pub struct SourceMap(Tables);

enum Tables {
    Any(Symbolizer),
    OnlyLines(LineInfo),
}

impl SourceMap {
    /// The image must have been relocated.
    pub fn new(image: Vec<u8>) -> Self {
        let has = |elf: &Elf, name| elf.contents(name).is_some_and(|bytes| !bytes.is_empty());
        Self(match Elf::parse(&image) {
            Ok(elf) if has(&elf, ".debug_line") && !has(&elf, ".debug_info") => {
                Tables::OnlyLines(LineInfo::read(&elf))
            }
            _ => Tables::Any(Symbolizer::from_bytes(image)),
        })
    }

    /// Innermost first. The outermost may be left for the symbol table to name.
    pub fn frames(&self, address: Address) -> Vec<Frame> {
        match &self.0 {
            Tables::Any(symbolizer) => symbolizer.frames(address),
            Tables::OnlyLines(lines) => lines.frames(address),
        }
    }

    /// Where in `code` a row starts, in order, if the image has only lines.
    pub(crate) fn row_starts(&self, code: std::ops::Range<Address>) -> Vec<Address> {
        match &self.0 {
            Tables::Any(_) => Vec::new(),
            Tables::OnlyLines(lines) => lines.starts(code),
        }
    }
}
