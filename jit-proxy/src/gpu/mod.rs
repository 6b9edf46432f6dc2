//! GPU code objects in a traced program, and how debuggers get to see them.
//!
//! A plug-in for each vendor learns of loads and unloads from breakpoints in the
//! native program, and records them in the inferior's [`Accelerator`]. That is shown by monitor
//! commands, by LLDB's accelerator packets, and as a second target whose libraries are the code
//! objects. Nothing here talks to a GPU or its driver.

mod cuda;
mod invitations;
mod libraries;
mod library_info;
mod lldb;
mod plugin;
mod plugins;
mod rocm;
mod state;
mod target;
mod vendors;

pub(crate) use invitations::Invitations;
pub(crate) use plugin::NativeProgram;
pub(crate) use plugins::Plugins;
pub use state::{Accelerator, CodeObject, Event, EventKind, LoadId};
