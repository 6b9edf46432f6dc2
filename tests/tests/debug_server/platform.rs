//! lldb's platform mode.

use std::collections::BTreeSet;
use std::fs;
use std::thread;

use jitscope_tests::{Run, Scratch, TIME_LIMIT, assert_in_order, fixture, jitscope, lldb, rounds};

use crate::support::{Client, Server, hex, program, text};

/// The TCP ports that a process listens on.
fn listening_ports(pid: u32) -> BTreeSet<u16> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    let owned: Vec<_> = descriptors.filter_map(|it| fs::read_link(it.ok()?.path()).ok()).collect();
    let tables =
        ["tcp", "tcp6"].map(|it| fs::read_to_string(format!("/proc/net/{it}")).unwrap_or_default());
    let port = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let is_ours = owned.contains(&format!("socket:[{}]", fields[9]).into());
        (fields[3] == "0A" && is_ours)
            .then(|| u16::from_str_radix(fields[1].rsplit(':').next()?, 16).ok())?
    };
    tables.iter().flat_map(|table| table.lines().filter_map(port)).collect()
}

#[test]
fn two_clients_upload_and_debug_at_once_through_one_port() {
    let scratch = Scratch::new();
    let server = Server::start(&["--platform"], &[]);
    // Each client, stopped in its program, waits at its own FIFO until the test lets it go.
    let clients = ["left", "right"].map(|name| {
        let (remote, gate) =
            (scratch.path(&format!("{name}-remote")), scratch.path(&format!("{name}-gate")));
        fs::create_dir(&remote).unwrap();
        fs::create_dir(scratch.path(name)).unwrap();
        jitscope_tests::tool("mkfifo").arg(&gate).run().success();
        let (source, define) =
            ([fixture("debug_server/whereabouts.c")], format!("-DNAME=\"{name}\""));
        let local = scratch.build("gcc", &source, &["-g", &define], &format!("{name}/program"));
        let timeout = TIME_LIMIT.as_secs();
        let commands = [
            &format!("settings set plugin.process.gdb-remote.packet-timeout {timeout}"),
            "platform select remote-linux",
            &format!("platform connect connect://127.0.0.1:{}", server.port),
            &format!("platform settings --working-dir {}", text(&remote)),
            &format!("target create {}", text(&local)),
            "breakpoint set --name located",
            "run",
            "target variable directory",
            &format!("platform shell --timeout {timeout} -- ls; cat {}", text(&gate)),
            "continue",
        ];
        (name, remote, gate, lldb(&commands).env("HOME", scratch.path(name)).background())
    });
    let gates = clients.each_ref().map(|(_, _, gate, _)| {
        let gate = gate.clone();
        thread::spawn(move || fs::File::options().write(true).open(gate).unwrap())
    });
    let clients = clients.map(|(name, remote, _, mut lldb)| {
        assert!(lldb.await_stdout("directory = ").contains(text(&remote)));
        (name, remote, lldb)
    });
    let gates = gates.map(|opening| opening.join().unwrap());
    let pid = server.process.id();
    assert_eq!(listening_ports(pid), [server.port].into());
    assert_eq!(
        fs::read_link(format!("/proc/{pid}/cwd")).unwrap(),
        std::env::current_dir().unwrap()
    );
    drop(gates);
    for (name, remote, lldb) in clients {
        let said = format!("{name} ran in {}", text(&remote));
        assert_in_order(
            &lldb.finish().success().stdout,
            &["\nprogram\n", &said, "exited with status = 0"],
        );
    }
}

