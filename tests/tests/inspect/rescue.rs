//! The entries that debuggers lose by themselves, and get through the debug server.

use std::collections::HashSet;
use std::fs;

use jitscope_tests::{Run, Scratch, assert_in_order, gdb, lldb, python_tool};
use object::Object;

use crate::server::Client::{self, Gdb, Lldb};
use crate::server::Server;
use crate::subjects::{self, JIT_FUNCTIONS, source, waiting_host};

/// Commands that break in every JIT'd function and, whichever of them stop, run to the end.
fn commands(client: Client, start: Option<&'static str>) -> Vec<&'static str> {
    let mut commands = match client {
        Gdb => vec!["break first", "break second", "break third"],
        Lldb => vec![
            "br set -n first -G1 -C 'f 0'",
            "br set -n second -G1 -C 'f 0'",
            "br set -n third -G1 -C 'f 0'",
        ],
    };
    commands.push(start.unwrap_or("continue"));
    if client == Gdb {
        commands.extend(["continue"; 3]);
    }
    commands
}

/// The functions that a debugger stopped in, with source.
fn stops(transcript: &str) -> String {
    let stopped_in = |name: &&str| {
        let frames = [format!(", {name} (value="), format!("`{name}(value=")];
        transcript
            .lines()
            .any(|it| frames.iter().any(|frame| it.contains(frame)) && it.contains("function.c:3"))
    };
    JIT_FUNCTIONS.into_iter().filter(stopped_in).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn through_server(scratch: &Scratch, client: Client, options: &[&str], script: &str) -> String {
    let program: Vec<_> = ["./jit_host"].into_iter().chain(script.split(' ')).collect();
    let (transcript, output) =
        Server::start(scratch, options, &program).debug(client, &commands(client, None));
    assert!(output.contains("value 3\n"), "{transcript}{output}");
    // gdb would give the breakpoint two locations if it were told of an entry twice.
    assert!(!transcript.contains("Breakpoint 1.") && !transcript.contains("JITed"), "{transcript}");
    stops(&transcript)
}

fn alone(scratch: &Scratch, client: Client, script: &str) -> String {
    let commands = commands(client, Some("run"));
    let (mut debugger, flag) = match client {
        Gdb => (gdb(&commands), "--args"),
        Lldb => (lldb(&commands), "--"),
    };
    debugger.current_dir(scratch.root()).args([flag, "./jit_host"]).args(script.split(' '));
    stops(&debugger.run().text())
}

const ALL: &str = "first second third";

fn a_batch_with_one_rendezvous(client: Client) {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    let script = "append first append second append third register call";
    assert_eq!(through_server(&scratch, client, &[], script), ALL);
    assert_eq!(through_server(&scratch, client, &["--no-jit-rescue"], script), "third");
    assert_eq!(alone(&scratch, client, script), "third");
}

#[test]
fn gdb_stops_in_each_of_three_entries_that_had_one_rendezvous() {
    a_batch_with_one_rendezvous(Gdb);
}

#[test]
fn lldb_stops_in_each_of_three_entries_that_had_one_rendezvous() {
    a_batch_with_one_rendezvous(Lldb);
}

#[test]
fn a_rendezvous_that_is_a_lone_return_is_replayed_too() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    scratch.build("gcc", &[source("jit_host.c"), source("engine.c")], &["-O2"], "jit_host");
    for client in [Gdb, Lldb] {
        let script = "prepend first prepend second prepend third register call";
        assert_eq!(through_server(&scratch, client, &[], script), ALL, "{client:?}");
    }
}

#[test]
fn an_entry_that_is_announced_after_its_rescue_is_not_added_twice() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    let script =
        "prepend first prepend second prepend third register older register older register call";
    assert_eq!(through_server(&scratch, Gdb, &[], script), ALL);
}

#[test]
fn lldb_sees_a_second_engine() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    let script =
        "append first register engine ./engine.so append second append third register call";
    assert_eq!(through_server(&scratch, Lldb, &[], script), ALL);
    assert_eq!(through_server(&scratch, Gdb, &[], script), ALL);
    assert_eq!(alone(&scratch, Lldb, script), "first");

    let script = "append first register engine ./engine.so append second register \
                  append third register unregister call";
    assert_eq!(through_server(&scratch, Lldb, &[], script), "first second");
}

#[test]
fn lldb_hears_once_of_each_entry_when_two_engines_register_at_the_same_time() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    let program = ["./jit_host", "load", "first", "engine", "./engine.so", "race", "checkpoint"];
    let commands = ["br set -n checkpoint", "continue", "image list -b", "kill"];
    let (transcript, _) = Server::start(&scratch, &[], &program).debug(Lldb, &commands);
    let images: Vec<_> = transcript.lines().filter_map(|line| line.split_once("JIT(0x")).collect();
    let distinct: HashSet<_> = images.iter().map(|(_, address)| address).collect();
    assert_eq!((images.len(), distinct.len()), (100, 100), "{transcript}");
}

