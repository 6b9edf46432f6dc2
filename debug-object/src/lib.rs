//! Mergeable descriptions of JIT-compiled code, written as ELF for debuggers.
//!
//! This crate is internal to jitscope and changes freely. Programs should use what
//! `jitscope-jit-runtime` re-exports of it.
//!
//! A [`DebugObject`] says where some code lies and carries its symbols, DWARF and unwind rules, all
//! at final addresses. A linker makes one with [`linked::Builder`], an engine that emits its own
//! machine code with [`described::Function`], and [`DebugObject::adopt`] makes one of an ELF image.
//! Any number of them become one [`Elf`] file, which a debugger or a [`Symbolizer`] reads.
//!
//! ```
//! use jitscope_debug_object::linked::{Binding, Builder, SymbolKind};
//! use jitscope_debug_object::{Address, RegionKind, Symbolizer};
//!
//! let mut builder = Builder::new();
//! builder.region(RegionKind::Code, Address(0x1000)..Address(0x2000));
//! builder.symbol(b"add", Address(0x1000), 4, SymbolKind::Function, Binding::Global);
//! let elf = builder.finish()?.to_elf();
//!
//! let frames = Symbolizer::new(&elf).frames(Address(0x1003));
//! assert_eq!(frames[0].function.as_deref(), Some("add"));
//! # Ok::<(), jitscope_debug_object::Error>(())
//! ```

#![forbid(unsafe_code)]

mod address;
mod adopt;
mod arch;
pub mod cursor;
mod debug_object;
pub mod described;
mod elf;
mod encoding;
mod error;
mod frame;
pub mod image;
pub mod linked;
pub mod maps;
pub mod packing;
mod placed;
mod prefetch;
pub mod ranges;
mod record;
mod region;
mod relative;
pub mod schedule;
mod section;
mod symbolize;
mod symbols;
pub mod tiers;

pub use address::Address;
pub use arch::{FrameRegisters, Machine};
pub use debug_object::DebugObject;
pub use elf::{Elf, SharedLibrary, records};
pub use error::Error;
pub use frame::index_eh_frame;
pub use prefetch::prefetch;
pub use region::{Region, RegionKind};
pub use symbolize::{
    Callee, Frame, FrameRules, FunctionSymbol, LineRow, NearestLine, Symbolizer, TailCall,
    demangle, eh_frame_and_header, without_abi_tags,
};
