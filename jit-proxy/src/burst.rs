//! Waiting for an engine that may be registering one function after another.

use jitscope_gdb_shim::spin::spin;
use rustix::event::{PollFd, Timespec, poll};
use rustix::io::{self, retry_on_intr};

/// `poll`, which in a burst stays awake for a moment first.
pub fn poll_in_burst(
    waited: &mut [PollFd<'_>],
    timeout: Option<&Timespec>,
    is_burst: bool,
) -> io::Result<usize> {
    let at_once = || poll(waited, Some(&Timespec::default())).ok().filter(|&count| count > 0);
    match is_burst.then(|| spin(at_once)).flatten() {
        Some(count) => Ok(count),
        None => retry_on_intr(|| poll(waited, timeout)),
    }
}
