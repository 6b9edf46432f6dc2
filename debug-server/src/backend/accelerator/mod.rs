//! GPU code objects in a traced program, and how debuggers get to see them.
//!
//! A [plug-in](plugin::Plugin) for each vendor learns of loads and unloads from probes in the
//! native program, and records them in the inferior's [`Accelerator`]. That is shown by monitor
//! commands, by LLDB's accelerator packets, and as a second target whose libraries are the code
//! objects. Nothing here talks to a GPU or its driver.

mod bell;
mod cuda;
mod libraries;
mod library_info;
mod lldb;
mod plugin;
mod plugins;
mod rocm;
mod serve;
mod state;
mod targets;
mod vendors;

pub(crate) use plugin::NativeProgram;
pub(crate) use plugins::Plugins;
pub(crate) use state::{Event, Happening, LoadId};
pub(crate) use targets::Targets;
