//! What the server tells its operator. A library does not print, so the lines go to a callback.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::time::SystemTime;

use jitscope_inspect::report::Repeats;

pub struct Log {
    pub sink: Box<dyn Fn(&str) + Send>,
    /// Whether to list the events of the traced programs.
    pub events: Cell<bool>,
    /// Whether to list every packet.
    pub packets: Cell<bool>,
    /// Whether those two lists have timestamps.
    pub timestamps: Cell<bool>,
    /// Whether to leave out all but the complaints.
    pub is_quiet: bool,
    /// The warnings so far, by whatever way they reached the user.
    pub repeats: RefCell<Repeats>,
}

impl Log {
    pub fn new(sink: Box<dyn Fn(&str) + Send>) -> Self {
        let off = || Cell::new(false);
        let repeats = RefCell::default();
        Self { sink, events: off(), packets: off(), timestamps: off(), is_quiet: false, repeats }
    }

    pub fn notice(&self, line: impl Display) {
        if !self.is_quiet {
            self.complain(line);
        }
    }

    pub fn complain(&self, line: impl Display) {
        (self.sink)(&line.to_string());
    }

    pub fn event(&self, line: impl Display) {
        tracing::debug!("{line}");
        if self.events.get() {
            self.detail(line);
        }
    }

    pub fn packet(&self, direction: &str, packet: &[u8]) {
        let start = packet[..packet.len().min(400)].escape_ascii();
        tracing::trace!("{direction} {start}");
        if self.packets.get() {
            self.detail(format_args!("{direction} {start}"));
        }
    }

    fn detail(&self, line: impl Display) {
        match SystemTime::UNIX_EPOCH.elapsed() {
            Ok(now) if self.timestamps.get() => {
                self.complain(format_args!("{:.6} {line}", now.as_secs_f64()));
            }
            _ => self.complain(line),
        }
    }
}
