//! The files that the dynamic loader has mapped into this process, read where they lie.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::{ptr, slice};

use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Rela64, Sym64, Versym};
use object::read::elf::{Dyn, GnuHashTable, ProgramHeader};
use object::{LittleEndian as LE, Pod, U32, U64, pod};

use crate::arch;
use crate::native::Trust;

/// One file. By the [`Trust`], nobody unloads it while this is in use.
#[derive(Clone, Copy)]
pub(crate) struct Loaded {
    /// What the loader added to the file's addresses.
    pub(crate) base: u64,
    /// Empty for the executable.
    pub(crate) path: &'static [u8],
    segments: &'static [ProgramHeader64<LE>],
}

/// A word that the loader fills with a symbol's address, plus `addend`.
pub(crate) struct Reference {
    pub(crate) word: u64,
    pub(crate) name: &'static [u8],
    pub(crate) addend: u64,
}

/// A dynamic symbol that a file defines in its default version.
pub(crate) struct Definition {
    pub(crate) name: &'static [u8],
    pub(crate) record: &'static Sym64<LE>,
    pub(crate) address: u64,
    pub(crate) has_version: bool,
}

impl Loaded {
    /// In the order of loading, so the executable is first.
    pub(crate) fn all(_: Trust) -> Vec<Self> {
        unsafe extern "C" fn add(
            info: *mut libc::dl_phdr_info,
            _: usize,
            all: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes one file, and `all` is the vector below.
            unsafe {
                let info = &*info;
                (*all.cast::<Vec<Loaded>>()).push(Loaded {
                    base: info.dlpi_addr,
                    path: CStr::from_ptr(info.dlpi_name).to_bytes(),
                    segments: slice::from_raw_parts(info.dlpi_phdr.cast(), info.dlpi_phnum.into()),
                });
            }
            0
        }
        let mut all = Vec::new();
        // SAFETY: `add` takes this kind of pointer.
        unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut all).cast()) };
        all
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        ptr::eq(self.segments, other.segments)
    }

    pub(crate) fn ranges(&self, kind: elf::ProgramType) -> impl Iterator<Item = Range<u64>> {
        let segments = self.segments.iter().filter(move |it| it.p_type(LE) == kind);
        segments.map(|it| self.range(it))
    }

    fn range(&self, segment: &ProgramHeader64<LE>) -> Range<u64> {
        let start = self.base.wrapping_add(segment.p_vaddr(LE));
        start..start + segment.p_memsz(LE)
    }

    fn segment_at(&self, address: u64) -> Option<&ProgramHeader64<LE>> {
        let mut loaded = self.segments.iter().filter(|it| it.p_type(LE) == elf::PT_LOAD);
        loaded.find(|it| self.range(it).contains(&address))
    }

    pub(crate) fn holds(&self, address: u64) -> bool {
        self.segment_at(address).is_some()
    }

    pub(crate) fn has_code_at(&self, address: u64) -> bool {
        self.segment_at(address).is_some_and(|it| it.p_flags(LE).contains(elf::PF_X))
    }

    /// Up to `size` bytes' worth of items, as far as they lie in one readable segment.
    pub(crate) fn items<T: Pod>(&self, address: u64, size: u64) -> &'static [T] {
        let segment = self.segment_at(address).filter(|it| it.p_flags(LE).contains(elf::PF_R));
        let Some(segment) = segment else { return &[] };
        let size = size.min(self.range(segment).end - address) as usize;
        let start = ptr::with_exposed_provenance::<u8>(address as usize);
        // SAFETY: the loader has mapped the segment readable.
        let bytes = unsafe { slice::from_raw_parts(start, size) };
        pod::slice_from_bytes(bytes, size / size_of::<T>()).map_or(&[], |(items, _)| items)
    }

    pub(crate) fn word(&self, address: u64) -> Option<u64> {
        Some(self.items::<U64<LE>>(address, 8).first()?.get(LE))
    }

    pub(crate) fn entries(&self, tag: elf::DynamicTag) -> impl Iterator<Item = &'static Dyn64<LE>> {
        let range = self.ranges(elf::PT_DYNAMIC).next().unwrap_or_default();
        let all = self.items::<Dyn64<LE>>(range.start, range.end - range.start).iter();
        all.take_while(|it| it.d_tag(LE) != elf::DT_NULL).filter(move |it| it.d_tag(LE) == tag)
    }

    pub(crate) fn value(&self, tag: elf::DynamicTag) -> Option<u64> {
        Some(self.entries(tag).next()?.d_val(LE))
    }

    /// The loader has added the base to some entries, if it could write to them.
    pub(crate) fn address(&self, tag: elf::DynamicTag) -> Option<u64> {
        self.value(tag).map(|it| if self.holds(it) { it } else { it.wrapping_add(self.base) })
    }

    pub(crate) fn table<T: Pod>(&self, tag: elf::DynamicTag, size: Option<u64>) -> &'static [T] {
        self.address(tag).map_or(&[], |start| self.items(start, size.unwrap_or(u64::MAX)))
    }

    /// The values of the entries that hold text, such as `DT_NEEDED`.
    pub(crate) fn texts(&self, tag: elf::DynamicTag) -> impl Iterator<Item = &'static [u8]> {
        let strings = self.table(elf::DT_STRTAB, None);
        self.entries(tag).map(|entry| string(strings, entry.d_val(LE)))
    }

    /// Whether another file's `DT_NEEDED` of `name` means this one.
    pub(crate) fn answers_to(&self, name: &[u8]) -> bool {
        self.path == name
            || self.path.rsplit(|byte| *byte == b'/').next() == Some(name)
            || self.texts(elf::DT_SONAME).any(|soname| soname == name)
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = Reference> + use<> {
        let tables = [(elf::DT_RELA, elf::DT_RELASZ), (elf::DT_JMPREL, elf::DT_PLTRELSZ)]
            .map(|(start, size)| self.table::<Rela64<LE>>(start, self.value(size).or(Some(0))));
        let symbols = self.table::<Sym64<LE>>(elf::DT_SYMTAB, None);
        let (strings, base) = (self.table(elf::DT_STRTAB, None), self.base);
        let relocations = tables.into_iter().flatten();
        relocations.filter(|it| arch::holds_address(it.r_type(LE, false))).filter_map(move |it| {
            let symbol = symbols.get(it.r_sym(LE, false) as usize)?;
            let is_open =
                symbol.st_bind() != elf::STB_LOCAL && symbol.st_visibility() == elf::STV_DEFAULT;
            is_open.then(|| Reference {
                word: base.wrapping_add(it.r_offset.get(LE)),
                name: string(strings, symbol.st_name.get(LE).into()),
                addend: it.r_addend.get(LE) as u64,
            })
        })
    }

    /// Those that have an address, so not the thread-local ones.
    pub(crate) fn definitions(&self) -> impl Iterator<Item = Definition> + use<> {
        let count =
            match GnuHashTable::<FileHeader64<LE>>::parse(LE, self.table(elf::DT_GNU_HASH, None)) {
                Ok(table) => table.symbol_table_length(LE),
                Err(_) => self.table::<U32<LE>>(elf::DT_HASH, Some(8)).get(1).map(|it| it.get(LE)),
            };
        let symbols = self.table::<Sym64<LE>>(elf::DT_SYMTAB, None).iter();
        let versions = self.table::<Versym<LE>>(elf::DT_VERSYM, None);
        let (strings, base) = (self.table(elf::DT_STRTAB, None), self.base);
        symbols.take(count.unwrap_or(0) as usize).enumerate().filter_map(move |(index, record)| {
            let version = versions.get(index).map(|it| it.0.get(LE));
            let is_current = !version.is_some_and(|it| it.is_hidden());
            let has_address =
                !record.st_shndx.get(LE).is_special() && record.st_type() != elf::STT_TLS;
            (is_current && has_address).then(|| Definition {
                name: string(strings, record.st_name.get(LE).into()),
                record,
                address: base.wrapping_add(record.st_value.get(LE)),
                has_version: version.is_some_and(|it| it.index() > elf::VER_NDX_GLOBAL),
            })
        })
    }
}

fn string(table: &[u8], offset: u64) -> &[u8] {
    let rest = table.get(offset as usize..).unwrap_or_default();
    CStr::from_bytes_until_nul(rest).map_or(&[], CStr::to_bytes)
}
