//! Peers of earlier releases: one that has only version 1 of the protocol, and one that has 1 and 2.

use std::fs;

use jitscope::Remote;
use jitscope_tests::{Scratch, fixture, jitscope_path};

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
    let refusal = "the executor speaks protocol version 1 only, this controller version 2 only; \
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
    let refusal = "the controller speaks protocol version 1 only, this executor version 2 only; \
                   upgrade the controller";
    assert!(said.contains(refusal), "{said}");
}

#[test]
fn a_peer_that_also_has_version_2_is_served() {
    let (older, executor) = (speaking_up_to(2), executor());
    for command in [format!("{older} | {executor}"), format!("{executor} | {older}")] {
        let session = Remote::exec(command).connect().unwrap();
        let abs = session.lookup("abs").unwrap();
        assert_eq!(session.invoke(abs, &[(-3).into()]).unwrap().integer() as i32, 3);
    }
}
