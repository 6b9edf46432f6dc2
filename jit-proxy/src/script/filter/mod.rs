//! Whether any of the debugger's breakpoints could lie in an image. The answer may be a needless
//! yes, which costs an announcement, but never a wrong no, which would cost a stop.
//!
//! Most images do not even hold the name of the function or file. The others are judged as the
//! debugger would, by the symbols that they define and by their line tables.

use std::cell::LazyCell;
use std::path::Path;

use jitscope_debug_object::{NearestLine, Symbolizer, demangle};
use jitscope_debug_target::Client;
use memchr::memmem;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, elf};
use regex_lite::Regex;

use super::location::{self, Keyword, SourceLine};
use super::message::Breakpoints;
use super::needle::Needle;

#[derive(Default)]
pub(crate) struct BreakpointFilter {
    /// Why any image could match, if that is so.
    doubt: Option<String>,
    names: Vec<Needle>,
    patterns: Vec<Regex>,
    lines: Vec<SourceLine>,
    modules: Vec<String>,
}

/// For each breakpoint on a line, the nearest line with code among the images so far. gdb uses only
/// that one.
#[derive(Clone, Default)]
pub(crate) struct NearestLines(Vec<u64>);

impl BreakpointFilter {
    pub(super) fn new(breakpoints: &Breakpoints) -> Self {
        let Breakpoints { locations, functions, lines, patterns, modules, unsure } = breakpoints;
        let mut filter =
            Self { doubt: unsure.clone(), modules: modules.clone(), ..Self::default() };
        for text in locations {
            filter.add(text, location::of_gdb_location(text));
        }
        for name in functions {
            filter.add(name, location::of_function(name).map(|it| vec![it]));
        }
        for (path, line) in lines {
            filter.add(path, location::of_line(path, *line).map(|it| vec![it]));
        }
        for text in patterns {
            match location::of_pattern(text) {
                Some(pattern) => filter.patterns.push(pattern),
                None => filter.add(text, None),
            }
        }
        filter
    }

    fn add(&mut self, text: &str, keywords: Option<Vec<Keyword>>) {
        if keywords.is_none() {
            self.doubt.get_or_insert_with(|| {
                format!("the breakpoint at `{text}` could be in any of them")
            });
        }
        for keyword in keywords.into_iter().flatten() {
            match keyword {
                Keyword::Name(word) => self.names.extend(Needle::spellings(&word)),
                Keyword::Pattern(text) => self.patterns.extend(Regex::new(&text)),
                Keyword::Line(line) => self.lines.push(line),
            }
        }
    }

    /// Why every image must be announced before it runs, if that is so.
    pub(crate) fn doubt(&self) -> Option<&str> {
        self.doubt.as_deref()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.names.is_empty() && self.patterns.is_empty() && self.lines.is_empty()
    }

    pub(crate) fn has_lines(&self) -> bool {
        !self.lines.is_empty()
    }

    /// Judges an image by the breakpoints that can be judged, and takes its lines into `nearest`.
    pub(crate) fn could_match(
        &self,
        image: &[u8],
        client: Client,
        nearest: &mut NearestLines,
    ) -> bool {
        if self.is_empty() {
            return false;
        } else if !shows_its_names(image) {
            return true;
        }
        let symbols = LazyCell::new(|| Symbolizer::from_bytes(image));
        let mut has_line = false;
        nearest.0.resize(self.lines.len(), u64::MAX);
        for (wanted, best) in self.lines.iter().zip(&mut nearest.0) {
            if memmem::find(image, wanted.file.as_bytes()).is_some() {
                let found = symbols.nearest_lines(&wanted.file, wanted.line);
                has_line |= found.is_none_or(|found| takes_any(client, wanted, &found, best));
            }
        }
        let names: Vec<_> = self.names.iter().filter(|needle| needle.may_be_in(image)).collect();
        let is_wanted = |name: &[u8]| {
            names.iter().any(|needle| needle.is_part_of(name))
                || self.patterns.iter().any(|it| fits(it, name))
        };
        has_line
            || !(names.is_empty() && self.patterns.is_empty()) && symbols.may_define(&is_wanted)
    }

    /// Whether a breakpoint was set by its address in one of lldb's modules, and would go with that.
    pub(crate) fn is_tied_to(&self, module: &str) -> bool {
        self.modules.iter().any(|it| it == module)
    }

    /// Whether the user has a breakpoint on the function `name`.
    pub(crate) fn stops_at(&self, name: &str) -> bool {
        self.names.iter().any(|needle| needle.word() == name.as_bytes())
            || self.patterns.iter().any(|pattern| pattern.is_match(name))
    }
}

/// Whether the debugger would put a breakpoint for `wanted` on any of the lines that were `found`.
fn takes_any(client: Client, wanted: &SourceLine, found: &[NearestLine], best: &mut u64) -> bool {
    match client {
        // It takes each module's nearest line, unless that is in a function which starts later.
        Client::Lldb => found.iter().any(|it| wanted.line == 0 || it.declared <= wanted.line + 1),
        Client::Gdb => {
            let is_nearest = found.iter().any(|it| it.line <= *best);
            let is_meant = |path: &Path| wanted.line > 0 && path.ends_with(&wanted.path);
            let certain =
                found.iter().filter(|it| is_meant(&it.path)).filter_map(|it| it.statement);
            *best = certain.fold(*best, u64::min);
            is_nearest
        }
    }
}

/// Demanglers agree on a name's words, but not on the spaces and brackets among them.
fn fits(pattern: &Regex, name: &[u8]) -> bool {
    let (text, demangled) = (String::from_utf8_lossy(name), demangle(name));
    let has_punctuation =
        || [" ", "<", ",", "&", r"\(", r"\*"].iter().any(|it| pattern.as_str().contains(it));
    pattern.is_match(&text)
        || demangled != text && (pattern.is_match(&demangled) || has_punctuation())
}

/// Names can be compressed, in another file, or in a format that only a plug-in of gdb's reads.
fn shows_its_names(image: &[u8]) -> bool {
    let sections = elf::FileHeader64::<LE>::parse(image).and_then(|it| it.sections(LE, image));
    let is_plain = sections.is_ok_and(|sections| {
        sections.iter().all(|section| {
            let name = sections.section_name(LE, section).unwrap_or(b".z");
            !section.sh_flags(LE).contains(elf::SHF_COMPRESSED)
                && ![&b".z"[..], b".gnu_debug", b".stab"]
                    .iter()
                    .any(|start| name.starts_with(start))
        })
    });
    is_plain && memmem::find(image, b".dwo\0").is_none()
}

#[cfg(test)]
mod tests;
