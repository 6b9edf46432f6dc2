//! gdb's reads and writes of a program's memory.

use std::ffi::c_int;
use std::ops::Range;

use crate::arch::BREAKPOINT;
use crate::link::Link;
use crate::sites::{Code, Sites};
use crate::synthetic::{DESCRIPTOR_SIZE, Source, Synthetic};
use crate::sys;
use crate::threads::Threads;
use crate::unwritten::Unwritten;
use crate::watched::Watched;
use crate::wire::{Pid, Request, Tid};

pub(crate) struct Memory {
    pub(crate) synthetic: Synthetic,
    pub(crate) watched: Watched,
    pub(crate) sites: Sites,
    pub(crate) unwritten: Unwritten,
    /// A process that is served once gdb reads it. gdb also starts some only to try the kernel.
    starting: Option<Pid>,
}

impl Memory {
    pub(crate) fn new(synthetic: Range<u64>) -> Self {
        let (watched, sites, unwritten) = Default::default();
        Self { synthetic: Synthetic::new(synthetic), watched, sites, unwritten, starting: None }
    }

    /// A process has ended or executed a program.
    pub(crate) fn forget(&mut self, pid: Pid) {
        self.sites.forget(pid);
        self.unwritten.forget(pid);
    }

    /// gdb has launched or attached to a thread, and is setting its ptrace options.
    pub(crate) fn adopted(&mut self, link: &Link, tid: Tid) {
        if sys::is_in_process(tid, tid) && link.process_of(tid).is_none() {
            self.starting = Some(tid);
        }
    }

    pub(crate) fn resumed(&mut self, tid: Tid) {
        self.starting.take_if(|pid| *pid == tid);
    }

    /// Answers a read that is not for the kernel, and returns how many bytes that was.
    pub(crate) fn read(
        &mut self,
        link: &mut Link,
        threads: &mut Threads,
        source: Source,
        address: u64,
        into: &mut [u8],
    ) -> Option<usize> {
        if let Some(pid) = self.starting.take_if(|pid| source.thread() == Some(*pid)) {
            self.synthetic.invalidate();
            link.ask(&Request::Started(pid));
        }
        // Without a memory file, as when it has capabilities, gdb reads a word at a time.
        let is_whole = into.len() == DESCRIPTOR_SIZE || matches!(source, Source::Thread(_));
        if is_whole && link.is_descriptor(address) {
            link.introduce_children();
            self.synthetic.invalidate();
            let pid = source.process(link)?;
            let rendezvous = threads.take_rendezvous(pid, |pc| link.is_rendezvous(pc));
            if let Source::File(file) = source {
                self.sites.check(pid, file);
            }
            link.ask(&Request::ReadDescriptor { pid, rendezvous });
            self.synthetic.keep_descriptor(source, address, &link.reply.bytes);
        }
        self.synthetic.read(link, source, address, into)
    }

    /// Whether gdb may write as many bytes as a breakpoint has.
    pub(crate) fn allows_write(
        &mut self,
        link: &Link,
        file: c_int,
        address: u64,
        code: Code,
    ) -> bool {
        let pid = link.reply.has_code.then(|| Source::File(file).process(link)).flatten();
        pid.is_none_or(|pid| {
            self.unwritten.writing(pid, file, address, code == BREAKPOINT);
            self.sites.allows(pid, file, address, code)
        })
    }
}
