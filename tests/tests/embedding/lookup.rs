//! The lookup that signal handlers use.

use std::process::Command;

use jitscope::Input;
use jitscope_jit_runtime::{
    AutoRegister, Frame, Function, enable_lookup, lookup, register, symbolize,
};
use jitscope_tests::{Run, Scratch};

use crate::support::{Linkage, c_host, input};

#[test]
fn a_profilers_handler_gets_right_names_while_threads_register() {
    let scratch = Scratch::new();
    let host = c_host(&scratch, &input("sampling.c"), Linkage::Shared, &[]);
    assert_eq!(Command::new(host).run().success().text(), "every answer was right\n");
}

/// Compares the two at `address`, and returns the number of frames.
fn agree(address: u64) -> usize {
    let mut found = Vec::new();
    let is_found = lookup(address, |it| {
        let mut frame = Frame::default();
        (frame.function, frame.file) = (it.function.map(Into::into), it.file.map(Into::into));
        (frame.line, frame.column) = (it.line, it.column);
        found.push(frame);
    });
    assert_eq!((is_found, &found), (!found.is_empty(), &symbolize(address)), "{address:#x}");
    found.len()
}

#[test]
fn it_agrees_with_symbolize_at_every_byte_whenever_it_was_enabled() {
    let scratch = Scratch::new();
    let text = "static inline int square(int x) { return x * x; }
        static inline int both(int a, int b) { return square(a) + square(b + 1); }
        int sum(int n) { int s = 0; while (n--) s ^= both(n, s); return s; }
        int other(int n) { return both(n, 3) / n; }";
    #[expect(unsafe_code)]
    // SAFETY: nothing is run.
    let session = unsafe { jitscope::in_process() };
    let link = |name: &str, flags: &[&str]| {
        let space = session.namespace(name);
        let object = scratch.object(&format!("{name}.cpp"), text, flags);
        (space.link(Input::open(object).unwrap()).unwrap(), space.lookup("_Z3sumi").unwrap().0)
    };
    let pending = Function::new("pending", 0x1000_u64, 8).to_debug_object().unwrap();
    let pending = register(pending, AutoRegister::Off).unwrap();
    let earlier = link("earlier", &["-O2"]);
    assert!(!lookup(earlier.1, |_| ()));
    enable_lookup();

    assert_eq!([0xfff, 0x1000, 0x1007, 0x1008].map(agree), [0, 1, 1, 0]);
    drop(pending);
    assert_eq!(agree(0x1000), 0);
    let later = link("later", &["-O1", "-gdwarf-4", "-ffunction-sections"]);
    for ((module, start), depth) in [(earlier, 3), (later, 3), (link("bare", &["-g0"]), 1)] {
        assert_eq!((start - 16..start + 400).map(agree).max(), Some(depth));
        session.unload(module, jitscope::AutoRegister::On).unwrap();
        assert_eq!(agree(start), 0);
    }
}
