//! A dynamic symbol table that grows after the loader has taken it.
//!
//! The loader remembers only where the buckets of `DT_HASH` are and how many. It reads all else
//! anew at each lookup, so a symbol is there as soon as a bucket leads to it.

use std::mem::offset_of;
use std::ops::Range;

use jitscope_debug_object::records;
use jitscope_rpc_schema::Export;
use object::LittleEndian as LE;
use object::elf::{self, Sym64};

use super::region::MappedRegion;

const SYMBOL_SIZE: u64 = size_of::<Sym64<LE>>() as u64;

/// The two counts that start a hash table.
pub(super) const HASH_HEADER_SIZE: u64 = 8;

/// How much a table can hold, or some symbols take.
#[derive(Clone, Copy)]
pub(super) struct Capacity {
    pub(super) symbols: u64,
    pub(super) text: u64,
}

impl Capacity {
    pub(super) fn of(exports: &[Export]) -> Self {
        let text = exports.iter().map(|export| export.name.len() as u64 + 1).sum();
        Self { symbols: exports.len() as u64, text }
    }

    /// Enough for `self` and many links to come. Only what is used takes memory.
    pub(super) fn ample(self) -> Self {
        Self { symbols: (2 * self.symbols).max(1 << 18), text: (2 * self.text).max(1 << 24) }
    }

    pub(super) fn buckets(self) -> u32 {
        (self.symbols / 16) as u32 | 1
    }

    /// Of the hash table, the symbols and their names.
    pub(super) fn sizes(self) -> [u64; 3] {
        let hash = HASH_HEADER_SIZE + 4 * (u64::from(self.buckets()) + self.symbols);
        [hash, self.symbols * SYMBOL_SIZE, self.text].map(|size| size.next_multiple_of(8))
    }
}

/// What the table says of a name.
#[derive(Clone, Copy)]
pub(super) struct Found {
    pub(super) address: u64,
    pub(super) is_inline: bool,
}

pub(super) struct SymbolTable {
    hash: MappedRegion,
    symbols: MappedRegion,
    names: MappedRegion,
    buckets: u32,
    /// What the loader adds to each value.
    base: u64,
    used: Capacity,
}

impl SymbolTable {
    pub(super) fn new(
        [hash, symbols, names]: [MappedRegion; 3],
        capacity: Capacity,
        base: u64,
    ) -> Self {
        Self {
            hash,
            symbols,
            names,
            buckets: capacity.buckets(),
            base,
            used: Capacity { symbols: 1, text: 1 },
        }
    }

    pub(super) fn can_hold(&self, wanted: Capacity) -> bool {
        (self.used.symbols + wanted.symbols) * SYMBOL_SIZE <= self.symbols.size()
            && self.used.text + wanted.text <= self.names.size()
    }

    /// Returns the offset of `text` in the string table.
    pub(super) fn add_text(&mut self, text: &[u8]) -> u64 {
        let offset = self.used.text;
        self.names.write(offset, text);
        self.used.text += text.len() as u64 + 1;
        offset
    }

    /// Adds each export at its address, and returns the indices that they got.
    pub(super) fn add<'e>(
        &mut self,
        exports: impl Iterator<Item = (&'e Export, u64)>,
    ) -> Range<u32> {
        let first = self.used.symbols as u32;
        for (export, address) in exports {
            let binding = if export.is_inline { elf::STB_WEAK } else { elf::STB_GLOBAL };
            let kind = if export.is_function { elf::STT_FUNC } else { elf::STT_OBJECT };
            let (index, name) = (self.used.symbols as u32, self.add_text(&export.name));
            let info = elf::SymbolInfo::new(binding, kind);
            let symbol = records::dynamic_symbol(
                name,
                info,
                Some(address.wrapping_sub(self.base)),
                export.size,
            );
            self.symbols.write(u64::from(index) * SYMBOL_SIZE, &[symbol]);
            // At the end of its chain, so that the first of a name stays the one that is found.
            let last = self.chain(&export.name).last().map(|(word, _)| word);
            self.hash.publish(4 * u64::from(last.unwrap_or_default()), index);
            self.used.symbols += 1;
        }
        // `dladdr` goes through this many.
        self.hash.publish(4, self.used.symbols as u32);
        first..self.used.symbols as u32
    }

    /// The loader passes over a symbol whose value is zero.
    pub(super) fn withdraw(&mut self, indices: Range<u32>) {
        for index in indices.map(u64::from) {
            self.symbols
                .publish(index * SYMBOL_SIZE + offset_of!(Sym64<LE>, st_value) as u64, 0u64);
        }
    }

    pub(super) fn find(&self, name: &[u8]) -> Option<Found> {
        let symbols = self.chain(name).map(|(_, index)| self.symbols.item::<Sym64<LE>>(index));
        let mut living = symbols.filter(|symbol| symbol.st_value.get(LE) != 0);
        let symbol = living.find(|symbol| {
            let start = symbol.st_name.get(LE).into();
            let size = (name.len() + 1).min((self.used.text - start) as usize);
            self.names.bytes(start, size).strip_suffix(&[0]) == Some(name)
        })?;
        let is_inline = symbol.st_bind() == elf::STB_WEAK;
        Some(Found { address: symbol.st_value.get(LE).wrapping_add(self.base), is_inline })
    }

    /// Each word of the hash table on the way from `name`'s bucket, and the index in it. The last
    /// is zero.
    fn chain(&self, name: &[u8]) -> impl Iterator<Item = (u32, u32)> {
        const BUCKETS: u32 = HASH_HEADER_SIZE as u32 / 4;
        let read = |word| (word, self.hash.item::<u32>(word));
        let bucket = read(BUCKETS + elf::hash(name) % self.buckets);
        std::iter::successors(Some(bucket), move |&(_, index)| {
            (index != 0).then(|| read(BUCKETS + self.buckets + index))
        })
    }
}
