//! Who may depend on whom: among the crates, and among the modules of each.

mod cpus;
mod crates;
mod imports;
mod modules;
