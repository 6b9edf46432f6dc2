//! Mergeable descriptions of JIT-compiled code, written as ELF for debuggers.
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
#[doc(hidden)]
pub mod claims;
mod debug_object;
pub mod described;
mod elf;
mod encoding;
mod error;
mod frame;
#[doc(hidden)]
pub mod image;
pub mod linked;
#[doc(hidden)]
pub mod maps;
#[doc(hidden)]
pub mod packing;
mod placed;
mod prefetch;
mod record;
mod region;
mod relative;
mod section;
mod symbolize;
mod symbols;
#[doc(hidden)]
pub mod tiers;

pub use address::Address;
pub use arch::Machine;
pub use debug_object::DebugObject;
pub use elf::Elf;
#[doc(hidden)]
pub use elf::{SharedLibrary, records};
pub use error::Error;
#[doc(hidden)]
pub use frame::index_eh_frame;
#[doc(hidden)]
pub use prefetch::prefetch;
pub use region::{Region, RegionKind};
pub use symbolize::{Frame, FunctionSymbol, LineRow, Symbolizer, demangle};
#[doc(hidden)]
pub use symbolize::{FrameRules, eh_frame_and_header};
