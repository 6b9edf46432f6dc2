//! A JIT linker for ELF objects, and sessions that run them in an executor.
