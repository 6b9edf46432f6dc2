//! The places where a program's code is listed. Each adds [`Image`]s to [`Findings`], and [`scan`]
//! asks them all.

mod findings;
pub(crate) mod frames;
mod gpu_file;
pub(crate) mod hotspot;
mod image;
pub mod jit;
pub(crate) mod jit_list;
pub(crate) mod merge;
mod origin;
mod pace;
pub mod perf;
pub mod rocm;
pub mod scan;

pub use self::findings::Findings;
pub use self::image::{Image, Kind};
pub use self::origin::{Origin, Source, Stored};
