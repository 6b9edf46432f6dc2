//! Joining the DWARF of input files without parsing it: each kind of section is concatenated, and
//! whoever relocates it reports the fields that point into DWARF.
//!
//! Strings and abbreviation tables are the same in file after file, so they are shared: a string is
//! copied when a relocation first points at it.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashMap;

use super::builder::{Builder, Reference};
use crate::section::DwarfSection;
use crate::symbols::name_at;

/// One output section.
#[derive(Debug, Default)]
struct Output {
    bytes: Vec<u8>,
    references: Vec<Reference>,
    /// Where each shared piece starts, by its hash.
    shared: HashMap<u64, usize>,
}

impl Output {
    fn append(&mut self, bytes: &[u8]) -> usize {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()
    }

    fn share(&mut self, bytes: &[u8]) -> usize {
        let hash = self.shared.hasher().hash_one(bytes);
        match *self.shared.entry(hash).or_insert(self.bytes.len()) {
            start if self.bytes[start..].starts_with(bytes) => start,
            _ => self.append(bytes),
        }
    }
}

/// What became of an input section.
#[derive(Debug)]
pub enum Part<'a> {
    /// It is at this range of the output section.
    Whole(DwarfSection, Range<usize>),
    /// Its strings are copied as [`Merger::offset_of`] is asked for them.
    OnDemand(DwarfSection, Cow<'a, [u8]>),
}

/// The DWARF sections of one debug object, being put together.
#[derive(Debug, Default)]
pub struct Merger([Output; DwarfSection::ALL.len()]);

impl Merger {
    /// Makes room in a section, since growing it would touch twice the memory.
    pub fn reserve(&mut self, kind: DwarfSection, bytes: usize, references: usize) {
        self.0[kind as usize].bytes.reserve_exact(bytes);
        self.0[kind as usize].references.reserve_exact(references);
    }

    /// Adds an input section into which only relocations point, and shares what it can.
    pub fn add<'a>(
        &mut self,
        kind: DwarfSection,
        bytes: Cow<'a, [u8]>,
        has_relocations: bool,
    ) -> Part<'a> {
        match kind {
            DwarfSection::Str | DwarfSection::LineStr => Part::OnDemand(kind, bytes),
            DwarfSection::Abbrev if !has_relocations => {
                let start = self.0[kind as usize].share(&bytes);
                Part::Whole(kind, start..start + bytes.len())
            }
            _ => Part::Whole(kind, self.append(kind, &bytes)),
        }
    }

    /// Adds an input section as it is.
    pub fn append(&mut self, kind: DwarfSection, bytes: &[u8]) -> Range<usize> {
        let start = self.0[kind as usize].append(bytes);
        start..start + bytes.len()
    }

    /// Where `offset` of an input section is in the output; `None` if no string is there.
    ///
    /// Every suffix of one long string could be asked for, so watch the output's size.
    #[inline]
    pub fn offset_of(&mut self, part: &Part<'_>, offset: u64) -> Option<(DwarfSection, u64)> {
        Some(match part {
            Part::Whole(kind, range) => (*kind, offset.wrapping_add(range.start as u64)),
            Part::OnDemand(kind, strings) => {
                let length = name_at(strings, offset.try_into().ok()?)?.len();
                let string = &strings[offset as usize..][..=length];
                (*kind, self.0[*kind as usize].share(string) as u64)
            }
        })
    }

    /// Records a field of the output section `kind` that points into DWARF.
    #[inline]
    pub fn refer(&mut self, kind: DwarfSection, reference: Reference) {
        self.0[kind as usize].references.push(reference);
    }

    /// An output section so far.
    #[inline]
    pub fn bytes(&self, kind: DwarfSection) -> &[u8] {
        &self.0[kind as usize].bytes
    }

    /// An output section so far, to relocate.
    #[inline]
    pub fn bytes_mut(&mut self, kind: DwarfSection) -> &mut [u8] {
        &mut self.0[kind as usize].bytes
    }

    /// Several output sections at once; `None` if one is named twice.
    pub fn several_mut<const N: usize>(
        &mut self,
        kinds: [DwarfSection; N],
    ) -> Option<[&mut [u8]; N]> {
        let outputs = self.0.get_disjoint_mut(kinds.map(|kind| kind as usize)).ok()?;
        Some(outputs.map(|output| output.bytes.as_mut_slice()))
    }

    /// Cuts an output section short, or pads it with zeros.
    pub(crate) fn resize(&mut self, kind: DwarfSection, length: usize) {
        self.0[kind as usize].bytes.resize(length, 0);
    }

    /// Hands the sections over.
    pub fn add_to(self, builder: &mut Builder) {
        for (&kind, output) in DwarfSection::ALL.iter().zip(self.0) {
            if !output.bytes.is_empty() {
                builder.dwarf(kind, output.bytes, output.references);
            }
        }
    }
}
