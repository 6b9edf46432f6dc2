//! Finding where libc will return to its caller, from a signal handler.
//!
//! Looking at a thread now and then does not find every loop outside libc: a CPU may take no
//! interrupt at all on the two instructions of `for (;;) rand();`. So the return address is changed.
//! The system's unwinder cannot find it, since it locks and allocates.

use std::ops::Range;
use std::ptr;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, NativeEndian, ParsedEhFrameHdr,
    Register, RegisterRule, UnwindContext, UnwindContextStorage, UnwindSection, UnwindTableRow,
};
use jitscope_jit_runtime::loaded_file::LoadedFile;
use object::elf;

use crate::arch::{FRAME_POINTER, STACK_POINTER, Stop};

type Bytes = EndianSlice<'static, NativeEndian>;

/// Far more than libc nests, even in `printf`.
const DEPTH_LIMIT: usize = 64;

/// libc's unwind rules.
pub(super) struct LibcFrames {
    code: Range<u64>,
    bases: BaseAddresses,
    index: ParsedEhFrameHdr<Bytes>,
    rules: EhFrame<Bytes>,
}

/// Has gimli work without the heap.
struct OnStack;

impl UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); 32];
    type Stack = [UnwindTableRow<usize, Self>; 3];
}

impl LibcFrames {
    pub(super) fn of(libc: &LoadedFile) -> Option<Self> {
        let rest_from = |start: u64| {
            let segment = libc.ranges(elf::PT_LOAD).find(|segment| segment.contains(&start))?;
            Some(libc.items::<u8>(start, segment.end - start))
        };
        let header = libc.ranges(elf::PT_GNU_EH_FRAME).next()?.start;
        let bases = BaseAddresses::default().set_eh_frame_hdr(header);
        let index = EhFrameHdr::new(rest_from(header)?, NativeEndian).parse(&bases, 8).ok()?;
        let start = index.eh_frame_ptr().direct().ok()?;
        Some(Self {
            code: libc.ranges(elf::PT_LOAD).find(|segment| libc.has_code_at(segment.start))?,
            bases: bases.set_eh_frame(start),
            index,
            rules: EhFrame::new(rest_from(start)?, NativeEndian),
        })
    }

    /// The word that holds the first return address outside libc, if the thread is in libc and its
    /// rules there are plain. They are not in a signal's frame, nor where addresses are signed.
    ///
    /// # Safety
    ///
    /// `stop` is where this thread's signal handler has stopped it.
    pub(super) unsafe fn way_out(&self, stop: &Stop) -> Option<*mut u64> {
        let mut context = UnwindContext::<usize, OnStack>::new_in();
        let Stop { mut pc, mut stack_pointer, mut frame_pointer, mut link_register, .. } = *stop;
        if !self.code.contains(&pc) {
            return None;
        }
        for _ in 0..DEPTH_LIMIT {
            let table = self.index.table()?;
            let function = table
                .fde_for_address(&self.rules, &self.bases, pc, EhFrame::cie_from_offset)
                .ok()?;
            let row = function.unwind_info_for_address(&self.rules, &self.bases, &mut context, pc);
            let row = row.ok()?;
            let frame = match *row.cfa() {
                CfaRule::RegisterAndOffset { register: STACK_POINTER, offset } => {
                    stack_pointer.wrapping_add_signed(offset)
                }
                CfaRule::RegisterAndOffset { register: FRAME_POINTER, offset } => {
                    frame_pointer.wrapping_add_signed(offset)
                }
                _ => return None,
            };
            let word_at = |offset| {
                ptr::with_exposed_provenance_mut::<u64>(frame.wrapping_add_signed(offset) as usize)
            };
            let in_register = link_register.take();
            let word = match row.register(function.cie().return_address_register()) {
                Some(RegisterRule::Offset(offset)) => word_at(offset),
                None | Some(RegisterRule::SameValue) => in_register?,
                _ => return None,
            };
            // SAFETY: by libc's rules, these are words of this thread's stack or signal context.
            let return_address = unsafe {
                match row.register(FRAME_POINTER) {
                    Some(RegisterRule::Offset(offset)) => frame_pointer = word_at(offset).read(),
                    None | Some(RegisterRule::SameValue) => {}
                    _ => return None,
                }
                word.read()
            };
            if !self.code.contains(&return_address) {
                return Some(word);
            }
            // The call may be its function's last instruction.
            (pc, stack_pointer) = (return_address - 1, frame);
        }
        None
    }
}
