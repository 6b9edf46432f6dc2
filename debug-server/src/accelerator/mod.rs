//! GPU code objects in a traced program, and how debuggers get to see them.
//!
//! A [plug-in](plugin::Plugin) for each vendor learns of loads and unloads from probes in the
//! native program, and records them in the inferior's [`Accelerator`]. That is shown by monitor
//! commands, by LLDB's accelerator packets, and as a second target whose libraries are the code
//! objects. Nothing here talks to a GPU or its driver.

mod bell;
mod cuda;
mod libraries;
mod lldb;
mod plugin;
mod rocm;
mod state;
mod target;
mod targets;

pub(crate) use lldb::answer;
pub(crate) use plugin::{Host, Plugins};
pub(crate) use state::{Event, Happening, LoadId};
pub(crate) use targets::Targets;

/// Every vendor's plug-in, as for a program that has just started.
fn all_plugins() -> Vec<Box<dyn plugin::Plugin>> {
    vec![Box::new(rocm::Rocm::default()), Box::new(cuda::Cuda::default())]
}
