//! What can go wrong, each with what, where, and what to do about it.

use std::path::PathBuf;

use jitscope_linker::error::LinkError;
use jitscope_rpc_schema::{self as rpc, ExecutorAddr, Requirements, Termination};

/// A failure of a [`Session`](crate::Session) or an [`Input`](crate::Input). Unless its kind is
/// [`ErrorKind::Disconnected`], the session stays usable. A link that fails defines no name and
/// keeps no memory, but the shared libraries that it loaded stay loaded, and the objects of lazy
/// modules that it needed stay linked.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<SessionError>);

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
    /// The code was [interrupted](crate::Session::interrupt).
    Interrupted,
}

impl Error {
    /// Which sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind()
    }

    /// How the executor's process ended, if that is what happened.
    pub fn termination(&self) -> Option<&Termination> {
        match &*self.0 {
            SessionError::Executor(rpc::Error::Ended(termination)) => Some(termination),
            _ => None,
        }
    }

    /// The executor knows no file names, so its refusals get one here.
    pub(crate) fn blaming(self, file: &str) -> Self {
        match self.kind() {
            ErrorKind::Refused => SessionError::Link { file: file.into(), cause: self }.into(),
            _ => self,
        }
    }
}

/// What an executor would have to start with to take the link that it refused with `error`.
pub fn missing_requirements(error: &Error) -> Option<&Requirements> {
    match &*error.0 {
        SessionError::NeedsRestart { missing, .. } => Some(missing),
        SessionError::Link { cause, .. } => missing_requirements(cause),
        _ => None,
    }
}

impl From<SessionError> for Error {
    fn from(cause: SessionError) -> Self {
        Self(Box::new(cause))
    }
}

impl From<Box<LinkError>> for Error {
    fn from(error: Box<LinkError>) -> Self {
        SessionError::Linker(*error).into()
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

const INTERPOSABLE: &str = "compile it with -O0, or with default visibility and -g -fPIC \
    (for clang, also -fsemantic-interposition -grecord-command-line)";

#[derive(Debug, thiserror::Error)]
pub(crate) enum SessionError {
    #[error(transparent)]
    Linker(LinkError),
    #[error("cannot find -l{name}; looked in {}", folders_list(.folders))]
    NoLibrary { name: String, folders: Vec<PathBuf> },
    #[error("cannot use {} as the sysroot: {cause}", .folder.display())]
    Sysroot { folder: PathBuf, cause: std::io::Error },
    #[error("nothing defines `{0}`")]
    NoSymbol(String),
    #[error("cannot unload {module}: {user} uses its `{symbol}`; unload that first")]
    InUse { module: String, user: String, symbol: String },
    #[error("that module is not loaded in this session")]
    NoModule,
    #[error("that namespace has been freed")]
    NoNamespace,
    #[error("namespace `{0}` belongs to another session")]
    ForeignNamespace(String),
    #[error("`{0}` is thread-local, so it has no one address")]
    ThreadLocal(String),
    #[error("cannot link `{symbol}` on its first call: {cause}")]
    Lazy { symbol: String, cause: Error },
    #[error("{0} and another lazy module need each other's data; put them in one module")]
    LazyCycle(String),
    #[error("{cause}; only what was linked as replaceable can be replaced")]
    NotReplaceable { cause: Error },
    #[error("cannot replace `{symbol}`: it is {old} in {first}, and {new} in {second}")]
    Mismatch { symbol: String, old: String, first: String, new: String, second: String },
    #[error(
        "cannot replace `{symbol}`: it keeps its storage, which {file} would initialise again; \
         declare it `extern` there"
    )]
    Reinitialized { symbol: String, file: String },
    #[error(
        "cannot replace `{symbol}`: objects of the class point at it, and {file} has other virtual \
         functions or bases in it, or some that are local to that file; unload the old versions \
         first, or rename the class"
    )]
    ChangedClass { symbol: String, file: String },
    #[error(
        "cannot replace `{symbol}`: it keeps its storage, and {file} would use a copy of its own; \
         {INTERPOSABLE}"
    )]
    BoundVariable { symbol: String, file: String },
    #[error(
        "cannot replace `{symbol}` without `{caller}`, which may have the old one optimised into it \
         in {file}; replace all the functions of that file, or {INTERPOSABLE}"
    )]
    BoundCaller { symbol: String, caller: String, file: String },
    #[error(
        "{0} needs an executable stack, which only a program can ask for; link it as one, or \
         take the address of no nested function"
    )]
    ExecutableStack(String),
    #[error("{file} was the answer for `{symbol}`, but does not define it")]
    WrongAnswer { symbol: String, file: String },
    /// Never reaches a caller: the session asks a callback or waits for a link, and tries again.
    #[error("a name has yet to be settled")]
    Postponed,
    #[error("{file} does not define the function `{symbol}`")]
    NoEntryPoint { symbol: String, file: String },
    #[error(
        "a link that is evaluated cannot be lazy, replaceable, deferred, interposing or a program; \
         link it, and then call it"
    )]
    LastingCell,
    #[error("the call was interrupted")]
    Interrupted,
    #[error("this process has no room for {0} bytes")]
    NoRoom(usize),
    #[error("{cause}; {lack}")]
    Lacking { cause: Error, lack: Error },
    #[error("{0} is not the start of memory that this session allocated")]
    NoBlock(ExecutorAddr),
    #[error("{reason}")]
    NeedsRestart { reason: String, missing: Requirements },
    #[error("{file}: {cause}")]
    Link { file: String, cause: Error },
    #[error(transparent)]
    Executor(rpc::Error),
    #[error("the executor's reply does not fit the request")]
    Reply,
}

