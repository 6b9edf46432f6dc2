//! Where a debugger finds what belongs to one thread.
//!
//! It knows only one address space, so the others are laid out in it above any address of the GPU's:
//!
//! ```text
//! area (8 bits) | thread (16) | offset (40)
//! ```
//!
//! Three areas are made up. The *stack* holds nothing but return addresses, so the stack pointer says
//! which thread and frame is meant, and every other address is computed from it. The *cells* hold
//! each frame's virtual registers, and the *indices* hold `threadIdx` and its like.

use jitscope_debug_object::Address;

use crate::cuda::thread_state::Space;

pub(super) const AREA_SHIFT: u32 = 56;
const THREAD_SHIFT: u32 = 40;
pub(super) const THREAD_MASK: u64 = (1 << AREA_SHIFT) - (1 << THREAD_SHIFT);
pub(super) const MOST_THREADS: usize = 1 << (AREA_SHIFT - THREAD_SHIFT);

pub(super) const RETURN_ADDRESS_SIZE: u64 = 8;
/// lldb reads this much at once, at an address that is a multiple of it.
pub(super) const CELL_SIZE: u64 = 512;
pub(super) const CELLS_OF_A_FRAME: u64 = 1 << 18;
pub(super) const FRAME_SIZE: u64 = CELLS_OF_A_FRAME * CELL_SIZE;
pub(super) const STACK_SIZE: u64 = (1 << THREAD_SHIFT) / FRAME_SIZE * RETURN_ADDRESS_SIZE;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Area {
    Local = 1,
    Shared = 2,
    Parameters = 3,
    Stack = 4,
    Cells = 5,
    Indices = 6,
}

impl Area {
    const ALL: [Self; 6] =
        [Self::Local, Self::Shared, Self::Parameters, Self::Stack, Self::Cells, Self::Indices];

    /// `None` for generic addresses, which stand for themselves.
    pub(super) fn of(space: Space) -> Option<Self> {
        match space {
            Space::Generic => None,
            Space::Shared => Some(Self::Shared),
            Space::Local => Some(Self::Local),
            Space::Parameter => Some(Self::Parameters),
        }
    }

    /// `None` for those that are made up.
    pub(super) fn space(self) -> Option<Space> {
        let spaces = [Space::Local, Space::Shared, Space::Parameter];
        spaces.into_iter().find(|&space| Self::of(space) == Some(self))
    }

    pub(super) fn start(self, thread: usize) -> Address {
        Address((self as u64) << AREA_SHIFT | (thread as u64) << THREAD_SHIFT)
    }

    /// With the thread and the offset.
    pub(super) fn at(Address(address): Address) -> Option<(Self, usize, u64)> {
        let area = Self::ALL.into_iter().find(|&area| area as u64 == address >> AREA_SHIFT)?;
        Some((
            area,
            ((address & THREAD_MASK) >> THREAD_SHIFT) as usize,
            address % (1 << THREAD_SHIFT),
        ))
    }

    /// Of all the areas.
    pub(super) fn extent() -> std::ops::Range<Address> {
        Self::Local.start(0)..Self::Indices.start(0) + (1 << AREA_SHIFT)
    }
}
