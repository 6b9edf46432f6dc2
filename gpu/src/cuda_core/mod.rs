//! The core file that NVIDIA's driver writes when a kernel faults.
//!
//! Each layer knows only those below it, and reads only what it is asked for:
//!
//! ```text
//! view          the core as a stock debugger can take it
//! text, crash   the report
//! summary       which thread failed, and where the others are
//! backtrace     a thread's frames, with their variables
//! location      where a variable is in one frame
//! modules       which cubin an address is in
//! cubin         what the compiler says of the code: names, lines, types, unwind rules
//! state         what the GPU held: threads, registers, memory
//! ```

mod backtrace;
mod crash;
mod cubin;
mod location;
mod modules;
mod state;
mod summary;
mod text;
mod view;

pub use self::crash::Crash;
pub use self::state::Core;
pub use self::view::{Pointers, Register, View};
