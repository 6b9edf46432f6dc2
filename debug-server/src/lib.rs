//! A debug server for gdb and lldb that understands JIT code and GPU code objects.

#[doc(hidden)]
pub mod crash;
pub mod inspect;

/// Entry points for the fuzz targets.
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing {}
