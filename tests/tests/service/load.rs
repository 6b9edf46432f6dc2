//! Many sessions, at once and in a row.

use std::path::Path;
use std::sync::Barrier;
use std::{fs, thread};

use jitscope::{ExecutorAddr, Input, Remote, Session};

use crate::support::{Lab, children, compile, status};

/// Links `object` and finds `symbol`.
pub fn link(session: &Session, object: &Path, symbol: &str) -> ExecutorAddr {
    session.link(Input::open(object).unwrap()).unwrap();
    session.lookup(symbol).unwrap()
}

/// The listener's open descriptors, and its own memory in KiB.
fn footprint(lab: &Lab) -> (usize, u64) {
    lab.await_no_sessions();
    let listener = lab.listener.id();
    let memory = status(listener, "RssAnon").unwrap().trim_end_matches(" kB").parse().unwrap();
    (fs::read_dir(format!("/proc/{listener}/fd")).unwrap().count(), memory)
}

#[track_caller]
fn assert_flat(before: (usize, u64), after: (usize, u64), slack: u64) {
    println!("descriptors and KiB: {before:?}, then {after:?}");
    assert!(after.0 == before.0 && after.1 <= before.1 + slack, "{before:?}, then {after:?}");
}

#[test]
fn sixty_four_controllers_at_once() {
    let lab = Lab::tcp();
    let object = compile(&lab.scratch, "counter");
    let all_there = Barrier::new(64);
    let round = || {
        thread::scope(|scope| {
            let connect = |remote: Remote| scope.spawn(|| remote.connect().unwrap());
            let connecting: Vec<_> = (0..64).map(|_| connect(lab.remote())).collect();
            let sessions: Vec<_> = connecting.into_iter().map(|it| it.join().unwrap()).collect();
            assert_eq!(children(lab.listener.id()).len(), 64);
            for (amount, session) in (1..).zip(sessions) {
                let (object, all_there) = (&object, &all_there);
                scope.spawn(move || {
                    all_there.wait();
                    let add = link(&session, object, "add");
                    (1..=20).for_each(|n| {
                        assert_eq!(session.call_at(add, &[amount]).unwrap(), n * amount)
                    });
                });
            }
        });
        footprint(&lab)
    };
    // How many handshakes overlap varies, and with it the listener's high-water mark.
    assert_flat(round(), round(), 256);
}

#[test]
fn two_thousand_sessions_in_a_row() {
    let lab = Lab::tcp();
    let object = compile(&lab.scratch, "counter");
    let sessions = |amounts: std::ops::Range<u64>| {
        for amount in amounts {
            let session = lab.session();
            assert_eq!(session.call_at(link(&session, &object, "add"), &[amount]).unwrap(), amount);
        }
        footprint(&lab)
    };
    assert_flat(sessions(0..100), sessions(100..2000), 16);
}
