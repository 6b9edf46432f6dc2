//! `monitor` commands. Those that gdbserver has keep its wording, which scripts match.

use std::path::Path;

use jitscope_debug_target::Target;

use super::Session;
use crate::protocol::{Link, Reply};

const HELP: &str = "\
The following monitor commands are supported:
  set debug 0|1
    List the events of the programs on the server's standard error
  set remote-debug 0|1
    List every packet there
  set debug-format all|none
    Give those lists timestamps, or not
  set libthread-db-search-path [FOLDER:...]
    With no libthread_db there, turn thread-local variables off
  exit
    Quit GDBserver, which is this jitscope debug-server
";

/// gdb's buffer for a packet of output is small until it has seen a large packet.
const PIECE: usize = 1024;

impl Session {
    pub(super) fn monitor(&mut self, command: &str, link: &mut Link) -> Reply {
        let output = self.run_monitor_command(command.trim());
        let unknown = "Unknown monitor command. Try `monitor help`.\n";
        for piece in output.as_deref().unwrap_or(unknown).as_bytes().chunks(PIECE) {
            self.send(link, &Reply::new('O').hex(piece));
        }
        if output.is_some() { Reply::ok() } else { Reply::error() }
    }

    fn run_monitor_command(&mut self, command: &str) -> Option<String> {
        let log = &self.log;
        let words: Vec<_> = command.split_whitespace().collect();
        let (switch, value, subject) = match words[..] {
            ["help"] => {
                return Some(format!("{HELP}{}", self.target.monitor("help").unwrap_or_default()));
            }
            ["exit"] => {
                self.dismissed = true;
                return Some(String::new());
            }
            ["set", "libthread-db-search-path", ..] => {
                let folders = command.split_once("-path")?.1.trim();
                self.finds_thread_storage = folders.split(':').any(could_hold_thread_db);
                return Some(format!("libthread-db-search-path set to `{folders}'\n"));
            }
            ["set", "debug", value] => (&log.events, value, "Debug output"),
            ["set", "remote-debug", value] => (&log.packets, value, "Protocol debug output"),
            ["set", "debug-format", value] => {
                (&log.timestamps, value, "All extra debug format options")
            }
            _ => return self.target.monitor(command),
        };
        switch.set(match value {
            "1" | "on" | "all" | "timestamp" => true,
            "0" | "off" | "none" => false,
            _ => return None,
        });
        Some(format!("{subject} {}.\n", if switch.get() { "enabled" } else { "disabled" }))
    }
}

/// The library is never loaded, but hiding it is how gdbserver's users keep it out of glibc's data.
fn could_hold_thread_db(folder: &str) -> bool {
    ["", "$sdir", "$pdir"].contains(&folder) || Path::new(folder).join("libthread_db.so.1").exists()
}
