//! Whether any of the debugger's breakpoints could lie in an image. The answer may be a needless
//! yes, which costs an announcement, but never a wrong no, which would cost a stop.

use memchr::memmem::Finder;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, elf};

use super::location::{self, Keyword};
use super::message::Breakpoints;
use jitscope_debug_target::Address;

pub(crate) struct BreakpointFilter {
    /// `None` if any image could match.
    needles: Option<Vec<Needle>>,
    addresses: Vec<Address>,
}

struct Needle {
    finder: Finder<'static>,
    /// The length in decimal, which a mangled name has before each of its parts.
    length: Option<String>,
}

impl BreakpointFilter {
    pub(super) fn new(breakpoints: Breakpoints) -> Self {
        let Breakpoints { locations, functions, files, addresses, unsure, .. } = breakpoints;
        let keywords: Option<Vec<_>> = (locations.iter().map(|it| location::of_gdb_location(it)))
            .chain(functions.iter().map(|it| Some(vec![location::of_function(it)?])))
            .chain(files.iter().map(|it| Some(vec![location::of_file(it)?])))
            .collect();
        let needles =
            |keywords: Vec<Vec<Keyword>>| keywords.iter().flatten().flat_map(needles).collect();
        Self {
            needles: keywords.filter(|_| !unsure).map(needles),
            addresses: addresses.into_iter().map(Address).collect(),
        }
    }

    pub(crate) fn is_everything(&self) -> bool {
        self.needles.is_none()
    }

    pub(crate) fn could_match(&self, image: &[u8]) -> bool {
        self.needles.as_ref().is_none_or(|needles| {
            !needles.is_empty()
                && (!shows_its_names(image) || needles.iter().any(|needle| needle.is_in(image)))
        })
    }

    /// Whether the user has a breakpoint on the function `name`, which is at `address`.
    pub(crate) fn stops_at(&self, name: &str, address: Address) -> bool {
        let mut needles = self.needles.iter().flatten();
        self.addresses.contains(&address) || needles.any(|it| it.finder.needle() == name.as_bytes())
    }
}

fn needles(keyword: &Keyword) -> Vec<Needle> {
    let needle = |text: &str, length| Needle { finder: Finder::new(text).into_owned(), length };
    match keyword {
        Keyword::File(name) => vec![needle(name, None)],
        Keyword::Name(word) => {
            // Fortran and Ada ignore case, and their compilers write names in lower case.
            let mut spellings = vec![word.clone(), word.to_ascii_lowercase()];
            spellings.dedup();
            spellings.iter().map(|it| needle(it, Some(word.len().to_string()))).collect()
        }
    }
}

impl Needle {
    /// What comes before the word says nothing: a string table keeps `add` as the end of `fadd`.
    fn is_in(&self, image: &[u8]) -> bool {
        let mut from = 0;
        // Occurrences can overlap, as those of `aa` do in `aaa`.
        while let Some(start) = self.finder.find(&image[from..]).map(|found| from + found) {
            let (before, after) = (&image[..start], image.get(start + self.finder.needle().len()));
            if !after.is_some_and(u8::is_ascii_alphanumeric)
                || self.length.as_ref().is_some_and(|length| {
                    // Rust puts an underscore between the two where the word starts with one.
                    before.strip_suffix(b"_").unwrap_or(before).ends_with(length.as_bytes())
                })
            {
                return true;
            }
            from = start + 1;
        }
        false
    }
}

/// Names can be compressed, in another file, or in a format that only a plug-in of gdb's reads.
fn shows_its_names(image: &[u8]) -> bool {
    let sections = elf::FileHeader64::<LE>::parse(image).and_then(|it| it.sections(LE, image));
    let is_plain = sections.is_ok_and(|sections| {
        sections.iter().all(|section| {
            let name = sections.section_name(LE, section).unwrap_or(b".z");
            !section.sh_flags(LE).contains(elf::SHF_COMPRESSED)
                && ![&b".z"[..], b".gnu_debug"].iter().any(|start| name.starts_with(start))
        })
    });
    is_plain && memchr::memmem::find(image, b".dwo\0").is_none()
}

#[cfg(test)]
mod tests {
    use jitscope_debug_object::linked::{Binding, Builder, SymbolKind};
    use jitscope_debug_object::{Address, RegionKind};

    use super::*;

    fn matches(location: &str, symbol: &str) -> bool {
        let mut image = Builder::new();
        image.region(RegionKind::Code, Address(16)..Address(32));
        image.symbol(symbol.as_bytes(), Address(16), 1, SymbolKind::Function, Binding::Global);
        filter(&[location]).could_match(image.finish().unwrap().to_elf().bytes())
    }

    fn filter(locations: &[&str]) -> BreakpointFilter {
        let locations = locations.iter().map(|&it| it.into()).collect();
        BreakpointFilter::new(Breakpoints { locations, ..Breakpoints::default() })
    }

    #[test]
    fn a_name_matches_however_it_is_spelt_in_the_image() {
        for symbol in ["push", "repush", "push.cold", "_ZN2ns4pushEi", "_RNvCs1a_5stack4push"] {
            assert!(matches("ns::push", symbol), "{symbol}");
        }
        assert!(matches("PUSH", "push_"));
        assert!(matches("_push", "_RNvC5stack5__pushB2_"));
        assert!(matches("aa", "aaa"));
    }

    #[test]
    fn a_longer_name_does_not_match() {
        assert!(!matches("step_1", "step_10"));
        assert!(!matches("push", "_ZN2ns6pushedEi"));
    }

    #[test]
    fn an_image_that_hides_its_names_matches_any_breakpoint() {
        assert!(filter(&["push"]).could_match(b"in a format of the engine's own"));
        assert!(!filter(&[]).could_match(b"in a format of the engine's own"));
        assert!(matches("push", "unit.dwo"));
    }
}