#[test]
fn lldb_sees_both_engines_when_it_attaches() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    let script = "append first register engine ./engine.so append second register wait \
                  append third register call";
    let mut host = waiting_host(&scratch, script);
    let server = Server::start(&scratch, &["--attach"], &[host.id().to_string()]);
    host.send("\n");
    assert_eq!(stops(&server.debug(Lldb, &commands(Lldb, None)).0), ALL);
    assert!(host.finish().success().stdout.ends_with("value 3\n"));
}

#[test]
fn lldb_sees_llvmlite_and_wasmtime_in_one_process() {
    let scratch = Scratch::new();
    let program = [python_tool("bin/python"), source("engines.py"), "no-wait".into()];
    // Indexing the symbols of libraries this large is nearly all of lldb's time.
    let settings = ["-O", "settings set target.preload-symbols false"];
    let server = Server::start(&scratch, &[], &program);
    let commands = ["br set -n getppid", "continue", "image list -b", "kill"];
    let transcript = server.client(Lldb, &commands).args(settings).run().text();
    assert_eq!(transcript.matches("JIT(0x").count(), 2, "{transcript}");
}

#[test]
fn a_rescue_works_in_non_stop_mode_and_while_the_user_steps() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    step_through_a_rescue(&scratch, &[Gdb, Lldb]);
}

#[test]
fn the_user_can_step_over_a_rendezvous_that_is_a_lone_return() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    let engine = scratch.build("gcc", &[source("engine.c")], &["-O2", "-c"], "engine.o");
    scratch.build("gcc", &[source("jit_host.c"), engine], &["-g"], "jit_host");
    // lldb runs on from such a step with no server too.
    step_through_a_rescue(&scratch, &[Gdb]);
}

fn step_through_a_rescue(scratch: &Scratch, clients: &[Client]) {
    let program = "./jit_host append first append second append third register call";
    let program: Vec<_> = program.split(' ').collect();
    let gdb_start = ["tbreak announce", "continue", "next 4"];
    let lldb_start = ["br set -n announce", "continue", "next", "next", "next", "next"];
    let sessions = [
        (Gdb, &[][..], &gdb_start[..]),
        (Gdb, &["-iex", "set non-stop on"], &gdb_start),
        (Gdb, &[], &["tbreak announce", "continue", "stepi 100"]),
        (Gdb, &[], &["tbreak announce", "continue", "finish"]),
        (Lldb, &[], &lldb_start),
        (Lldb, &[], &["br set -n announce", "continue", "finish"]),
    ];
    for (client, options, start) in sessions.into_iter().filter(|it| clients.contains(&it.0)) {
        let server = Server::start(scratch, &[], &program);
        let commands = [start, &commands(client, None)].concat();
        let transcript = server.client(client, &commands).args(options).run().text();
        assert_eq!(stops(&transcript), ALL, "{transcript}");
        assert!(!transcript.contains("locations)"), "{transcript}");
        assert!(server.process.finish().text().contains("value 3\n"), "{transcript}");
    }
}

#[test]
fn a_client_that_detaches_in_the_middle_of_a_rescue_does_no_harm() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    let mut host =
        waiting_host(&scratch, "wait append first append second append third register call");
    let server = Server::start(&scratch, &["--attach"], &[host.id().to_string()]);
    host.send("\n");
    let commands = ["break __jit_debug_register_code", "continue", "detach"];
    let (transcript, _) = server.debug(Gdb, &commands);
    assert_in_order(&transcript, &["Breakpoint 1, ", "detached"]);
    assert!(host.finish().success().stdout.ends_with("value 3\n"));
}

#[test]
fn monitor_commands_list_look_up_and_extract() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    let program = ["./jit_host", "append", "first", "append", "second", "checkpoint"];
    let second = fs::read(scratch.path("second")).unwrap();
    let inside = object::File::parse(&*second).unwrap().entry() + 8;
    let commands = [
        "break checkpoint",
        "continue",
        "monitor jit list",
        &format!("monitor jit lookup {inside:#x}"),
        &format!("monitor jit lookup {inside:x} --json"),
        "monitor jit extract out",
        "monitor jit list --pid 1",
        "monitor jit events",
        "monitor gpu list",
        "monitor help",
        "kill",
    ];
    let server = Server::start(&scratch, &[], &program);
    let transcript = server.client(Gdb, &commands).run().stderr;
    assert_in_order(
        &transcript,
        &[
            "1: JIT entry",
            "first",
            "2: JIT entry",
            "second+0x8 at",
            "\"line\":3",
            "out/2.elf",
            "no such inferior",
            "Usage:",
            "No GPU runtime is running",
            "gpu list|lookup|extract",
        ],
    );
    assert!(scratch.path("out/2.elf").exists());
}
