//! An address space, and the breakpoint instructions that the server has put in it.
//!
//! A *site* is one such instruction. It is the client's, internal or both, and remembers the code
//! that it replaced, so that reads and writes see the program as it was. Memory goes through
//! `/proc/PID/mem`, which ignores page protection and works while threads run.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::arch::native::BREAKPOINT;
use crate::breakpoint::Actions;
use crate::error::{Error, Result};
use crate::ids::{Address, Tid};
use crate::overlay::overlay;
use crate::procfs;

/// As much code as a breakpoint replaces. Sites are aligned to its size, so no two overlap.
type Code = [u8; BREAKPOINT.len()];

#[derive(Clone, Default)]
pub(super) struct Site {
    original: Code,
    pub(super) client: Option<Actions>,
    pub(super) is_internal: bool,
}

pub(super) struct Space {
    memory: File,
    sites: BTreeMap<Address, Site>,
    /// The site that is out of memory while a thread steps over it.
    lifted: Option<Address>,
    /// Sites removed since all threads were last still, with their bytes. A fork that has not been
    /// collected yet may have copied them.
    retired: BTreeMap<Address, Code>,
}

impl Space {
    pub(super) fn open(tid: Tid) -> io::Result<Self> {
        let memory = File::options().read(true).write(true).open(procfs::path(tid, "mem"))?;
        Ok(Self { memory, sites: BTreeMap::new(), lifted: None, retired: BTreeMap::new() })
    }

    /// Reads up to the first unreadable page, and returns how many bytes that was.
    pub(super) fn read(&self, address: Address, into: &mut [u8]) -> usize {
        let length = self.memory.read_at(into, address.0).unwrap_or(0);
        for (&at, site) in self.sites.range(sites_touching(address, length)) {
            let (in_site, in_read) = shared_bytes(at, address, length);
            if into[in_read.clone()] == BREAKPOINT[in_site.clone()] {
                into[in_read].copy_from_slice(&site.original[in_site]);
            }
        }
        length
    }

    pub(super) fn write(&mut self, address: Address, bytes: &[u8]) -> Result<()> {
        address.0.checked_add(bytes.len() as u64).ok_or(Error::Memory(address))?;
        let mut patched = bytes.to_vec();
        for (&at, _) in self.sites.range(sites_touching(address, bytes.len())) {
            if self.lifted != Some(at) {
                overlay(&mut patched, address, at, &BREAKPOINT);
            }
        }
        let written = self.memory.write_at(&patched, address.0).unwrap_or(0);
        let reached = address + written as u64;
        for (&at, site) in self.sites.range_mut(sites_touching(address, written)) {
            overlay(&mut site.original, at, address, &bytes[..written]);
        }
        if written == bytes.len() { Ok(()) } else { Err(Error::Memory(reached)) }
    }

    pub(super) fn site(&self, address: Address) -> Option<&Site> {
        self.sites.get(&address)
    }

    pub(super) fn sites_in(&self, range: Range<Address>) -> impl Iterator<Item = &Site> {
        self.sites.range(range).map(|(_, site)| site)
    }

    /// The site at `address`, made if need be. The caller gives it a purpose.
    pub(super) fn insert(&mut self, address: Address) -> Result<&mut Site> {
        let code = self
            .code(address)
            .filter(|_| site_of(address) == address)
            .ok_or(Error::Memory(address))?;
        // A known site is set again if its code has been replaced, by a JIT or by `dlopen`.
        let intact = self.sites.contains_key(&address)
            && (code == BREAKPOINT || self.lifted == Some(address));
        if !intact && self.lifted != Some(address) {
            self.memory.write_all_at(&BREAKPOINT, address.0).or(Err(Error::Unwritable(address)))?;
        }
        let site = self.sites.entry(address).or_default();
        if !intact {
            site.original = code;
        }
        Ok(site)
    }

    /// Takes a purpose from a site, and removes the site if that was its last.
    pub(super) fn release(&mut self, address: Address, change: impl FnOnce(&mut Site)) {
        let Some(site) = self.sites.get_mut(&address) else { return };
        change(site);
        if site.client.is_none() && !site.is_internal {
            let original = site.original;
            self.sites.remove(&address);
            self.restore(address, original);
            self.retired.insert(address, original);
        }
    }

    pub(super) fn remove_all(&mut self) {
        for (address, site) in std::mem::take(&mut self.sites) {
            self.restore(address, site.original);
            self.retired.insert(address, site.original);
        }
    }

    /// Takes one site out of memory until [`Self::lower`].
    pub(super) fn lift(&mut self, address: Address) {
        if let Some(site) = self.sites.get(&address) {
            self.restore(address, site.original);
            self.lifted = Some(address);
        }
    }

    pub(super) fn lower(&mut self) {
        if let Some(address) = self.lifted.take().filter(|at| self.sites.contains_key(at)) {
            // This fails only if the page or the process is gone.
            let _ = self.memory.write_at(&BREAKPOINT, address.0);
        }
    }

    /// Clears a forked child's memory of the breakpoint instructions that it was born with.
    pub(super) fn clean_copy(&self, child: &Self) {
        let current = self.sites.iter().map(|(&address, site)| (address, site.original));
        for (address, original) in current.chain(self.retired.iter().map(|(&at, &code)| (at, code)))
        {
            child.restore(address, original);
        }
    }

    /// No fork is under way.
    pub(super) fn forget_retired(&mut self) {
        self.retired.clear();
    }

    pub(super) fn copy_sites(&mut self, parent: &Self) {
        for (&address, site) in &parent.sites {
            // The child lacks pages that were mapped since, or marked `MADV_DONTFORK`.
            if let Ok(copy) = self.insert(address) {
                (copy.client, copy.is_internal) = (site.client.clone(), site.is_internal);
            }
        }
    }

    /// Puts code back, unless the program has unmapped or rewritten it.
    fn restore(&self, address: Address, original: Code) {
        if self.code(address) == Some(BREAKPOINT) {
            let _ = self.memory.write_at(&original, address.0);
        }
    }

    fn code(&self, address: Address) -> Option<Code> {
        let mut code = Code::default();
        self.memory.read_exact_at(&mut code, address.0).ok().map(|()| code)
    }
}

/// Where the site would start that holds the byte at `address`.
fn site_of(address: Address) -> Address {
    Address(address.0 & !(size_of::<Code>() as u64 - 1))
}

fn sites_touching(address: Address, length: usize) -> Range<Address> {
    site_of(address)..address + length as u64
}

/// What a site has in common with `length` bytes at `address`, as offsets in each of the two.
fn shared_bytes(site: Address, address: Address, length: usize) -> (Range<usize>, Range<usize>) {
    let start = site.max(address).0;
    let end = (site + size_of::<Code>() as u64).min(address + length as u64).0;
    let from = |base: Address| (start - base.0) as usize..(end - base.0) as usize;
    (from(site), from(address))
}
