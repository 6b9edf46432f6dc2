//! The list of entries that the debugger is shown, and the notices that will bring it up to date.

use std::collections::{BTreeMap, VecDeque};

use jitscope_debug_object::Elf;
use jitscope_debug_target::{Address, Client, overlay};
use jitscope_inspect::sources::jit::CodeEntry;

use super::entry::{Entry, File};
use crate::announcer::Notice;
use crate::synthetic;

#[derive(Clone, Default)]
pub(super) struct List {
    /// By their addresses in the [synthetic] range, which are never reused.
    pub(super) entries: BTreeMap<Address, Entry>,
    pub(super) notices: VecDeque<Notice>,
    /// The entries that the debugger is being told to forget.
    leaving: BTreeMap<Address, Entry>,
    /// How much of the range has been used.
    allocated: u64,
    /// What has changed since the last [commit](Self::commit).
    added: Vec<Address>,
    spent: Vec<Address>,
    replaced: Vec<Address>,
}

impl List {
    pub(super) fn first(&self) -> Address {
        self.entries.keys().next().copied().unwrap_or(Address::NULL)
    }

    pub(super) fn insert(&mut self, entry: Entry) -> Address {
        let address = self.allocate(&entry);
        self.entries.insert(address, entry);
        self.added.push(address);
        address
    }

    fn allocate(&mut self, entry: &Entry) -> Address {
        let address = synthetic::ENTRIES + self.allocated;
        self.allocated += entry.extent();
        address
    }

    /// Takes an entry off the list. `is_replaced` says whether some of its code will be in others.
    pub(super) fn remove(&mut self, address: Address, entry: Entry, is_replaced: bool) {
        if self.added.extract_if(.., |added| *added == address).count() == 0 {
            if is_replaced { &mut self.replaced } else { &mut self.spent }.push(address);
            self.leaving.insert(address, entry);
        }
    }

    /// The entries that have been taken off in favour of others since the last commit.
    pub(super) fn replaced(&self) -> &[Address] {
        &self.replaced
    }

    /// Turns the changes into notices, in the order that suits the debugger.
    pub(super) fn commit(&mut self, client: Client) {
        self.notices.extend(self.spent.drain(..).map(Notice::Unregister));
        let has_replaced = !self.replaced.is_empty();
        let added = self.added.drain(..).map(Notice::Register);
        let replaced = self.replaced.drain(..).map(Notice::Unregister);
        match client {
            // It loses a section that comes while another is at its address.
            Client::Lldb => self.notices.extend(replaced.chain(added)),
            // It disables a breakpoint whose function is missing when it reads an entry.
            Client::Gdb => self.notices.extend(added.chain(replaced)),
        }
        // gdb drops its pointers into an entry that has gone only when it reads another.
        if has_replaced && client == Client::Gdb {
            self.add_empty();
        }
    }

    /// Has the debugger read an entry that describes nothing, and forget it again.
    pub(super) fn add_empty(&mut self) {
        let empty = Entry::new(File::Written(Elf::empty()), Vec::new());
        let address = self.allocate(&empty);
        self.leaving.insert(address, empty);
        self.notices.extend([Notice::Register(address), Notice::Unregister(address)]);
    }

    /// Frees the entries that the debugger has forgotten.
    pub(super) fn sweep(&mut self) {
        if self.notices.is_empty() {
            self.leaving.clear();
        }
    }

    /// The entry at or before `address`, even one on its way out.
    fn nearest(&self, address: Address) -> Option<(Address, &Entry)> {
        let nearest = [&self.entries, &self.leaving].map(|it| it.range(..=address).next_back());
        nearest.into_iter().flatten().map(|(&start, entry)| (start, entry)).max_by_key(|it| it.0)
    }

    /// How many bytes there are from `address` to the end of its entry.
    pub(super) fn rest_of_entry(&self, address: Address) -> usize {
        let end = self.nearest(address).map_or(address, |(start, entry)| start + entry.extent());
        end.0.saturating_sub(address.0) as usize
    }

    /// Reads up to the end of one entry, and returns how many bytes that was.
    pub(super) fn read(&self, address: Address, into: &mut [u8]) -> usize {
        let Some((start, entry)) = self.nearest(address) else { return 0 };
        let length = into.len().min(self.rest_of_entry(address));
        let bytes = &mut into[..length];
        bytes.fill(0);
        let links =
            [self.entries.range(start + 1..).next(), self.entries.range(..start).next_back()];
        let [next, previous] = links.map(|link| link.map_or(Address::NULL, |(&at, _)| at));
        let (image, size) = (start + Entry::FILE_OFFSET, entry.bytes().len() as u64);
        overlay(bytes, address, start, &CodeEntry { next, previous, image, size }.encode());
        overlay(bytes, address, image, entry.bytes());
        length
    }
}
