//! The files that the dynamic loader has mapped, and the words through which they call each other.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::slice;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use libc::dl_phdr_info;
use object::elf::{DT_JMPREL, DT_PLTRELSZ, DT_RELA, DT_RELASZ, DT_STRTAB, DT_SYMTAB, DynamicTag};

pub(super) type Visit = unsafe extern "C" fn(*mut dl_phdr_info, usize, *mut c_void) -> c_int;
/// `dl_iterate_phdr`, or what stands in for it.
pub(super) type Iterate = unsafe extern "C" fn(Option<Visit>, *mut c_void) -> c_int;

/// Calls `action` under the loader's lock for each file, until it returns something.
pub(super) fn each_file<T, F: FnMut(&File<'_>) -> Option<T>>(iterate: Iterate, action: F) -> Option<T> {
    unsafe extern "C" fn visit<T, F: FnMut(&File<'_>) -> Option<T>>(
        file: *mut dl_phdr_info,
        _: usize,
        state: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a file, and the state below.
        let (file, (action, result)) = unsafe { (&*file, &mut *state.cast::<(F, Option<T>)>()) };
        *result = action(&File(file));
        result.is_some().into()
    }
    let mut state = (action, None);
    // SAFETY: the callback takes this state.
    unsafe { iterate(Some(visit::<T, F>), (&raw mut state).cast()) };
    state.1
}

/// Calls `action` for the file that holds `address`.
pub(super) fn with_file<T>(address: usize, action: impl Fn(&File<'_>) -> T) -> Option<T> {
    each_file(libc::dl_iterate_phdr, |file| file.holds(address).then(|| action(file)))
}

/// A loaded file, while the loader's lock is held.
pub(super) struct File<'a>(pub(super) &'a dl_phdr_info);

impl File<'_> {
    fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        // SAFETY: the loader says that they are there.
        let all = unsafe { slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        all.iter().filter(move |it| it.p_type == kind).map(|it| {
            let start = self.0.dlpi_addr.wrapping_add(it.p_vaddr) as usize;
            start..start + it.p_memsz as usize
        })
    }

    fn holds(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|segment| segment.contains(&address))
    }

    /// The word through which the file has called `name` in another. The file must stay loaded.
    pub(super) fn import(&self, name: &CStr) -> Option<&'static AtomicUsize> {
        let (base, dynamic) = (self.0.dlpi_addr as usize, self.segments(libc::PT_DYNAMIC).next()?);
        // SAFETY: the loader has read the same tables, which stay mapped, and has written the words.
        unsafe {
            let tags = slice::from_raw_parts(dynamic.start as *const [usize; 2], dynamic.len() / 16);
            let value = |tag: DynamicTag| {
                let mut tags = tags.iter().take_while(|it| it[0] != 0);
                Some(tags.find(|it| it[0] == tag.0 as usize)?[1])
            };
            // Some loaders add the base to these, and some do not.
            let table = |tag| value(tag).map(|at| if self.holds(at) { at } else { base + at });
            let (symbols, names) = (table(DT_SYMTAB)? as *const libc::Elf64_Sym, table(DT_STRTAB)?);
            let relocations = |(tag, size)| {
                Some(slice::from_raw_parts(table(tag)? as *const [usize; 3], value(size)? / 24))
            };
            let name_of = |symbol| CStr::from_ptr((names + (*symbols.add(symbol)).st_name as usize) as _);
            let tables = [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)].map(relocations);
            (tables.into_iter().flatten().flatten())
                .filter(|&&[_, info, addend]| info >> 32 != 0 && addend == 0 && name_of(info >> 32) == name)
                .map(|[offset, ..]| AtomicUsize::from_ptr((base + offset) as *mut usize))
                // Until the first call, a word leads back into its own file, or is null if weak.
                .find(|word| word.load(SeqCst) != 0 && !self.holds(word.load(SeqCst)))
        }
    }

    /// Whether the loader made `word` read-only once it had filled it in.
    pub(super) fn is_sealed(&self, word: &AtomicUsize) -> bool {
        let mut sealed = self.segments(libc::PT_GNU_RELRO);
        sealed.any(|it| (page_of(it.start)..page_of(it.end)).contains(&word.as_ptr().addr()))
    }

    /// Changes an imported word, unless the system forbids it.
    pub(super) fn overwrite(&self, word: &AtomicUsize, value: usize) {
        let page = page_of(word.as_ptr().addr()) as *mut c_void;
        // SAFETY: the page is data, stays readable, and ends up as it was.
        let protect = |access| !self.is_sealed(word) || unsafe { libc::mprotect(page, 1, access) } == 0;
        if protect(libc::PROT_READ | libc::PROT_WRITE) {
            word.store(value, SeqCst);
            protect(libc::PROT_READ);
        }
    }
}

fn page_of(address: usize) -> usize {
    // SAFETY: it only reads a number.
    let size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    address / size * size
}
