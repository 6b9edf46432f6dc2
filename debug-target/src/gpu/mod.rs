//! Live processes together with their GPUs, whose threads are shown as more threads of the process.
//!
//! ```text
//! target        the traits, which mostly choose between the host and a GPU
//! with_gpus     the order of the host's events and the GPUs', and what a failure costs
//! process       the client's orders, and the driver's events
//! schedule      which wave moves next, and which lane is reported
//! monitor       the threads that are not listed
//! device        suspending, stepping and reading
//! lanes, breakpoints
//! driver        what a vendor's back end must do
//! ```

mod breakpoints;
mod device;
pub(crate) mod driver;
mod lanes;
pub(crate) mod monitor;
mod process;
mod schedule;
mod target;
mod with_gpus;

pub use self::lanes::is_lane;
pub use self::with_gpus::WithGpus;
