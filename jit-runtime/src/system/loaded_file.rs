//! The files that the dynamic loader has mapped into this process, read where they lie.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, ptr, slice};

use libc::dl_phdr_info;
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Rela64, Sym64, Versym};
use object::read::elf::{Dyn, GnuHashTable, ProgramHeader};
use object::{NativeEndian as NE, Pod, U32, U64, pod};

use super::linux::page_size;
use crate::arch;

pub(super) type Visit = unsafe extern "C" fn(*mut dl_phdr_info, usize, *mut c_void) -> c_int;
/// `dl_iterate_phdr`, or what stands in for it.
pub(super) type Iterate = unsafe extern "C" fn(Option<Visit>, *mut c_void) -> c_int;

/// One file. Neither this nor what it hands out may be used once the file is unloaded.
#[derive(Clone, Copy)]
pub struct LoadedFile {
    /// What the loader added to the file's addresses.
    pub base: u64,
    /// Empty for the executable.
    pub path: &'static [u8],
    /// How many files the loader had ever loaded when it showed this one.
    pub(super) loads: u64,
    segments: &'static [ProgramHeader64<NE>],
}

/// A word that the loader fills with a symbol's address, plus `addend`.
pub struct Reference {
    /// The word's own address.
    pub word: u64,
    /// Zero where the loader ignores the relocation's.
    pub addend: u64,
    symbol: &'static Sym64<NE>,
    strings: &'static [u8],
    base: u64,
}

impl Reference {
    /// The symbol's name.
    pub fn name(&self) -> &'static [u8] {
        string(self.strings, self.symbol.st_name.get(NE).into())
    }

    /// Where the referring file defines the symbol itself, if it does.
    pub(super) fn own_definition(&self) -> Option<u64> {
        let is_defined = !self.symbol.st_shndx.get(NE).is_special();
        is_defined.then(|| self.base.wrapping_add(self.symbol.st_value.get(NE)))
    }
}

/// A dynamic symbol that a file defines in its default version.
pub struct Definition {
    /// Without a version.
    pub name: &'static [u8],
    /// What the loader reads.
    pub record: &'static Sym64<NE>,
    /// In this process.
    pub address: u64,
    /// Whether it belongs to a named version.
    pub has_version: bool,
}

/// Calls `action` for each file in the order of loading, until it returns something. The loader's
/// lock is held meanwhile, so no file goes.
pub(super) fn find_map<T>(action: impl FnMut(LoadedFile) -> Option<T>) -> Option<T> {
    find_map_by(libc::dl_iterate_phdr, action)
}

pub(super) fn find_map_by<T, F>(iterate: Iterate, action: F) -> Option<T>
where
    F: FnMut(LoadedFile) -> Option<T>,
{
    unsafe extern "C" fn visit<T, F: FnMut(LoadedFile) -> Option<T>>(
        info: *mut dl_phdr_info,
        _: usize,
        state: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes one file, and passes the state below.
        let (file, (action, result)) = unsafe {
            let info = &*info;
            let file = LoadedFile {
                base: info.dlpi_addr,
                path: CStr::from_ptr(info.dlpi_name).to_bytes(),
                loads: info.dlpi_adds,
                segments: slice::from_raw_parts(info.dlpi_phdr.cast(), info.dlpi_phnum.into()),
            };
            (file, &mut *state.cast::<(F, Option<T>)>())
        };
        *result = action(file);
        result.is_some().into()
    }
    let mut state = (action, None);
    // SAFETY: the callback takes this state.
    unsafe { iterate(Some(visit::<T, F>), (&raw mut state).cast()) };
    state.1
}

/// Calls `action` for the file that holds `address`.
pub(super) fn with_file<T>(address: u64, mut action: impl FnMut(LoadedFile) -> T) -> Option<T> {
    find_map(|file| file.holds(address).then(|| action(file)))
}

