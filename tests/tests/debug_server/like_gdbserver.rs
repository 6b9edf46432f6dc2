//! Corners in which the server does what gdbserver does. Packets that only a newer gdb sends are
//! sent by hand, as gdb 18 sends them.

use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, gdb};

use crate::support::{Client, Server, hex, in_gdb, program, text};

const GDB_18: &str = "qSupported:multiprocess+;swbreak+;QThreadOptions+;single-inf-arg+";

fn newer_gdb(server: &Server) -> Client {
    let mut client = Client::connect(server.port);
    assert_in_order(&client.ask(GDB_18), &["QThreadOptions=3", "single-inf-arg+"]);
    assert_eq!(client.ask("QStartNoAckMode"), "OK");
    client
}

fn field(reply: &str, name: &str) -> String {
    let rest = reply.split_once(name).unwrap_or_else(|| panic!("no {name} in {reply}")).1;
    rest.split(';').take(1).collect()
}

/// It fetches the description all the same, and refuses more registers than it knows by heart.
#[cfg(target_arch = "x86_64")]
#[test]
fn a_gdb_built_without_xml_gets_the_registers_that_it_expects() {
    let scratch = Scratch::new();
    let server = Server::start(&["--once"], &[&program(&scratch, "corners")]);
    let mut client = newer_gdb(&server);
    assert!(client.ask("qXfer:features:read:target.xml:0,1000").contains("<target"));
    assert_eq!(client.ask("g").len(), 2 * 560);
}

#[test]
fn a_thread_with_options_reports_its_clone_and_its_exit() {
    let scratch = Scratch::new();
    let server = Server::start(&["--once"], &[&program(&scratch, "events"), &"leader-exits"]);
    let mut client = newer_gdb(&server);
    let leader = field(&client.ask("?"), "thread:");
    assert_eq!(client.ask("QThreadOptions;4"), "E01");
    assert_eq!(client.ask(&format!("QThreadOptions;0;3:{leader}")), "OK");
    let stop = client.ask("vCont;c");
    let child = field(&stop, "clone:");
    assert_eq!(client.ask("qfThreadInfo"), format!("m{leader},{child}"));
    // The child has not run: it is still just after the same system call.
    let pc = client.ask("p10");
    assert_eq!(client.ask(&format!("p10;thread:{child};")), pc);
    assert_eq!(client.ask(&format!("vCont;c:{leader}")), format!("w00;{leader}"));
    assert!(client.ask("vCont;c").starts_with("W04"));
}

#[test]
fn arguments_go_both_ways_as_one_line() {
    let scratch = Scratch::new();
    let corners = program(&scratch, "corners");
    let server = Server::start(&["--once"], &[&corners, &"a b", &"$c"]);
    let mut client = newer_gdb(&server);
    let command = |line: &str| format!("S;{};{};", hex(text(&corners)), hex(line));
    assert_eq!(client.ask("qExecAndArgs"), command("'a b' '$c'"));
    assert!(client.ask("vCont;c").starts_with("W00"));
    for shell in [1, 0] {
        let line = "'d e' $((1+2)) ''";
        assert_eq!(client.ask(&format!("QStartupWithShell:{shell}")), "OK");
        assert!(client.ask(&format!("vRun;;{}", hex(line))).starts_with("T05"));
        assert_eq!(client.ask("qExecAndArgs"), command(line));
        assert!(client.ask("vCont;c").starts_with("W00"));
    }
    assert_eq!(client.ask(&format!("vRun;;{}", hex("'open"))), "E01");
    drop(client);
    let printed = server.process.finish().success().stdout;
    assert_eq!(printed, "<a b><$c>\n<d e><3><>\n<d e><$((1+2))><>\n");

    let server = Server::start(&["--multi"], &[]);
    assert_eq!(newer_gdb(&server).ask("qExecAndArgs"), "U");
}

#[test]
fn a_clone_that_shares_nothing_and_sends_no_sigchld_is_a_thread_without_breakpoints() {
    let text = in_gdb("corners", "clone", &["break marker", "continue", "continue", "continue"]);
    let stops = ["Thread 2 received signal SIGUSR1", "Thread 1 ", "marker ()", "code 012"];
    assert_in_order(&text, &stops);
}

#[test]
fn info_os_lists_sockets_and_what_processes_share() {
    let tables = ["sockets", "shm", "semaphores", "msg", "cpus"].map(|it| format!("info os {it}"));
    let mut commands = vec!["break marker", "continue"];
    commands.push(r#"printf "ids %d %d %d %d\n", port, shared, semaphore, queue"#);
    commands.extend(tables.iter().map(String::as_str).chain(["continue"]));
    let text = in_gdb("corners", "resources", &commands);
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let ids: Vec<_> = text.split_once(" ids ").unwrap().1.split(' ').collect();
    let rows = [
        &format!("127.0.0.1 {} 0.0.0.0 0 LISTEN", ids[0]),
        &format!(" 0 {} 640 12288 corners", ids[1]),
        &format!(" 0 {} 604 7 ", ids[2]),
        &format!(" 0 {} 620 0 0 ", ids[3]),
        "processor",
    ];
    assert_in_order(&text, &rows);
}

#[test]
fn hiding_libthread_db_turns_thread_local_variables_off() {
    let (hide, show) =
        ("monitor set libthread-db-search-path /no/where", "monitor set libthread-db-search-path");
    let commands = ["break marker", "continue", hide, "print own", show, "print own"];
    let text = in_gdb("corners", "threads", &commands);
    assert_in_order(&text, &["$1 = 42", "set to `/no/where'", "Cannot find thread-local storage"]);
}

#[test]
fn a_non_stop_client_learns_the_true_state_of_threads_that_were_attached_before_it_came() {
    let scratch = Scratch::new();
    let mut running = Command::new(program(&scratch, "corners")).arg("threads").background();
    running.await_stdout("ready");
    let attach = || Server::start(&["--once", "--attach"], &[&running.id().to_string()]);

    let server = attach();
    let mut client = newer_gdb(&server);
    assert_eq!(client.ask("QNonStop:1"), "OK");
    let round = ["?", "vStopped", "vStopped", "vStopped", "vStopped"].map(|it| client.ask(it));
    assert_eq!(round.map(|reply| reply.starts_with('T')), [true, true, true, true, false]);
    drop(client);
    server.process.finish().success();

    let server = attach();
    let connect = format!("target remote :{}", server.port);
    let commands = ["set sysroot /", "set non-stop on", &connect, "thread 4", "info threads"];
    let text = gdb(&commands).run().success().text();
    assert_in_order(&text, &["Thread 1 \"corners\" stopped", "Switching to thread 4"]);
    // An old gdb is told that the others run, and so they must.
    assert_eq!(text.matches(" stopped.").count() + text.matches(" (running)").count(), 4, "{text}");
}
