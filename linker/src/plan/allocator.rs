//! A module's or a library's own `free`, given memory from libc.
//!
//! libc keeps its own `malloc` unless the link is the process's program. Mixing the two corrupts a
//! heap long after the fact, so it is refused.

use super::tables::Tables;
use crate::error::{LinkError, Result};
use crate::names::printable;
use crate::resolve::Resolution;

/// The functions of libc that hand their caller memory to free.
const ALLOCATING: &str = "__asprintf_chk __getdelim __vasprintf_chk asprintf backtrace_symbols \
    canonicalize_file_name get_current_dir_name getdelim getline open_memstream open_wmemstream \
    scandir scandir64 strdup strndup tempnam vasprintf wcsdup";

pub(crate) fn check(resolution: &Resolution<'_>, tables: &Tables) -> Result<()> {
    let imports = || tables.imports.keys().map(|id| resolution[*id].name);
    let mut allocating =
        imports().filter(|name| ALLOCATING.split(' ').any(|it| it.as_bytes() == *name));
    let own = resolution.globals.iter().find(|it| it.name == b"free" && it.can_interpose());
    let clash = match own.and_then(|free| resolution.definer(free)) {
        Some((object, _)) => allocating.next().map(|function| (resolution[object].file, function)),
        None if imports().any(|name| name == b"free") => allocating.find_map(|function| {
            let library = resolution.shared.libraries.iter().find(|it| it.defines(b"free"))?;
            (!library.defines(function)).then_some((&library.blob, function))
        }),
        None => None,
    };
    let Some((file, function)) = clash else { return Ok(()) };
    Err(LinkError::TwoAllocators { file: file.to_string(), function: printable(function) }.into())
}
