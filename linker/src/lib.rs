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
//! Use it through the `jitscope` crate. The modules are for jitscope's own crates, and may change.

#![forbid(unsafe_code)]

#[doc(hidden)]
pub mod arch;
mod dwarf;
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod image;
#[doc(hidden)]
pub mod input;
mod layout;
#[doc(hidden)]
pub mod names;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod paper;
mod parallel;
#[doc(hidden)]
pub mod plan;
#[doc(hidden)]
pub mod relocation;
#[doc(hidden)]
pub mod resolve;
#[doc(hidden)]
pub mod stubs;
#[cfg(test)]
mod tests;

pub use plan::DebugInfo;
