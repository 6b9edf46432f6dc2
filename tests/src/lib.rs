//! What the end-to-end tests share: finding tools, running them under a time limit, scratch
//! folders, and batch sessions in gdb and lldb.

pub mod aarch64;
pub mod cuda;
mod debugger;
mod executors;
mod objects;
mod process;
mod scratch;
mod screen;
mod tools;

pub use debugger::{gdb, lldb, wrapped, wrapped_with};
pub use executors::TcpExecutor;
pub use process::{Background, Outcome, Run, TIME_LIMIT, assert_in_order, rounds};
pub use scratch::Scratch;
pub use screen::Screen;
pub use tools::{built, cargo, fixture, jitscope, jitscope_path, python_tool, tool, workspace};
