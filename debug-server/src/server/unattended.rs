//! Watching a process with no client at all.

use std::rc::Rc;

use super::event_loop::Children;
use crate::ids::{Pid, Threads};
use crate::log::Log;
use crate::target::{Action, Motion, Observer, Result, Target};

/// Attaches to a process and lets it run under `observer`, passing on every signal. Detaches when
/// `is_done` says so or this process is asked to end, and returns then or when that one has ended.
pub(crate) fn observe<O: Observer>(
    pid: Pid,
    observer: &mut O,
    is_done: impl Fn(&O) -> bool,
) -> Result<()> {
    let children = Children::new()?;
    let mut target = Target::new(Rc::clone(&children.waits), Rc::new(Log::new(Box::new(|_| {}))));
    target.attach(pid)?;
    children.await_start(&mut target, pid)?;
    target.change_observer();
    target.resume(&[(Threads::default(), Action::Run(Motion::Continue, None))]);
    let outcome = loop {
        target.advance(observer);
        if target.is_empty() || is_done(observer) {
            break Ok(());
        }
        match children.wait() {
            Ok(false) => {}
            ended => break ended.map(drop),
        }
    };
    children.close(&mut target);
    Ok(outcome?)
}
