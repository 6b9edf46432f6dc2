//! The three unwinders behind `__register_frame`, and how to tell them apart.
//!
//! | Unwinder | Takes | Keeps |
//! |---|---|---|
//! | libgcc up to 12 | a section, or an array of sections | a list, so tables need merging |
//! | libgcc from 13 | a section | a tree, in which ranges must not overlap even briefly |
//! | LLVM's libunwind | one FDE | an array |
//!
//! All three export the same names, and any may be linked statically, so the only reliable test is
//! to register rules for a few bytes that are never run and see what the unwinder then finds.

use std::mem::offset_of;

use once_cell::sync::Lazy;

use crate::Address;
use crate::system::unwinder::{__deregister_frame, __register_frame, _Unwind_Find_FDE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unwinder {
    LibgccList,
    LibgccTree,
    Llvm,
}

pub(super) static UNWINDER: Lazy<Unwinder> = Lazy::new(|| {
    let unwinder = probe();
    tracing::debug!(?unwinder);
    unwinder
});

/// The FDE that the unwinder finds for `address`.
pub(super) fn fde_at(address: Address) -> Option<Address> {
    // SAFETY: any address may be looked up.
    let fde = unsafe { _Unwind_Find_FDE(address.0 as *const u8, &mut [0; 3]) };
    (!fde.is_null()).then(|| fde.into())
}

static NEVER_RUN: [u8; 2] = [0; 2];

/// An `.eh_frame` section with an FDE for each byte of [`NEVER_RUN`], and no rules.
#[repr(C)]
struct Section {
    cie: Cie,
    fdes: [Fde; 2],
    terminator: u32,
}

#[repr(C)]
struct Cie {
    /// Of what follows this field, as in an FDE.
    length: u32,
    id: u32,
    version: u8,
    /// The empty string, under which pointers are absolute.
    augmentation: u8,
    code_alignment: u8,
    data_alignment: u8,
    return_address_column: u8,
    nops: [u8; 3],
}

#[repr(C)]
struct Fde {
    length: u32,
    /// From this field back to the CIE.
    cie_distance: u32,
    start: usize,
    size: usize,
}

impl Section {
    fn new() -> Self {
        let cie = Cie {
            length: size_of::<Cie>() as u32 - 4,
            id: 0,
            version: 1,
            augmentation: 0,
            code_alignment: 1,
            data_alignment: 1,
            return_address_column: 0,
            nops: [0; 3],
        };
        let fde = |index: usize| {
            let offset = offset_of!(Self, fdes) + index * size_of::<Fde>();
            Fde {
                length: size_of::<Fde>() as u32 - 4,
                cie_distance: (offset + offset_of!(Fde, cie_distance)) as u32,
                start: (&raw const NEVER_RUN[index]).addr(),
                size: 1,
            }
        };
        Self { cie, fdes: [fde(0), fde(1)], terminator: 0 }
    }
}

fn probe() -> Unwinder {
    static SECTIONS: Lazy<[Section; 2]> = Lazy::new(|| [Section::new(), Section::new()]);
    // libgcc reads on from an FDE to the terminator, and LLVM's unwinder takes just that one.
    let (old, new) = ((&raw const SECTIONS[0].fdes).cast(), (&raw const SECTIONS[1]).cast());
    // SAFETY: the sections are well formed and never freed, and each unwinder accepts a pointer to
    // an FDE, which `old` is. Only what is known to be registered is deregistered.
    unsafe {
        let finds_second = || !_Unwind_Find_FDE(&raw const NEVER_RUN[1], &mut [0; 3]).is_null();
        __register_frame(old);
        if !finds_second() {
            __deregister_frame(old);
            return Unwinder::Llvm;
        }
        // A tree ignores a second table for the same code, and is then left with none.
        __register_frame(new);
        __deregister_frame(old);
        if !finds_second() {
            return Unwinder::LibgccTree;
        }
        __deregister_frame(new);
        Unwinder::LibgccList
    }
}
