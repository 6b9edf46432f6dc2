//! Shared libraries that the executor writes itself, to have the dynamic loader do what only it can.

mod draft;
mod file;
pub(crate) mod records;

pub(crate) use draft::Draft;
pub(crate) use file::MemoryFile;
