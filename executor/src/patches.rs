//! Changes to what the dynamic loader has set up.
//!
//! Its words are mostly read-only by now. `/proc` writes through that without making anything
//! writable, unless the kernel was booted to forbid it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::ptr;

use object::{Pod, bytes_of};

use crate::native::Trust;

/// What was overwritten and where, which dropping this restores.
pub(crate) struct Patches {
    trust: Trust,
    memory: Option<File>,
    old: Vec<(u64, Box<[u8]>)>,
}

impl Patches {
    pub(crate) fn new(trust: Trust) -> Self {
        Self { trust, memory: None, old: Vec::new() }
    }

    pub(crate) fn write(&mut self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let memory = match &mut self.memory {
            Some(memory) => memory,
            closed => closed.insert(own_memory()?),
        };
        let mut old = vec![0; bytes.len()];
        memory.read_exact_at(&mut old, address)?;
        self.old.push((address, old.into()));
        write(self.trust, memory, address, bytes)
    }

    pub(crate) fn word(&mut self, address: u64, value: u64) -> io::Result<()> {
        self.write(address, &value.to_le_bytes())
    }

    /// Overwrites `record`, which lies in a loaded file.
    pub(crate) fn replace<T: Pod>(&mut self, record: &T, new: T) -> io::Result<()> {
        self.write(ptr::from_ref(record).expose_provenance() as u64, bytes_of(&new))
    }

    /// Ends a run of changes, so that the program does not come across the descriptor.
    pub(crate) fn done(mut self) -> Self {
        self.memory = None;
        self
    }

    pub(crate) fn keep_for_good(mut self) {
        self.old.clear();
    }
}

impl Drop for Patches {
    fn drop(&mut self) {
        if self.old.is_empty() {
            return;
        }
        let restored = own_memory().and_then(|memory| {
            let mut latest_first = self.old.iter().rev();
            latest_first.try_for_each(|(address, old)| write(self.trust, &memory, *address, old))
        });
        if let Err(error) = restored {
            tracing::error!(%error, "cannot give a library its own words back");
        }
    }
}

fn write(trust: Trust, memory: &File, address: u64, bytes: &[u8]) -> io::Result<()> {
    memory.write_all_at(bytes, address).or_else(|_| trust.overwrite(address, bytes))
}

fn own_memory() -> io::Result<File> {
    File::options().read(true).write(true).open("/proc/thread-self/mem")
}
