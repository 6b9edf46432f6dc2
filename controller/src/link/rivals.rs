//! Names that a link and a shared library both define, where natively there is one of each.

use jitscope_rpc_schema::{ByteBuf, ExecutorAddr};
use object::elf;

use super::object::{Site, Symbol};
use super::resolve::{Definition, Global, Resolution};
use super::scope::{Export, Value};
use crate::error::{Problem, Result};
use crate::input::{Part, Shared};
use crate::names::demangled;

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
pub(crate) struct Rivals<'a> {
    pub(super) libraries: Vec<&'a Shared>,
}

impl<'a> Rivals<'a> {
    pub(crate) fn among(parts: &[&'a Part]) -> Self {
        Self { libraries: Part::shared(parts).collect() }
    }

    pub(crate) fn define(&self, name: &[u8]) -> bool {
        self.libraries.iter().any(|library| library.defines(name)) || LIBC_VARIABLES.contains(&name)
    }

    /// Whether a variable gives way to the host's, if that has one. C++ promises one of each inline
    /// variable, template static and guard, and the host's is in use already. A common symbol is
    /// only a tentative definition.
    pub(crate) fn take_over(&self, global: &Global<'_>, symbol: &Symbol<'_>) -> bool {
        let theirs = || {
            let found = self.libraries.iter().find_map(|library| library.symbol(global.name));
            found.filter(|it| it.kind == symbol.kind && it.size >= symbol.size)
        };
        match (global.definition, symbol.site) {
            _ if global.hidden => false,
            // A plain name might be anything in the host, and the executor takes no thread-local
            // fallback.
            (Definition::Own { is_inline: true, .. }, _) => {
                symbol.kind == elf::STT_OBJECT && global.name.starts_with(b"_Z")
                    || theirs().is_some()
            }
            (_, Site::Common { .. }) => {
                theirs().is_some_and(|it| !it.is_weak) || LIBC_VARIABLES.contains(&global.name)
            }
            _ => false,
        }
    }

    /// What the executor is to point the libraries at.
    pub(crate) fn replaced_by(&self, exports: &[Export<'_>]) -> Vec<(ByteBuf, ExecutorAddr)> {
        let replacing = exports.iter().filter(|it| it.can_interpose && self.define(it.name));
        let definition = |export: &Export<'_>| match export.value {
            Value::Address(address) => Some((export.name.to_vec().into(), address)),
            _ => None,
        };
        replacing.filter_map(definition).collect()
    }
}

impl Resolution<'_> {
    /// Refuses to replace a library's thread-local variable, which cannot be done. A library that
    /// the link takes nothing from does not count, as with `-lstdc++` after `libstdc++.a`.
    pub(crate) fn check_interposition(&self) -> Result<()> {
        let is_used = |library: &Shared| {
            let mut imports = self
                .globals
                .iter()
                .filter(|it| it.wanted && matches!(it.definition, Definition::None));
            imports.any(|import| library.defines(import.name))
        };
        for global in self.globals.iter().filter(|global| global.can_interpose()) {
            if let Some((object, symbol)) = self.definer(global)
                && symbol.kind == elf::STT_TLS
                && !self.rivals.take_over(global, symbol)
                && let Some(library) =
                    self.rivals.libraries.iter().find(|it| it.defines(global.name) && is_used(it))
            {
                let (file, library) = (self[object].file.to_string(), library.blob.to_string());
                return Err(Problem::TwoThreadLocals {
                    symbol: demangled(global.name),
                    file,
                    library,
                }
                .into());
            }
        }
        Ok(())
    }
}
