//! Answering in the dynamic loader's place when the unwinder asks which file holds some code.
//!
//! Every unwinder asks, by `_dl_find_object` or `dl_iterate_phdr`, and wants to hear of an
//! `.eh_frame_hdr`. It calls those through words that the loader filled in, and [`intercept`] puts
//! the functions below there. They pass on every question that is not about our code.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::{self, offset_of};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::ptr;

use libc::{Elf64_Phdr, dl_phdr_info};
use once_cell::sync::OnceCell;

use super::loaded_file::{Iterate, LoadedFile, Visit, find_map_by, overwrite, with_file};
use super::unwinder::{_Unwind_Find_FDE, Answer, Oracle};
use crate::Address;

type FindObject = unsafe extern "C" fn(usize, *mut FoundObject) -> c_int;

/// The start of glibc's `struct dl_find_object`.
#[repr(C)]
struct FoundObject {
    flags: u64,
    start: u64,
    end: u64,
    link_map: *mut c_void,
    header: *const u8,
}

/// One of the unwinder's imports, which leads to `ours` in place of `next`.
struct Hook {
    word: &'static AtomicUsize,
    is_sealed: bool,
    ours: usize,
    next: usize,
}

static ORACLE: OnceCell<Oracle> = OnceCell::new();
static ITERATE: OnceCell<Hook> = OnceCell::new();
static FIND_OBJECT: OnceCell<Hook> = OnceCell::new();
/// The unwinder's callback for `dl_iterate_phdr`, and which word of its data is the address.
static SEARCH: OnceCell<(usize, usize)> = OnceCell::new();

/// No file holds this address, and it is unlike anything else in the unwinder's data.
const NOWHERE: usize = 0x1357;

thread_local! {
    static IS_ASKING: Cell<bool> = const { Cell::new(false) };
}

/// Has the unwinder hear from `oracle`, for good. That cannot be done in a static program.
///
/// Call it once, with no lock held: it takes the loader's, under which constructors run.
pub(crate) fn intercept(oracle: Oracle) -> bool {
    let ask = || {
        IS_ASKING.set(true);
        // SAFETY: any address may be looked up.
        unsafe { _Unwind_Find_FDE(ptr::without_provenance(NOWHERE), &mut [0; 3]) };
        IS_ASKING.set(false);
    };
    // The first question has the loader fill in the words, and the second shows what it looks like.
    ask();
    let unwinder = _Unwind_Find_FDE as *const () as u64;
    let hooks = [
        ("dl_iterate_phdr", iterate as Iterate as usize, &ITERATE),
        ("_dl_find_object", find_object as FindObject as usize, &FIND_OBJECT),
    ];
    let is_dynamic = |file| hooks.iter().any(|hook| import(&file, hook.0).is_some());
    if with_file(unwinder, is_dynamic) != Some(true) || !stay_loaded() {
        return false;
    }
    ORACLE.get_or_init(|| oracle);
    with_file(unwinder, |file| {
        for (name, ours, hook) in hooks {
            let Some(address) = import(&file, name) else { continue };
            let is_sealed = file.protection_at(address) & libc::PROT_WRITE == 0;
            // SAFETY: the unwinder stays loaded, and `ours` does what the word's function does.
            let written = unsafe {
                let word = AtomicUsize::from_ptr(address as *mut usize);
                hook.get_or_init(|| Hook { word, is_sealed, ours, next: word.load(SeqCst) });
                overwrite(address, &ours.to_ne_bytes())
            };
            if let Err(error) = written {
                tracing::debug!(%error, name, "the unwinder's import stays as it is");
            }
        }
    });
    ask();
    true
}

/// The word through which `file` has called `name` in another.
fn import(file: &LoadedFile, name: &str) -> Option<u64> {
    let words = file.references().filter(|it| it.addend == 0 && it.name() == name.as_bytes());
    // Until the first call, a word leads back into its own file, or is null if weak.
    let is_bound = |&word: &u64| file.word(word).is_some_and(|it| it != 0 && !file.holds(it));
    words.map(|reference| reference.word).find(is_bound)
}

