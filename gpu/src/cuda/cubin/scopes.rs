//! The variables that are in scope at an address.

use gimli::constants as dw;

use super::die::{Die, Info};

const MAX_NESTING: usize = 256;

pub(crate) struct Variable<'a> {
    pub(crate) entry: Die<'a>,
    pub(crate) is_argument: bool,
}

/// The variables of a function or of a call inlined into it, with those of the innermost block first.
#[derive(Default)]
pub(crate) struct Scope<'a>(pub(crate) Vec<Variable<'a>>);

impl<'a> Scope<'a> {
    /// The function's own scope, then that of each inlined call within the last.
    pub(crate) fn all_at(info: &'a Info<'a>, address: u64) -> Vec<Self> {
        let (mut scopes, mut next) = (Vec::<Self>::new(), info.function_at(address));
        for _ in 0..MAX_NESTING {
            let Some(block) = next.take() else { break };
            if block.tag() != dw::DW_TAG_lexical_block {
                scopes.push(Self::default());
            }
            let mut variables = Vec::new();
            for entry in block.children() {
                match entry.tag() {
                    dw::DW_TAG_formal_parameter => {
                        variables.push(Variable { entry, is_argument: true })
                    }
                    dw::DW_TAG_variable => variables.push(Variable { entry, is_argument: false }),
                    dw::DW_TAG_lexical_block | dw::DW_TAG_inlined_subroutine
                        if entry.covers(address) == Some(true) =>
                    {
                        next = Some(entry);
                    }
                    _ => {}
                }
            }
            if let Some(scope) = scopes.last_mut() {
                scope.0.splice(..0, variables);
            }
        }
        scopes
    }
}
