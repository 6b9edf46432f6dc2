//! Entries in an engine's own format, such as Erlang's.
//!
//! gdb reads them only with the engine's plug-in, and without it complains of each. So they wait
//! until the user loads one.

use std::collections::BTreeMap;
use std::rc::Rc;

use jitscope_debug_target::Address;

use crate::client::ClientConfig;

/// How the formats start that gdb may know: ELF, Mach-O, and COFF for x86-64 and AArch64.
const OBJECT_FILES: [&[u8]; 5] = [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"MZ", b"\x64\x86", b"\x64\xaa"];

/// The images, by their entries.
#[derive(Clone, Default)]
pub(super) struct Unreadable {
    images: BTreeMap<Address, Rc<[u8]>>,
    has_warned: bool,
}

impl Unreadable {
    /// Keeps `image` if the debugger could make nothing of it, and says whether it has.
    pub(super) fn hold(&mut self, client: &ClientConfig, entry: Address, image: &Rc<[u8]>) -> bool {
        self.forget(entry);
        if !client.lacks_reader() || OBJECT_FILES.iter().any(|magic| image.starts_with(magic)) {
            return false;
        }
        if !std::mem::replace(&mut self.has_warned, true) {
            client.warn(
                "the engine's JIT entries are in a format of its own, \
                 which gdb reads only after `jit-reader-load`",
            );
        }
        self.images.insert(entry, Rc::clone(image));
        true
    }

    pub(super) fn forget(&mut self, entry: Address) {
        self.images.remove(&entry);
    }

    /// All of them, once there is a plug-in.
    pub(super) fn release(&mut self, client: &ClientConfig) -> BTreeMap<Address, Rc<[u8]>> {
        if client.lacks_reader() { BTreeMap::new() } else { std::mem::take(&mut self.images) }
    }
}
