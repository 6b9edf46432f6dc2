//! Clients that talk nonsense or vanish, and servers that are killed.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Command;

use jitscope_tests::{Background, Run, Scratch, TIME_LIMIT};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open};

use crate::cpu::CPU;
use crate::support::{Client, Server, hex, program};

/// A program that calls `marker` for each line of input, and the address of that function.
fn echo(scratch: &Scratch) -> (Background, String) {
    let mut running = Command::new(program(scratch, "events")).arg("echo").background();
    let marker = running.await_stdout("marker at");
    (running, marker)
}

fn assert_unharmed(mut running: Background) {
    running.send("still here\n");
    assert!(running.finish().success().stdout.ends_with("echo still here\n"));
}

#[test]
fn malformed_packets_get_errors_and_the_session_goes_on() {
    let scratch = Scratch::new();
    let server = Server::start(&["--once"], &[&program(&scratch, "sum")]);
    let mut client = Client::debugger(server.port);
    let before = client.ask("g");
    for packet in [
        "m",
        "m0,10",
        "mffffffffffffffff,ffffffffffffffff",
        "Mffffffffffffffff,2:0000",
        "G00",
        "pffff",
        "P10=00",
        "Hgp1.1",
        "Z0,0,1",
        "Z2,1000,ffffffffffffffff",
        "Z2,ffffffffff600000,8",
        "vCont;x",
        "vKill;1",
        "D;1",
        "vAttach;0",
        "vRun;00",
        "qCRC:0,ffffffffffffffff",
        "qSearch:memory:0;ffffffffffffffff;a",
        "qGetTLSAddr:0,0,1",
        "qXfer:siginfo:write::ffffffffffffffff:a",
        "qXfer:features:read:../../etc/passwd:0,100",
        "QRestoreRegisterState:7",
        "_m1000",
        "_Mffffffffffffffff,rw",
    ] {
        assert_eq!(client.ask(packet), "E01", "{packet}");
    }
    assert_eq!(client.ask("qXfer:auxv:read::ffffffffffffffff,ffffffffffffffff"), "l");
    assert_eq!(client.ask("qNobodyKnows"), "");
    client.send_bytes(b"noise\xff$g#00");
    assert_eq!(client.receive().unwrap(), "E01");
    assert_eq!(client.ask("g"), before);
    assert!(client.ask("vCont;c").starts_with("W0f"));
}

#[test]
fn an_oversized_packet_closes_only_its_own_connection() {
    let server = Server::start(&["--multi"], &[]);
    let (_idle, mut client) = (Client::connect(server.port), Client::debugger(server.port));
    client.send_bytes(&[b"$", &[b'a'; 1 << 20][..]].concat());
    assert_eq!(client.receive(), None);
    assert_eq!(Client::debugger(server.port).ask("?"), "W00");
}

#[test]
fn a_client_that_does_not_read_holds_up_no_other() {
    let server = Server::start(&["--platform"], &[]);
    let mut deaf = Client::connect(server.port);
    assert_eq!(deaf.ask(&format!("vFile:open:{},0,0", hex("/dev/zero"))), "F3");
    (0..500).for_each(|_| deaf.send("vFile:pread:3,20000,0"));
    assert_eq!(Client::debugger(server.port).ask("?"), "W00");
    assert!(deaf.receive().unwrap().starts_with("F20000;"));
}

#[test]
fn an_attached_program_keeps_nothing_of_a_client_that_vanishes() {
    let scratch = Scratch::new();
    for is_running in [false, true] {
        let (running, marker) = echo(&scratch);
        let server = Server::start(&["--once", "--attach"], &[&running.id().to_string()]);
        let mut client = Client::debugger(server.port);
        assert_eq!(client.ask(&format!("Z0,{marker},1")), "OK");
        assert_eq!(client.ask(&format!("Z1,{marker},1")), "OK");
        if is_running {
            client.send("vCont;c");
        }
        drop(client);
        server.process.finish().success();
        assert_unharmed(running);
    }
}

#[test]
fn breakpoints_go_with_their_client_though_the_server_stays() {
    let scratch = Scratch::new();
    let (running, marker) = echo(&scratch);
    let server = Server::start(&["--attach"], &[&running.id().to_string()]);
    let first_byte = || {
        let (memory, mut byte) = (File::open(format!("/proc/{}/mem", running.id())).unwrap(), [0]);
        memory.read_exact_at(&mut byte, u64::from_str_radix(&marker, 16).unwrap()).unwrap();
        hex(byte)
    };
    let original = first_byte();
    let mut client = Client::debugger(server.port);
    assert_eq!(client.ask(&format!("Z0,{marker},1")), "OK");
    assert_eq!(
        (first_byte(), client.ask(&format!("m{marker},1"))),
        (CPU.trap.into(), original.clone())
    );
    drop(client);

    let mut next = Client::debugger(server.port);
    assert_eq!(first_byte(), original);
    assert_eq!(next.ask(&format!("Z0,{marker},1")), "OK");
    server.process.signal(Signal::TERM);
    server.process.finish().success();
    assert_unharmed(running);
}

