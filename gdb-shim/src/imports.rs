//! Redirecting the main program's calls of library functions, by rewriting its global offset table.
//!
//! Unlike `LD_PRELOAD`, this reaches no other library or process, and works in a gdb that has
//! capabilities or is started by a script.

use std::ffi::{CStr, c_char, c_int, c_long, c_ulong};
use std::ops::Range;
use std::slice;

use crate::arch::GOT_RELOCATIONS;

unsafe extern "C" {
    fn dl_iterate_phdr(
        visit: extern "C" fn(&Object, usize, &mut Object) -> c_int,
        data: &mut Object,
    ) -> c_int;
    fn mprotect(address: usize, length: usize, protection: c_int) -> c_int;
    safe fn sysconf(name: c_int) -> c_long;
}

/// The start of `dl_phdr_info`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Object {
    bias: usize,
    name: usize,
    segments: usize,
    segment_count: u16,
}

#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: c_ulong,
    address: usize,
    physical_address: usize,
    file_size: usize,
    size: usize,
    alignment: usize,
}

#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

const PT_DYNAMIC: u32 = 2;
const PT_GNU_RELRO: u32 = 0x6474_e552;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
/// `DT_RELA` and `DT_JMPREL`, each with the tag of its size.
const RELOCATION_TABLES: [[usize; 2]; 2] = [[7, 8], [23, 2]];
const SYMBOL_SIZE: usize = 24;

pub(crate) struct Imports {
    slots: Vec<(&'static CStr, usize)>,
    /// What the loader has made read-only, before it is rounded to pages.
    read_only: Range<usize>,
}

impl Imports {
    pub(crate) fn of_main_program() -> Option<Self> {
        extern "C" fn take_first(object: &Object, _: usize, first: &mut Object) -> c_int {
            *first = *object;
            1
        }
        let mut program = Object::default();
        // SAFETY: the first object is the main program, whose headers stay mapped.
        let segments = unsafe {
            dl_iterate_phdr(take_first, &mut program);
            slice::from_raw_parts(program.segments as *const Segment, program.segment_count.into())
        };
        let segment = |kind| {
            let segment = segments.iter().find(|segment| segment.kind == kind)?;
            Some(program.bias + segment.address..program.bias + segment.address + segment.size)
        };
        // SAFETY: the segment is an array of tags and values.
        let dynamic = unsafe { table::<[usize; 2]>(segment(PT_DYNAMIC)?) };
        let value =
            |tag| Some(dynamic.iter().take_while(|it| it[0] != 0).find(|it| it[0] == tag)?[1]);
        // Some loaders add the bias to the addresses in place.
        let address =
            |tag| value(tag).map(|it| if it < program.bias { it + program.bias } else { it });
        let (names, symbols) = (address(DT_STRTAB)?, address(DT_SYMTAB)?);

        let tables = RELOCATION_TABLES.iter().filter_map(|&[start, size]| {
            // SAFETY: the loader has been through the same table.
            Some(unsafe { table::<Relocation>(address(start)?..address(start)? + value(size)?) })
        });
        let slots = tables.flatten().filter(|it| GOT_RELOCATIONS.contains(&it.kind)).map(|it| {
            // SAFETY: a symbol starts with the offset of its name, which the loader has looked up.
            let name = unsafe {
                let offset = *((symbols + it.symbol as usize * SYMBOL_SIZE) as *const u32);
                CStr::from_ptr((names + offset as usize) as *const c_char)
            };
            (name, program.bias + it.offset)
        });
        Some(Self { slots: slots.collect(), read_only: segment(PT_GNU_RELRO).unwrap_or_default() })
    }

    pub(crate) fn has(&self, name: &CStr) -> bool {
        self.slots.iter().any(|slot| slot.0 == name)
    }

    /// Has the program call each address in place of the function named beside it, or none of them.
    ///
    /// # Safety
    /// Each must be a function that can stand in for the named one, for as long as the process lives.
    pub(crate) unsafe fn redirect(&self, hooks: &[(&CStr, *const ())]) -> bool {
        const SC_PAGESIZE: c_int = 30;
        const READ: c_int = 1;
        const WRITE: c_int = 2;
        let page_of = |address: usize| address & !(sysconf(SC_PAGESIZE) as usize - 1);
        let start = page_of(self.read_only.start);
        let length = page_of(self.read_only.end) - start;
        // SAFETY: these pages hold only relocated data, and end as the loader left them. A slot is
        // one aligned word, so another thread calls either the old function or the new.
        unsafe {
            if mprotect(start, length, READ | WRITE) != 0 {
                return false;
            }
            for (name, slot) in &self.slots {
                if let Some(&(_, hook)) = hooks.iter().find(|hook| hook.0 == *name) {
                    (*slot as *mut *const ()).write_volatile(hook);
                }
            }
            mprotect(start, length, READ);
        }
        true
    }
}

/// # Safety
/// `range` must hold `T`s that never change.
unsafe fn table<T>(range: Range<usize>) -> &'static [T] {
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(range.start as *const T, range.len() / size_of::<T>()) }
}
