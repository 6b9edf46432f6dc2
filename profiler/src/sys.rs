//! `perf_event_open`, and the ring buffers into which its events write.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use jitscope_debug_target::{Address, Tid};
use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::{self as perf, perf_event_attr, perf_event_mmap_page};

pub(crate) fn cpu_count() -> i32 {
    // SAFETY: the call takes only a number.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) as i32 }
}

/// An event in user code, whose every record says which thread made it and when.
pub(crate) fn attributes(kind: u32, config: u32) -> perf_event_attr {
    let mut attributes = perf_event_attr {
        size: size_of::<perf_event_attr>() as u32,
        type_: kind,
        config: config.into(),
        sample_type: (perf::PERF_SAMPLE_TID | perf::PERF_SAMPLE_TIME).into(),
        clockid: libc::CLOCK_MONOTONIC,
        ..Default::default()
    };
    attributes.set_use_clockid(1);
    attributes.set_sample_id_all(1);
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    attributes
}

/// One that fires, and wakes the reader, whenever the instruction at `address` runs.
pub(crate) fn breakpoint(address: Address) -> perf_event_attr {
    let mut attributes = attributes(perf::PERF_TYPE_BREAKPOINT, 0);
    attributes.bp_type = perf::HW_BREAKPOINT_X;
    attributes.bp_addr = address.0;
    attributes.bp_len = size_of::<libc::c_long>() as u64;
    attributes.sample_period = 1;
    attributes.wakeup_events = 1;
    attributes.set_inherit(1);
    attributes.set_inherit_thread(1);
    attributes
}

fn open(mut attributes: perf_event_attr, thread: Tid, cpu: i32) -> io::Result<OwnedFd> {
    let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: `attributes` gives its own size, and the new descriptor has no other owner.
    unsafe {
        match perf_event_open_sys::perf_event_open(&raw mut attributes, thread.0, cpu, -1, flags) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor)),
        }
    }
}

/// The records of all events on one CPU.
pub(crate) struct Ring {
    cpu: i32,
    /// It counts nothing in this process, and so outlives every thread that is sampled.
    owner: OwnedFd,
    /// A page for the kernel's and our places, then the records.
    memory: MmapRaw,
    size: usize,
}

impl Ring {
    /// `None` if so much memory cannot be locked. `size` is a power of two.
    pub(crate) fn new(cpu: i32, size: usize) -> io::Result<Option<Self>> {
        let mut attributes = attributes(perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_DUMMY);
        attributes.set_watermark(1);
        attributes.wakeup_watermark = size as u32 / 4;
        let owner = open(attributes, Tid(0), cpu)?;
        let memory = MmapOptions::new().len(rustix::param::page_size() + size).map_raw(&owner);
        Ok(memory.ok().map(|memory| Self { cpu, owner, memory, size }))
    }

    /// Has an event of `thread` write here, until the descriptor is closed.
    pub(crate) fn add(&self, attributes: perf_event_attr, thread: Tid) -> io::Result<OwnedFd> {
        let event = open(attributes, thread, self.cpu)?;
        // SAFETY: the call takes only descriptors.
        match unsafe { perf_event_open_sys::ioctls::SET_OUTPUT(event.as_raw_fd(), self.owner.as_raw_fd()) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(event),
        }
    }

    /// Shows `read` the records that are new.
    pub(crate) fn drain(&mut self, read: impl FnOnce(&[u8])) {
        let page = self.memory.as_mut_ptr().cast::<perf_event_mmap_page>();
        // SAFETY: the mapping starts with this page, whose two places both sides access atomically.
        let (head, tail) = unsafe {
            (AtomicU64::from_ptr(&raw mut (*page).data_head), AtomicU64::from_ptr(&raw mut (*page).data_tail))
        };
        let (start, end) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        let (offset, length) = (start as usize % self.size, (end.wrapping_sub(start) as usize).min(self.size));
        let before_end = length.min(self.size - offset);
        // SAFETY: both runs are in the mapping, and the kernel leaves them alone until the tail moves.
        let (first, second) = unsafe {
            let records = self.memory.as_ptr().add(self.memory.len() - self.size);
            (
                std::slice::from_raw_parts(records.add(offset), before_end),
                std::slice::from_raw_parts(records, length - before_end),
            )
        };
        if second.is_empty() { read(first) } else { read(&[first, second].concat()) }
        tail.store(end, Ordering::Release);
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.owner.as_fd()
    }
}
