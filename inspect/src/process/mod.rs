//! A program, alive or dumped: its memory, its mapped files, and the lists that it keeps.

mod core_file;
pub(crate) mod debug_file;
mod ids;
pub mod list;
mod live;
pub(crate) mod loaded;
pub mod procfs;
mod program;
pub mod r_debug;

pub(crate) use self::core_file::CoreFile;
pub use self::ids::{Pid, ThreadId, Tid};
pub use self::live::Process;
pub use self::loaded::LoadedFile;
pub use self::program::{FileMapping, Identity, Program};
