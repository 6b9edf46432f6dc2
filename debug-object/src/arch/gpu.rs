//! GPUs, whose images are read but never merged. Lines and names need only plain addresses.

use object::elf;

use super::cpu::{Formula, Relocations};

pub(super) fn relocations(e_machine: elf::Machine) -> Relocations {
    const WIDE: Option<(Formula, usize)> = Some((Formula::Absolute, 8));
    const NARROW: Option<(Formula, usize)> = Some((Formula::Absolute, 4));
    match e_machine {
        elf::EM_AMDGPU => |kind| match kind.0 {
            R_AMDGPU_ABS64 => WIDE,
            R_AMDGPU_ABS32 => NARROW,
            _ => None,
        },
        elf::EM_CUDA => |kind| match kind.0 {
            R_CUDA_64 => WIDE,
            R_CUDA_32 => NARROW,
            _ => None,
        },
        _ => |_| None,
    }
}

const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_ABS32: u32 = 6;
const R_CUDA_32: u32 = 1;
const R_CUDA_64: u32 = 2;
