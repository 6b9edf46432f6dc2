//! Watching a process with no client at all.

use std::rc::Rc;

use super::children::Children;
use crate::backend::{Execution, Live, Observer, Result};
use crate::event::{Action, Motion};
use crate::ids::{Pid, Threads};
use crate::log::Log;

/// Attaches to a process and lets it run under `observer`, passing on every signal. Detaches when
/// `is_done` says so or this process is asked to end, and returns then or when that one has ended.
pub(crate) fn observe<O: Observer>(
    pid: Pid,
    observer: &mut O,
    is_done: impl Fn(&O) -> bool,
) -> Result<()> {
    let children = Children::new()?;
    let mut live = Live::new(&children.waits, &Rc::new(Log::new(Box::new(|_| {}))));
    live.attach(pid)?;
    children.await_start(&mut live, pid)?;
    live.tracer().change_observer();
    live.resume(&[(Threads::default(), Action::Run(Motion::Continue, None))]);
    let outcome = loop {
        live.tracer().advance(observer);
        if live.is_empty() || is_done(observer) {
            break Ok(());
        }
        match children.wait() {
            Ok(false) => {}
            ended => break ended.map(drop),
        }
    };
    children.close(&mut live);
    Ok(outcome?)
}
