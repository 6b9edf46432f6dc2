//! The two round trips of a link.
//!
//! [`Prepare`] asks for everything that relocation depends on: memory, host symbols and
//! thread-local storage. [`Commit`] delivers the result, and succeeds or rolls back whole.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{ExecutorAddr, Place, Segments};

/// What is unloaded as one: a link, or all the links of a lazy module. The controller picks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ModuleId(pub u64);

/// The memory of one link. The executor picks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AllocationId(pub u64);

/// LLVM's AutoRegisterCode: whether debuggers hear of a change at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum AutoRegister {
    /// They have been told when the call returns.
    #[default]
    On,
    /// They are told at the next flush, with everything else that is pending.
    Off,
}

/// The first half of a link. The executor does these things in the order of the fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prepare {
    /// Libraries to load.
    pub libraries: Vec<SharedLibrary>,
    /// Host symbols to find.
    pub symbols: Vec<SymbolQuery>,
    /// Memory to reserve.
    pub segments: Segments<Extent>,
    /// Addresses that the code reaches by a displacement, so its memory should lie near them.
    pub near: Vec<ExecutorAddr>,
    /// The link's own thread-local variables, if it has any.
    pub tls_image: Option<TlsImage>,
    /// Thread-local variables to find.
    pub tls_queries: Vec<TlsQuery>,
}

/// A shared library, under the two names that may find it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedLibrary {
    /// Where the controller found it.
    pub path: ByteBuf,
    /// Its `DT_SONAME`, for an executor that has no such file.
    pub soname: Option<ByteBuf>,
}

/// A function or variable to find in the executor's process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SymbolQuery {
    /// `name` or `name@version`.
    pub name: ByteBuf,
    /// Whether to add the answer to [`Prepare::near`].
    pub near: bool,
    /// The link's own copy, which is the answer if the host has none.
    pub fallback: Option<Place>,
}

/// The size and alignment of a piece of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// In bytes.
    pub size: u64,
    /// A power of two.
    pub align: u64,
}

impl Default for Extent {
    fn default() -> Self {
        Self { size: 0, align: 1 }
    }
}

/// What each thread's copy of a link's thread-local variables starts as.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TlsImage {
    /// Of the whole block, which is zero beyond `bytes`.
    pub extent: Extent,
    /// The start of the block.
    pub bytes: ByteBuf,
    /// Addresses to fill in. Running threads get their copies at once, so this cannot wait for
    /// the commit.
    pub pointers: Vec<Pointer>,
}

/// An address-sized field of a [`TlsImage`], to which the executor adds an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pointer {
    /// Where the field is in the image.
    pub offset: u64,
    /// What to add.
    pub base: PointerBase,
}

/// An address that only the executor knows yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PointerBase {
    /// In the link's own memory.
    Place(Place),
    /// The answer to this element of [`Prepare::symbols`].
    Symbol(u32),
}

/// A question about a thread-local variable, answered by the two words that a GOT would hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TlsQuery {
    /// What `offset` counts from.
    pub block: TlsBlock,
    /// In bytes.
    pub offset: u64,
    /// How the code reaches the variable.
    pub access: TlsAccess,
}

/// Whose thread-local storage a [`TlsQuery`] is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TlsBlock {
    /// This link's.
    Own,
    /// An earlier link's.
    Earlier(AllocationId),
    /// The host's variable of this name.
    Host(ByteBuf),
}

/// A way to reach a thread-local variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TlsAccess {
    /// The argument of `__tls_get_addr`: a module number and an offset.
    Dynamic,
    /// A fixed offset from the thread pointer, in the first word.
    Static,
    /// A TLS descriptor: a function and its argument.
    Descriptor,
}

/// The answer to [`Prepare`]. A [`Commit`] or a [`Request::Abandon`](crate::Request) must follow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prepared {
    /// Names the reservation.
    pub allocation: AllocationId,
    /// The memory, which may be more than was asked for. A link with no code gets whole pages.
    pub segments: Segments<Range<ExecutorAddr>>,
    /// One for each of [`Prepare::symbols`].
    pub symbols: Vec<Option<ExecutorAddr>>,
    /// One for each of [`Prepare::tls_queries`].
    pub tls_answers: Vec<Option<[u64; 2]>>,
    /// How far the link's own block is from the process's first, if that is the same in all
    /// threads. Debuggers count from there when a file is not one of the loader's.
    pub tls_offset: Option<i64>,
}

impl Prepared {
    /// Where `place` ended up.
    pub fn address(&self, place: Place) -> ExecutorAddr {
        self.segments[place.segment].start.offset(place.offset)
    }
}

/// The second half of a link. It runs none of the linked code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    /// The reservation to fill.
    pub allocation: AllocationId,
    /// The module that the memory joins, which is new unless it is lazy.
    pub module: ModuleId,
    /// Modules that must outlive this one.
    pub uses: Vec<ModuleId>,
    /// The start of each segment. The rest is zero.
    pub contents: Segments<ByteBuf>,
    /// Done in order once the memory is protected.
    pub actions: Vec<Action>,
}

/// A pair of steps: one finalizes a link, and the other undoes that when the link is deallocated
/// or a later action fails. Undoing goes in reverse order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Registers and unregisters a debug object.
    DebugObject {
        /// In the encoding of `jitscope-debug-object`.
        bytes: ByteBuf,
        /// Whether debuggers hear of it now.
        auto_register: AutoRegister,
    },
    /// Registers and deregisters an `.eh_frame` section with the unwinder.
    UnwindTable(Range<ExecutorAddr>),
    /// Does nothing at first, and in the end runs the exit handlers of this `__dso_handle`.
    ExitHandlers(ExecutorAddr),
    /// Points the session's shared libraries at these definitions instead of their own, and back.
    /// libc is pointed at those that are not in the link's code.
    Interpose(Vec<(ByteBuf, ExecutorAddr)>),
    /// Has the next start call these before the constructors of the program's libraries.
    Preinitializers(Vec<ExecutorAddr>),
    /// Says where a program's debug object has addresses in its DWARF: the number of each section,
    /// as in that encoding, and the offset.
    DebugAddresses(Vec<(u8, u32)>),
}
