//! Peers of earlier releases: one that has only version 1 of the protocol, and one that has 1 and 2.

use std::fs;

use jitscope::{AutoRegister, ErrorKind, ExecutorAddr, Link, Remote};
use jitscope_tests::{Scratch, fixture, jitscope_path};

use crate::handlers::{ask, callers};
use crate::{c, call};

/// A shell filter that makes its input's sender speak the versions from 1 to `newest`.
fn speaking_up_to(newest: u32) -> String {
    format!("python3 {} {newest}", fixture("session/older.py").display())
}

fn executor() -> String {
    format!("{} executor --stdio", jitscope_path().display())
}

#[test]
fn an_executor_of_version_1_is_refused_with_both_versions_and_the_step() {
    let command = format!("{} | {}", executor(), speaking_up_to(1));
    let error = Remote::exec(command).connect().unwrap_err().to_string();
    let refusal = "the executor speaks protocol version 1 only, this controller versions 2 to 3; \
                   upgrade the executor";
    assert!(error.ends_with(refusal), "{error}");
}

#[test]
fn a_controller_of_version_1_is_refused_with_both_versions_and_the_step() {
    let scratch = Scratch::new();
    let log = scratch.path("log");
    // The filter holds the connection open, so `yes` has to tell the controller that it is over.
    let command = format!("{} | {{ {} 2>{}; yes; }}", speaking_up_to(1), executor(), log.display());
    Remote::exec(command).connect().unwrap_err();
    let said = fs::read_to_string(log).unwrap();
    let refusal = "the controller speaks protocol version 1 only, this executor versions 2 to 3; \
                   upgrade the controller";
    assert!(said.contains(refusal), "{said}");
}

fn of_version_2() -> Remote {
    let command = format!("{} | {}", executor(), speaking_up_to(2));
    Remote::exec(command).stdin(fs::File::open("/dev/null").unwrap())
}

/// The connection refuses to send an executor what its version lacks, so none of that is used here.
#[test]
fn an_executor_of_version_2_does_all_that_it_did_and_cells_too() {
    let session = of_version_2().connect().unwrap();
    session.link(Link::from(c("first", "int f(void) { return 1; }")).replaceable()).unwrap();
    session.link(Link::from(c("second", "int f(void) { return 2; }")).replace()).unwrap();
    assert_eq!(call(&session, "f"), 2);
    let cell = c("cell", "int f(void); int cell(int more) { return f() + more; }");
    let before = session.statistics().round_trips;
    assert_eq!(session.evaluate(cell, "cell", &[3.into()]).unwrap().integer() as i32, 5);
    assert_eq!(session.statistics().round_trips - before, 4);

    let bytes = vec![7; 9 << 20];
    let block = session.allocate_copy(&bytes).unwrap();
    session.write(block, &bytes).unwrap();
    assert!(session.read(block, bytes.len()).unwrap() == bytes);
    assert_eq!(session.namespace("main").free(AutoRegister::On).unwrap().len(), 2);
}

#[test]
fn what_an_executor_of_version_2_lacks_is_named() {
    let lack = "needs protocol version 3, and the executor speaks version 2; upgrade the executor";
    let (session, null) = (of_version_2().connect().unwrap(), ExecutorAddr(0));
    for (feature, outcome) in [
        ("access to memory outside the session's own", session.read(null, 1).map(drop)),
        ("reading a string", session.read_string(null).map(drop)),
        ("interrupting a call", session.interrupt().map(drop)),
        ("calling the controller from linked code", session.on_call("f", |_, _| Ok(Vec::new()))),
        ("symbolizing an address", session.symbolize(null).map(drop)),
        ("asking for the process id", session.process_id().map(drop)),
    ] {
        let error = outcome.unwrap_err();
        assert!(error.to_string().ends_with(&format!("{feature} {lack}")), "{error}");
        assert_eq!(error.kind(), ErrorKind::Refused);
    }
    assert_eq!(session.call("abs", &[3]).unwrap() as i32, 3);
    let error = of_version_2().capture_output(1).connect().unwrap_err().to_string();
    assert!(error.ends_with(&format!("having a call's output when it returns {lack}")), "{error}");
}

#[test]
fn code_is_told_what_a_controller_of_version_2_lacks() {
    let command = format!("{} | {} | {}", speaking_up_to(2), executor(), speaking_up_to(2));
    let session =
        Remote::exec(command).stdin(fs::File::open("/dev/null").unwrap()).connect().unwrap();
    session.link(callers()).unwrap();
    let said = ask(&session, Some("any"));
    let lack = "10: calling the controller from linked code needs protocol version 3, and the \
                controller speaks version 2; upgrade the controller";
    assert!(said.starts_with(lack), "{said}");
}
