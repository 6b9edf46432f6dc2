//! From addresses to functions, files and lines.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use jitscope_debug_object::ranges::IntervalIndex;
use jitscope_debug_object::{Address, Frame, without_abi_tags};
use jitscope_gpu::code_object::SourceMap;
use jitscope_gpu::input::{Budget, Escaped, ReadError};
use serde::Serialize;
use serde_json::json;

use super::listing::{Format, JSON_VERSION, warnings};
use crate::sources::Findings;

/// How many bytes of images are kept ready for the next address.
const KEPT: usize = 256 << 20;

/// What one image has at an address.
#[derive(Serialize)]
struct Match<'a> {
    id: usize,
    gpu: &'a Option<String>,
    target: &'a Option<String>,
    symbol: Option<&'a str>,
    offset: Option<u64>,
    frames: Vec<Frame>,
}

impl fmt::Display for Match<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "image {}", self.id)?;
        if let Some(gpu) = self.target {
            write!(out, " ({})", Escaped(gpu))?;
        }
        for (depth, frame) in self.frames.iter().enumerate() {
            let lead = if depth == 0 { ": " } else { "\n    inlined in " };
            let function = without_abi_tags(frame.function.as_deref().unwrap_or("??"));
            write!(out, "{lead}{}", Escaped(function))?;
            if let Some(offset) = self.offset.filter(|_| depth + 1 == self.frames.len()) {
                write!(out, "+{offset:#x}")?;
            }
            if let Some(file) = &frame.file {
                write!(out, " at {}", Escaped(file))?;
                let mut numbers = [frame.line, frame.column].into_iter().map_while(|it| it);
                numbers.try_for_each(|number| write!(out, ":{number}"))?;
            }
        }
        writeln!(out)
    }
}

/// The answer to a lookup.
#[derive(Debug)]
pub struct Lookup {
    /// Whether any image has code at the address.
    pub found: bool,
    /// What to print.
    pub output: String,
}

/// Answers for any number of addresses, and parses each image once.
pub struct Lookups<'a> {
    findings: &'a Findings,
    size_limit: u64,
    code: IntervalIndex<usize>,
    /// By the image's index.
    source_maps: HashMap<usize, Result<SourceMap, ReadError>>,
    kept: usize,
}

impl<'a> Lookups<'a> {
    pub(crate) fn new(findings: &'a Findings, size_limit: u64) -> Self {
        Self { findings, size_limit, code: findings.code(), source_maps: HashMap::new(), kept: 0 }
    }

    /// Looks in every image: those that are not loaded can share addresses.
    pub fn answer(&mut self, address: u64, format: Format) -> Lookup {
        let (address, mut unreadable) = (Address(address), Findings::default());
        let covering: BTreeSet<_> = self.code.overlapping(address..address + 1).copied().collect();
        let matches: Vec<_> =
            covering.into_iter().map(|at| self.look_in(at, address, &mut unreadable)).collect();
        let output = match format {
            Format::Json => {
                let problems = [&self.findings.problems[..], &unreadable.problems].concat();
                let answer = json!({
                    "version": JSON_VERSION, "address": address, "matches": matches, "problems": problems,
                });
                format!("{answer}\n")
            }
            Format::Text if matches.is_empty() => format!("{address} is in no image\n"),
            Format::Text => {
                let lines = matches.iter().map(|found| format!("{address} in {found}"));
                lines.collect::<String>() + &warnings(&unreadable)
            }
        };
        Lookup { found: !matches.is_empty(), output }
    }

    fn look_in(&mut self, index: usize, address: Address, unreadable: &mut Findings) -> Match<'a> {
        let image = &self.findings.images[index];
        if self.kept > KEPT && !self.source_maps.contains_key(&index) {
            (self.kept, self.source_maps) = Default::default();
        }
        let source_map = self.source_maps.entry(index).or_insert_with(|| {
            self.kept += image.size;
            image.source_map(&mut Budget::new(self.size_limit))
        });
        let in_file = address - image.bias.unwrap_or_default().0;
        let source_map =
            source_map.as_ref().inspect_err(|it| unreadable.problem(&image.origin, it));
        let frames = source_map.into_iter().flat_map(|source_map| source_map.frames(in_file));
        let mut frames: Vec<_> = frames.collect();
        if frames.is_empty() {
            frames.push(Frame::default());
        }
        let function = image.contents.function_at(address);
        if let Some(outermost) = frames.last_mut().filter(|frame| frame.function.is_none()) {
            outermost.function = function.map(|function| function.name.clone());
        }
        let symbol = function.map(|function| function.symbol.as_str());
        let offset = function.and_then(|function| Some(address.0 - function.address?.0));
        Match {
            id: index + 1,
            gpu: &image.contents.gpu,
            target: &image.contents.target,
            symbol,
            offset,
            frames,
        }
    }
}
