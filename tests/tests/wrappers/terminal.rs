//! The program has the terminal while it runs, and the debugger has it otherwise.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::Command;

use jitscope_tests::{Background, Run, Scratch, TIME_LIMIT, fixture, jitscope_path, tool};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

/// The user's side of a terminal.
struct Screen {
    master: File,
    path: PathBuf,
    /// Keeps the terminal up between the programs on it.
    _slave: std::os::fd::OwnedFd,
    unread: String,
}

impl Screen {
    fn new() -> Self {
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
    fn start(&self, scratch: &Scratch, arguments: &[&str]) -> Background {
        let mut shell = tool("sh");
        shell.args(["-c", r#"setsid --ctty --wait "$@" <>"$0" >&0 2>&0"#]).arg(&self.path);
        shell.arg(jitscope_path()).args(arguments).current_dir(scratch.root());
        shell.env("TERM", "dumb").env_remove("DEBUGINFOD_URLS").background()
    }

    fn resize(&self, ws_col: u16) {
        let size = Winsize { ws_col, ws_row: 500, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&self.master, size).unwrap();
    }

    /// Types `keys`, and waits for each of `answers` in turn.
    #[track_caller]
    fn send(&mut self, keys: &str, answers: &[&str]) {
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

fn with_repl() -> Scratch {
    let scratch = Scratch::new();
    scratch.build("gcc", &[fixture("wrappers/repl.c")], &["-g"], "repl");
    scratch
}

#[test]
fn under_gdb_the_keyboard_its_modes_and_its_signals_change_hands() {
    let (scratch, mut screen) = (with_repl(), Screen::new());
    let gdb = screen.start(&scratch, &["gdb", "-nx", "-q", "./repl"]);
    screen.send("", &["(gdb) "]);
    screen.send("run\n", &["ready, 100 wide"]);
    screen.send("a", &["key a"]);
    screen.resize(90);
    screen.send("", &["resized"]);
    screen.send("\x03", &["SIGINT", "(gdb) "]);
    screen.send("break key\n", &["Breakpoint 1", "(gdb) "]);
    // Ctrl-C at the prompt is gdb's, and reaches neither the program nor the server.
    screen.send("\x03", &["Quit", "(gdb) "]);
    screen.send("continue\n", &["Continuing."]);
    screen.send("b", &["Breakpoint 1, key (", "(gdb) "]);
    screen.send("delete 1\n", &["(gdb) "]);
    screen.send("continue\n", &["key b"]);
    // The program's modes are back, so a key needs no Enter.
    screen.send("c", &["key c"]);
    screen.send("q", &["exited normally", "(gdb) "]);
    screen.send("quit 3\n", &[]);
    gdb.finish().status(3);
}

#[test]
fn under_gdb_a_program_can_have_a_terminal_of_its_own() {
    let (scratch, mut screen) = (with_repl(), Screen::new());
    let mut gdb = Command::new(jitscope_path());
    gdb.args(["gdb", "-nx", "-batch", "-ex", "run", "--tty"])
        .arg(&screen.path)
        .arg(scratch.path("repl"));
    let gdb = gdb.background();
    screen.send("", &["ready, 100 wide"]);
    screen.send("a", &["key a"]);
    screen.send("\x03", &[]);
    assert!(gdb.finish().stdout.contains("received signal SIGINT"));
}

#[test]
fn under_lldb_the_program_reads_what_is_typed_and_ctrl_c_stops_it() {
    let (scratch, mut screen) = (with_repl(), Screen::new());
    let lldb = screen.start(&scratch, &["lldb", "--no-lldbinit", "--no-use-colors", "./repl"]);
    screen.send("", &["executable set", "(lldb) "]);
    screen.send("run\n", &["ready, "]);
    screen.send("a", &["key a"]);
    screen.send("\x03", &["stop reason = signal SIGSTOP", "(lldb) "]);
    screen.send("kill\n", &["exited"]);
    screen.send("quit 3\n", &[]);
    lldb.finish().status(3);
}
