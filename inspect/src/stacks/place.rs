//! What is at an address, in terms that outlast the process.

use std::hash::{Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;

use jitscope_debug_object::{Frame, without_abi_tags};

use super::file::ElfFile;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Place {
    /// Its names are looked up later, since a large file's DWARF takes long to read.
    File(SharedFile, u64),
    Generated(Rc<[Frame]>),
    Unknown,
}

/// Two are equal if they are the same file.
#[derive(Clone)]
pub struct SharedFile(pub(super) Rc<ElfFile>);

impl PartialEq for SharedFile {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for SharedFile {}

impl Hash for SharedFile {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Rc::as_ptr(&self.0).hash(hasher);
    }
}

impl Place {
    /// The functions that it is in, innermost first. There is at least one, perhaps with no name.
    pub fn frames(&self) -> Vec<Frame> {
        let mut frames = match self {
            Self::File(file, address) => file.0.symbols.frames(*address),
            Self::Generated(frames) => frames.to_vec(),
            Self::Unknown => Vec::new(),
        };
        frames.resize_with(frames.len().max(1), Frame::default);
        for frame in &mut frames {
            frame.function = frame.function.as_deref().map(without_abi_tags);
        }
        frames
    }

    /// Work for any thread, after which [`frames`](Self::frames) is quick.
    pub fn preparation(&self) -> Option<impl FnOnce() + Send + use<>> {
        let &Self::File(ref file, address) = self else { return None };
        let symbols = Arc::clone(&file.0.symbols);
        Some(move || _ = symbols.frames(address))
    }

    /// The name of its program or library.
    pub fn module(&self) -> Option<&str> {
        let Self::File(file, _) = self else { return None };
        Some(&file.0.name)
    }
}