impl SessionError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Linker(error) => kind_of(error),
            Self::NoLibrary { .. } | Self::Sysroot { .. } => ErrorKind::Input,
            Self::NoSymbol(_) | Self::WrongAnswer { .. } | Self::Postponed => ErrorKind::Undefined,
            Self::NoEntryPoint { .. } => ErrorKind::Undefined,
            Self::LastingCell | Self::NoRoom(_) | Self::Lacking { .. } => ErrorKind::Refused,
            Self::Interrupted => ErrorKind::Interrupted,
            Self::NotReplaceable { .. } => ErrorKind::Duplicate,
            Self::Mismatch { .. } | Self::Reinitialized { .. } => ErrorKind::Refused,
            Self::ChangedClass { .. } | Self::BoundVariable { .. } => ErrorKind::Refused,
            Self::BoundCaller { .. } | Self::ExecutableStack(_) => ErrorKind::Refused,
            Self::NoBlock(_) | Self::NeedsRestart { .. } => ErrorKind::Refused,
            Self::InUse { .. } => ErrorKind::InUse,
            Self::Lazy { cause, .. } | Self::Link { cause, .. } => cause.kind(),
            Self::NoModule | Self::NoNamespace | Self::ForeignNamespace(_) => ErrorKind::Refused,
            Self::ThreadLocal(_) | Self::LazyCycle(_) => ErrorKind::Refused,
            Self::Executor(
                rpc::Error::Fault(_) | rpc::Error::TooLarge { .. } | rpc::Error::Unsupported(_),
            ) => ErrorKind::Refused,
            Self::Executor(_) | Self::Reply => ErrorKind::Disconnected,
        }
    }
}

fn kind_of(error: &LinkError) -> ErrorKind {
    match error {
        LinkError::Input { .. } | LinkError::TooLarge { .. } => ErrorKind::Input,
        LinkError::DebugObject(_) => ErrorKind::Input,
        LinkError::Undefined(_) => ErrorKind::Undefined,
        LinkError::Duplicate { .. } => ErrorKind::Duplicate,
        LinkError::TwoAllocators { .. } | LinkError::TwoThreadLocals { .. } => ErrorKind::Duplicate,
        LinkError::Relocation { .. } => ErrorKind::Relocation,
        LinkError::Machine(_) => ErrorKind::Refused,
        LinkError::Answers => ErrorKind::Disconnected,
    }
}

fn folders_list(folders: &[PathBuf]) -> String {
    folders.iter().map(|folder| folder.display().to_string()).collect::<Vec<_>>().join(", ")
}
