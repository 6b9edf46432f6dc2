//! ELF images that someone else wrote, for any processor, GPUs included.
//!
//! Images come in three states. A linked file has its addresses. LLVM registers an object file
//! with section addresses filled in, symbols still relative to them, and relocations left. A cubin
//! has every section at zero; here each takes its file offset as its address, so that no two overlap.
//!
//! A small file can name the same bytes a million times, or claim to decompress to any size. So
//! whatever copies takes a `budget`: the bytes that may still be spent, which it counts down.

mod error;
mod file;
mod link;
mod relocate;
mod stored;

pub use self::error::ImageError;
pub use self::file::Image;
pub use self::link::overwrite;
pub use self::stored::Stored;