/// Mends a word that the loader has filled in again, for a thread that was in its first call.
pub(crate) fn keep_intercepting() {
    for hook in [&ITERATE, &FIND_OBJECT].into_iter().filter_map(OnceCell::get) {
        if !hook.is_sealed && hook.word.load(SeqCst) == hook.next {
            hook.word.store(hook.ours, SeqCst);
        }
    }
}

/// Keeps `dlclose` from unmapping this crate.
fn stay_loaded() -> bool {
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
    // SAFETY: the name ends in a zero and lives as long as this file, and nothing new is loaded.
    let pin = |name| !unsafe { libc::dlopen(name, flags) }.is_null();
    with_file(iterate as Iterate as usize as u64, |file| file.path.as_ptr().cast()).is_some_and(pin)
}

fn answer(address: usize) -> Option<Answer> {
    ORACLE.get()?(Address::from(address))
}

unsafe extern "C" fn find_object(address: usize, found: *mut FoundObject) -> c_int {
    // SAFETY: `intercept` stored the function that was there, which takes the caller's arguments.
    unsafe {
        let next = mem::transmute::<usize, FindObject>(FIND_OBJECT.wait().next);
        let Some(Answer { code, header }) = answer(address) else { return next(address, found) };
        // Where the unwinder is part of a larger file, other callers may want a real link map.
        if next(address, found) != 0 {
            next(find_object as FindObject as usize, found);
        }
        ((*found).start, (*found).end, (*found).header) = (code.start.0, code.end.0, header);
    }
    0
}

unsafe extern "C" fn iterate(visit: Option<Visit>, data: *mut c_void) -> c_int {
    // SAFETY: `intercept` stored the function that was there.
    let next = unsafe { mem::transmute::<usize, Iterate>(ITERATE.wait().next) };
    // SAFETY: this is used only for the unwinder's data, which is on its stack and has three words.
    let word = |index: usize| unsafe { data.cast::<usize>().add(index).read() };
    if let Some(visit) = visit {
        if SEARCH.get().is_none() && IS_ASKING.get() {
            let index = (0..3).find(|&index| word(index) == NOWHERE);
            index.map(|index| SEARCH.set((visit as usize, index)));
        }
        if let Some(&(search, index)) = SEARCH.get()
            && search == visit as usize
            && let Some(answer) = answer(word(index))
            // SAFETY: the caller gave the two together.
            && let Some(result @ 1..) = find_map_by(next, |_| Some(unsafe { show(&answer, visit, data) }))
        {
            return result;
        }
    }
    // SAFETY: the caller's arguments.
    unsafe { next(visit, data) }
}

/// Shows the unwinder's callback a file that holds just the code of `answer`.
///
/// # Safety
/// `data` is what `visit` takes, and the loader's lock is held, as the callback expects.
unsafe fn show(Answer { code, header }: &Answer, visit: Visit, data: *mut c_void) -> c_int {
    static SHOWN: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: zero is a value of every field, in both types.
    let (blank, mut file): (Elf64_Phdr, dl_phdr_info) = unsafe { mem::zeroed() };
    let segment = |p_type, p_vaddr, p_memsz| Elf64_Phdr { p_type, p_vaddr, p_memsz, ..blank };
    let segments = [
        segment(libc::PT_LOAD, code.start.0, code.end.0 - code.start.0),
        segment(libc::PT_GNU_EH_FRAME, header.expose_provenance() as u64, Answer::HEADER as u64),
    ];
    (file.dlpi_name, file.dlpi_phdr, file.dlpi_phnum) = (c"".as_ptr(), segments.as_ptr(), 2);
    // Neither unwinder may remember the file. libgcc heeds the size, and LLVM's these counts.
    (file.dlpi_adds, file.dlpi_subs) = (SHOWN.fetch_add(1, SeqCst) as u64, u64::MAX);
    // SAFETY: the caller's promise.
    unsafe { visit(&mut file, offset_of!(dl_phdr_info, dlpi_adds), data) }
}
