//! Reads JIT entries and GPU code objects from a process, a core file or a file on disk.
//!
//! It reads and never controls. Everything read here is untrusted: damage costs the one entry or
//! list that has it, and is reported beside whatever was readable.

// The modules form layers, each of which knows only those below it:
//
//   snapshot, crash, repack               what the command and the debug server ask for
//   survey, lookup, report, merge         finding all the code, and putting it to use
//   jit, perf, rocm, on_disk              the places where code is listed
//   findings, cuda_core                   what has been found
//   image, container                      one unit of code, and what GPU code is wrapped in
//   process, core_file, loaded, r_debug   a program and its files
//   memory, list, procfs, arch            untrusted bytes, the kernel, the CPU

#![forbid(unsafe_code)]

mod arch;
#[doc(hidden)]
pub mod budget;
#[doc(hidden)]
pub mod container;
mod core_file;
#[doc(hidden)]
pub mod crash;
#[doc(hidden)]
pub mod cuda_core;
mod decompress;
mod error;
mod fields;
#[doc(hidden)]
pub mod findings;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
#[doc(hidden)]
pub mod ids;
#[doc(hidden)]
pub mod image;
#[doc(hidden)]
pub mod jit;
#[doc(hidden)]
pub mod list;
#[doc(hidden)]
pub mod loaded;
#[doc(hidden)]
pub mod lookup;
#[doc(hidden)]
pub mod memory;
mod merge;
mod on_disk;
#[doc(hidden)]
pub mod origin;
#[doc(hidden)]
pub mod perf;
mod plain;
#[doc(hidden)]
pub mod process;
#[doc(hidden)]
pub mod procfs;
#[doc(hidden)]
pub mod r_debug;
mod ranges;
#[doc(hidden)]
pub mod read_error;
#[doc(hidden)]
pub mod repack;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod rocm;
#[doc(hidden)]
pub mod snapshot;
#[doc(hidden)]
pub mod survey;

pub use budget::DEFAULT_SIZE_LIMIT;
pub use error::Error;
pub use lookup::Lookup;
pub use report::Format;
pub use snapshot::{Snapshot, Subject};
