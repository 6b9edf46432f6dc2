//! Findings as text and as JSON. docs/reference/inspect.md describes both.

use std::fmt;

use jitscope_debug_object::{Address, without_abi_tags};
use jitscope_gpu::code_object::Contents;
use jitscope_gpu::input::Escaped;
use serde::Serialize;
use serde_json::json;

use super::repeats;
use crate::sources::{Findings, Image, Kind, Origin};

/// The version of the JSON. Cursor may be added within a version, but never changed.
pub const JSON_VERSION: u32 = 1;

/// The form of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// For people. It may change between releases.
    Text,
    /// One JSON object on a line, in the form that `docs/reference/inspect.md` gives.
    Json,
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
        let Image { kind, origin, bias, contents, size, .. } = image;
        Self { id, kind: *kind, origin, size: *size, load_address: *bias, contents }
    }
}

impl fmt::Display for Numbered<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            Kind::Jit => "JIT entry",
            Kind::Perf => "perf records",
            Kind::Jvm => "JVM code",
            Kind::Unwind => "unwind rules",
            Kind::Amdgpu => "AMDGPU code object",
            Kind::Cubin => "cubin",
            Kind::Ptx => "PTX",
        };
        write!(out, "{}: {kind}", self.id)?;
        if let Some(gpu) = &self.contents.target {
            write!(out, " for {}", Escaped(gpu))?;
        }
        let dwarf = if self.contents.dwarf { "DWARF" } else { "no DWARF" };
        write!(out, ", {} bytes, {dwarf}", self.size)?;
        if let Some(address) = self.load_address {
            write!(out, ", loaded at {address}")?;
        }
        writeln!(out, "\n    from {}", Escaped(self.origin))?;
        for range in &self.contents.code {
            writeln!(out, "    code {}-{}", range.start, range.end)?;
        }
        for function in &self.contents.functions {
            out.write_str("    ")?;
            if let Some(address) = function.address {
                write!(out, "{address} {:>6} ", function.size)?;
            }
            let mark = if function.kernel { " [kernel]" } else { "" };
            writeln!(out, "{}{mark}", Escaped(without_abi_tags(&function.name)))?;
        }
        Ok(())
    }
}

pub(crate) fn write(findings: &Findings, format: Format) -> String {
    let images = findings.numbered().map(|(id, image)| Numbered::new(id, image));
    match format {
        Format::Text if let Some(crash) = &findings.crash => crash.to_string(),
        Format::Text => images.map(|image| image.to_string()).collect(),
        Format::Json => {
            // One image at a time, as a tree of values takes many times the room of its text.
            let images: Vec<_> = images.map(|image| json!(image).to_string()).collect();
            let (images, problems) = (images.join(","), json!(findings.problems));
            let crash =
                findings.crash.as_deref().map(|it| format!(r#""cuda_core":{},"#, json!(it)));
            let crash = crash.unwrap_or_default();
            format!(
                r#"{{{crash}"images":[{images}],"problems":{problems},"version":{JSON_VERSION}}}"#
            ) + "\n"
        }
    }
}

pub(crate) fn warnings(findings: &Findings) -> String {
    let problems = repeats::condense(&findings.problems);
    problems.iter().map(|problem| format!("warning: {}\n", Escaped(problem))).collect()
}
