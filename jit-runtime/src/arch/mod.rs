//! What this crate must know of the CPU that it runs on. Each has a file here, and a line below.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
mod other;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub(crate) use aarch64::*;
#[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
pub(crate) use other::*;
#[cfg(target_arch = "x86_64")]
pub(crate) use x86_64::*;

/// The smallest page. A gap shorter than this cannot hold a mapping of someone else's.
pub(crate) const PAGE_SIZE: u64 = 4096;

/// Whether [`is_breakpoint`] can tell. Where it cannot, a debugger may be attached at any time.
pub(crate) const SEES_BREAKPOINTS: bool =
    cfg!(any(target_arch = "aarch64", target_arch = "x86_64"));
