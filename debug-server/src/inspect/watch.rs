//! Following a live process: the debug server's tracing and JIT monitor, with no debugger.

use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use jitscope_debug_target::linux::Linux;
use jitscope_debug_target::{Action, Event, Freeze, Lifecycle, Log, Motion, Pid, Reason, Target};
use jitscope_inspect::sources::Findings;
use jitscope_inspect::{Budget, Error, Format};
use jitscope_jit_proxy::gpu::EventKind;
use jitscope_jit_proxy::monitor::{Change, Monitor, Monitored};
use rustix::process::{Signal, getpid, kill_process};

use super::watch_output::{News, Output, Print};
use crate::run_control::held_threads;
use crate::server::Children;

/// How far the process may be ahead of what has been printed.
const MOST_WAITING: usize = 16_384;

/// Gives `print` each load and unload in process `pid`, starting with what is there, and writes
/// the images to `extract` if that is given.
///
/// It returns, leaving the process as it was, when that ends, when `print` breaks, or on SIGINT,
/// SIGTERM or SIGHUP. Those and SIGCHLD must be blocked in any other thread.
pub fn watch(pid: i32, format: Format, extract: Option<&Path>, print: Print) -> Result<(), Error> {
    let unreadable = |error: jitscope_debug_target::Error| Error::Unreadable(error.to_string());
    let children = Children::new().map_err(|error| unreadable(error.into()))?;
    let (sender, receiver) = mpsc::sync_channel(MOST_WAITING);
    let (output, is_interrupted) = (Output::new(format, extract, print), &AtomicBool::new(false));
    // Nobody waits for a library's thousands of images after Ctrl-C.
    let is_wanted = |news: &News| {
        !(is_interrupted.load(Ordering::Relaxed)
            && matches!(news, News::Loaded(it) if it.is_in_file()))
    };
    let is_heard = &AtomicBool::new(true);
    thread::scope(|scope| {
        let printer = scope.spawn(move || {
            let outcome = output.print_all(receiver.into_iter().filter(is_wanted));
            is_heard.store(false, Ordering::SeqCst);
            // This wakes the watcher, and is harmless if that has ended.
            let _ = kill_process(getpid(), Signal::CHILD);
            outcome
        });
        let monitor = Monitor::new(true, None);
        let followed =
            Watcher { pid: Pid(pid), monitor, printer: sender, is_heard, is_ready: false }
                .run(&children);
        is_interrupted.store(matches!(followed, Ok(true)), Ordering::Relaxed);
        let printed = printer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        followed.map_err(unreadable).and(printed)
    })
}

/// Takes each change while the thread that made it is stopped, and so its image is still there.
struct Watcher<'a> {
    pid: Pid,
    monitor: Monitor,
    printer: SyncSender<News>,
    /// False once the printer has stopped.
    is_heard: &'a AtomicBool,
    is_ready: bool,
}

impl Watcher<'_> {
    /// Says whether a signal has ended it.
    fn run(mut self, children: &Children) -> jitscope_debug_target::Result<bool> {
        let mut target = Linux::new(&children.waits, &Rc::new(Log::new(Box::new(|_| {}))));
        target.attach(self.pid)?;
        let outcome = self.follow(&mut target, children);
        children.close(&mut target);
        outcome
    }

    fn tell(&self, news: News) {
        let _ = self.printer.send(news);
    }

    fn follow(
        &mut self,
        target: &mut Linux,
        children: &Children,
    ) -> jitscope_debug_target::Result<bool> {
        loop {
            while let Some(event) = target.next_event(Freeze::None) {
                self.observe(target, event)?;
            }
            target.drive(Freeze::None);
            if !self.is_ready
                && let Some(Err(error)) = target.started(self.pid)
            {
                return Err(error);
            } else if target.retained().is_empty() || !self.is_heard.load(Ordering::SeqCst) {
                return Ok(false);
            } else if children.wait()? {
                return Ok(true);
            }
        }
    }

    fn observe(&mut self, target: &mut Linux, event: Event) -> jitscope_debug_target::Result<()> {
        let pid = self.pid;
        self.monitor.observe(target, event);
        match event {
            Event::Stop => drop(target.take_stop()),
            Event::Started(_) => self.tell(News::Executed),
            // Children end too, as they are let go.
            Event::Ended(ended) if ended == pid && self.is_ready => self.tell(News::Ended(pid)),
            _ => {}
        }
        for news in self.monitor.process(pid).map(changes).unwrap_or_default() {
            self.tell(news);
        }
        if event == Event::Started(pid) && !std::mem::replace(&mut self.is_ready, true) {
            self.tell(News::Ready(pid));
            let mut held = held_threads(target);
            held.retain(|stop| stop.reason != Reason::Paused);
            target.resume(&mut |thread| {
                // A signal that was on its way when the process was attached to is still its own.
                let signal = held.iter().find_map(|stop| match stop.reason {
                    Reason::Signal(signal) if stop.thread == thread => Some(signal),
                    _ => None,
                });
                Some(Action::Run(Motion::Continue, signal))
            })?;
        }
        Ok(())
    }
}

fn changes(process: &mut Monitored) -> Vec<News> {
    let mut news = Vec::new();
    for (engine, change) in process.engines.changes.drain(..) {
        match change {
            Change::Removed(address) | Change::Unlisted(address) => {
                news.push(News::Unregistered(address))
            }
            Change::Repeated(..) => {}
            Change::Added(address, entry) => {
                let (mut findings, budget) = (Findings::default(), &mut Budget::default());
                engine.collect_entry(&*process.program, address, entry, budget, &mut findings);
                news.push(News::Registered(address, findings));
            }
        }
    }
    let accelerator = process.accelerator();
    news.extend(accelerator.take_events().1.into_iter().filter_map(|event| match event.kind {
        EventKind::Loaded(label) => accelerator.object(label.id).map(News::Loaded),
        _ => Some(News::OfRuntime(event)),
    }));
    news
}
