//! Makes JIT-compiled code visible to gdb, lldb, unwinders and perf.
//!
//! ```
//! use jitscope_jit_runtime::{AutoRegister, Function, Unwind, register_function, symbolize};
//!
//! # let code = [0x48_u8, 0x8d, 0x04, 0x37, 0xc3];
//! let mut add = Function::new("add", code.as_ptr(), code.len());
//! add.file("demo.calc").line(0, 1).line(4, 2).unwind(Unwind::Leaf);
//! // SAFETY: the code is `lea rax, [rdi + rsi]; ret`, which is a leaf.
//! let registration = unsafe { register_function(&add, AutoRegister::On) }?;
//!
//! assert_eq!(symbolize(code[4..].as_ptr())[0].to_string(), "add at demo.calc:2");
//! drop(registration);
//! # Ok::<(), jitscope_jit_runtime::Error>(())
//! ```
//!
//! [`register_function`], [`register_elf`] and [`register`] each take an [`AutoRegister`]. With it
//! off, nothing reaches the debugger until [`flush`], which hands over everything at once and is by
//! far the fastest way to register many functions. There is one registry in a process, and any
//! thread may use it.

#[allow(unsafe_code)]
mod arch;
mod auto_register;
mod error;
#[allow(unsafe_code)]
mod interface;
#[allow(unsafe_code)]
mod list;
mod lock;
mod lookup;
mod objects;
mod perf;
#[allow(unsafe_code)]
mod promises;
mod registration;
mod registry;
#[allow(unsafe_code)]
mod shared_lock;
mod source;
mod statistics;
mod symbols;
#[allow(unsafe_code)]
mod system;
mod unwind;

pub use auto_register::AutoRegister;
pub use error::Error;
pub use jitscope_debug_object::described::{
    Function, Location, Register, Type, TypeId, Unwind, UnwindRules,
};
pub use jitscope_debug_object::{Address, DebugObject, Frame};
pub use lookup::{FrameRef, lookup};
pub use objects::{register_object, set_require_debug_sections};
pub use perf::PerfFormat;
pub use promises::{register_function, use_descriptor};
pub use registration::{
    Registration, borrow_rendezvous, enable_lookup, enable_perf, flush, register, register_elf,
    self_check, set_compaction, statistics, symbolize,
};
pub use source::SourceText;
pub use statistics::Statistics;
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
#[doc(hidden)]
pub use system::loaded_file;
pub use unwind::UnwindTable;
