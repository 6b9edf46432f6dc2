//! The thread that traces a command, to set its engines' switches and to hold its processes at their exits.

use std::collections::HashMap;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

use jitscope_debug_target::observe::{Family, Observer};
use jitscope_debug_target::sys::signals::set_blocked;
use jitscope_debug_target::{Exit, Pid, Signal, Tid};
use jitscope_engines::Launches;
use jitscope_inspect::process::procfs;
use rustix::process::{self, WaitOptions};

/// They wait until the command has stopped. A tracer that stopped first could not deliver its signal.
pub(crate) const JOB_STOPS: [i32; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// How far apart a signal to a whole process group may reach this process and the command.
const SAME_SIGNAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// With its status, if it was our child.
    Ended(Option<Exit>),
    Interrupted,
}

pub(crate) enum Message {
    Records,
    /// A process is held at its exit until this is dropped, so that its last samples get their names.
    Exiting(Sender<()>),
    Notice(String),
    End(Ending),
}

/// When the command last took each signal.
#[derive(Clone, Default)]
pub struct Deliveries(Arc<Mutex<HashMap<i32, Instant>>>);

impl Deliveries {
    /// Whether the command has had the signal too that this process has just been sent. It waits to see.
    pub fn includes(&self, signal: i32) -> bool {
        thread::sleep(SAME_SIGNAL);
        let last = self.0.lock().ok().and_then(|mut times| times.remove(&signal));
        last.is_some_and(|time| time.elapsed() < 2 * SAME_SIGNAL)
    }
}

/// Returns once `child` may execute its command.
pub(crate) fn trace(child: Pid, messages: Sender<Message>) -> io::Result<Deliveries> {
    let (deliveries, (seized, until_seized)) = (Deliveries::default(), mpsc::channel::<()>());
    let relay = Relay { messages: messages.clone(), deliveries: deliveries.clone() };
    thread::Builder::new().name("jitscope-tracer".into()).spawn(move || {
        let family = Family::seize(child, Launches::from_environment(), relay);
        if let Err(error) = &family {
            let warning = format!(
                "warning: no engine's switch can be set: cannot trace the command: {error}"
            );
            let _ = messages.send(Message::Notice(warning));
        }
        drop(seized);
        let exit = family.ok().and_then(Family::follow).or_else(|| wait_untraced(child));
        let _ = messages.send(Message::End(Ending::Ended(exit)));
    })?;
    let _ = until_seized.recv();
    Ok(deliveries)
}

fn wait_untraced(child: Pid) -> Option<Exit> {
    set_blocked(&JOB_STOPS, false);
    let wait = || process::waitpid(process::Pid::from_raw(child.0), WaitOptions::empty());
    let (_, status) = rustix::io::retry_on_intr(wait).ok()??;
    Some(Exit::from_status(status.as_raw()))
}

struct Relay {
    messages: Sender<Message>,
    deliveries: Deliveries,
}

impl Observer for Relay {
    const WANTS_EXITS: bool = true;

    fn signalled(&mut self, _: Tid, signal: Signal) -> bool {
        if let Ok(mut times) = self.deliveries.0.lock() {
            times.insert(signal.0, Instant::now());
        }
        false
    }

    fn exiting(&mut self, tid: Tid, _: Exit) {
        let is_leader = procfs::Status::read(tid).is_ok_and(|it| it.process() == Some(Pid(tid.0)));
        let (hold, until_released) = mpsc::channel();
        if is_leader && self.messages.send(Message::Exiting(hold)).is_ok() {
            let _ = until_released.recv();
        }
    }

    fn suspended(&mut self) {
        set_blocked(&JOB_STOPS, false);
        set_blocked(&JOB_STOPS, true);
    }

    fn notice(&mut self, line: String) {
        let _ = self.messages.send(Message::Notice(line));
    }
}
