//! One entry as the debugger is shown it, and the engines' code that it stands for.

use std::borrow::{Borrow, BorrowMut};
use std::ops::Range;
use std::rc::Rc;

use jitscope_debug_object::image::Image;
use jitscope_debug_object::{DebugObject, Elf, Region, tiers};
use jitscope_debug_target::Address;

/// One registration or perf record. They are numbered as they come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Id(pub(super) u64);

impl Id {
    /// Returns what it was.
    pub(super) fn advance(&mut self) -> Self {
        std::mem::replace(self, Self(self.0 + 1))
    }
}

/// What describes a piece of code.
#[derive(Clone)]
pub(super) enum Code {
    Image(Rc<[u8]>),
    Record(Box<DebugObject>),
    /// Only unwind rules, which give way to any other description of the code.
    Nameless(Box<DebugObject>),
}

#[derive(Clone)]
pub(super) struct Member {
    pub(super) id: Id,
    pub(super) object: DebugObject,
    /// The engine's own image. A perf record has none.
    pub(super) original: Option<Rc<[u8]>>,
}

impl Member {
    pub(super) fn weight(&self) -> usize {
        tiers::weight(&self.object)
    }

    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<Address>> {
        ranges(self.object.regions())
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
    Written(Elf),
}

#[derive(Clone)]
pub(super) struct Entry {
    file: File,
    /// In order of address. An image that cannot be merged has none. A fork shares them.
    pub(super) members: Rc<Vec<Member>>,
    /// Which of them have been unregistered since.
    pub(super) departed: Vec<usize>,
}

impl Entry {
    /// Where the file starts, after the record that points to it.
    pub(super) const FILE_OFFSET: u64 = 64;

    pub(super) fn new(file: File, members: Vec<Member>) -> Self {
        Self { file, members: Rc::new(members), departed: Vec::new() }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        match &self.file {
            File::Original(image) => image,
            File::Written(file) => file.bytes(),
        }
    }

    /// The same as a linked file. lldb would give a relocatable one on disk addresses of its own.
    pub(super) fn linked(&self) -> Option<Elf> {
        match &self.file {
            File::Original(_) => Some(self.members.first()?.object.to_elf()),
            File::Written(file) => Some(file.clone()),
        }
    }

    pub(super) fn weight(&self) -> usize {
        self.members.iter().map(Member::weight).sum()
    }

    /// How much of the synthetic range it takes: whole pages, since debuggers read ahead.
    pub(super) fn extent(&self) -> u64 {
        (Self::FILE_OFFSET + self.bytes().len() as u64).next_multiple_of(4096)
    }

    pub(super) fn is_merged(&self) -> bool {
        self.members.len() > 1
    }

    /// Whether none of its code is still registered.
    pub(super) fn is_spent(&self) -> bool {
        self.departed.len() >= self.members.len()
    }

    /// The memory that the sections of a merged entry cover.
    pub(super) fn merged_ranges(&self) -> impl Iterator<Item = Range<Address>> {
        ranges(match &self.file {
            File::Written(file) if self.is_merged() => file.regions(),
            _ => &[],
        })
    }

    pub(super) fn departed_ranges(&self) -> impl Iterator<Item = Range<Address>> {
        self.departed.iter().flat_map(|&index| self.members[index].ranges())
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

fn ranges(regions: &[Region]) -> impl Iterator<Item = Range<Address>> {
    regions.iter().map(|region| region.range.clone())
}

/// Where an engine's image says that its code is.
pub(super) fn code_of(image: &[u8]) -> Vec<Range<Address>> {
    Image::parse(image).map(|image| image.code()).unwrap_or_default()
}
