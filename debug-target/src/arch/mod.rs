//! CPUs.
//!
//! Requests are answered from a [`Cpu`], a value that the target supplies. Only code that controls
//! threads on this machine uses `native`, which is chosen when compiling.

#[cfg(target_arch = "aarch64")]
pub(crate) mod aarch64;
mod cpu;
mod register;
mod trivial;
#[cfg(target_arch = "x86_64")]
pub(crate) mod x86_64;
mod xml;

#[cfg(target_arch = "aarch64")]
pub(crate) use aarch64 as native;
pub use cpu::Cpu;
pub use native::{BREAKPOINT, NOP, UNMAPPABLE, may_have_shadow_stack, trivial};
pub use trivial::Trivial;
#[cfg(target_arch = "x86_64")]
pub(crate) use x86_64 as native;

/// The CPU that the server runs on, with the registers that this model has.
pub fn host() -> &'static Cpu {
    static HOST: once_cell::sync::Lazy<Cpu> = once_cell::sync::Lazy::new(native::cpu);
    &HOST
}