/// Writes `bytes` into the file that holds `address`, though its pages may be read-only. A word is
/// written in one piece.
///
/// # Errors
/// If no file holds the address, or the system will not make the pages writable.
///
/// # Safety
/// The bytes lie in one segment, and no code that relies on the old ones can go wrong.
pub unsafe fn overwrite(address: u64, bytes: &[u8]) -> io::Result<()> {
    // The loader's lock also keeps two threads from changing the protection of one page.
    let written = with_file(address, |file| {
        let (page, usual) = (page_of(address), file.protection_at(address));
        let length = (address - page) as usize + bytes.len();
        // SAFETY: the pages lose no access, and end up as the loader left them.
        let protect = |access| match unsafe { libc::mprotect(page as *mut _, length, access) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        };
        let is_read_only = usual & libc::PROT_WRITE == 0;
        if is_read_only {
            protect(usual | libc::PROT_WRITE)?;
        }
        // SAFETY: the caller's promise, and the pages are writable now.
        unsafe {
            match bytes.try_into() {
                Ok(word) if address.is_multiple_of(8) => AtomicU64::from_ptr(address as *mut _)
                    .store(u64::from_ne_bytes(word), Ordering::SeqCst),
                _ => ptr::copy(bytes.as_ptr(), address as *mut u8, bytes.len()),
            }
        }
        if is_read_only { protect(usual) } else { Ok(()) }
    });
    written.unwrap_or_else(|| Err(io::Error::other(format!("no loaded file holds {address:#x}"))))
}

impl LoadedFile {
    /// In the order of loading, so the executable is first.
    ///
    /// # Safety
    /// No file is unloaded while it is in use.
    pub unsafe fn all() -> Vec<Self> {
        let mut all = Vec::new();
        find_map(|file| {
            all.push(file);
            None::<()>
        });
        all
    }

    /// Whether the two are one file.
    pub fn is(&self, other: &Self) -> bool {
        ptr::eq(self.segments, other.segments)
    }

    /// The addresses of its segments of one kind.
    pub fn ranges(&self, kind: elf::ProgramType) -> impl Iterator<Item = Range<u64>> {
        let segments = self.segments.iter().filter(move |it| it.p_type(NE) == kind);
        segments.map(|it| self.range(it))
    }

    fn range(&self, segment: &ProgramHeader64<NE>) -> Range<u64> {
        let start = self.base.wrapping_add(segment.p_vaddr(NE));
        start..start + segment.p_memsz(NE)
    }

    fn segment_at(&self, address: u64) -> Option<&ProgramHeader64<NE>> {
        let mut loaded = self.segments.iter().filter(|it| it.p_type(NE) == elf::PT_LOAD);
        loaded.find(|it| self.range(it).contains(&address))
    }

    /// Whether `address` is in one of its segments.
    pub fn holds(&self, address: u64) -> bool {
        self.segment_at(address).is_some()
    }

    /// Whether `address` is in an executable one.
    pub fn has_code_at(&self, address: u64) -> bool {
        self.segment_at(address).is_some_and(|it| it.p_flags(NE).contains(elf::PF_X))
    }

    /// The access that the loader has left to the page at `address`.
    pub(super) fn protection_at(&self, address: u64) -> c_int {
        let mut sealed = self.ranges(elf::PT_GNU_RELRO);
        if sealed.any(|range| (page_of(range.start)..page_of(range.end)).contains(&address)) {
            return libc::PROT_READ;
        }
        let flags = self.segment_at(address).map(|segment| segment.p_flags(NE)).unwrap_or_default();
        let access = |flag, access| if flags.contains(flag) { access } else { libc::PROT_NONE };
        access(elf::PF_R, libc::PROT_READ)
            | access(elf::PF_W, libc::PROT_WRITE)
            | access(elf::PF_X, libc::PROT_EXEC)
    }

