//! What a link is to tell debuggers.

/// How much debuggers are told about a link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DebugInfo {
    /// Symbols, unwind rules and all DWARF.
    #[default]
    Full,
    /// Symbols and unwind rules, which give backtraces with names for a fraction of the memory.
    Symbols,
    /// Nothing. Exceptions still unwind.
    None,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct DebugOptions {
    pub info: DebugInfo,
    /// Leave out the objects that have no DWARF.
    pub require_sections: bool,
}
