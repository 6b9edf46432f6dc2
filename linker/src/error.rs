//! Why a link fails, each with what, where, and what to do about it.

use std::{fmt, io};

use jitscope_debug_object::Machine;
use jitscope_rpc_schema::ExecutorAddr;

/// Boxed, since every phase returns one and few fail.
pub type Result<T, E = Box<LinkError>> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("{file}: {defect}")]
    Input { file: String, defect: FileDefect },
    #[error("{}", Undefined(.0))]
    Undefined(Vec<Missing>),
    #[error("`{symbol}` is defined twice: in {first} and in {second}")]
    Duplicate { symbol: String, first: String, second: String },
    #[error("{file}: {section}+{offset:#x}: {relocation} {why}")]
    Relocation { file: String, section: String, offset: u64, relocation: String, why: FixupError },
    #[error(
        "the link's {what} would take over {limit} bytes, which is the limit; it got there at {file}"
    )]
    TooLarge { what: &'static str, limit: u64, file: String },
    #[error(
        "{file} defines `free`, but libc's `{function}` would not allocate with its `malloc`; \
         leave the allocator out, and put it in the executor's LD_PRELOAD as a shared library"
    )]
    TwoAllocators { file: String, function: String },
    #[error(
        "`{symbol}` is defined twice, in {file} and in {library}, which cannot be made to use the \
         program's because it is thread-local; declare it `extern` or `static`"
    )]
    TwoThreadLocals { symbol: String, file: String, library: String },
    #[error("cannot describe the link to debuggers: {0}")]
    DebugObject(jitscope_debug_object::Error),
    #[error("this linker cannot link for {0}")]
    Machine(Machine),
    #[error("the executor's reply does not fit the request")]
    Answers,
}

/// What is wrong with one file.
#[derive(Debug, thiserror::Error)]
pub enum FileDefect {
    #[error("{0}")]
    Unreadable(io::Error),
    #[error("cannot keep so long a stream in a temporary file: {0}")]
    Unspooled(io::Error),
    #[error("the file is empty")]
    Empty,
    #[error("the file is over the limit of {} for {what}", in_units(*.limit))]
    TooLarge { what: &'static str, limit: u64 },
    #[error("not an ELF object, an archive, a shared library or a linker script")]
    Unknown,
    #[error("this is {0} file, and only ELF can be linked")]
    Format(&'static str),
    #[error("this is LLVM bitcode, not machine code; recompile without -flto or -emit-llvm")]
    Bitcode,
    #[error(
        "this is a GCC LTO object with no machine code; recompile without -flto, or add -ffat-lto-objects"
    )]
    GccLto,
    #[error("this is {0}, not an object file; compile with -c")]
    NotObject(&'static str),
    #[error("built for another architecture, {found}; the executor runs {wanted}")]
    Architecture { found: Machine, wanted: Machine },
    #[error("built for another architecture, {found}; jitscope links only for {known}")]
    UnknownArchitecture { found: String, known: String },
    #[error("a shared library must be given by its path, since the executor loads it")]
    SharedInMemory,
    #[error("truncated or damaged: {0}")]
    Damaged(String),
    #[error("section {section} {why}")]
    Section { section: String, why: &'static str },
    #[error("linker script: {0}")]
    Script(String),
}

impl FileDefect {
    pub fn damaged(what: impl fmt::Display) -> Self {
        Self::Damaged(what.to_string())
    }

    pub fn in_file(self, file: impl fmt::Display) -> Box<LinkError> {
        LinkError::Input { file: file.to_string(), defect: self }.into()
    }
}

impl From<object::Error> for FileDefect {
    fn from(error: object::Error) -> Self {
        Self::damaged(error)
    }
}

/// Why one relocation cannot be applied.
#[derive(Debug, thiserror::Error)]
pub enum FixupError {
    #[error("is not a relocation that this linker knows in such a section")]
    Unknown,
    #[error("lies outside its section, or names no symbol; the file is damaged")]
    Damaged,
    #[error("cannot reach `{symbol}` at {address}; recompile with -fPIC")]
    Unreachable { symbol: String, address: ExecutorAddr },
    #[error("cannot hold {value:#x}, the value for `{symbol}`, in {bits} bits")]
    Overflow { symbol: String, value: u64, bits: u8 },
    #[error("needs a multiple of {align}, and the value for `{symbol}` is {value:#x}")]
    Misaligned { symbol: String, value: u64, align: u8 },
    #[error("refers to `{0}`, whose section is discarded or not loaded")]
    Discarded(String),
    #[error("and the definition of `{0}` disagree on whether it is thread-local")]
    TlsMismatch(String),
    #[error("needs `{0}` to be defined in the same link")]
    NotLocal(String),
}

/// An undefined symbol, and the first object that wants it.
#[derive(Debug)]
pub struct Missing {
    pub symbol: String,
    pub wanted_by: String,
}

struct Undefined<'a>(&'a [Missing]);

impl fmt::Display for Undefined<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.len() {
            1 => write!(f, "undefined symbol:")?,
            count => write!(f, "{count} undefined symbols:")?,
        }
        for Missing { symbol, wanted_by } in self.0 {
            write!(f, "\n  `{symbol}`, wanted by {wanted_by}")?;
        }
        let any = |prefixes: &[&str]| {
            self.0.iter().any(|it| prefixes.iter().any(|prefix| it.symbol.starts_with(prefix)))
        };
        if any(&["core::", "alloc::", "__rust", "rust_eh_personality"]) {
            write!(f, "\nRust objects need the libstd-*.so in `rustc --print target-libdir`")?;
        } else if any(&["std::", "__cxa_", "__gxx_", "operator "]) {
            write!(f, "\nC++ objects need -lstdc++")?;
        }
        Ok(())
    }
}

fn in_units(bytes: u64) -> String {
    if bytes >= 1 << 30 { format!("{} GiB", bytes >> 30) } else { format!("{} MiB", bytes >> 20) }
}
