//! What can go wrong, each with what, where, and what to do about it.

use std::path::PathBuf;
use std::{fmt, io};

use jitscope_rpc_schema::{self as rpc, ExecutorAddr, Termination};

/// A failure of a [`Session`](crate::Session) or an [`Input`](crate::Input). Unless its kind is
/// [`ErrorKind::Disconnected`], the session is as it was and stays usable.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Problem>);

/// The sort of an [`Error`], for programs to act on. Its text is for people.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An input is missing, damaged, or not something that can be linked.
    Input,
    /// Nothing defines a symbol.
    Undefined,
    /// Two things define a symbol.
    Duplicate,
    /// A reference cannot reach its target.
    Relocation,
    /// Another module needs the one that was to be unloaded.
    InUse,
    /// The request makes no sense, or the executor cannot meet it.
    Refused,
    /// The executor has ended, or the connection to it has.
    Disconnected,
}

impl Error {
    /// Which sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind()
    }

    /// How the executor's process ended, if that is what happened.
    pub fn termination(&self) -> Option<&Termination> {
        match &*self.0 {
            Problem::Executor(rpc::Error::Ended(termination)) => Some(termination),
            _ => None,
        }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self(Box::new(problem))
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("{file}: {flaw}")]
    Input { file: String, flaw: Flaw },
    #[error("cannot find -l{name}; looked in {}", folders_list(.folders))]
    NoLibrary { name: String, folders: Vec<PathBuf> },
    #[error("{}", Undefined(.0))]
    Undefined(Vec<Missing>),
    #[error("nothing defines `{0}`")]
    NoSymbol(String),
    #[error("`{symbol}` is defined twice: in {first} and in {second}")]
    Duplicate { symbol: String, first: String, second: String },
    #[error("{file}: {section}+{offset:#x}: {relocation} {fault}")]
    Relocation { file: String, section: String, offset: u64, relocation: String, fault: Misfit },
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
    #[error("cannot unload {module}: {user} uses its `{symbol}`; unload that first")]
    InUse { module: String, user: String, symbol: String },
    #[error("that module is not loaded in this session")]
    NoModule,
    #[error("namespace `{0}` belongs to another session")]
    ForeignNamespace(String),
    #[error("`{0}` is thread-local, so it has no one address")]
    ThreadLocal(String),
    #[error("cannot link `{symbol}` on its first call: {cause}")]
    Lazy { symbol: String, cause: Error },
    #[error("{0} and another lazy module need each other's data; put them in one module")]
    LazyCycle(String),
    #[error("{file}: {cause}")]
    Link { file: String, cause: Error },
    #[error(transparent)]
    Executor(rpc::Error),
    #[error("the executor's reply does not fit the request")]
    Reply,
}

impl Problem {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Input { .. } | Self::NoLibrary { .. } => ErrorKind::Input,
            Self::TooLarge { .. } | Self::DebugObject(_) => ErrorKind::Input,
            Self::Undefined(_) | Self::NoSymbol(_) => ErrorKind::Undefined,
            Self::Duplicate { .. } => ErrorKind::Duplicate,
            Self::TwoAllocators { .. } | Self::TwoThreadLocals { .. } => ErrorKind::Duplicate,
            Self::Relocation { .. } => ErrorKind::Relocation,
            Self::InUse { .. } => ErrorKind::InUse,
            Self::Lazy { cause, .. } | Self::Link { cause, .. } => cause.kind(),
            Self::NoModule | Self::ForeignNamespace(_) => ErrorKind::Refused,
            Self::ThreadLocal(_) | Self::LazyCycle(_) => ErrorKind::Refused,
            Self::Executor(rpc::Error::Fault(_) | rpc::Error::TooLarge { .. }) => {
                ErrorKind::Refused
            }
            Self::Executor(_) | Self::Reply => ErrorKind::Disconnected,
        }
    }
}

/// What is wrong with one file.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("{0}")]
    Unreadable(io::Error),
    #[error("the file is empty")]
    Empty,
    #[error("the file is over the limit of {0} bytes")]
    TooLarge(u64),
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
    #[error("built for another architecture, {0}; the executor runs x86-64")]
    Architecture(String),
    #[error("a shared library must be given by its path, since the executor loads it")]
    SharedInMemory,
    #[error("truncated or damaged: {0}")]
    Damaged(String),
    #[error("section {section} {why}")]
    Section { section: String, why: &'static str },
    #[error("linker script: {0}")]
    Script(String),
}

impl Flaw {
    pub(crate) fn damaged(what: impl fmt::Display) -> Self {
        Self::Damaged(what.to_string())
    }

    pub(crate) fn in_file(self, file: impl fmt::Display) -> Error {
        Problem::Input { file: file.to_string(), flaw: self }.into()
    }
}

impl From<object::Error> for Flaw {
    fn from(error: object::Error) -> Self {
        Self::damaged(error)
    }
}

/// Why one relocation cannot be applied.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Misfit {
    #[error("is not a relocation that this linker knows in such a section")]
    Unknown,
    #[error("lies outside its section, or names no symbol; the file is damaged")]
    Damaged,
    #[error("cannot reach `{symbol}` at {address}; recompile with -fPIC")]
    Unreachable { symbol: String, address: ExecutorAddr },
    #[error("cannot hold {value:#x}, the value for `{symbol}`, in {bits} bits")]
    Overflow { symbol: String, value: u64, bits: usize },
    #[error("refers to `{0}`, whose section is discarded or not loaded")]
    Discarded(String),
    #[error("and the definition of `{0}` disagree on whether it is thread-local")]
    TlsMismatch(String),
    #[error("needs `{0}` to be defined in the same link")]
    NotLocal(String),
}

/// An undefined symbol, and the first object that wants it.
#[derive(Debug)]
pub(crate) struct Missing {
    pub(crate) symbol: String,
    pub(crate) wanted_by: String,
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

fn folders_list(folders: &[PathBuf]) -> String {
    folders.iter().map(|folder| folder.display().to_string()).collect::<Vec<_>>().join(", ")
}
