//! Having lldb's script load and unload entries as symbol files, where no synthetic stop can be made.

use std::collections::BTreeMap;
use std::rc::Rc;

use jitscope_debug_target::{Address, Pid};

use super::entry::Entry;
use super::list::List;
use crate::announcer::Notice;
use crate::script::Script;
use crate::synthetic::SymbolFile;

/// The files that the script has loaded, by their entries.
#[derive(Clone, Default)]
pub(super) struct SideLoaded(BTreeMap<Address, Rc<SymbolFile>>);

impl SideLoaded {
    pub(super) fn contains(&self, entry: Address) -> bool {
        self.0.contains_key(&entry)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = Address> {
        self.0.keys().copied()
    }

    /// Carries out every notice that it can.
    pub(super) fn load(&mut self, list: &mut List, script: &Script, pid: Pid) {
        list.notices.retain(|&notice| match notice {
            Notice::Unregister(entry) => {
                script.unload(&module_name(entry));
                false
            }
            Notice::Register(entry) => {
                let file = list
                    .entries
                    .get(&entry)
                    .and_then(|it| SymbolFile::new(it.linked()?.bytes()).ok());
                let loaded =
                    file.filter(|file| script.load(pid, &module_name(entry), &file.path()));
                loaded.map(|file| self.0.insert(entry, Rc::new(file))).is_none()
            }
        });
    }

    /// Carries out the notices that withdraw such a file, which the debugger would not understand.
    pub(super) fn unload(&mut self, list: &mut List, script: &Script) {
        if self.0.is_empty() {
            return;
        }
        list.notices.retain(|notice| match notice {
            Notice::Unregister(entry) if self.0.remove(entry).is_some() => {
                script.unload(&module_name(*entry));
                false
            }
            _ => true,
        });
    }
}

/// As lldb names the entries that it reads itself.
pub(super) fn module_name(entry: Address) -> String {
    format!("JIT({})", entry + Entry::FILE_OFFSET)
}
