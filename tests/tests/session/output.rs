//! A call's output is there when the call returns.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use jitscope::{Input, Remote};
use jitscope_tests::{jitscope_path, rounds};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{self, OpenptFlags};

use crate::{behind_a_command, c, each_remote};

fn speaker() -> Input {
    let text = r#"#include <stdio.h>
        void say(int n) { printf("out %d", n); fprintf(stderr, "err %d", n); }
        void flood(long size) { while (size--) putchar('x'); }
        void quiet(void) {}
        void crash(void) { fputs("last words\n", stderr); *(volatile int *)8 = 1; }"#;
    c("speaker", text)
}

#[test]
fn each_call_has_its_own_output_and_a_crash_its_report() {
    let speaker = speaker();
    each_remote(|remote| {
        let (session, process) = remote.capture_output(2 << 20).connect_process().unwrap();
        let take = || {
            let output = process.take_output().unwrap();
            let [stdout, stderr] = [output.stdout, output.stderr].map(String::from_utf8);
            (stdout.unwrap(), stderr.unwrap(), output.dropped)
        };
        session.link(speaker.clone()).unwrap();
        for round in rounds(200) {
            session.call("say", &[round]).unwrap();
            assert_eq!(take(), (format!("out {round}"), format!("err {round}"), 0));
            session.call("quiet", &[]).unwrap();
            assert_eq!(take(), Default::default());
        }
        session.call("flood", &[(2 << 20) + 5]).unwrap();
        let (stdout, _, dropped) = take();
        assert_eq!((stdout.len(), dropped), (2 << 20, 5));

        session.call("crash", &[]).unwrap_err().termination().unwrap();
        let (_, report, _) = take();
        assert!(report.starts_with("last words\n") && report.contains("speaker.c:5"), "{report}");
    });
}

#[test]
fn output_has_reached_a_pipe_or_a_terminal() {
    let speaker = speaker();
    let pipe = || io::pipe().map(|(reader, writer)| (reader.into(), writer.into())).unwrap();
    let terminal = || {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let reader = pty::openpt(flags).unwrap();
        pty::unlockpt(&reader).unwrap();
        let writer = pty::ioctl_tiocgptpeer(&reader, flags).unwrap();
        (reader, writer)
    };
    each_remote(|remote| {
        // Both kinds at once, since the supervisor then holds one of each.
        let ends: [(OwnedFd, OwnedFd); 2] = [terminal(), pipe()];
        let [(stdout, to_stdout), (stderr, to_stderr)] = ends;
        let session = remote.stdout(to_stdout).stderr(to_stderr).connect().unwrap();
        session.link(speaker.clone()).unwrap();
        let mut readers = [("out", File::from(stdout)), ("err", File::from(stderr))];
        for round in rounds(200) {
            session.call("say", &[round]).unwrap();
            for (name, reader) in &mut readers {
                let now = Some(&Timespec::default());
                assert_eq!(poll(&mut [PollFd::new(reader, PollFlags::IN)], now), Ok(1), "{name}");
                let mut bytes = [0; 16];
                let length = reader.read(&mut bytes).unwrap();
                assert_eq!(&bytes[..length], format!("{name} {round}").as_bytes());
            }
        }
    });
}

#[test]
fn a_host_that_reads_only_after_the_call_is_not_stuck() {
    let (mut reader, writer) = io::pipe().unwrap();
    let session = behind_a_command().stdout(writer).connect().unwrap();
    session.link(speaker()).unwrap();
    session.call("flood", &[300_000]).unwrap();
    reader.read_exact(&mut vec![0; 300_000]).unwrap();
}

#[test]
fn output_is_captured_only_on_request_and_never_twice() {
    let spawn = || Remote::spawn(jitscope_path());
    assert_eq!(spawn().connect_process().unwrap().1.take_output(), None);
    let error = spawn().capture_output(1).stderr(io::pipe().unwrap().1).connect().unwrap_err();
    assert!(error.to_string().ends_with("both captured and sent to a descriptor"), "{error}");
}
