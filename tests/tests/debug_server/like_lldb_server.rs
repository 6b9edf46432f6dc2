//! Corners in which the server does what lldb-server does.

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, gdb, jitscope, lldb, tool};

use crate::cpu::CPU;
use crate::support::{Client, Server, hex, program, text};

#[test]
fn waits_for_the_next_process_of_a_name() {
    let scratch = Scratch::new();
    // No other test runs a program of this name.
    let name = format!("awaited-{}", std::process::id());
    fs::rename(program(&scratch, "corners"), scratch.path(&name)).unwrap();
    let start = || Command::new(scratch.path(&name)).arg("threads").background();
    let mut earlier = start();
    earlier.await_stdout("ready");

    let mut server = Server::start(&["--multi"], &[]);
    let mut client = Client::debugger(server.port);
    let stop = client.ask(&format!("vAttachOrWait;{}", hex(&name)));
    assert!(stop.contains(&format!("thread:p{:x}.", earlier.id())), "{stop}");
    assert_eq!(client.ask("D"), "OK");
    // A client that gives up leaves the server free for the next.
    client.send(&format!("vAttachWait;{}", hex("no such program")));
    drop(client);
    server.process.await_stderr("Remote debugging ended");

    let mut server = Server::start(&["--platform"], &[]);
    let connect = format!("platform connect connect://127.0.0.1:{}", server.port);
    let attach = format!("process attach --waitfor --name {name}");
    let lldb = lldb(&["platform select remote-linux", &connect, &attach, "detach"])
        .env("HOME", scratch.root())
        .background();
    server.process.await_stderr(&format!("Waiting for {name}"));
    let later = start();
    assert_in_order(&lldb.finish().success().stdout, &[&format!("Process {} stopped", later.id())]);
}

#[test]
fn saves_a_core_that_both_debuggers_and_inspect_read() {
    let scratch = Scratch::new();
    let corners = program(&scratch, "corners");
    for through_platform in [false, true] {
        let core = scratch.path(&format!("core-{through_platform}"));
        let save = format!("process save-core {}", text(&core));
        let session = ["breakpoint set --name marker", "continue", &save, "kill"];
        if through_platform {
            let server = Server::start(&["--platform"], &[]);
            let connect = format!("platform connect connect://127.0.0.1:{}", server.port);
            let remote = scratch.path("remote");
            fs::create_dir(&remote).unwrap();
            let (folder, create) = (
                format!("platform settings --working-dir {}", text(&remote)),
                format!("target create {}", text(&corners)),
            );
            let launch = "process launch --stop-at-entry -- threads";
            let setup = ["platform select remote-linux", &connect, &folder, &create, launch];
            lldb(&[&setup[..], &session].concat()).env("HOME", scratch.root()).run().success();
        } else {
            Server::start(&["--once"], &[&corners, &"threads"]).lldb(&session).success();
            assert_eq!(fs::metadata(&core).unwrap().mode() & 0o777, 0o600);
        }
        let [control, usual] = CPU.float_control;
        let commands = ["backtrace", "print *on_heap", "info threads", "x/i $pc", control];
        let shown = gdb(&commands).args([&corners, &core]).run().success().text();
        assert_in_order(
            &shown,
            &["#0  marker ()", " in main (", "= 1234", "\n  4 ", "<marker", usual],
        );
        let open = format!("target create {} --core {}", text(&corners), text(&core));
        let shown = lldb(&[&open, "bt", "print *on_heap"]).run().success().stdout;
        assert_in_order(&shown, &["marker", "main", "1234"]);
        jitscope().arg("inspect").arg(&core).run().success();
    }
}

#[test]
fn a_fifo_as_a_stream_holds_up_only_its_own_program() {
    let scratch = Scratch::new();
    let (input, output) = (scratch.path("input"), scratch.path("output"));
    tool("mkfifo").args([&input, &output]).run().success();
    let mut server = Server::start(&["--platform"], &[]);
    let mut client = Client::debugger(server.port);
    assert_eq!(client.ask(&format!("QSetSTDIN:{}", hex(text(&input)))), "OK");
    assert_eq!(client.ask(&format!("QSetSTDOUT:{}", hex(text(&output)))), "OK");
    client.send(&format!("vRun;{};{}", hex(text(&program(&scratch, "corners"))), hex("threads")));
    server.process.await_stderr("created; pid");
    assert_eq!(Client::debugger(server.port).ask("qfThreadInfo"), "l");

    fs::File::options().write(true).open(&input).unwrap().write_all(b"through\n").unwrap();
    let printed = Command::new("cat").arg(&output).background();
    assert!(client.receive().unwrap().starts_with("T05"));
    assert!(client.ask("vCont;c").starts_with("W00"));
    assert_eq!(printed.finish().success().stdout, "ready\nthrough\n");
}
