//! A JIT linker for ELF objects: a pure function of a machine, objects, addresses and host symbols.
//! It opens no file and touches no process.
//!
//! Each phase is a module, and reads only what earlier ones made:
//!
//! 1. `input` parses objects, archives and shared libraries.
//! 2. `resolve` picks archive members and a definition for each name.
//! 3. `layout` gives each section an offset, while `dwarf` joins the debug sections.
//! 4. `plan` gives each symbol a meaning, sizes the GOT and the stubs, and lists the questions for
//!    the executor.
//! 5. `image` takes the answers, and writes the segments and the debug object.
//!
//! `stubs` makes what stands in for lazy and replaceable functions. All that depends on the CPU
//! is in `arch`, in the terms of `relocation`.
//!
//! **This crate is internal to jitscope**, and any release may change it. Depend on `jitscope`.

#![forbid(unsafe_code)]
#![expect(missing_docs, reason = "the crate is internal, so only what is not plain has a comment")]

pub mod arch;
mod dwarf;
pub mod error;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fake_executor;
pub mod image;
pub mod input;
mod layout;
pub mod names;
mod parallel;
pub mod plan;
pub mod relocation;
pub mod resolve;
pub mod stubs;
#[cfg(test)]
mod tests;
