//! Letting a program's definitions replace a shared library's own, as with `operator new`.
//!
//! Natively the dynamic loader finds the program's first. It knows nothing of linked code, so the
//! words that it filled in for the library are written again here. They are mostly read-only by
//! now, and `/proc/self/mem` writes through that without making anything writable.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use jitscope_rpc_schema::{ByteBuf, ExecutorAddr};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, SymbolIndex, elf};

use crate::error::RequestError;
use crate::loader::Library;
use crate::native::Trust;
use crate::{arch, crash};

/// The words that were changed, with their old values, which dropping this restores.
pub(crate) struct Interposition(Vec<(u64, [u8; 8])>);

impl Interposition {
    pub(crate) fn new(
        trust: Trust,
        libraries: &[impl AsRef<Library>],
        definitions: &[(ByteBuf, ExecutorAddr)],
    ) -> Result<Self, RequestError> {
        let mut changed = Self(Vec::new());
        libraries.iter().try_for_each(|it| changed.add(trust, it.as_ref(), definitions))?;
        Ok(changed)
    }

    pub(crate) fn add(
        &mut self,
        trust: Trust,
        library: &Library,
        definitions: &[(ByteBuf, ExecutorAddr)],
    ) -> Result<(), RequestError> {
        let (path, base) = library.location();
        let mut rebind = || {
            let memory = own_memory(trust)?;
            let words = references(&fs::read(&path)?, definitions).map_err(io::Error::other)?;
            words.into_iter().try_for_each(|(offset, value)| {
                let (address, mut old) = (base.wrapping_add(offset), [0; 8]);
                memory.read_exact_at(&mut old, address)?;
                self.0.push((address, old));
                memory.write_all_at(&value.0.to_le_bytes(), address)
            })
        };
        rebind().map_err(|source| RequestError::Interpose { library: path.clone(), source })
    }
}

impl Drop for Interposition {
    fn drop(&mut self) {
        let restored = File::options().write(true).open(OWN_MEMORY).and_then(|memory| {
            self.0.iter().rev().try_for_each(|(address, old)| memory.write_all_at(old, *address))
        });
        if let Err(error) = restored {
            tracing::error!(%error, "a library still points into a module that is being unloaded");
        }
    }
}

/// While crashes are reported, gives the threads that `library` starts a stack to report on.
pub(crate) fn watch_threads(trust: Trust, library: &Arc<Library>) {
    let Some(creator) = crash::thread_creator() else { return };
    let definition = (ByteBuf::from("pthread_create"), ExecutorAddr(creator));
    match Interposition::new(trust, &[Arc::clone(library)], &[definition]) {
        // Neither the library nor the function ever goes away.
        Ok(interposition) => std::mem::forget(interposition),
        Err(error) => tracing::warn!(%error, "a stack overflow in its threads will get no report"),
    }
}

const OWN_MEMORY: &str = "/proc/self/mem";

fn own_memory(_: Trust) -> io::Result<File> {
    File::options().read(true).write(true).open(OWN_MEMORY)
}

/// Where `library` holds the address of any of `definitions`, and what should be there.
fn references(
    library: &[u8],
    definitions: &[(ByteBuf, ExecutorAddr)],
) -> object::Result<Vec<(u64, ExecutorAddr)>> {
    let definitions: HashMap<_, _> =
        definitions.iter().map(|(name, at)| (&name[..], *at)).collect();
    let sections = elf::FileHeader64::<LE>::parse(library)?.sections(LE, library)?;
    let symbols = sections.symbols(LE, library, elf::SHT_DYNSYM)?;
    let mut words = Vec::new();
    for section in sections.iter() {
        let table = section.rela(LE, library)?.filter(|(_, table)| *table == symbols.section());
        for relocation in table.map_or(&[][..], |(relocations, _)| relocations) {
            let index = SymbolIndex(relocation.r_sym(LE, false) as usize);
            if arch::holds_address(relocation.r_type(LE, false))
                && index.0 != 0
                && let Some(address) =
                    definitions.get(symbols.symbol_name(LE, symbols.symbol(index)?)?)
            {
                let addend = relocation.r_addend.get(LE) as u64;
                words.push((relocation.r_offset.get(LE), address.offset(addend)));
            }
        }
    }
    Ok(words)
}
