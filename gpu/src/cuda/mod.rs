//! A CUDA kernel's threads: in the core that NVIDIA's driver writes at a fault, or on a live GPU.
//!
//! Each layer knows only those below it, and reads only what it is asked for:
//!
//! ```text
//! view          the threads as a stock debugger can take them
//! text, crash   the report on a core
//! summary       which thread failed, and where the others are
//! backtrace     a thread's frames, with their variables
//! location      where a variable is in one frame
//! modules       which cubin an address is in
//! cubin         what the compiler says of the code: names, lines, types, unwind rules
//! state         what a core holds: threads, registers, memory
//! thread_state  one thread's registers and memory, wherever they come from
//! exception     the names of faults
//! ```

mod backtrace;
mod crash;
mod cubin;
mod exception;
mod location;
mod modules;
mod state;
mod summary;
mod text;
mod thread_state;
mod view;

pub use self::crash::Crash;
pub use self::exception::ExceptionCode;
pub use self::state::Core;
pub use self::thread_state::{Bank, Space, ThreadState};
pub use self::view::{Described, LiveView, Pointers, Register, Store, ThreadName, View};
