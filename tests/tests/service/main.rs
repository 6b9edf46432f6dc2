//! Executors in other processes: spawned, behind a command, and behind a listener.

mod crashes;
mod debugging;
mod keys;
mod killing;
mod load;
mod output;
mod programs;
mod proxy;
mod refusals;
mod rerunning;
mod sessions;
mod support;
mod versions;
