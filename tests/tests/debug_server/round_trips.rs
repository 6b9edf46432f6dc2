//! A stop and its backtrace cost few packets, because the stop reply carries what they need.

use jitscope_tests::{Scratch, assert_in_order};

use crate::cpu::CPU;
use crate::support::{Server, program};

/// The requests that the server logged while logging was on.
fn requests(server: Server) -> Vec<String> {
    let log = server.process.finish().success().stderr;
    log.lines().filter_map(|line| line.strip_prefix("<- ")).map(str::to_owned).collect()
}

#[test]
fn gdb_asks_for_no_registers() {
    let scratch = Scratch::new();
    let server = Server::start(&["--once"], &[&program(&scratch, "sum")]);
    let commands = [
        "tbreak main",
        "continue",
        "break add",
        "monitor set remote-debug 1",
        "continue",
        "backtrace",
        &format!("print {}", CPU.registers),
    ];
    assert_in_order(&server.gdb(&commands).success().stdout, &["#0  add", "#1 ", "main"]);
    let requests = requests(server);
    assert!(requests.iter().any(|request| request.starts_with("vCont")), "{requests:?}");
    let of_registers = requests.iter().filter(|request| request.starts_with(['g', 'p']));
    assert_eq!(Vec::from_iter(of_registers), CPU.further_requests);
}

#[test]
fn lldb_asks_for_no_registers_and_no_stack() {
    let scratch = Scratch::new();
    let server = Server::start(&["--once"], &[&program(&scratch, "sum")]);
    let commands = [
        "b add",
        "continue",
        "bt",
        "process plugin packet monitor set remote-debug 1",
        "continue",
        "bt",
    ];
    assert_in_order(&server.lldb(&commands).success().stdout, &["add(amount=2)", "`main"]);
    let requests = requests(server);
    assert!(requests.iter().any(|request| request.starts_with("vCont")), "{requests:?}");
    let is_avoidable =
        |request: &String| request.starts_with(['g', 'p']) || request.starts_with("x7fffff");
    assert!(!requests.iter().any(is_avoidable), "{requests:?}");
}
