//! What a perf file says of one function.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use jitscope_debug_object::described::Unwind;
use jitscope_debug_object::{Address, DebugObject, Frame, demangle};

use super::describe::Description;
use super::names::{self, Name};
use crate::process::Program;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub(super) name: String,
    /// Never empty.
    pub(crate) code: Range<Address>,
    pub(super) lines: Vec<Line>,
    /// Of the whole frame, return address included, where the engine says so.
    pub(super) frame_size: Option<u32>,
    /// If they need not be read from the code.
    pub(super) unwind: Option<Unwind>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Line {
    /// From the start of the code.
    pub(super) offset: u64,
    pub(super) file: Arc<Path>,
    pub(super) number: u32,
}

impl Record {
    /// `None` if there is no code: engines also record empty stubs.
    pub(super) fn new(name: &[u8], start: u64, size: u64) -> Option<Self> {
        let end = start.checked_add(size).filter(|_| start > 0 && size > 0)?;
        let name = match name.trim_ascii() {
            [] => format!("jit_{start:x}"),
            name => String::from_utf8_lossy(name).replace(char::is_control, " "),
        };
        Some(Self {
            name,
            code: Address(start)..Address(end),
            lines: Vec::new(),
            frame_size: None,
            unwind: None,
        })
    }

    /// `None` if no code could be there.
    pub(super) fn moved_to(&self, start: Address) -> Option<Self> {
        let moved = Self::new(self.name.as_bytes(), start.0, self.size())?;
        Some(Self { lines: self.lines.clone(), ..moved })
    }

    pub(super) fn size(&self) -> u64 {
        self.code.end.0 - self.code.start.0
    }

    /// What it says of an address in its code.
    pub(crate) fn frame_at(&self, address: Address) -> Frame {
        let line = self.lines.iter().rfind(|line| self.code.start + line.offset <= address);
        let mut frame = Frame::default();
        frame.function = Some(demangle(self.name.as_bytes()));
        frame.file = line.map(|line| line.file.display().to_string());
        frame.line = line.map(|line| line.number);
        frame
    }

    /// Whether it is code that V8 was built with, and that has no unwind rules in V8's file.
    pub(super) fn is_builtin(&self) -> bool {
        Name::parse(&self.name) == Some(Name::V8Builtin)
    }

    /// `None` if the program has no memory there, as when an earlier program wrote the record.
    pub(crate) fn describe(&self, program: &dyn Program) -> Option<DebugObject> {
        self.description(program)?.finish()
    }

    /// The same, with the names that people type and the marks that gdb needs.
    pub(super) fn describe_for_debugger(&self, program: &dyn Program) -> Option<DebugObject> {
        self.description(program)?.with_labels().finish()
    }

    fn description(&self, program: &dyn Program) -> Option<Description<'_>> {
        let mut description = Description::new(&self.name, &self.code, self.frame_size, program)?;
        if let Some(rules) = &self.unwind {
            description.function.unwind(rules.clone());
        }
        for line in self.lines.iter().filter(|line| line.offset < self.size()) {
            description.function.file(&line.file).line(line.offset as usize, line.number);
        }
        Some(description)
    }

    /// Whether both are the same function, as an engine's two files give it.
    pub(super) fn is_twin_of(&self, other: &Self) -> bool {
        self.code == other.code && names::are_alike(&self.name, &other.name)
    }

    /// What is left of it once other code starts at `end`, if that has cost it only its last jump.
    /// Ruby writes a block over the jump that led to it.
    pub(super) fn without_last_jump(&self, end: Address) -> Option<Self> {
        /// Of AArch64's, which may have to load an address first.
        const LONGEST_JUMP: u64 = 20;
        let is_jump = self.code.start < end && self.code.end <= end + LONGEST_JUMP;
        let is_block = is_jump && matches!(Name::parse(&self.name), Some(Name::RubyBlock(_)));
        is_block.then(|| Self { code: self.code.start..end, ..self.clone() })
    }
}
