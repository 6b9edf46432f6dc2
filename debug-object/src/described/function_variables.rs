//! The methods by which a function describes its variables, scopes and inlined calls.

use std::collections::BTreeMap;
use std::ops::Range;

use super::body::{InlinedCall, Item, Scope, Variable};
use super::code::Offsets;
use super::function::Function;
use super::location::Location;
use super::types::{Type, TypeId};
use crate::Error;
use crate::symbols::checked_name;

impl Function {
    /// Adds the next parameter of the function, or of the inlined call that has begun. It is `at`
    /// one place from the end of the prologue to the return, unless [`during`](Self::during) follows.
    pub fn parameter(&mut self, name: impl Into<String>, of: Type, at: Location) -> &mut Self {
        self.parameter_of_type(name, of.into(), at)
    }

    /// As [`parameter`](Self::parameter), with a type that the function may have defined.
    pub fn parameter_of_type(
        &mut self,
        name: impl Into<String>,
        of: TypeId,
        at: Location,
    ) -> &mut Self {
        self.variable(name.into(), of, at, true)
    }

    /// Adds a local variable to the scope that has begun, or else to the function.
    pub fn local(&mut self, name: impl Into<String>, of: Type, at: Location) -> &mut Self {
        self.local_of_type(name, of.into(), at)
    }

    /// As [`local`](Self::local), with a type that the function may have defined.
    pub fn local_of_type(
        &mut self,
        name: impl Into<String>,
        of: TypeId,
        at: Location,
    ) -> &mut Self {
        self.variable(name.into(), of, at, false)
    }

    /// Says that the variable just added is somewhere else while the next instruction to run is in
    /// `offsets`. Where such ranges overlap, the last call wins.
    pub fn during(&mut self, offsets: Range<usize>, at: Location) -> &mut Self {
        self.attempt(|function| match function.body.last_mut() {
            Some(Item::Variable(variable)) => forwards(offsets).map(|it| variable.place(it, at)),
            _ => Err(Error::description("a place by code range must follow its variable")),
        });
        self
    }

    /// Says that the function returns a value as a C function would, for `finish` and for calls.
    pub fn returns(&mut self, result: Type) -> &mut Self {
        self.returns_type(result.into())
    }

    /// As [`returns`](Self::returns), with a type that the function may have defined.
    pub fn returns_type(&mut self, result: TypeId) -> &mut Self {
        self.result = self.attempt(|function| function.types.size(result)).map(|_| result);
        self
    }

    /// Begins a scope, whose variables are visible only in these ranges of offsets.
    ///
    /// Scopes nest, and each needs an [`end_scope`](Self::end_scope). One lies within the scope
    /// around it and does not overlap those beside it. One with no code is left out.
    pub fn begin_scope(&mut self, ranges: impl IntoIterator<Item = Range<usize>>) -> &mut Self {
        self.attempt(|function| function.begin(ranges, None));
        self
    }

    /// Begins a [scope](Self::begin_scope) that is an inlined call, which gets a frame of its own.
    ///
    /// The call is at `line` and `column` (0 for none) of the current [file](Self::file). The
    /// [lines](Self::line) of the code in `ranges` are those of the callee.
    pub fn begin_inlined(
        &mut self,
        callee: impl Into<String>,
        ranges: impl IntoIterator<Item = Range<usize>>,
        line: u32,
        column: u32,
    ) -> &mut Self {
        self.attempt(|function| {
            let (callee, file) = (checked_name(callee.into())?, function.file);
            if file == 0 {
                return Err(Error::LineWithoutFile { line });
            }
            function.begin(ranges, Some(InlinedCall { callee, file, line, column }))
        });
        self
    }

    /// Ends the scope or inlined call that began last.
    pub fn end_scope(&mut self) -> &mut Self {
        self.body.push(Item::End);
        self
    }

    fn variable(
        &mut self,
        name: String,
        of: TypeId,
        at: Location,
        is_parameter: bool,
    ) -> &mut Self {
        self.attempt(|function| {
            function.types.size(of)?;
            let (name, moves) = (checked_name(name)?, BTreeMap::new());
            function.body.push(Item::Variable(Variable { name, of, is_parameter, at, moves }));
            Ok(())
        });
        self
    }

    fn begin(
        &mut self,
        ranges: impl IntoIterator<Item = Range<usize>>,
        call: Option<InlinedCall>,
    ) -> Result<(), Error> {
        let ranges = ranges.into_iter().map(forwards).collect::<Result<_, _>>()?;
        self.body.push(Item::Begin(Scope::new(ranges, call)));
        Ok(())
    }
}

fn forwards(offsets: Range<usize>) -> Result<Offsets, Error> {
    if offsets.start > offsets.end {
        return Err(Error::description(format_args!(
            "the offsets {offsets:?} end before they start"
        )));
    }
    Ok(offsets.start as u64..offsets.end as u64)
}
