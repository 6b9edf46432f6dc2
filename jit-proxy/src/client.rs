//! The debugger that the proxy works for.

use std::cell::Cell;
use std::rc::Rc;

use jitscope_debug_target::{Address, Client, Log, Pid, Signal};
use jitscope_engines::{Taken, is_routine};
use jitscope_inspect::sources::jit;

use crate::loaded_files::LoadedFiles;
use crate::script::{BreakpointFilter, DebuggerState, Script};

/// What is done about JIT engines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JitMode {
    Off,
    /// The client sees the engines' own entries, and is also shown those that it would miss.
    Replay,
    /// It is shown a few merged entries in their place, and only when it has to be.
    Merge,
}

pub struct ClientConfig {
    pub client: Client,
    pub mode: JitMode,
    pub script: Option<Rc<Script>>,
    /// How lldb reaches the server's port. `None` if there is no listener.
    pub connect_url: Option<String>,
    pub log: Rc<Log>,
    /// Whether it has loaded a plug-in that reads entries in place of its own reader.
    pub has_reader: Cell<bool>,
}

impl ClientConfig {
    /// What its breakpoints could match, if that is known.
    pub(crate) fn filter(&self) -> Option<Rc<BreakpointFilter>> {
        self.script.as_ref()?.filter()
    }

    /// Whether the user has a breakpoint on a rendezvous, beside the debugger's own.
    pub(crate) fn user_stops_at(&self, rendezvous: Address) -> bool {
        self.filter().is_some_and(|filter| filter.stops_at(jit::RENDEZVOUS))
            || self.script.as_ref().is_some_and(|it| it.has_breakpoint(rendezvous..rendezvous + 1))
    }

    /// Whether it is a gdb that is known to have no such plug-in.
    pub(crate) fn lacks_reader(&self) -> bool {
        self.state().began_without_reader && !self.has_reader.get()
    }

    /// Whether a thread is to take a signal unseen, because that is part of an engine's normal work.
    pub(crate) fn passes(&self, pid: Pid, taken: &Taken, files: &LoadedFiles) -> bool {
        self.script.as_ref().is_some_and(|script| {
            is_routine(pid, taken, files.all()) && script.leaves_to_us(Signal(taken.signal))
        })
    }

    pub(crate) fn state(&self) -> DebuggerState {
        self.script.as_ref().map(|script| script.state()).unwrap_or_default()
    }

    /// Many like warnings are not all shown.
    pub(crate) fn warn(&self, text: &str) {
        let Some(text) = self.log.repeats.borrow_mut().filter(text) else { return };
        self.say(&format!("warning: {text}"));
    }

    /// Tells the user if the script can, and otherwise the server's operator.
    pub(crate) fn say(&self, line: &str) {
        match &self.script {
            Some(script) if script.filter().is_some() => script.say(line),
            // lldb discards its server's output, and holds up its script while it attaches.
            Some(script) => {
                script.leave_line(line);
                self.log.complain(line);
            }
            None => self.log.complain(line),
        }
    }
}
