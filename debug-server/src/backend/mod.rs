//! What a session debugs. It sees only the [`Backend`] trait; [`Live`] is the one for processes,
//! and [`CudaCore`] that for a crashed kernel.

// Each of these knows only those below it:
//
//   live           the trait, carried out with the parts below
//   cuda_core      the trait, for a GPU's core file
//   merge          standing between JIT engines and the debugger
//   follow         probes in the program, which find its JIT engines and GPU runtimes
//   accelerator    GPU code objects, and a second target that shows them
//   ptrace         the traced processes

mod accelerator;
mod cuda_core;
mod error;
mod follow;
mod interface;
mod live;
mod loaded_files;
mod merge;
mod overlay;
mod ptrace;

pub(crate) use accelerator::{Event as AcceleratorEvent, Happening, LoadId};
pub(crate) use cuda_core::CudaCore;
pub(crate) use error::{Error, Result};
pub(crate) use follow::{Change, Followed, Follower, JitPolicy};
pub(crate) use interface::{Backend, Execution, JitHelp, Library, LibraryRange, Visit};
pub(crate) use live::Live;
pub(crate) use ptrace::{Inferior, Observer, Waits};
