//! Sharing a debugger's terminal with its program, as gdb does when it traces the program itself.
//!
//! Whoever has the keyboard is the terminal's foreground group, and has its own terminal modes.

use jitscope_debug_target::Pid;
use rustix::process::{self, Pid as Group};
use rustix::stdio::stdin;
use rustix::termios::{self, OptionalActions, Termios};

/// One side's hold on the terminal.
struct Hold {
    group: Group,
    modes: Termios,
}

impl Hold {
    fn current() -> Option<Self> {
        let modes = termios::tcgetattr(stdin()).ok()?;
        Some(Self { group: termios::tcgetpgrp(stdin()).ok()?, modes })
    }

    /// If the terminal has hung up or the group has ended, there is nothing to give.
    fn restore(&self) {
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &self.modes);
        let _ = termios::tcsetpgrp(stdin(), self.group);
    }
}

/// The keyboard of the debugger that is the server's parent.
#[derive(Default)]
pub(crate) struct Keyboard {
    /// Who is to have it, whether or not it could be lent.
    wanted_by: Option<Pid>,
    /// While the program has it.
    debugger: Option<(Pid, Hold)>,
    /// While the debugger has it.
    program: Option<(Pid, Hold)>,
}

impl Keyboard {
    /// Gives it to `program`, or for `None` back to the debugger.
    pub(crate) fn give_to(&mut self, program: Option<Pid>) {
        if std::mem::replace(&mut self.wanted_by, program) == program {
            return;
        }
        if let Some((borrower, debugger)) = self.debugger.take() {
            self.program = Hold::current().map(|hold| (borrower, hold));
            debugger.restore();
        }
        self.debugger = program.and_then(|program| Some((program, self.lend(program)?)));
    }

    /// Only a debugger in the foreground can lend it, and only to a program on the same terminal.
    fn lend(&mut self, program: Pid) -> Option<Hold> {
        let (debugger, pid) = (Hold::current()?, Group::from_raw(program.0));
        if process::getpgid(process::getppid()) != Ok(debugger.group)
            || process::getsid(pid) != process::getsid(None)
        {
            return None;
        }
        match self.program.take().filter(|&(last, _)| last == program) {
            Some((_, hold)) => hold.restore(),
            None => termios::tcsetpgrp(stdin(), process::getpgid(pid).ok()?).ok()?,
        }
        Some(debugger)
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        self.give_to(None);
    }
}
