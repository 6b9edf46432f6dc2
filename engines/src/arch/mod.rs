//! The code with which a process executes a program, on the CPU that this runs on.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub(crate) use self::aarch64::EXECVE;
#[cfg(target_arch = "x86_64")]
pub(crate) use self::x86_64::EXECVE;
