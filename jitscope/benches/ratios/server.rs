//! `jitscope debug-server` against gdbserver and lldb-server, under the real debuggers.

use std::process::Command;
use std::time::{Duration, Instant};

use jitscope_tests::{Run, Scratch, assert_in_order, gdb, lldb};

use crate::{JITSCOPE, compare};

const PROGRAM: &str = "
volatile int total;
void tick(int count) { total += count; }
void bottom(void) { tick(-1); }
void descend(int depth) { depth ? descend(depth - 1) : bottom(); }
int main(void) {
    for (int count = 0; count < 20000; count++) tick(count);
    for (;;) descend(8);
}
";

pub(crate) fn run() {
    let scratch = Scratch::new();
    let build = |name: &str, source: &str, flags| {
        let source = scratch.write(&format!("{name}.c"), source);
        scratch.build("cc", &[source], flags, name).display().to_string()
    };
    let program = build("program", PROGRAM, &["-g"]);
    let functions = (0..10_000).map(|index| format!("int f{index}(int x) {{ return x; }}\n"));
    let module = functions.collect::<String>() + "int main(void) { return f9999(0); }\n";
    let module = build("module", &module, &["-g", "-c"]);

    let ours = format!("'{JITSCOPE}' debug-server");
    let race = |what, command: &[&str], script| {
        let time = |server| time_in_gdb(server, command, script);
        compare(what, 5, || time(&ours), ("gdbserver", || time("gdbserver")));
    };
    race("5000 stepi", &[&program], ["delete", "stepi 5000", "print total > 0"]);
    let script = ["break tick if count < 0", "continue", "print count == -1"];
    race("20000 false conditions", &[&program], script);
    let script = ["break f9999", "continue", "print x == 0"];
    race("a 10000-function entry", &[JITSCOPE, "run", &module], script);

    let [ours, theirs] = [&ours, "gdbserver"].map(|server| gdb_packets(server, &program));
    println!("  gdb's packets for a stop and a backtrace: {ours}; gdbserver: {theirs}");
    let mut server =
        Command::new(JITSCOPE).args(["debug-server", "127.0.0.1:0", &program]).background();
    let port = server.await_stderr("Listening on port ");
    let ours = lldb_packets(&program, &format!("gdb-remote 127.0.0.1:{port}"));
    let theirs = lldb_packets(&program, "process launch --stop-at-entry");
    println!("  lldb's packets for a stop and a backtrace: {ours}; lldb-server: {theirs}");
}

/// gdb, which runs `script` once `command` has reached `main`. The server is behind a pipe, because
/// gdbserver would listen on every interface.
fn gdb_at_main(server: &str, command: &[&str], script: &[&str]) -> Command {
    let connect = format!("target remote | exec {server} - '{}'", command.join("' '"));
    let start = ["set sysroot /", &connect, "tbreak main", "continue"];
    let mut gdb = gdb(&[&start, script, &["kill"]].concat());
    gdb.arg(command[0]);
    gdb
}

/// Times the second command. The third must print that a condition holds.
fn time_in_gdb(server: &str, command: &[&str], [before, timed, check]: [&str; 3]) -> Duration {
    let script = [before, r"echo <start>\n", timed, r"echo <end>\n", check];
    let mut gdb = gdb_at_main(server, command, &script).background();
    gdb.await_stdout("<start>");
    let started = Instant::now();
    gdb.await_stdout("<end>");
    let time = started.elapsed();
    assert_in_order(&gdb.finish().success().stdout, &["<end>", "$1 = 1"]);
    time
}

/// Counts at the second stop, when what a debugger asks only once is out of the way.
fn gdb_packets(server: &str, program: &str) -> usize {
    let mut script = vec!["break bottom", "continue", "backtrace"];
    script.extend(["set debug remote 1", "continue", "backtrace", "set debug remote 0"]);
    let log = gdb_at_main(server, &[program], &script).run().success();
    assert_eq!(log.stdout.matches("in main ()").count(), 2, "{}", log.text());
    log.text().matches("Sending packet").count()
}

fn lldb_packets(program: &str, connect: &str) -> usize {
    let mut script = vec![connect, "breakpoint set --name bottom", "continue", "bt"];
    script.extend(["log enable gdb-remote packets", "continue", "bt", "log disable gdb-remote"]);
    let log = lldb(&script).arg(program).run().success();
    assert_eq!(log.stdout.matches("program`main at program.c:8").count(), 2, "{}", log.text());
    // The log opens with the packets from before it.
    log.text().lines().filter(|it| it.contains("send packet") && !it.contains("history[")).count()
}
