//! Names that a link and a shared library both define, where natively there is one of each.

use foldhash::HashSet;
use jitscope_rpc_schema::{ByteBuf, ExecutorAddr};
use object::elf;

use super::global::{Definition, Global};
use super::scope::{Export, Value};
use crate::input::{Part, SharedObject, Site, Symbol};

/// What glibc reads from the program if the program defines it. Its functions stay its own, since
/// the executor depends on them.
const LIBC_VARIABLES: [&[u8]; 18] = [
    b"argp_err_exit_status",
    b"argp_program_bug_address",
    b"argp_program_version",
    b"argp_program_version_hook",
    b"error_message_count",
    b"error_one_per_line",
    b"error_print_progname",
    b"getdate_err",
    b"obstack_alloc_failed_handler",
    b"obstack_exit_failure",
    b"optarg",
    b"opterr",
    b"optind",
    b"optopt",
    b"re_syntax_options",
    b"stderr",
    b"stdin",
    b"stdout",
];

/// The shared libraries of one link.
#[derive(Default)]
pub struct LibrarySymbols<'a> {
    pub(crate) libraries: Vec<&'a SharedObject>,
    pub(super) host_thread_locals: HashSet<&'a [u8]>,
}

impl<'a> LibrarySymbols<'a> {
    pub fn among(parts: &[&'a Part]) -> Self {
        Self { libraries: Part::shared(parts).collect(), ..Self::default() }
    }

    pub fn defines(&self, name: &[u8]) -> bool {
        self.libraries.iter().any(|library| library.defines(name)) || LIBC_VARIABLES.contains(&name)
    }

    /// Whether any of the libraries leaves `name` for others to define.
    pub fn needs(&self, name: &[u8]) -> bool {
        self.libraries.iter().any(|library| library.open_names().any(|(open, _)| open == name))
    }

    /// Whether a variable gives way to the host's, if that has one. C++ promises one of each inline
    /// variable, template static and guard, and the host's is in use already. A common symbol is
    /// only a tentative definition.
    pub fn preempts(&self, global: &Global<'_>, symbol: &Symbol<'_>) -> bool {
        let theirs = || {
            let found = self.libraries.iter().find_map(|library| library.symbol(global.name));
            found.filter(|it| it.kind == symbol.kind && it.size >= symbol.size)
        };
        match (global.definition, symbol.site) {
            _ if global.hidden => false,
            // A plain name might be anything in the host.
            (Definition::Own { is_inline: true, .. }, _) => {
                symbol.kind == elf::STT_OBJECT && global.name.starts_with(b"_Z")
                    || self.host_thread_locals.contains(global.name)
                    || theirs().is_some()
            }
            (_, Site::Common { .. }) => {
                theirs().is_some_and(|it| !it.is_weak) || LIBC_VARIABLES.contains(&global.name)
            }
            _ => false,
        }
    }

    /// What the executor is to point the libraries at.
    pub fn replaced_by<'e>(
        &self,
        exports: impl Iterator<Item = Export<'e>>,
    ) -> Vec<(ByteBuf, ExecutorAddr)> {
        let replacing = exports.filter(|it| it.can_interpose && self.defines(it.name));
        let definition = |export: Export<'_>| match export.value {
            Value::Address(address) => Some((export.name.to_vec().into(), address)),
            _ => None,
        };
        replacing.filter_map(definition).collect()
    }
}
