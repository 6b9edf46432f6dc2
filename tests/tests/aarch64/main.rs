//! Linking for AArch64, and running the result under qemu. `native` compares whole programs.

mod relocations;
