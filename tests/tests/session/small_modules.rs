//! Small modules share pages, and their room is used again.

use std::collections::BTreeSet;
use std::fs;

use jitscope::{AutoRegister, ExecutorAddr, Input, Session};

use crate::{c, call, spawned};

/// A module with code, a constant and a variable. Its first call of `get` gives `number`.
fn numbered(number: usize) -> Input {
    let padding = "asm(\"nop\");".repeat(number * 24);
    let text = format!(
        "static const volatile int constant = {number}; static int calls;
         int get(void) {{ {padding} return constant + 100 * calls++; }}"
    );
    c("numbered", &text)
}

/// Puts `kinds[kind]` in namespace `slot`, in place of what was there, and returns its page.
fn renew(session: &Session, slot: usize, kinds: &[Input], kind: usize) -> u64 {
    session.namespace(&slot.to_string()).free(AutoRegister::On).unwrap();
    let namespace = session.namespace(&slot.to_string());
    namespace.link(kinds[kind].clone()).unwrap();
    assert_eq!(namespace.call("get", &[]).unwrap() as i32, kind as i32);
    namespace.lookup("get").unwrap().0 / 4096
}

#[test]
fn churn_stays_in_a_few_pages_while_neighbours_run() {
    let (session, kinds) = (spawned(), [0, 1, 2, 3].map(numbered));
    let maps = format!("/proc/{}/maps", call(&session, "getpid"));
    let mut pages: BTreeSet<_> = (0..200).map(|slot| renew(&session, slot, &kinds, 1)).collect();
    session
        .link(c("busy", "int busy(void) { int n = 0; while (n < 99999) n++; return n; }"))
        .unwrap();
    std::thread::scope(|scope| {
        let churn = scope.spawn(|| {
            let turns = (0..400).map(|turn| renew(&session, turn * 37 % 200, &kinds, turn % 7 % 4));
            pages.extend(turns);
        });
        while !churn.is_finished() {
            assert_eq!(call(&session, "busy"), 99_999);
            assert!(!fs::read_to_string(&maps).unwrap().contains(" rwx"));
        }
    });
    // The first 16 have a page each, and the others about 80 bytes.
    assert!(pages.len() <= 16 + 8, "{}", pages.len());
}

#[test]
fn a_process_that_cannot_force_a_write_still_links() {
    let (session, kinds) = (spawned(), [0, 1].map(numbered));
    let pages = |slots: std::ops::Range<usize>| {
        slots.map(|slot| renew(&session, slot, &kinds, slot % 2)).collect::<BTreeSet<_>>().len()
    };
    assert_eq!((pages(0..16), pages(16..36)), (16, 1));
    // No more descriptors, which also stands for a missing `/proc` and a changed user.
    let no_files = session.allocate(16).unwrap();
    assert_eq!(no_files, ExecutorAddr(no_files.0 & !4095));
    assert_eq!(session.call("setrlimit", &[7, no_files.0]).unwrap() as i32, 0);
    assert_eq!(pages(20..40), 20);
}
