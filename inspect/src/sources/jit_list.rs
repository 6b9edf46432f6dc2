//! Following a JIT list from one look to the next, while its engine runs and takes no notice.
//!
//! An engine that frees an entry often makes the next at the same address, so entries are told apart
//! by their images. Most looks at a long list read only its newest entries.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Budget, Memory};

use super::jit::{Action, CodeEntry, Descriptor};
use super::pace::{Depth, Pace};
use super::perf::RecordId;
use crate::process::list;

/// How much of each end of an image is compared. Its symbols and section headers are there.
const COMPARED: usize = 16 << 10;

/// A look at the newest entries ends after so many in a row that it knows.
const KNOWN_IN_A_ROW: usize = 2;

const READS_PER_ENTRY: usize = 4;

/// What has happened since the last look. Apply `removed` first.
#[derive(Default)]
pub(crate) struct Changes {
    /// Oldest first.
    pub(crate) added: Vec<(RecordId, Rc<[u8]>)>,
    pub(crate) removed: Vec<RecordId>,
}

#[derive(Default)]
pub(crate) struct JitList {
    images: HashMap<Address, (RecordId, Rc<[u8]>)>,
    pace: Pace,
}

struct Look<'a> {
    memory: &'a dyn Memory,
    images: &'a mut HashMap<Address, (RecordId, Rc<[u8]>)>,
    budget: Budget,
    changes: Changes,
}

impl JitList {
    pub(crate) fn changes(&mut self, memory: &dyn Memory, descriptor: Address) -> Changes {
        let Ok(descriptor) = Descriptor::read(memory, descriptor) else { return Changes::default() };
        let depth = self.pace.depth(READS_PER_ENTRY * self.images.len());
        let (budget, changes) = Default::default();
        let mut look = Look { memory, images: &mut self.images, budget, changes };
        if depth == Depth::Everything {
            look.read_all(descriptor);
        } else {
            look.read_new(descriptor.first, |entry| entry.next);
            // Some engines add entries at the tail.
            if descriptor.action == Action::Register && descriptor.relevant != descriptor.first {
                look.read_new(descriptor.relevant, |entry| entry.previous);
            }
        }
        self.pace.finished(depth);
        look.changes.added.reverse();
        look.changes
    }
}

impl Look<'_> {
    fn read_all(&mut self, descriptor: Descriptor) {
        let walk = descriptor.entries(self.memory);
        if walk.faults.is_empty() {
            let listed: HashSet<_> = walk.entries.iter().map(|&(address, _)| address).collect();
            let gone = self.images.extract_if(|address, _| !listed.contains(address));
            self.changes.removed.extend(gone.map(|(_, (id, _))| id));
        }
        walk.entries.into_iter().for_each(|(address, entry)| _ = self.read(address, entry));
    }

    fn read_new(&mut self, mut address: Address, older: fn(CodeEntry) -> Address) {
        let (mut known, mut visited) = (0, HashSet::new());
        while known < KNOWN_IN_A_ROW
            && visited.insert(address)
            && let Ok(entry) = list::read_aligned(self.memory, address)
        {
            known = if self.read(address, entry) { 0 } else { known + 1 };
            address = older(entry);
        }
    }

    /// Says whether the entry is new.
    fn read(&mut self, address: Address, entry: CodeEntry) -> bool {
        if self.images.get(&address).is_some_and(|(_, image)| has_image(self.memory, entry, image)) {
            return false;
        }
        let Ok(image) = self.memory.copy(entry.image, entry.size, &mut self.budget) else { return false };
        let image = (RecordId::next(), Rc::from(image));
        self.changes.added.push(image.clone());
        self.changes.removed.extend(self.images.insert(address, image).map(|(id, _)| id));
        true
    }
}

fn has_image(memory: &dyn Memory, entry: CodeEntry, image: &[u8]) -> bool {
    let length = image.len().min(COMPARED);
    let mut now = vec![0; length];
    let mut is_same_at = |start: usize| {
        memory.read(entry.image + start as u64, &mut now).is_ok() && now == image[start..][..length]
    };
    entry.size == image.len() as u64
        && is_same_at(0)
        && (length == image.len() || is_same_at(image.len() - length))
}