#[test]
fn lists_processes_and_attaches_over_a_unix_socket() {
    let scratch = Scratch::new();
    let events =
        scratch.build("gcc", &[fixture("debug_server/events.c")], &["-g"], "listed-events");
    let mut running = std::process::Command::new(&events).arg("echo").background();
    running.await_stdout("marker at");
    let socket = scratch.path("socket");
    let address = format!("unix://{}", text(&socket));
    let mut server = jitscope().args(["debug-server", "--platform", &address]).background();
    server.await_stderr("Listening on");
    let commands = [
        "platform select remote-linux",
        &format!("platform connect unix-connect://{}", text(&socket)),
        &format!("platform process list --pid {}", running.id()),
        &format!("platform get-file {} {}", text(&events), text(&scratch.path("fetched"))),
        &format!("process attach --pid {}", running.id()),
        "bt",
        "expression (int)getpid()",
        "detach",
    ];
    let output = lldb(&commands).env("HOME", scratch.root()).run().success();
    assert_in_order(
        &output.stdout,
        &["listed-events", "`main(", &format!("= {}", running.id()), "detached"],
    );
    assert_eq!(fs::read(scratch.path("fetched")).unwrap(), fs::read(events).unwrap());
    running.send("still here\n");
    assert!(running.finish().success().stdout.ends_with("echo still here\n"));
}

/// A child forked for one client inherits the file that another is still uploading.
#[test]
fn an_upload_starts_while_other_clients_fork() {
    let scratch = Scratch::new();
    let server = Server::start(&["--platform"], &[]);
    let upload = program(&scratch, "sum");
    let (mut uploader, mut other) = (Client::debugger(server.port), Client::debugger(server.port));
    for _ in rounds(20) {
        assert_eq!(uploader.ask(&format!("vFile:open:{},1,0", hex(text(&upload)))), "F3");
        other.send(&format!("vRun;{}", hex("/bin/true")));
        assert_eq!(uploader.ask("vFile:close:3"), "F0");
        assert!(uploader.ask(&format!("vRun;{}", hex(text(&upload)))).starts_with("T05"));
        assert!(other.receive().unwrap().starts_with("T05"));
        assert!(uploader.ask("vCont;c").starts_with("W0f"));
        assert!(other.ask("vCont;c").starts_with("W00"));
    }
}

#[test]
fn clients_have_files_and_directories_of_their_own() {
    let server = Server::start(&["--platform"], &[]);
    let [mut first, mut second] = [(); 2].map(|()| Client::connect(server.port));
    assert_eq!(first.ask(&format!("QSetWorkingDir:{}", hex("/dev"))), "OK");
    assert_eq!(first.ask(&format!("QSetWorkingDir:{}", hex("missing"))), "E01");
    assert_eq!(first.ask(&format!("vFile:open:{},0,0", hex("zero"))), "F3");
    assert_eq!(second.ask(&format!("vFile:open:{},0,0", hex("zero"))), "F-1,2");
    assert_eq!(second.ask("vFile:pread:3,1,0"), "F-1,9");
    let shell =
        |command: &str, seconds: u32| format!("qPlatform_shell:{},{seconds:x}", hex(command));
    assert_eq!(first.ask(&shell("pwd; exit 3", 100)), "F,00000003,00000000,/dev\n");
    assert_eq!(first.ask(&shell("sleep 1000", 1)), "F,00000089,00000009,");
}

#[test]
fn a_process_filter_is_a_regular_expression() {
    let scratch = Scratch::new();
    let name = format!("cat-{}", std::process::id());
    // Copied by a child, since one that another test forks meanwhile would keep the file busy.
    jitscope_tests::tool("cp").arg("/bin/cat").arg(scratch.path(&name)).run().success();
    let mut cat = std::process::Command::new(scratch.path(&name)).background();
    cat.send("started\n");
    cat.await_stdout("started");
    let server = Server::start(&["--platform"], &[]);
    let mut client = Client::connect(server.port);
    let mut finds = |pattern: &str| {
        let reply = client.ask(&format!("qfProcessInfo:name_match:regex;name:{};", hex(pattern)));
        reply.starts_with(&format!("pid:{};", cat.id()))
    };
    assert!(finds(&format!("^(dog|c[[:alpha:]]t)-{}$", std::process::id())));
    assert!(!finds(&format!("^{}", &name[1..])));
}
