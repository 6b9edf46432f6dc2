//! The kernel's events, and the records that wait to be unwound.
//!
//! The kernel's buffers hold only some milliseconds of stacks. So a thread that does nothing else
//! empties them, while another may be reading a large library.

use std::collections::HashMap;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jitscope_debug_object::Machine;
use jitscope_debug_target::{Address, Pid, ThreadId, Tid};
use jitscope_inspect::process::procfs;
use jitscope_inspect::stacks::Registers;
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify;

use crate::error::Error;
use crate::record::{self, Event, Record, Time};
use crate::sys::{self, Ring};

/// For the buffers of all CPUs.
const BUFFER_BYTES: usize = 64 << 20;
const LARGEST_BUFFER: usize = 8 << 20;
/// Every user may lock this much for each CPU.
const USUAL_BUFFER: usize = 512 << 10;
const SMALLEST_BUFFER: usize = 64 << 10;
/// The kernel takes no more.
const LONGEST_STACK: usize = (64 << 10) - 8;
/// Beyond this, samples are lost.
const MOST_WAITING_BYTES: usize = 256 << 20;

/// The events that end when this is dropped.
pub(crate) type Events = Vec<OwnedFd>;

pub(crate) struct Sampler {
    queue: Arc<Mutex<Queue>>,
    sampling: perf_event_attr,
}

struct Queue {
    rings: Vec<Ring>,
    inotify: Option<OwnedFd>,
    /// The process that writes each watched file.
    writers: HashMap<i32, Pid>,
    records: Vec<Record>,
    bytes: usize,
}

fn lock(queue: &Mutex<Queue>) -> MutexGuard<'_, Queue> {
    queue.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Sampler {
    /// Calls `wake` on another thread when records should be [taken](Self::take) soon, until that
    /// returns false.
    pub(crate) fn new(period: Duration, wake: impl Fn() -> bool + Send + 'static) -> Result<Self, Error> {
        let (rings, size) = rings()?;
        let mut sampling = sys::attributes(perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_CPU_CLOCK);
        sampling.sample_period = period.as_nanos() as u64;
        sampling.sample_type |= u64::from(perf::PERF_SAMPLE_REGS_USER | perf::PERF_SAMPLE_STACK_USER);
        sampling.sample_regs_user = Registers::sampled(Machine::HOST).map_err(io::Error::other)?;
        sampling.sample_stack_user = LONGEST_STACK.min(size / 16) as u32;
        for set in [perf_event_attr::set_inherit, perf_event_attr::set_mmap, perf_event_attr::set_comm, perf_event_attr::set_task] {
            set(&mut sampling, 1);
        }
        sampling.set_exclude_kernel(0);
        let mut trial = sampling;
        trial.set_disabled(1);
        sampling.set_exclude_kernel(rings.iter().any(|it| it.add(trial, Tid(0)).is_err()).into());

        let inotify = inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK).ok();
        let sources = rings.iter().map(AsFd::as_fd).chain(inotify.as_ref().map(AsFd::as_fd));
        let sources = sources.map(|it| it.try_clone_to_owned()).collect::<io::Result<Vec<_>>>()?;
        let (writers, records, bytes) = Default::default();
        let queue = Arc::new(Mutex::new(Queue { rings, inotify, writers, records, bytes }));
        let shared = Arc::downgrade(&queue);
        std::thread::Builder::new().name("jitscope-reader".into()).spawn(move || {
            let mut sources = Vec::from_iter(sources.iter().map(|it| PollFd::new(it, PollFlags::IN)));
            while matches!(poll(&mut sources, None), Ok(_) | Err(rustix::io::Errno::INTR))
                && shared.upgrade().map(|queue| lock(&queue).fill()).is_some()
                && wake()
            {}
        })?;
        Ok(Self { queue, sampling })
    }

    /// Whether time in the kernel counts too, for the user code that led there.
    pub(crate) fn includes_kernel(&self) -> bool {
        self.sampling.exclude_kernel() == 0
    }

    /// Samples a process's threads, and all that they start.
    pub(crate) fn sample(&self, pid: Pid, from_exec: bool) -> io::Result<Events> {
        let mut sampling = self.sampling;
        sampling.set_disabled(from_exec.into());
        sampling.set_enable_on_exec(from_exec.into());
        self.add(sampling, pid)
    }

    /// Notes each call of a function, with a debug register. The process does not stop.
    pub(crate) fn watch_calls(&self, pid: Pid, function: Address) -> io::Result<Events> {
        self.add(sys::breakpoint(function), pid)
    }

    /// Notes each write to a file, until the file has gone.
    pub(crate) fn watch_writes(&self, pid: Pid, path: &Path) -> io::Result<()> {
        let queue = &mut *lock(&self.queue);
        let inotify = queue.inotify.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let watch = inotify::add_watch(inotify, path, inotify::WatchFlags::MODIFY)?;
        // A forked child has its parent's files among its own.
        queue.writers.entry(watch).or_insert(pid);
        Ok(())
    }

    fn add(&self, attributes: perf_event_attr, pid: Pid) -> io::Result<Events> {
        let mut events = Vec::new();
        for thread in procfs::threads(pid) {
            let queue = lock(&self.queue);
            match queue.rings.iter().map(|ring| ring.add(attributes, thread)).collect::<io::Result<Events>>() {
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                added => events.extend(added?),
            }
        }
        Ok(events)
    }

    /// Every record so far. Those of different CPUs are not in order.
    pub(crate) fn take(&self) -> Vec<Record> {
        let mut queue = lock(&self.queue);
        queue.fill();
        queue.bytes = 0;
        std::mem::take(&mut queue.records)
    }
}

/// A buffer for each CPU, as large as may be locked, and its size.
fn rings() -> Result<(Vec<Ring>, usize), Error> {
    let cpus = sys::cpu_count().max(1);
    let mut size = (BUFFER_BYTES / cpus as usize).next_power_of_two().clamp(USUAL_BUFFER, LARGEST_BUFFER);
    while size >= SMALLEST_BUFFER {
        let rings = (0..cpus).map(|cpu| Ring::new(cpu, size));
        match rings.collect::<io::Result<Option<_>>>().map_err(Error::explain)? {
            Some(rings) => return Ok((rings, size)),
            None => size /= 2,
        }
    }
    Err(Error::Locked)
}

impl Queue {
    fn fill(&mut self) {
        let Self { rings, inotify, writers, records, bytes } = self;
        if let Some(inotify) = inotify.as_ref().filter(|_| !writers.is_empty()) {
            let (time, buffer) = (Time::now(), &mut [MaybeUninit::uninit(); 1024]);
            let mut writes = inotify::Reader::new(inotify, buffer);
            while let Ok(write) = writes.next() {
                let thread = writers.get(&write.wd()).copied().map(ThreadId::leader_of);
                records.extend(thread.map(|thread| Record { time, thread, event: Event::CodeChanged }));
            }
        }
        let mut keep = |mut record: Record| {
            if let Event::Sampled(Some(sample)) = &record.event {
                *bytes += size_of_val(&**sample) + sample.stack.bytes.len();
                if *bytes > MOST_WAITING_BYTES {
                    record.event = Event::Lost(1);
                }
            }
            records.push(record);
        };
        rings.iter_mut().for_each(|ring| ring.drain(|new| record::parse_all(new).for_each(&mut keep)));
    }
}
