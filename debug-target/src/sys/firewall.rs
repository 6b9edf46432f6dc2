//! Keeping everyone from the ports that a library opens.
//!
//! NVIDIA's debugger library listens on every interface, and tries for ever if it is refused a
//! socket. It must also share its program's network namespace. So seccomp holds each `listen` while
//! another thread gives the socket a filter that drops every packet.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::{io, mem, thread};

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter, sock_fprog};
use rustix::net::AddressFamily;

use super::checked;

/// `SECCOMP_IOCTL_NOTIF_RECV` and `SECCOMP_IOCTL_NOTIF_SEND`.
const RECEIVE: u32 = 0xc050_2100;
const SEND: u32 = 0xc018_2101;

fn instruction(code: u32, k: u32, skipped_if_false: u8) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: skipped_if_false, k }
}

fn program(instructions: &mut [sock_filter]) -> sock_fprog {
    sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() }
}

/// Holds for this thread, and for the threads and processes that it starts. It needs Linux 5.5.
pub(crate) fn drop_incoming_connections() -> io::Result<()> {
    let mut instructions = [
        instruction(BPF_LD | BPF_W | BPF_ABS, mem::offset_of!(libc::seccomp_data, nr) as u32, 0),
        instruction(BPF_JMP | BPF_JEQ | BPF_K, libc::SYS_listen as u32, 1),
        instruction(BPF_RET | BPF_K, libc::SECCOMP_RET_USER_NOTIF, 0),
        instruction(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let (filter, flags) = (program(&mut instructions), libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: the program outlives the call, which returns a descriptor that nothing else owns.
    let calls = unsafe {
        let number =
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &filter);
        OwnedFd::from_raw_fd(checked(number)? as i32)
    };
    // If this thread ends, each `listen` fails.
    thread::Builder::new().spawn(move || while answer(calls.as_fd()).is_ok() {})?;
    Ok(())
}

fn answer(calls: BorrowedFd) -> io::Result<()> {
    // SAFETY: the structure is plain numbers, and the kernel wants it zeroed.
    let mut call: libc::seccomp_notif = unsafe { mem::zeroed() };
    // SAFETY: the request fills in that structure.
    match checked(unsafe { libc::ioctl(calls.as_raw_fd(), RECEIVE as _, &mut call) }) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EINTR | libc::ENOENT)) => {
            return Ok(());
        }
        outcome => outcome?,
    };
    // Another process's descriptors are out of reach.
    let is_ours = Path::new(&format!("/proc/self/task/{}", call.pid)).exists();
    let number = call.data.args[0] as i32;
    // SAFETY: the thread that owns the descriptor is held in its call.
    let socket = (is_ours && number >= 0).then(|| unsafe { BorrowedFd::borrow_raw(number) });
    let (error, flags) = match socket.map(drop_packets) {
        Some(Ok(())) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        _ => (-libc::EPERM, 0),
    };
    let response = libc::seccomp_notif_resp { id: call.id, val: 0, error, flags };
    // SAFETY: the request reads that structure.
    match checked(unsafe { libc::ioctl(calls.as_raw_fd(), SEND as _, &response) }) {
        // A signal has interrupted the call.
        Err(error) if error.raw_os_error() == Some(libc::ENOENT) => Ok(()),
        outcome => outcome.map(drop),
    }
}

fn drop_packets(socket: BorrowedFd) -> io::Result<()> {
    if rustix::net::sockopt::socket_domain(socket)? == AddressFamily::UNIX {
        return Ok(());
    }
    let mut keep_nothing = [instruction(BPF_RET | BPF_K, 0, 0)];
    let (filter, size) = (program(&mut keep_nothing), size_of::<sock_fprog>() as libc::socklen_t);
    let (level, option) = (libc::SOL_SOCKET, libc::SO_ATTACH_FILTER);
    // SAFETY: the option takes such a program, which outlives the call.
    checked(unsafe {
        libc::setsockopt(socket.as_raw_fd(), level, option, (&raw const filter).cast(), size)
    })?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_a_port_that_is_opened_behind_it_cannot_be_reached() {
        let listen = || TcpListener::bind("127.0.0.1:0").unwrap();
        let behind = thread::spawn(move || drop_incoming_connections().map(|()| listen()));
        let (behind, outside) = (behind.join().unwrap().unwrap(), listen());
        let connect = |listener: &TcpListener, seconds| {
            TcpStream::connect_timeout(
                &listener.local_addr().unwrap(),
                Duration::from_secs(seconds),
            )
        };
        assert!(connect(&outside, 60).is_ok());
        assert_eq!(connect(&behind, 1).unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
