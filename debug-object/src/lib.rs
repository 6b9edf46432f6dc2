//! Mergeable descriptions of JIT-compiled code, written as ELF for debuggers.
