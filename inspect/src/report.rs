//! Findings as text and as JSON. docs/inspect.md describes both.

use std::fmt::{self, Write};
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use crate::budget::Budget;
use crate::findings::Findings;
use crate::ids::Address;
use crate::image::{Contents, Frame, Image, Kind};
use crate::origin::Origin;

/// The version of the JSON. Fields may be added within a version, but never changed.
pub const JSON_VERSION: u32 = 1;

/// The form of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// For people. It may change between releases.
    Text,
    /// One JSON object on a line, in the form that `docs/inspect.md` gives.
    Json,
}

/// Text from the inspected program, with nothing in it that a terminal would act on.
pub struct Plain<T>(pub T);

impl<T: fmt::Display> fmt::Display for Plain<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|character| match character.is_control() {
            true => write!(out, "{}", character.escape_default()),
            false => out.write_char(character),
        })
    }
}

/// An image with the number that it has in a listing.
#[derive(Serialize)]
pub struct Numbered<'a> {
    id: usize,
    kind: Kind,
    origin: &'a Origin,
    size: usize,
    load_address: Option<Address>,
    #[serde(flatten)]
    contents: &'a Contents,
}

impl<'a> Numbered<'a> {
    pub fn new(id: usize, image: &'a Image) -> Self {
        let Image { kind, origin, bias, bytes, contents } = image;
        Self { id, kind: *kind, origin, size: bytes.len(), load_address: *bias, contents }
    }
}

impl fmt::Display for Numbered<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            Kind::Jit => "JIT entry",
            Kind::Amdgpu => "AMDGPU code object",
            Kind::Cubin => "cubin",
            Kind::Ptx => "PTX",
        };
        write!(out, "{}: {kind}", self.id)?;
        if let Some(gpu) = &self.contents.gpu {
            write!(out, " for {}", Plain(gpu))?;
        }
        let dwarf = if self.contents.dwarf { "DWARF" } else { "no DWARF" };
        write!(out, ", {} bytes, {dwarf}", self.size)?;
        if let Some(address) = self.load_address {
            write!(out, ", loaded at {address}")?;
        }
        writeln!(out, "\n    from {}", Plain(self.origin))?;
        for range in &self.contents.code {
            writeln!(out, "    code {}-{}", range.start, range.end)?;
        }
        for function in &self.contents.functions {
            out.write_str("    ")?;
            if let Some(address) = function.address {
                write!(out, "{address} {:>6} ", function.size)?;
            }
            let mark = if function.kernel { " [kernel]" } else { "" };
            writeln!(out, "{}{mark}", Plain(&function.name))?;
        }
        Ok(())
    }
}

pub fn numbered(findings: &Findings) -> impl Iterator<Item = (usize, &Arc<Image>)> {
    (1..).zip(&findings.images)
}

pub fn listing(findings: &Findings, format: Format) -> String {
    let images = numbered(findings).map(|(id, image)| Numbered::new(id, image));
    match format {
        Format::Text => images.map(|image| image.to_string()).collect(),
        Format::Json => {
            let (images, problems) = (images.collect::<Vec<_>>(), &findings.problems);
            format!(
                "{}\n",
                json!({"version": JSON_VERSION, "images": images, "problems": problems})
            )
        }
    }
}

/// What one image has at an address.
#[derive(Serialize)]
struct Match<'a> {
    id: usize,
    gpu: &'a Option<String>,
    symbol: Option<&'a str>,
    offset: Option<u64>,
    frames: Vec<Frame>,
}

impl fmt::Display for Match<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "image {}", self.id)?;
        if let Some(gpu) = self.gpu {
            write!(out, " ({})", Plain(gpu))?;
        }
        for (depth, frame) in self.frames.iter().enumerate() {
            let lead = if depth == 0 { ": " } else { "\n    inlined in " };
            write!(out, "{lead}{}", Plain(frame.function.as_deref().unwrap_or("??")))?;
            if let Some(offset) = self.offset.filter(|_| depth + 1 == self.frames.len()) {
                write!(out, "+{offset:#x}")?;
            }
            if let Some(file) = &frame.file {
                write!(out, " at {}", Plain(file))?;
                let mut numbers = [frame.line, frame.column].into_iter().map_while(|it| it);
                numbers.try_for_each(|number| write!(out, ":{number}"))?;
            }
        }
        writeln!(out)
    }
}

/// The answer to a lookup.
#[derive(Debug)]
#[non_exhaustive]
pub struct Lookup {
    /// Whether any image has code at the address.
    pub found: bool,
    /// What to print.
    pub output: String,
}

/// Looks in every image: those that are not loaded can share addresses.
pub fn lookup(
    findings: &Findings,
    address: Address,
    format: Format,
    budget: &mut Budget,
) -> Lookup {
    let mut unreadable = Findings::default();
    let mut matches = Vec::new();
    for (id, image) in numbered(findings).filter(|(_, image)| image.covers(address)) {
        let frames = image.frames(address, budget);
        let mut frames =
            frames.inspect_err(|it| unreadable.problem(&image.origin, it)).unwrap_or_default();
        if frames.is_empty() {
            frames.push(Frame::default());
        }
        let function = image.function_at(address);
        if let Some(outermost) = frames.last_mut().filter(|frame| frame.function.is_none()) {
            outermost.function = function.map(|function| function.name.clone());
        }
        let symbol = function.map(|function| function.symbol.as_str());
        let offset = function.and_then(|function| Some(address.0 - function.address?.0));
        matches.push(Match { id, gpu: &image.contents.gpu, symbol, offset, frames });
    }
    let output = match format {
        Format::Json => {
            let problems = [&findings.problems[..], &unreadable.problems].concat();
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

pub fn warnings(findings: &Findings) -> String {
    findings.problems.iter().map(|problem| format!("warning: {}\n", Plain(problem))).collect()
}
