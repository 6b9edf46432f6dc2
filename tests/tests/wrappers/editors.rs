//! The debuggers as an editor starts and drives them. Each session runs plain, and then wrapped.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use jitscope_tests::{Run, Scratch, gdb, jitscope_path, tool};
use serde_json::{Value, json};

use crate::adapter::Adapter;
use crate::support::{Engine, assert_same, wrapped};

/// `plain` as an editor starts it when it is given the path of `jitscope-NAME`.
fn by_one_file(name: &str, plain: &Command) -> Command {
    let mut command = Command::new(jitscope_path().with_file_name(format!("jitscope-{name}")));
    let variable = format!("JITSCOPE_{}", name.to_uppercase().replace('-', "_"));
    // By its bare name, as it is when the user names none.
    let program = Path::new(plain.get_program()).file_name().unwrap();
    command.args(plain.get_args()).env(variable, program);
    command
}

fn lldb_adapters() -> [Command; 2] {
    let mut plain = tool("lldb-dap");
    // Debian's settings name a debuginfod server.
    plain.arg("--no-lldbinit");
    let ours = by_one_file("lldb-dap", &plain);
    [plain, ours]
}

/// gdb has an adapter from version 14. Before that, the wrapper must fail as gdb does.
fn gdb_adapters() -> Vec<Command> {
    let mut plain = tool("gdb");
    plain.args(["-nx", "-q", "-i=dap"]);
    let version: u32 = gdb(&["output $_gdb_major"]).run().success().stdout.parse().unwrap();
    if version < 14 {
        assert_same(plain, &[]);
        return Vec::new();
    }
    let ours = by_one_file("gdb", &plain);
    vec![plain, ours]
}

fn break_in_jit_code(adapter: &mut Adapter) {
    adapter.event("initialized");
    adapter.call("setFunctionBreakpoints", json!({"breakpoints": [{"name": "f099"}]}));
    adapter.call("configurationDone", json!({}));
}

/// The name and line of each frame.
fn frames(adapter: &mut Adapter, thread: &Value) -> Vec<String> {
    let trace = adapter.call("stackTrace", json!({"threadId": thread}));
    let describe = |frame: &Value| format!("{}:{}", frame["name"].as_str().unwrap(), frame["line"]);
    trace["stackFrames"].as_array().unwrap().iter().map(describe).collect()
}

/// Returns the thread.
fn await_stop_in_jit_code(adapter: &mut Adapter) -> Value {
    let thread = adapter.event("stopped")["threadId"].clone();
    assert_eq!(frames(adapter, &thread)[0], "f099:3");
    thread
}

fn launch(engine: &Engine, command: &Command) -> Adapter {
    let mut adapter = Adapter::start(command);
    adapter.ask("launch", json!({"program": engine.0.path("engine"), "args": ["each:0:100"]}));
    break_in_jit_code(&mut adapter);
    adapter
}

fn launches_and_shows_output(adapters: &[Command]) {
    let engine = Engine::build();
    for command in adapters {
        let mut adapter = launch(&engine, command);
        let thread = await_stop_in_jit_code(&mut adapter);
        adapter.call("continue", json!({"threadId": thread}));
        adapter.await_output("total 9900");
        assert_eq!(adapter.event("exited")["exitCode"], 0);
        adapter.disconnect(true);

        // An editor's stop button.
        let mut adapter = launch(&engine, command);
        await_stop_in_jit_code(&mut adapter);
        adapter.disconnect(true);
    }
}

fn attaches_and_leaves_the_program_running(adapters: &[Command]) {
    let engine = Engine::build();
    for command in adapters {
        let mut program = Command::new(engine.0.path("engine"));
        let mut program = program.args(["load:0:50", "wait", "each:50:100"]).background();
        program.await_stdout("waiting");
        let mut adapter = Adapter::start(command);
        adapter.ask("attach", json!({"pid": program.id(), "stopOnEntry": true}));
        break_in_jit_code(&mut adapter);
        let thread = adapter.event("stopped")["threadId"].clone();
        adapter.call("continue", json!({"threadId": thread}));
        engine.open_gate();
        await_stop_in_jit_code(&mut adapter);
        adapter.disconnect(false);
        assert!(program.finish().success().stdout.ends_with("total 7450\n"));
    }
}

