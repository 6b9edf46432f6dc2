//! The standard streams of a supervised executor.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread::JoinHandle;

use jitscope_rpc_schema::control::{Channel, Open, Output};
use jitscope_transport::Socket;
use jitscope_transport::relay::Relay;
use rustix::pty::{self, OpenptFlags};
use rustix::stdio;
use rustix::termios::{self, OptionalActions, Winsize};

use super::positions::Counter;

/// Both ends of each stream, until the fork after which each process keeps its own.
pub(super) struct Streams {
    stdin: Ends,
    stdout: Ends,
    stderr: Option<Ends>,
    /// For asking how much of the output has been relayed.
    positions: Ends,
}

struct Ends {
    program: OwnedFd,
    supervisor: OwnedFd,
}

impl Streams {
    pub(super) fn new(open: &Open) -> io::Result<Self> {
        let (program, supervisor) = io::pipe()?;
        let (asking, answering) = UnixStream::pair()?;
        Ok(Self {
            positions: Ends { program: asking.into(), supervisor: answering.into() },
            stdin: Ends { program: program.into(), supervisor: supervisor.into() },
            stdout: output(open.stdout)?,
            stderr: open.stderr.map(output).transpose()?,
        })
    }

    /// In the executor: makes them descriptors 0 to 2, and returns the socket to the supervisor.
    pub(super) fn install(self) -> io::Result<OwnedFd> {
        stdio::dup2_stdin(&self.stdin.program)?;
        stdio::dup2_stdout(&self.stdout.program)?;
        stdio::dup2_stderr(&self.stderr.as_ref().unwrap_or(&self.stdout).program)?;
        Ok(self.positions.program)
    }

    /// In the supervisor: passes them on, and returns the threads that carry output.
    pub(super) fn relay(self, relay: &Arc<Relay>) -> io::Result<Vec<JoinHandle<()>>> {
        relay.receive(Channel::Stdin, self.stdin.supervisor.into())?;
        let outputs =
            [Some(self.stdout), self.stderr].map(|ends| Some(File::from(ends?.supervisor)));
        let outputs = Counter::start(Socket::new(self.positions.supervisor), outputs)?;
        let outputs = [Channel::Stdout, Channel::Stderr].into_iter().zip(outputs);
        outputs.filter_map(|(channel, output)| Some(relay.send(channel, output?))).collect()
    }
}

fn output(kind: Output) -> io::Result<Ends> {
    // A container may have no terminals to give.
    if let Output::Terminal { rows, columns } = kind
        && let Ok(ends) = terminal(rows, columns)
    {
        return Ok(ends);
    }
    let (supervisor, program) = io::pipe()?;
    Ok(Ends { program: program.into(), supervisor: supervisor.into() })
}

fn terminal(rows: u16, columns: u16) -> io::Result<Ends> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let supervisor = pty::openpt(flags)?;
    pty::unlockpt(&supervisor)?;
    let program = pty::ioctl_tiocgptpeer(&supervisor, flags)?;
    // The controller's terminal translates line ends, so this one must not.
    let mut settings = termios::tcgetattr(&program)?;
    settings.make_raw();
    termios::tcsetattr(&program, OptionalActions::Now, &settings)?;
    let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    termios::tcsetwinsize(&program, size)?;
    Ok(Ends { program, supervisor })
}
