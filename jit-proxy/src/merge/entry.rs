//! One entry as the debugger is shown it, and the engines' code that it stands for.

use std::borrow::{Borrow, BorrowMut};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use jitscope_debug_object::{DebugObject, Elf, Region, tiers};
use jitscope_inspect::sources::perf::RecordId;

use jitscope_debug_target::{Address, Tid};

/// How the program knows a piece of code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Key {
    /// By the address of an entry on an engine's list.
    Listed(Address),
    /// By a record in a perf map or jitdump file.
    Recorded(RecordId),
}

/// What describes it.
#[derive(Clone)]
pub(super) enum Code {
    Image(Rc<[u8]>),
    Record(Box<DebugObject>),
}

#[derive(Clone)]
pub(super) struct Member {
    pub(super) key: Key,
    pub(super) object: DebugObject,
    /// The engine's own image, until the member is first merged.
    pub(super) original: Option<Rc<[u8]>>,
}

impl Member {
    pub(super) fn weight(&self) -> usize {
        tiers::weight(&self.object)
    }
}

impl Borrow<DebugObject> for Member {
    fn borrow(&self) -> &DebugObject {
        &self.object
    }
}

impl BorrowMut<DebugObject> for Member {
    fn borrow_mut(&mut self) -> &mut DebugObject {
        &mut self.object
    }
}

#[derive(Clone)]
pub(super) enum File {
    Original(Rc<[u8]>),
    Merged(Elf),
}

#[derive(Clone)]
pub(super) struct Entry {
    file: File,
    /// In order of address. An image that cannot be merged has none. A fork shares them.
    pub(super) members: Rc<Vec<Member>>,
    /// Which of them have been unregistered since.
    pub(super) departed: Vec<usize>,
    pub(super) weight: usize,
    /// Each thread's stack pointer at its outermost stop in it whose frame may still be live.
    pub(super) frames: BTreeMap<Tid, Address>,
    /// Whether the debugger's script loaded it, and so no notice can unload it.
    pub(super) is_side_loaded: bool,
}

impl Entry {
    /// Where the file starts, after the record that points to it.
    pub(super) const FILE_OFFSET: u64 = 64;

    pub(super) fn new(file: File, members: Vec<Member>) -> Self {
        let weight = members.iter().map(Member::weight).sum();
        let members = Rc::new(members);
        Self {
            file,
            members,
            departed: Vec::new(),
            weight,
            frames: BTreeMap::new(),
            is_side_loaded: false,
        }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        match &self.file {
            File::Original(image) => image,
            File::Merged(file) => file.bytes(),
        }
    }

    /// How much of the synthetic range it takes: whole pages, since debuggers read ahead.
    pub(super) fn extent(&self) -> u64 {
        (Self::FILE_OFFSET + self.bytes().len() as u64).next_multiple_of(4096)
    }

    /// Whether replacing it could pull something from under the debugger.
    pub(super) fn is_pinned(&self) -> bool {
        !self.frames.is_empty() || self.is_side_loaded
    }

    /// The memory that its sections cover, where that is known.
    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<Address>> {
        ranges(match (&self.file, self.members.first()) {
            (File::Merged(file), _) => file.regions(),
            (File::Original(_), Some(only)) => only.object.regions(),
            (File::Original(_), None) => &[],
        })
    }

    pub(super) fn departed_ranges(&self) -> impl Iterator<Item = Range<Address>> {
        self.departed.iter().flat_map(|&index| ranges(self.members[index].object.regions()))
    }

    /// Takes the members that are still registered.
    pub(super) fn take_remaining(&mut self) -> Vec<Member> {
        self.departed.sort_unstable();
        let departed = std::mem::take(&mut self.departed);
        let members = Rc::unwrap_or_clone(std::mem::take(&mut self.members)).into_iter();
        let remaining = members.enumerate().filter(|(at, _)| departed.binary_search(at).is_err());
        remaining.map(|(_, member)| member).collect()
    }
}

pub(super) fn ranges(regions: &[Region]) -> impl Iterator<Item = Range<Address>> {
    regions.iter().map(|region| region.range.clone())
}
