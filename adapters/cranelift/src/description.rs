//! What an engine adds to what Cranelift knows: lines and variables.

use std::ops::Range;
use std::path::{Path, PathBuf};

use cranelift_codegen::ir::{SourceLoc, StackSlot, ValueLabel};
use jitscope_jit_runtime::{Address, Function, Location, TypeId, Unwind};

use crate::Error;
use crate::compiled::Compiled;

/// A place in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position<'a> {
    /// The source file.
    pub file: &'a Path,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1, or 0 for none.
    pub column: u32,
}

/// Where a variable is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Home {
    /// At the start of a stack slot.
    Slot(StackSlot),
    /// Wherever the register allocator puts the values that `set_val_label` gave this label.
    /// Where none of them is live, the variable shows as optimised out.
    Label(ValueLabel),
}

impl From<StackSlot> for Home {
    fn from(slot: StackSlot) -> Self {
        Self::Slot(slot)
    }
}

impl From<ValueLabel> for Home {
    fn from(label: ValueLabel) -> Self {
        Self::Label(label)
    }
}

/// What debuggers will be told of a function. Mistakes are reported when it is finalized.
pub struct Description {
    name: String,
    /// It has no address until the module is finalized.
    function: Function,
    compiled: Compiled,
    /// The file whose line numbers the source locations are, unless the engine says otherwise.
    numbered_file: Option<PathBuf>,
    unknown_slot: Option<StackSlot>,
}

impl Description {
    pub(crate) fn new(name: String, compiled: Compiled, numbered_file: Option<PathBuf>) -> Self {
        let mut function = Function::new(&name, Address(0), compiled.size);
        if let Some(file) = &numbered_file {
            function.file(file);
        }
        Self { name, function, compiled, numbered_file, unknown_slot: None }
    }

    /// Replaces the name that the function was declared with. Several may have the same.
    pub fn name(&mut self, name: impl Into<String>) -> &mut Self {
        self.name = name.into();
        self
    }

    /// Says what the function's source locations mean, where they are not plain line numbers.
    ///
    /// The prologue is at `declared`, and ends with the first instruction that is anywhere else.
    pub fn lines<'a>(
        &mut self,
        declared: Position<'a>,
        resolve: impl FnMut(SourceLoc) -> Position<'a>,
    ) -> &mut Self {
        self.numbered_file = None;
        self.add_row(0, declared);
        self.add_rows(Some(declared), resolve);
        self.function.file(declared.file);
        self
    }

    /// Adds the next parameter.
    pub fn parameter(
        &mut self,
        name: impl Into<String>,
        of: impl Into<TypeId>,
        home: impl Into<Home>,
    ) -> &mut Self {
        self.variable(home.into(), |function, at| function.parameter_of_type(name, of.into(), at))
    }

    /// Adds a local variable.
    pub fn local(
        &mut self,
        name: impl Into<String>,
        of: impl Into<TypeId>,
        home: impl Into<Home>,
    ) -> &mut Self {
        self.variable(home.into(), |function, at| function.local_of_type(name, of.into(), at))
    }

    /// For types, the result, scopes and inlined calls.
    pub fn function(&mut self) -> &mut Function {
        &mut self.function
    }

    /// Which offsets of the code came from which source location, in order. Scopes need these.
    pub fn source_locations(&self) -> &[(Range<usize>, SourceLoc)] {
        &self.compiled.source_locations
    }

    fn variable(
        &mut self,
        home: Home,
        add: impl FnOnce(&mut Function, Location) -> &mut Function,
    ) -> &mut Self {
        match home {
            Home::Slot(slot) => match self.compiled.slots.get(&slot) {
                Some(&at) => _ = add(&mut self.function, at),
                None => self.unknown_slot = Some(slot),
            },
            Home::Label(label) => {
                add(&mut self.function, Location::Nowhere);
                for (offsets, at) in self.compiled.labels.get(&label).into_iter().flatten() {
                    self.function.during(offsets.clone(), *at);
                }
            }
        }
        self
    }

    fn add_row(&mut self, offset: usize, Position { file, line, column }: Position<'_>) {
        self.function.file(file).line_and_column(offset, line, column);
    }

    /// Debuggers stop at each row, so one starts only where the position changes. The first of them
    /// ends the prologue.
    fn add_rows<'a>(
        &mut self,
        mut current: Option<Position<'a>>,
        mut resolve: impl FnMut(SourceLoc) -> Position<'a>,
    ) {
        let mut body = None;
        for (offsets, location) in self.compiled.source_locations.clone() {
            let position = resolve(location);
            if current.replace(position) != Some(position) {
                self.add_row(offsets.start, position);
                body.get_or_insert(offsets.start);
            }
        }
        if let Some(offset) = body {
            self.function.end_prologue(offset);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.compiled.size == 0
    }

    pub(crate) fn refusal(&self, cause: jitscope_jit_runtime::Error) -> Error {
        Error::Refused { function: self.name.clone(), cause }
    }

    /// The whole description, for the code at `start`.
    pub(crate) fn finish(&mut self, start: *const u8) -> Result<&Function, Error> {
        if let Some(slot) = self.unknown_slot {
            return Err(Error::UnknownSlot { function: self.name.clone(), slot });
        }
        if let Some(file) = self.numbered_file.take()
            && let Some(&(_, first)) = self.compiled.source_locations.first()
        {
            // Nobody has said where the function is declared, so its first line has the prologue.
            let at = |line: SourceLoc| Position { file: &file, line: line.bits(), column: 0 };
            self.add_row(0, at(first));
            self.add_rows(None, at);
        }
        let rules = self.compiled.eh_frame(start);
        let rules =
            rules.map_err(|cause| Error::UnwindRules { function: self.name.clone(), cause })?;
        Ok(self.function.place(&self.name, start, rules.map(Unwind::EhFrame)))
    }

    /// Only what Cranelift knows, for when the engine's part is refused.
    pub(crate) fn without_additions(self) -> Self {
        Self::new(self.name, self.compiled, None)
    }
}
