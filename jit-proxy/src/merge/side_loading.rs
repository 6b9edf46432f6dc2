//! Having lldb's script load entries as symbol files, where no synthetic stop can be made.

use std::collections::BTreeMap;
use std::rc::Rc;

use jitscope_debug_target::{Address, Pid};

use super::catalogue::Catalogue;
use crate::announcer::Notice;
use crate::script::Script;
use crate::synthetic::SymbolFile;

/// The files that the script has loaded, by their entries.
#[derive(Clone, Default)]
pub(super) struct SideLoaded(BTreeMap<Address, Rc<SymbolFile>>);

impl SideLoaded {
    /// Carries out the notices of new entries.
    pub(super) fn load(&mut self, catalogue: &mut Catalogue, script: &Script, pid: Pid) {
        for notice in std::mem::take(catalogue.notices()) {
            if let Notice::Register(address) = notice
                && let Some(entry) = catalogue.entry_mut(address)
                && let Ok(file) = SymbolFile::new(entry.bytes())
                && script.load(pid, &module_name(address), &file.path())
            {
                entry.is_side_loaded = true;
                self.0.insert(address, Rc::new(file));
            } else {
                catalogue.notices().push_back(notice);
            }
        }
    }

    /// Carries out the notices that withdraw such a file, which the debugger would not understand.
    pub(super) fn unload(&mut self, catalogue: &mut Catalogue, script: &Script) {
        if self.0.is_empty() {
            return;
        }
        catalogue.notices().retain(|notice| match notice {
            Notice::Unregister(entry) if self.0.remove(entry).is_some() => {
                script.unload(&module_name(*entry));
                false
            }
            _ => true,
        });
    }
}

/// As lldb names the entries that it reads itself.
fn module_name(entry: Address) -> String {
    format!("JIT({entry})")
}
