//! Real engines with no switch given, and what the wrappers do for them.
//!
//! `scripts/test-all-engines` installs the engines of the ignored tests, and runs those too.

mod crashes;
mod late_code;
mod programs;
mod readme;
mod scripts;
mod signals;
mod stacks;
mod switches;
