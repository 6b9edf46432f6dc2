//! Why a function could not be described.

use cranelift_codegen::gimli;
use cranelift_codegen::ir::StackSlot;
use cranelift_module::{FuncId, ModuleError};

/// Why a function could not be described.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The function is not between its definition and the next finalization.
    #[error("cannot describe {0} now; do so after define_function and before finalize_definitions")]
    NotPending(FuncId),
    /// A variable was put in a stack slot whose place is not known.
    #[error("the frame of `{function}` has no known place for {slot}")]
    UnknownSlot {
        /// The function's name.
        function: String,
        /// The slot.
        slot: StackSlot,
    },
    /// Cranelift's unwind rules could not be written as DWARF.
    #[error("cannot write the unwind rules of `{function}`: {cause}")]
    UnwindRules {
        /// The function's name.
        function: String,
        /// What the writer said.
        cause: gimli::write::Error,
    },
    /// jitscope refused the description.
    #[error("cannot register `{function}`: {cause}")]
    Refused {
        /// The function's name.
        function: String,
        /// The reason.
        cause: jitscope_jit_runtime::Error,
    },
}

impl From<Error> for ModuleError {
    fn from(error: Error) -> Self {
        Self::Backend(error.into())
    }
}
