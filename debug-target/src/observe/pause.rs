//! The stacks of a running process, which is paused only while they are copied.

use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{io, thread as threads};

use jitscope_debug_object::ranges::RangeMap;
use jitscope_inspect::Memory;
use jitscope_inspect::process::Process;
use jitscope_inspect::stacks::{Code, StackCopy, Stacks, Thread};

use super::thread;
use crate::arch;
use crate::error::{Error, Result};
use crate::ids::{Address, Pid, Tid};
use crate::procfs::{self, Status};
use crate::sys::ptrace::{self, Restart};

/// How long the threads that have stopped wait for the others.
const TOGETHER: Duration = Duration::from_millis(10);
/// A thread that waits for a disk or for a vfork child does not stop.
const PATIENCE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_micros(50);
/// Of all stacks together. What lies further out is read afterwards.
const MOST_COPIED: u64 = 32 << 20;

pub fn stacks_of(pid: Pid) -> Result<Stacks> {
    let refused = |why: String| Error::Observe { pid, why };
    let process = Process::open_or_explain(pid)?;
    let status = Status::read(pid.leader())?;
    if let Some(owner) = status.process().filter(|&owner| owner != pid) {
        return Err(refused(format!("it is a thread of process {owner}")));
    } else if let Some(tracer @ 1..) = status.number("TracerPid", 0) {
        return Err(refused(format!("it is already traced by process {tracer}")));
    }
    // Code may come just before the pause, or go just after it.
    let mut code = Code::of(&process, &Rc::default());
    code.look(&process);
    // A thread that never stops is let go only by the end of the one that traces it.
    let pause = threads::scope(|scope| scope.spawn(|| pause(pid, &process)).join());
    let (threads, mut warnings) = pause.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    if threads.is_empty() {
        return Err(refused("it has ended".into()));
    }
    code.follow_mappings(&process);
    code.look(&process);

    let name = thread::name(pid.leader()).unwrap_or_default();
    let mut stacks = Stacks::new(pid, name, &process, &code, &threads);
    if !process.has_memory() {
        warnings.push("the process ended, or executed another program, while it was being read".into());
    }
    stacks.is_partial |= !warnings.is_empty();
    stacks.warnings.append(&mut warnings);
    Ok(stacks)
}

struct Seized {
    thread: Thread,
    asleep_at: Option<(Address, u64)>,
}

/// Returns the threads, and a warning for each that could not be read.
fn pause(pid: Pid, process: &Process) -> Result<(Vec<Thread>, Vec<String>)> {
    let mut waiting = seize(pid)?;
    let mut areas = RangeMap::new();
    for mapping in procfs::mappings(process.live_thread()).unwrap_or_default() {
        areas.insert(mapping.start..mapping.end, mapping.end);
    }
    let most = MOST_COPIED / waiting.len().max(1) as u64;

    let (start, mut threads, mut stopped) = (Instant::now(), Vec::new(), Vec::new());
    waiting.iter().for_each(|it| _ = ptrace::interrupt(it.thread.id));
    while !waiting.is_empty() && start.elapsed() < PATIENCE {
        threads::sleep(POLL);
        // Only a stopped thread answers.
        stopped.extend(waiting.extract_if(.., |it| ptrace::signal_info(it.thread.id).is_ok()));
        if waiting.is_empty() || start.elapsed() > TOGETHER {
            stopped.iter_mut().for_each(|it| copy_stack(&mut it.thread, process, &areas, most));
            threads.extend(stopped.drain(..).map(release));
            waiting.retain(|it| is_live(it.thread.id));
        }
    }
    tracing::info!(pause = ?start.elapsed());

    threads.extend(waiting.into_iter().map(|it| it.thread));
    threads.sort_by_key(|thread| (thread.id != pid.leader(), thread.id));
    let unread = threads.iter().filter(|thread| thread.registers.is_none());
    let warnings = unread.map(|it| format!("thread {} would not stop, or is not a 64-bit one", it.id));
    let warnings = warnings.collect();
    Ok((threads, warnings))
}

fn is_live(tid: Tid) -> bool {
    Status::read(tid).is_ok_and(|status| !status.is_zombie())
}

/// They go on running.
fn seize(pid: Pid) -> Result<Vec<Seized>> {
    let mut seized = Vec::new();
    for id in procfs::threads(pid) {
        let thread = Thread { id, name: thread::name(id), registers: None, stack: None };
        seized.push(Seized { thread, asleep_at: thread::asleep_at(id) });
    }
    // From here on, a signal stops its thread.
    let mut failure: Option<io::Error> = None;
    seized.retain(|it| match ptrace::seize(it.thread.id, 0) {
        Ok(()) => true,
        Err(error) => {
            failure = failure.take().or(is_live(it.thread.id).then_some(error));
            false
        }
    });
    failure.map_or(Ok(seized), |error| Err(Error::Observe { pid, why: error.to_string() }))
}

fn copy_stack(thread: &mut Thread, memory: &dyn Memory, areas: &RangeMap<Address>, most: u64) {
    thread.registers = thread::registers(thread.id).ok();
    thread.stack = thread.registers.and_then(|registers| {
        let sp = registers.sp()?;
        // A main thread's stack may have grown since the areas were listed.
        let (_, &end) = areas.overlapping(&(sp..sp + most)).last()?;
        let start = sp - arch::host().red_zone;
        let mut bytes = vec![0; (end.0 - start.0).min(most) as usize];
        memory.read(start, &mut bytes).ok().map(|()| StackCopy { start, bytes })
    });
}

fn release(Seized { thread, asleep_at }: Seized) -> Thread {
    let info = ptrace::signal_info(thread.id).ok();
    let signal = info.filter(|info| info.code() >> 8 != libc::PTRACE_EVENT_STOP).map(|it| it.signal());
    // Both fail only if the thread has been killed.
    let _ = thread::undo_interruption(thread.id, asleep_at);
    let _ = ptrace::restart(thread.id, Restart::Detach, signal);
    thread
}
