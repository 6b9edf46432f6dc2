//! The program has the terminal while it runs, and the debugger has it otherwise.

use std::process::Command;

use jitscope_tests::{Run, Scratch, Screen, fixture, jitscope_path};

fn with_repl() -> Scratch {
    let scratch = Scratch::new();
    scratch.build("gcc", &[fixture("wrappers/repl.c")], &["-g"], "repl");
    scratch
}

#[test]
fn under_gdb_the_keyboard_its_modes_and_its_signals_change_hands() {
    let (scratch, mut screen) = (with_repl(), Screen::new());
    let gdb = screen.start(&scratch, &["gdb", "-nx", "-q", "./repl"]);
    screen.send("", &["(gdb) "]);
    screen.send("run\n", &["ready, 100 wide"]);
    screen.send("a", &["key a"]);
    screen.resize(90);
    screen.send("", &["resized"]);
    screen.send("\x03", &["SIGINT", "(gdb) "]);
    screen.send("break key\n", &["Breakpoint 1", "(gdb) "]);
    // Ctrl-C at the prompt is gdb's, and reaches neither the program nor the server.
    screen.send("\x03", &["Quit", "(gdb) "]);
    screen.send("continue\n", &["Continuing."]);
    screen.send("b", &["Breakpoint 1, key (", "(gdb) "]);
    screen.send("delete 1\n", &["(gdb) "]);
    screen.send("continue\n", &["key b"]);
    // The program's modes are back, so a key needs no Enter.
    screen.send("c", &["key c"]);
    screen.send("q", &["exited normally", "(gdb) "]);
    screen.send("quit 3\n", &[]);
    gdb.finish().status(3);
}

#[test]
fn under_gdb_a_program_can_have_a_terminal_of_its_own() {
    let (scratch, mut screen) = (with_repl(), Screen::new());
    let mut gdb = Command::new(jitscope_path());
    gdb.args(["gdb", "-nx", "-batch", "-ex", "run", "--tty"])
        .arg(&screen.path)
        .arg(scratch.path("repl"));
    let gdb = gdb.background();
    screen.send("", &["ready, 100 wide"]);
    screen.send("a", &["key a"]);
    screen.send("\x03", &[]);
    assert!(gdb.finish().stdout.contains("received signal SIGINT"));
}

#[test]
fn under_lldb_the_program_reads_what_is_typed_and_ctrl_c_stops_it() {
    let (scratch, mut screen) = (with_repl(), Screen::new());
    let lldb = screen.start(&scratch, &["lldb", "--no-lldbinit", "--no-use-colors", "./repl"]);
    screen.send("", &["executable set", "(lldb) "]);
    screen.send("run\n", &["ready, "]);
    screen.send("a", &["key a"]);
    screen.send("\x03", &["stop reason = signal SIGSTOP", "(lldb) "]);
    screen.send("kill\n", &["exited"]);
    screen.send("quit 3\n", &[]);
    lldb.finish().status(3);
}
