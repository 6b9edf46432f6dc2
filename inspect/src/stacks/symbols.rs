//! The names and lines of one file, which any thread may ask for.

use std::fs::File;
use std::sync::{Mutex, PoisonError};

use jitscope_debug_object::{Address, Frame, Symbolizer};

use super::excerpt;

/// What names, lines and inlined calls come from.
const SECTIONS: [&str; 14] = [
    ".symtab",
    ".strtab",
    ".dynsym",
    ".dynstr",
    ".debug_abbrev",
    ".debug_addr",
    ".debug_aranges",
    ".debug_info",
    ".debug_line",
    ".debug_line_str",
    ".debug_ranges",
    ".debug_rnglists",
    ".debug_str",
    ".debug_str_offsets",
];

pub(super) struct Symbols {
    /// The debug file if there is one, and then the file itself.
    files: Vec<File>,
    supplement: Option<File>,
    symbolizer: Mutex<Option<Symbolizer>>,
}

impl Symbols {
    pub(super) fn new(files: Vec<File>, supplement: Option<File>) -> Self {
        Self { files, supplement, symbolizer: Mutex::new(None) }
    }

    /// The functions that `address` is in, innermost first.
    pub(super) fn frames(&self, address: u64) -> Vec<Frame> {
        self.ask(|symbolizer| symbolizer.frames(Address(address)))
    }

    pub(super) fn ask<T>(&self, question: impl FnOnce(&Symbolizer) -> T) -> T {
        let read = |file: &File| excerpt::read(file, &SECTIONS).ok();
        let mut symbolizer = self.symbolizer.lock().unwrap_or_else(PoisonError::into_inner);
        question(symbolizer.get_or_insert_with(|| {
            let (symbols, supplement) =
                (self.files.iter().find_map(read), self.supplement.iter().find_map(read));
            Symbolizer::with_supplement(symbols.unwrap_or_default(), supplement.unwrap_or_default())
        }))
    }
}
