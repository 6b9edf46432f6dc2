//! The command's own output. `println!` and its kin panic on a full disk, so they are not used.

use std::fmt::Display;
use std::io::{self, Write};
use std::ops::ControlFlow;

/// A line on standard error. If that fails there is nobody left to tell.
pub(crate) fn tell(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// A result on standard output. Breaks if the reader has seen enough, as `head` does.
pub(crate) fn print(text: impl AsRef<[u8]>) -> io::Result<ControlFlow<()>> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(ControlFlow::Continue(())),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
        Err(error) => Err(io::Error::other(format!("cannot write to standard output: {error}"))),
    }
}
