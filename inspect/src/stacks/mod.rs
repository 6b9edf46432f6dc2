//! Backtraces through JIT and native frames, for crash reports, `stacks` and `profile`.
//!
//! ```text
//! crash, threads          an executor's crash report; all the threads of a process or core
//! listing, fault          a backtrace with names; the cause of a crash
//! tail_calls              the frames that jumps have replaced
//! code, place             all of a program's code; what is at one address
//! file, generated, unit   programs and libraries; the code that engines make; one piece of it
//! walk                    from registers to frames
//! unwind_table, symbols   a file's rules; its names and lines
//! slots                   where its calls to other files go
//! excerpt                 the sections of a file that are worth reading
//! rules, registers        from one frame to its caller's
//! ```

mod code;
mod crash;
mod excerpt;
mod fault;
mod file;
mod generated;
mod listing;
mod place;
mod registers;
mod rules;
mod slots;
mod symbols;
mod tail_calls;
mod threads;
mod unit;
mod unwind_table;
mod walk;

pub use self::code::Code;
pub use self::crash::CrashContext;
pub use self::fault::{CRASHES, Fault};
pub use self::file::Files;
pub use self::generated::Moment;
pub use self::place::Place;
pub use self::registers::{Registers, StackCopy};
pub use self::threads::{Stacks, Thread};
pub use self::walk::Backtrace;
