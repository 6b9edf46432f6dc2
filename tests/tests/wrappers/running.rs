//! Commands that come while the program runs.

use std::process::Command;

use jitscope_tests::{Background, Run, tool};

use crate::support::{Engine, wrapped};

fn interactive(engine: &Engine, debugger: &str, options: &[&str], orders: &str) -> Command {
    let mut command = tool(debugger);
    command.current_dir(engine.0.root()).env_remove("DEBUGINFOD_URLS");
    command.args(options).arg("./engine").args(orders.split_whitespace());
    command
}

fn machine_interface(mut gdb: Command) -> Background {
    let mut gdb = gdb.background();
    gdb.send("-gdb-set mi-async on\n-exec-run\n");
    gdb
}

#[test]
fn an_editor_sets_breakpoints_and_interrupts_while_the_program_runs() {
    let engine = Engine::build();
    let orders = "load:0:20 wait call:5 each:20:40 wait each:40:60 load:60:80 spin:70";
    let plain = interactive(&engine, "gdb", &["-nx", "--interpreter=mi", "--args"], orders);
    for mut gdb in [wrapped(&plain), plain].into_iter().map(machine_interface) {
        gdb.await_stdout("waiting");
        // In code that is registered, that is yet to be, and that is the program's own.
        gdb.send("-break-insert -f f005\n-break-insert -f f030\n7-break-insert checkpoint\n");
        gdb.await_stdout("7^done");
        engine.open_gate();
        for function in ["f005", "f030"] {
            assert!(gdb.await_stdout("*stopped").contains(&format!("func=\"{function}\"")));
            gdb.send("-exec-continue\n");
        }
        gdb.await_stdout("waiting");
        gdb.send("8-dprintf-insert -f f050 \"printed %d\\n\" x\n");
        gdb.await_stdout("8^done");
        engine.open_gate();
        gdb.await_stdout("~\"printed 50");
        gdb.await_stdout("spinning");
        gdb.send("-exec-interrupt\n");
        assert!(gdb.await_stdout("*stopped").contains("SIGINT"));
        gdb.send("9-stack-list-frames\n");
        assert!(gdb.await_stdout("9^done").contains("func=\"f070\""));
        gdb.send("-gdb-exit\n");
        gdb.finish().success();
    }
}

#[test]
fn gdb_takes_a_breakpoint_during_a_run_in_the_background() {
    let engine = Engine::build();
    let options = ["-nx", "-q", "-iex", "set breakpoint pending on", "--args"];
    let mut gdb =
        wrapped(&interactive(&engine, "gdb", &options, "load:0:20 wait call:5")).background();
    gdb.send("run &\n");
    gdb.await_stdout("waiting");
    gdb.send("break f005\necho set\\n\n");
    gdb.await_stdout("(gdb) set");
    engine.open_gate();
    gdb.await_stdout("Breakpoint 1, f005 (x=5");
}

#[test]
fn lldb_takes_breakpoints_and_an_interrupt_while_the_program_runs() {
    let engine = Engine::build();
    let orders = "load:0:20 wait each:20:40 load:60:80 spin:70";
    let options =
        ["--no-lldbinit", "--no-use-colors", "-O", "script lldb.debugger.SetAsync(True)", "--"];
    let mut lldb = wrapped(&interactive(&engine, "lldb", &options, orders)).background();
    // With no terminal for the program, lldb goes on reading commands.
    let output = format!("/proc/{}/fd/2", lldb.id());
    lldb.send(&format!("process launch -i /dev/null -o {output} -e {output}\n"));
    lldb.await_stderr("waiting");
    lldb.send("b f030\n");
    lldb.await_stdout("Breakpoint 1:");
    engine.open_gate();
    lldb.await_stdout("`f030(x=30");
    lldb.send("continue\n");
    lldb.await_stderr("spinning");
    lldb.send("process interrupt\n");
    lldb.await_stdout("stop reason = signal SIGSTOP");
    lldb.send("bt\n");
    lldb.await_stdout("`f070(x=70");
}
