//! Why a request was refused. A refused request changes nothing.

use std::env::consts::{ARCH, OS};
use std::io;
use std::ops::Range;
use std::path::PathBuf;

use crate::Address;

/// Why a request was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The description makes no sense.
    #[error(transparent)]
    Invalid(#[from] jitscope_debug_object::Error),
    /// Part of the range is still registered.
    #[error(
        "the range {new:?} overlaps {registered:?}, which is registered; \
         unregister that first, and flush if that was deferred"
    )]
    Overlap {
        /// The range that was refused.
        new: Range<Address>,
        /// The range that is in the way.
        registered: Range<Address>,
    },
    /// The build has removed the symbols that debuggers look for.
    #[error(
        "debuggers will not see JIT-compiled code, because {} has lost the symbols \
         __jit_debug_descriptor and __jit_debug_register_code; {}",
        path.display(),
        how_to_keep_symbols(*is_program)
    )]
    HiddenSymbols {
        /// The file that should have them.
        path: PathBuf,
        /// Whether that is the program, and not a shared library.
        is_program: bool,
    },
    /// Another JIT has the two symbols, so not every debugger finds this crate's list.
    #[error(
        "another JIT in this process has the symbols __jit_debug_descriptor and \
         __jit_debug_register_code, so jitscope keeps a list of its own, which plain lldb, gdb 14 \
         and 15, and core files may miss; debug with `jitscope gdb` or `jitscope lldb`, or give \
         that JIT's descriptor and lock to use_descriptor"
    )]
    OtherJit,
    /// gdb reads this crate's descriptor where another JIT uses its own, or the other way round.
    #[error(
        "plain gdb will not see the code of the JIT in {library}, because it reads another \
         __jit_debug_descriptor than that JIT uses; {}",
        how_to_agree(*is_program)
    )]
    HidesOtherJit {
        /// The file that has the other JIT.
        library: String,
        /// Whether this crate is part of the program, and not of a shared library.
        is_program: bool,
    },
    /// The descriptor cannot change while there are entries on its list.
    #[error("code is registered already; choose the descriptor before registering any")]
    DescriptorInUse,
    /// What was offered as a descriptor is not one.
    #[error("the descriptor has version {0}, not 1; pass the address of __jit_debug_descriptor")]
    DescriptorVersion(u32),
    /// This system or CPU lacks what the request needs.
    #[error("{0} is not possible on {ARCH} {OS}")]
    Unsupported(&'static str),
    /// A file could not be read or written.
    #[error("cannot use {}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

impl Error {
    /// Makes the argument for `map_err` on an operation on `path`.
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }
}

fn how_to_keep_symbols(is_program: bool) -> &'static str {
    if is_program {
        "link with -Wl,--export-dynamic-symbol=__jit_debug_descriptor \
         -Wl,--export-dynamic-symbol=__jit_debug_register_code, or do not strip the program"
    } else {
        "make both global in the library's version script, or strip it with \
         `strip --keep-symbol=__jit_debug_descriptor --keep-symbol=__jit_debug_register_code`"
    }
}

fn how_to_agree(is_program: bool) -> &'static str {
    if is_program {
        "link the program with -Wl,--export-dynamic-symbol=__jit_debug_descriptor"
    } else {
        "load that library when the program starts, or with RTLD_DEEPBIND"
    }
}
