//! Letting linked code's definitions replace a shared library's own, as with `operator new`.
//!
//! Natively the dynamic loader finds the program's first. Here the words that it has filled in for
//! the library are written again.

use std::collections::HashMap;
use std::io;

use jitscope_jit_runtime::loaded_file::{LoadedFile, Reference};
use jitscope_rpc_schema::{ByteBuf, ExecutorAddr};

use crate::crash;
use crate::error::RequestError;
use crate::loader::Library;
use crate::native::Trust;
use crate::patches::Patches;

/// Points each of `file`'s references where `target` says, given where it points now.
pub(crate) fn rebind(
    patches: &mut Patches,
    file: &LoadedFile,
    mut target: impl FnMut(&[u8], u64) -> Option<u64>,
) -> Result<(), RequestError> {
    let mut rebind_one = |reference: Reference| {
        let Reference { word, addend, .. } = reference;
        let Some(old) = file.word(word).map(|it| it.wrapping_sub(addend)) else { return Ok(()) };
        match target(reference.name(), old) {
            Some(new) if new != old => patches.word(word, new.wrapping_add(addend)),
            _ => Ok(()),
        }
    };
    file.references().try_for_each(&mut rebind_one).map_err(|source| failure(file, source))
}

pub(crate) fn failure(file: &LoadedFile, source: io::Error) -> RequestError {
    RequestError::Interpose { library: String::from_utf8_lossy(file.path).into_owned(), source }
}

/// Points `library` at `definitions`.
pub(crate) fn replace(
    trust: Trust,
    patches: &mut Patches,
    library: &Library,
    definitions: &[(ByteBuf, ExecutorAddr)],
) -> Result<(), RequestError> {
    let definitions: HashMap<_, _> =
        definitions.iter().map(|(name, at)| (&name[..], at.0)).collect();
    let Some(file) = library.file(trust) else { return Ok(()) };
    rebind(patches, &file, |name, _| definitions.get(name).copied())
}

/// While crashes are reported, gives the threads that `library` starts a stack to report on.
pub(crate) fn watch_threads(trust: Trust, library: &Library) {
    let Some(creator) = crash::thread_creator() else { return };
    let definition = (ByteBuf::from("pthread_create"), ExecutorAddr(creator));
    let mut patches = Patches::new(trust);
    match replace(trust, &mut patches, library, &[definition]) {
        // Neither the library nor the function ever goes away.
        Ok(()) => patches.keep_for_good(),
        Err(error) => tracing::warn!(%error, "a stack overflow in its threads will get no report"),
    }
}