#[test]
fn lldb_dap_launches_and_shows_output() {
    launches_and_shows_output(&lldb_adapters());
}

#[test]
fn gdb_dap_launches_and_shows_output() {
    launches_and_shows_output(&gdb_adapters());
}

#[test]
fn lldb_dap_attaches_and_leaves_the_program_running() {
    attaches_and_leaves_the_program_running(&lldb_adapters());
}

#[test]
fn gdb_dap_attaches_and_leaves_the_program_running() {
    attaches_and_leaves_the_program_running(&gdb_adapters());
}

// gdb 16's adapter can neither show a core nor use a terminal.
#[test]
fn lldb_dap_shows_a_core() {
    let engine = Engine::build();
    engine.gdb(&["break checkpoint", "run", "gcore core"], "load:0:100 pause:99").run().success();
    let [program, core] = ["engine", "core"].map(|name| engine.0.path(name));
    for command in lldb_adapters() {
        let mut adapter = Adapter::start(&command);
        adapter.ask("attach", json!({"program": program, "coreFile": core}));
        adapter.event("initialized");
        adapter.call("configurationDone", json!({}));
        let thread = adapter.event("stopped")["threadId"].clone();
        assert_eq!(frames(&mut adapter, &thread)[2], "f099:4");
        adapter.disconnect(true);
    }
}

#[test]
fn lldb_dap_launches_in_a_terminal() {
    let engine = Engine::build();
    for command in lldb_adapters() {
        let mut adapter = Adapter::start(&command);
        let program = engine.0.path("engine");
        let launch = json!({"program": program, "args": ["each:0:100"], "runInTerminal": true});
        adapter.ask("launch", launch);
        let terminal = adapter.run_in_terminal();
        break_in_jit_code(&mut adapter);
        let thread = await_stop_in_jit_code(&mut adapter);
        adapter.call("continue", json!({"threadId": thread}));
        assert_eq!(adapter.event("exited")["exitCode"], 0);
        assert_eq!(terminal.finish().success().stdout, "total 9900\n");
        adapter.disconnect(true);
    }
}

#[test]
fn lldb_dap_stops_in_merged_code() {
    let engine = Engine::build();
    let [plain, _] = lldb_adapters();
    let mut adapter = launch(&engine, &wrapped(&plain));
    await_stop_in_jit_code(&mut adapter);
    let modules = adapter.call("modules", json!({})).to_string();
    assert!((1..10).contains(&modules.matches("\"name\":\"JIT(").count()), "{modules}");
}

#[test]
fn the_files_beside_the_command_and_links_to_it_are_the_wrappers() {
    let scratch = Scratch::new();
    for name in ["gdb", "lldb", "lldb-dap"] {
        let mut plain = tool(name);
        plain.arg("--version");
        let expected = plain.run().success().stdout;
        let mut beside = by_one_file(name, &plain);
        assert_eq!(beside.run().success().stdout, expected);

        let link = scratch.path(&format!("jitscope-{name}"));
        symlink(jitscope_path(), &link).unwrap();
        let mut linked = Command::new(link);
        linked.arg("--version").envs(beside.get_envs().map(|(name, value)| (name, value.unwrap())));
        assert_eq!(linked.run().success().stdout, expected);
    }
}

#[test]
fn one_of_those_files_says_so_if_the_command_is_not_beside_it() {
    let scratch = Scratch::new();
    let original = jitscope_path().with_file_name("jitscope-gdb");
    // A file that this process had open for writing could be busy when it is run.
    tool("cp").arg(original).arg(scratch.root()).run().success();
    let outcome = Command::new(scratch.path("jitscope-gdb")).run().status(125);
    let missing = fs::canonicalize(scratch.root()).unwrap().join("jitscope");
    assert!(outcome.stderr.starts_with(&format!("error: cannot start {}: ", missing.display())));
}
