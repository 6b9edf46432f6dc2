//! A record and its code as a debug object.

use std::ops::Range;

use jitscope_debug_object::described::{Function, Unwind};
use jitscope_debug_object::{Address, DebugObject};

use super::names::{Name, typeable_names};
use super::unwind::{self, Entry, Frames};
use crate::arch;
use crate::process::Program;

/// gdb ends a backtrace at a frame that lies below its callee's, unless the frame's symbol is this
/// one, by which gcc's split stacks move to another stack.
const STACK_SWITCH: &str = "__morestack";

pub(super) struct Description<'a> {
    record: &'a str,
    name: Option<Name<'a>>,
    pub(super) function: Function,
    frames: Frames,
    /// Rules for the byte before the code.
    lead_in: Option<DebugObject>,
}

impl<'a> Description<'a> {
    /// `None` if the program has no memory there, as when an earlier program wrote the record.
    pub(super) fn new(
        record: &'a str,
        code: &Range<Address>,
        frame_size: Option<u32>,
        program: &dyn Program,
    ) -> Option<Self> {
        let (machine, start, size) = (program.machine(), code.start, code.end.0 - code.start.0);
        program.read(code.end - 1, &mut [0]).ok()?;
        let mut code = vec![0; size.min(unwind::MAX_CODE) as usize];
        program.read(start, &mut code).ok()?;

        let (cpu, name) = (arch::cpu(machine).ok()?, Name::parse(record));
        let frames = match frame_size {
            Some(frame_size) => unwind::read_fixed(cpu, frame_size, &code, size as usize),
            None => unwind::read(cpu, entry(name), &code, size as usize),
        };
        let mut function = Function::new(record, start, size as usize);
        function.machine(machine).unwind(Unwind::Rules(frames.rules.clone()));

        // V8 has a deoptimised frame return to the first byte of a builtin. Debuggers look up a
        // caller by the byte before, which is padding.
        let lead_in = (name == Some(Name::V8Builtin)).then(|| {
            let size = cpu.code_alignment;
            let rules = Unwind::Rules(unwind::read(cpu, Entry::Jump, &[], size).rules);
            let mut padding = Function::new(record, start - size as u64, size);
            padding.machine(machine).unwind(rules).to_debug_object().ok()
        });
        let lead_in = lead_in.flatten().map(DebugObject::only_unwind_rules);
        Some(Self { record, name, function, frames, lead_in })
    }

    /// Adds the symbols that only a debugger has a use for.
    pub(super) fn with_labels(mut self) -> Self {
        if let Some(offset) = self.breakpoint_offset() {
            // Debuggers name a frame by a symbol that has a size rather than by one that has none.
            for name in typeable_names(self.record) {
                self.function.label(name, offset..offset);
            }
        }
        if looks_like_ada(self.record) {
            self.function.name_in_dwarf();
        }
        for &end in &self.frames.foreign_calls {
            self.function.label(STACK_SWITCH, end - 1..end);
        }
        self
    }

    pub(super) fn finish(self) -> Option<DebugObject> {
        let object = self.function.to_debug_object().ok()?;
        match self.lead_in {
            Some(lead_in) => DebugObject::merge(&[object, lead_in]).ok(),
            None => Some(object),
        }
    }

    /// Where a breakpoint sees every call, if one does no harm.
    fn breakpoint_offset(&self) -> Option<usize> {
        match self.name? {
            Name::V8Interpreted(_) if !self.frames.has_frame => None,
            // A direct call enters a method after the check of its receiver, and the JVM patches the
            // instruction there.
            Name::Java(_) => self.frames.prologue_end.or(Some(0)),
            _ => Some(0),
        }
    }
}

/// gdb decodes such a symbol, and would show `py::__init__:/a.py` with dots and as `a[py]`.
fn looks_like_ada(name: &str) -> bool {
    !name.contains(|it: char| it.is_ascii_uppercase() || it == ' ')
        && (name.contains('.') || name.contains("__"))
}

fn entry(name: Option<Name<'_>>) -> Entry {
    match name {
        Some(Name::RubyBlock(_)) => Entry::Jump,
        None | Some(Name::Php(_)) => Entry::Unknown,
        Some(_) => Entry::Call,
    }
}
