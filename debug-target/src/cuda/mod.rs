//! NVIDIA's GPUs.
//!
//! ```text
//! dump         a core, as a target
//! live         the back end for a GPU that runs
//! connection   the server's end of the line to an agent
//! agent        the process that has NVIDIA's debugger library, one for each inferior
//! protocol     what the two say
//! api          the library's table of functions
//! ```

pub mod agent;
#[allow(unsafe_code)]
mod api;
mod connection;
mod dump;
mod live;
mod protocol;

pub use self::dump::CudaCore;
pub use self::live::with_cuda;
