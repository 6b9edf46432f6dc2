//! A terminal for a debugger to run on.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::{Background, Run, Scratch, TIME_LIMIT, jitscope_path, tool};

/// The user's side of a terminal.
pub struct Screen {
    master: File,
    pub path: PathBuf,
    /// Keeps the terminal up between the programs on it.
    _slave: std::os::fd::OwnedFd,
    unread: String,
}

impl Screen {
    #[expect(clippy::new_without_default, reason = "it opens a terminal")]
    pub fn new() -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags).unwrap();
        unlockpt(&master).unwrap();
        let path = ptsname(&master, Vec::new()).unwrap().into_string().unwrap().into();
        let _slave = rustix::pty::ioctl_tiocgptpeer(&master, flags).unwrap();
        let screen = Self { master: master.into(), path, _slave, unread: String::new() };
        screen.resize(100);
        screen
    }

    /// Starts `jitscope ARGUMENTS` as a shell on this terminal would.
    pub fn start(&self, scratch: &Scratch, arguments: &[&str]) -> Background {
        let mut shell = tool("sh");
        shell.args(["-c", r#"setsid --ctty --wait "$@" <>"$0" >&0 2>&0"#]).arg(&self.path);
        shell.arg(jitscope_path()).args(arguments).current_dir(scratch.root());
        shell.env("TERM", "dumb").env_remove("DEBUGINFOD_URLS").background()
    }

    pub fn resize(&self, ws_col: u16) {
        let size = Winsize { ws_col, ws_row: 500, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&self.master, size).unwrap();
    }

    /// Types `keys`, and waits for each of `answers` in turn.
    #[track_caller]
    pub fn send(&mut self, keys: &str, answers: &[&str]) {
        self.master.write_all(keys.as_bytes()).unwrap();
        for answer in answers {
            while !self.unread.contains(answer) {
                let limit = Timespec::try_from(TIME_LIMIT).unwrap();
                let ready =
                    poll(&mut [PollFd::new(&self.master.as_fd(), PollFlags::IN)], Some(&limit));
                assert_eq!(ready, Ok(1), "expected {answer:?} in:\n{}", self.unread);
                let mut block = [0; 4096];
                let length = self.master.read(&mut block).unwrap();
                self.unread += &String::from_utf8_lossy(&block[..length]);
            }
            self.unread = self.unread.split_once(answer).unwrap().1.into();
        }
    }
}
