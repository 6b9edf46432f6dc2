//! What a caller asks to have linked, and how.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use jitscope_linker::plan::{DebugInfo, DebugOptions};
use jitscope_rpc_schema::AutoRegister;

use crate::error::Error;
use crate::input::Input;

pub(super) type FailureHandler = Arc<dyn Fn(&Error) + Send + Sync>;

/// The inputs and options of one link, for [`Session::link`](crate::Session::link).
///
/// Objects are linked whole, and archive members as they are needed. A symbol that neither
/// defines is looked for in earlier modules, and then in the executor's process.
#[derive(Clone, Default)]
#[must_use]
pub struct Link {
    pub(super) inputs: Vec<Input>,
    pub(super) required: Vec<Vec<u8>>,
    pub(super) options: Options,
    pub(super) library_folders: Vec<PathBuf>,
    pub(super) deferred: bool,
    pub(super) lazy: Option<FailureHandler>,
}

/// What holds for the later links of a lazy module too.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Options {
    pub(super) auto_register: AutoRegister,
    pub(super) debug: DebugOptions,
    pub(super) interpose: bool,
    pub(super) is_program: bool,
    pub(super) is_for_lldb: bool,
    /// Whether its stubs must be within reach of code that is not position-independent.
    pub(super) stays_low: bool,
    /// With neither, it is for the objects to say.
    pub(super) executable_stack: Option<bool>,
    pub(super) replaceable: bool,
    pub(super) replaces: bool,
}

impl Link {
    /// A link with no inputs, full debug information, and AutoRegisterCode on.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an input.
    pub fn input(self, input: Input) -> Self {
        self.inputs([input])
    }

    /// Adds inputs.
    pub fn inputs(mut self, inputs: impl IntoIterator<Item = Input>) -> Self {
        self.inputs.extend(inputs);
        self
    }

    /// Takes the archive member that defines `symbol`, even if no object refers to it.
    pub fn require(mut self, symbol: &str) -> Self {
        self.required.push(symbol.into());
        self
    }

    /// Whether debuggers hear of the link at once, or at the next [flush](crate::Session::flush).
    pub fn auto_register(mut self, when: AutoRegister) -> Self {
        self.options.auto_register = when;
        self
    }

    /// How much debuggers are told.
    pub fn debug_info(mut self, info: DebugInfo) -> Self {
        self.options.debug.info = info;
        self
    }

    /// Tells debuggers only of the objects that have DWARF.
    pub fn require_debug_sections(mut self, required: bool) -> Self {
        self.options.debug.require_sections = required;
        self
    }

    /// Lets the module's definitions replace those of the shared libraries among its inputs, even
    /// for the libraries' own use, as a program's `operator new` does; and libc's variables, such
    /// as `opterr`. That holds for the whole of the executor's process until the module is
    /// unloaded, so it is for whole programs.
    pub fn interpose(mut self, interpose: bool) -> Self {
        self.options.interpose = interpose;
        self
    }

    /// Makes the module part of the process's program, as if it had been linked natively with
    /// `-rdynamic`. `dlsym`, `dladdr` and `dl_iterate_phdr` find it, and so do the sanitizers,
    /// unwinders and symbolizers that ask them. Libraries and plug-ins can use its names, and get
    /// its definitions in place of their own.
    ///
    /// Libraries may be bound to it, so its memory and its names stay with the loader even when it
    /// is unloaded. If it needs something that a process can be given only at its start, the link
    /// is refused with the setting to use.
    pub fn program(mut self) -> Self {
        self.options.is_program = true;
        self
    }

    /// Runs none of the code, not even constructors or IFUNC resolvers. They wait for
    /// [`Session::initialize`](crate::Session::initialize) or `main`, and nothing else in the
    /// module should be called until then.
    pub fn defer_initializers(mut self, deferred: bool) -> Self {
        self.deferred = deferred;
        self
    }

    /// Gives each of the module's functions a stable address, where a later link can
    /// [replace](Self::replace) it. A call there costs one indirect jump.
    pub fn replaceable(mut self) -> Self {
        self.options.replaceable = true;
        self
    }

    /// Takes over the names of [replaceable](Self::replaceable) modules in the namespace, and is
    /// replaceable in its turn.
    ///
    /// Every later call of such a function gets the new code, from any thread and through any
    /// pointer. Threads inside the old code finish there. A variable keeps its storage and its
    /// value. Unloading this module gives each name back to the latest version that is still loaded.
    ///
    /// The link is refused if a variable's size or a class's vtable would change, or if it leaves
    /// out a function that an optimiser may have bound to one that it replaces.
    pub fn replace(mut self) -> Self {
        self.options.replaces = true;
        self.replaceable()
    }

    /// Links and registers each object only when one of its functions is first called, together
    /// with the objects whose variables it uses. Objects that have work to do at start-up are
    /// linked at once.
    ///
    /// The caller of a function that then fails to link cannot be given an error. `on_failure`
    /// gets it instead, and when that returns the executor's process aborts.
    pub fn lazy(mut self, on_failure: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.lazy = Some(Arc::new(on_failure));
        self
    }

    /// Whether it is done in one go, and changes nothing else in the executor's process.
    pub(super) fn is_self_contained(&self) -> bool {
        self.lazy.is_none() && !self.options.is_program && !self.options.interpose
    }
}

/// What `jitscope run` says of a link beyond what a session's users can.
pub struct ProgramOptions {
    /// `-rpath`: where the program's libraries look for theirs.
    pub library_folders: Vec<PathBuf>,
    /// `-z execstack` or `-z noexecstack`. With neither, it is for the objects to say.
    pub executable_stack: Option<bool>,
    /// Whether thread-local variables are described as lldb can find them, and not as gdb can.
    pub is_for_lldb: bool,
}

impl ProgramOptions {
    /// `link` with these options.
    pub fn apply(self, link: Link) -> Link {
        let Self { library_folders, executable_stack, is_for_lldb } = self;
        let options = Options { executable_stack, is_for_lldb, ..link.options };
        Link { library_folders, options, ..link }
    }
}

impl From<Input> for Link {
    fn from(input: Input) -> Self {
        Self::new().input(input)
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut link = f.debug_struct("Link");
        link.field("inputs", &self.inputs).field("options", &self.options).finish_non_exhaustive()
    }
}
