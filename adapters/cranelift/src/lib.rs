//! Makes the functions of a Cranelift `JITModule` visible to gdb, lldb, unwinders and perf.
//!
//! ```
//! use cranelift_jit::{JITBuilder, JITModule};
//! use jitscope_cranelift::DebugModule;
//!
//! let builder = JITBuilder::new(cranelift_module::default_libcall_names())?;
//! let mut module = DebugModule::new(JITModule::new(builder));
//! // Declare and define functions as before.
//! module.finalize_definitions()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Every function then has its name and unwind rules. [`DebugModule::with_source_file`] adds lines,
//! and [`DebugModule::describe`] adds variables.

mod compiled;
mod description;
mod error;
#[allow(unsafe_code)]
mod module;

pub use description::{Description, Home, Position};
pub use error::Error;
pub use jitscope_jit_runtime::{self as runtime, AutoRegister, Type, TypeId};
pub use module::DebugModule;
