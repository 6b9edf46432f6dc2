//! Code that an engine has unregistered and may go on running, as Mesa does with each shader.
//!
//! It is shown again only if a thread has a frame in it and its bytes are as they were. Code that ran and
//! then was freed often leaves return addresses on a stack. So those count only for code that was
//! withdrawn as soon as it was registered, or at a crash.

use std::ops::Range;
use std::rc::Rc;

use jitscope_debug_object::DebugObject;
use jitscope_debug_object::ranges::RangeMap;
use jitscope_debug_target::arch::BREAKPOINT;
use jitscope_debug_target::{Address, Signal};
use jitscope_inspect::Memory;

use super::entry::{Id, code_of};
use super::stacks::Stack;

/// How much of a section is kept to know it by.
const SAMPLE: u64 = 4 << 10;
/// Once the images come to this, they are all dropped.
const MOST_BYTES: usize = 64 << 20;
const CRASHES: [i32; 5] = [libc::SIGABRT, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGSEGV];

#[derive(Clone, Default)]
pub(super) struct Withdrawn {
    sections: RangeMap<Rc<Section>>,
    bytes: usize,
    /// Those that are being shown again.
    shown: Vec<(Id, Rc<Section>)>,
}

pub(super) struct Section {
    pub(super) image: Rc<[u8]>,
    start: Address,
    sample: Vec<u8>,
    was_latest: bool,
}

impl Withdrawn {
    pub(super) fn is_empty(&self) -> bool {
        self.bytes == 0 && self.shown.is_empty()
    }

    pub(super) fn keep(&mut self, memory: &dyn Memory, image: &Rc<[u8]>, was_latest: bool) {
        if self.bytes > MOST_BYTES {
            (self.sections, self.bytes) = Default::default();
        }
        for range in code_of(image) {
            let mut sample = vec![0; (range.end.0 - range.start.0).min(SAMPLE) as usize];
            if memory.read(range.start, &mut sample).is_ok() {
                self.forget(&range);
                self.bytes += image.len();
                let section =
                    Section { image: Rc::clone(image), start: range.start, sample, was_latest };
                self.sections.insert(range, section.into());
            }
        }
    }

    /// Other code has come to lie where `image` says.
    pub(super) fn replace_by(&mut self, image: &[u8]) {
        if self.bytes > 0 {
            code_of(image).iter().for_each(|range| self.forget(range));
        }
    }

    fn forget(&mut self, range: &Range<Address>) {
        let overlapped = self.sections.overlapping(range).map(|(_, it)| (it.start, it.image.len()));
        for (start, size) in Vec::from_iter(overlapped) {
            self.sections.remove(start);
            self.bytes -= size;
        }
    }

    /// Takes the next in which a thread has a frame.
    pub(super) fn take_running(
        &mut self,
        memory: &dyn Memory,
        stack: &Stack,
        signal: Option<Signal>,
    ) -> Option<Rc<Section>> {
        let is_crash = signal.is_some_and(|signal| CRASHES.contains(&signal.0));
        let caller = |&address: &Address| {
            let section = self.sections.get(address - 1).filter(|it| it.was_latest || is_crash)?;
            let object = DebugObject::adopt(&section.image).ok()?;
            object.could_return_to(address).then_some(section)
        };
        let callers = stack.returns.iter().filter_map(caller);
        let section = callers.chain(self.sections.get(stack.pc)).find(|it| it.is_intact(memory))?;
        let section = Rc::clone(section);
        self.replace_by(&section.image);
        Some(section)
    }

    pub(super) fn show(&mut self, id: Id, section: Rc<Section>) {
        self.shown.push((id, section));
    }

    /// Takes those that are being shown, and whose memory now holds something else.
    pub(super) fn take_overwritten(&mut self, memory: &dyn Memory) -> Vec<Id> {
        self.shown
            .extract_if(.., |(_, section)| !section.is_intact(memory))
            .map(|(id, _)| id)
            .collect()
    }
}

impl Section {
    /// Breakpoints may have come or gone.
    fn is_intact(&self, memory: &dyn Memory) -> bool {
        let mut present = vec![0; self.sample.len()];
        let is_same =
            |(then, now): (&[u8], &[u8])| then == now || then == BREAKPOINT || now == BREAKPOINT;
        memory.read(self.start, &mut present).is_ok()
            && self
                .sample
                .chunks(BREAKPOINT.len())
                .zip(present.chunks(BREAKPOINT.len()))
                .all(is_same)
    }
}