    /// Up to `size` bytes' worth of items, as far as they lie in one readable segment.
    pub fn items<T: Pod>(&self, address: u64, size: u64) -> &'static [T] {
        let segment = self.segment_at(address).filter(|it| it.p_flags(NE).contains(elf::PF_R));
        let Some(segment) = segment else { return &[] };
        let size = size.min(self.range(segment).end - address) as usize;
        let start = ptr::with_exposed_provenance::<u8>(address as usize);
        // SAFETY: the loader has mapped the segment readable.
        let bytes = unsafe { slice::from_raw_parts(start, size) };
        pod::slice_from_bytes(bytes, size / size_of::<T>()).map_or(&[], |(items, _)| items)
    }

    /// What it holds at `address`.
    pub fn word(&self, address: u64) -> Option<u64> {
        Some(self.items::<U64<NE>>(address, 8).first()?.get(NE))
    }

    /// Those of its dynamic section that have `tag`.
    pub fn entries(&self, tag: elf::DynamicTag) -> impl Iterator<Item = &'static Dyn64<NE>> {
        let range = self.ranges(elf::PT_DYNAMIC).next().unwrap_or_default();
        let all = self.items::<Dyn64<NE>>(range.start, range.end - range.start).iter();
        all.take_while(|it| it.d_tag(NE) != elf::DT_NULL).filter(move |it| it.d_tag(NE) == tag)
    }

    /// The value of the first such entry.
    pub fn value(&self, tag: elf::DynamicTag) -> Option<u64> {
        Some(self.entries(tag).next()?.d_val(NE))
    }

    /// The loader has added the base to some entries, if it could write to them.
    fn address(&self, tag: elf::DynamicTag) -> Option<u64> {
        self.value(tag).map(|it| if self.holds(it) { it } else { it.wrapping_add(self.base) })
    }

    /// The table that `tag` points to. With no `size` it runs to the end of its segment.
    pub fn table<T: Pod>(&self, tag: elf::DynamicTag, size: Option<u64>) -> &'static [T] {
        self.address(tag).map_or(&[], |start| self.items(start, size.unwrap_or(u64::MAX)))
    }

    /// The values of the entries that hold text, such as `DT_NEEDED`.
    pub fn texts(&self, tag: elf::DynamicTag) -> impl Iterator<Item = &'static [u8]> {
        let strings = self.table(elf::DT_STRTAB, None);
        self.entries(tag).map(|entry| string(strings, entry.d_val(NE)))
    }

    /// Whether another file's `DT_NEEDED` of `name` means this one.
    pub fn answers_to(&self, name: &[u8]) -> bool {
        self.path == name
            || self.path.rsplit(|byte| *byte == b'/').next() == Some(name)
            || self.texts(elf::DT_SONAME).any(|soname| soname == name)
    }

    /// The words that hold the addresses of symbols which another file may define.
    pub fn references(&self) -> impl Iterator<Item = Reference> + use<> {
        let [data, jumps] = [(elf::DT_RELA, elf::DT_RELASZ), (elf::DT_JMPREL, elf::DT_PLTRELSZ)]
            .map(|(start, size)| self.table::<Rela64<NE>>(start, self.value(size).or(Some(0))));
        // The relative ones come first. They name no symbol, and a large library has megabytes.
        let relative = self.value(elf::DT_RELACOUNT).unwrap_or(0) as usize;
        let symbols = self.table::<Sym64<NE>>(elf::DT_SYMTAB, None);
        let (strings, base) = (self.table(elf::DT_STRTAB, None), self.base);
        data.iter().skip(relative).chain(jumps).filter_map(move |relocation| {
            let addend = relocation.r_addend.get(NE) as u64;
            let addend = arch::addend_to_symbol(relocation.r_type(NE, false), addend)?;
            let symbol = symbols.get(relocation.r_sym(NE, false) as usize)?;
            let word = base.wrapping_add(relocation.r_offset.get(NE));
            let is_preemptible =
                symbol.st_bind() != elf::STB_LOCAL && symbol.st_visibility() == elf::STV_DEFAULT;
            is_preemptible.then_some(Reference { word, addend, symbol, strings, base })
        })
    }

    /// Those that have an address, so not the thread-local ones.
    pub fn definitions(&self) -> impl Iterator<Item = Definition> + use<> {
        let count =
            match GnuHashTable::<FileHeader64<NE>>::parse(NE, self.table(elf::DT_GNU_HASH, None)) {
                Ok(table) => table.symbol_table_length(NE),
                Err(_) => self.table::<U32<NE>>(elf::DT_HASH, Some(8)).get(1).map(|it| it.get(NE)),
            };
        let symbols = self.table::<Sym64<NE>>(elf::DT_SYMTAB, None).iter();
        let versions = self.table::<Versym<NE>>(elf::DT_VERSYM, None);
        let (strings, base) = (self.table(elf::DT_STRTAB, None), self.base);
        symbols.take(count.unwrap_or(0) as usize).enumerate().filter_map(move |(index, record)| {
            let version = versions.get(index).map(|it| it.0.get(NE));
            let is_current = !version.is_some_and(|it| it.is_hidden());
            let has_address =
                !record.st_shndx.get(NE).is_special() && record.st_type() != elf::STT_TLS;
            (is_current && has_address).then(|| Definition {
                name: string(strings, record.st_name.get(NE).into()),
                record,
                address: base.wrapping_add(record.st_value.get(NE)),
                has_version: version.is_some_and(|it| it.index() > elf::VER_NDX_GLOBAL),
            })
        })
    }
}

fn string(table: &[u8], offset: u64) -> &[u8] {
    let rest = table.get(offset as usize..).unwrap_or_default();
    CStr::from_bytes_until_nul(rest).map_or(&[], CStr::to_bytes)
}

fn page_of(address: u64) -> u64 {
    address - address % page_size()
}