#[test]
fn a_launched_program_is_never_orphaned() {
    for signal in [None, Some(Signal::TERM), Some(Signal::KILL)] {
        let server = Server::start(&["--once"], &[&"sleep", &"1000"]);
        let mut client = Client::debugger(server.port);
        let pid = i32::from_str_radix(client.ask("qC").rsplit('.').next().unwrap(), 16).unwrap();
        let program = pidfd_open(Pid::from_raw(pid).unwrap(), PidfdFlags::empty()).unwrap();
        client.send("vCont;c");
        match signal {
            Some(signal) => server.process.signal(signal),
            None => drop(client),
        }
        let limit = Timespec::try_from(TIME_LIMIT).unwrap();
        assert_eq!(poll(&mut [PollFd::new(&program, PollFlags::IN)], Some(&limit)), Ok(1));
    }
}

#[test]
fn interrupts_a_program_that_ignores_sigint_and_detaches_from_it() {
    let scratch = Scratch::new();
    let (mut running, _) = echo(&scratch);
    let server = Server::start(&["--attach"], &[&running.id().to_string()]);
    let mut client = Client::debugger(server.port);
    client.send("vCont;c");
    running.send("running\n");
    running.await_stdout("echo running");
    client.send_bytes(&[3]);
    assert!(client.receive().unwrap().starts_with("T02"));
    assert_eq!(client.ask("D"), "OK");
    let status = fs::read_to_string(format!("/proc/{}/status", running.id())).unwrap();
    assert!(status.contains("TracerPid:\t0\n"), "{status}");
    assert_unharmed(running);
}

#[test]
fn a_program_that_is_killed_while_stopped_is_reported_at_the_next_resume() {
    let scratch = Scratch::new();
    let (running, _) = echo(&scratch);
    let server = Server::start(&["--attach"], &[&running.id().to_string()]);
    let mut client = Client::debugger(server.port);
    running.signal(Signal::KILL);
    assert!(client.ask("vCont;c").starts_with("X09"));
}

/// Detaching from one process drops its reports, and must not make the client skip another's.
#[test]
fn a_detach_loses_no_stop_of_another_process() {
    let scratch = Scratch::new();
    let programs = [echo(&scratch).0, echo(&Scratch::new()).0];
    let [first, second] = programs.each_ref().map(|program| format!("{:x}", program.id()));
    let server = Server::start(&["--multi"], &[]);
    let mut client = Client::debugger(server.port);
    for packet in ["QNonStop:1", &format!("vAttach;{first}"), &format!("vAttach;{second}")] {
        assert_eq!(client.ask(packet), "OK");
    }
    assert_eq!(client.ask(&format!("vCont;t:p{first}.-1")), "OK");
    assert!(client.receive().unwrap().starts_with(&format!("Stop:T00thread:p{first}.")));
    assert_eq!(client.ask(&format!("vCont;t:p{second}.-1")), "OK");
    assert_eq!(client.ask(&format!("D;{first}")), "OK");
    // It comes as a notification if the thread has yet to stop.
    let stop =
        Some(client.ask("vStopped")).filter(|reply| reply != "OK").or_else(|| client.receive());
    assert!(stop.unwrap().contains(&format!("T00thread:p{second}.")));
}

#[test]
fn job_control_works_on_a_program_that_has_no_client() {
    let scratch = Scratch::new();
    let (running, _) = echo(&scratch);
    let mut server = Server::start(&["--debug", "--attach"], &[&running.id().to_string()]);
    let mut client = Client::debugger(server.port);
    assert_eq!([client.ask("QNonStop:1"), client.ask("vCont;c")], ["OK", "OK"]);
    drop(client);
    server.process.await_stderr("Remote debugging ended");
    running.signal(Signal::STOP);
    server.process.await_stderr("JobStop");
    // The server sleeps only when it has done all that it will, and the program is still stopped.
    let state = |pid: u32| fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    while !state(server.process.id()).contains("State:\tS") {
        std::thread::yield_now();
    }
    assert!(state(running.id()).contains("State:\tt"));
    running.signal(Signal::CONT);
    assert_unharmed(running);
}
