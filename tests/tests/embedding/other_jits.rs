//! A second JIT in the process, which defines the same two symbols.

use std::path::PathBuf;
use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, gdb, jitscope, lldb};

use crate::support::Linkage::{self, Shared, Static};
use crate::support::{assert_debuggable, c_host, input};

const WELL: &str = "all is well";
const OWN_LIST: &str = "jitscope keeps a list of its own";

/// Where the other JIT is.
#[derive(Clone, Copy, Debug)]
enum Place {
    Program,
    LibraryBefore,
    LibraryAfter,
    /// Opened once jitscope has an entry.
    PlugIn,
}

/// `flags` are for the other JIT's library.
fn host(scratch: &Scratch, linkage: Linkage, place: Place, flags: &str) -> PathBuf {
    let source = input("foreign_jit.c");
    scratch.write("version", "FOREIGN { global: *; };");
    let flags: Vec<_> = ["-shared", "-fPIC"].into_iter().chain(flags.split_whitespace()).collect();
    let library = scratch.build("gcc", &[&source], &flags, "libforeign.so");
    let theirs = scratch.write("theirs.c", "int theirs(void) { return 1; }");
    let flags = ["-g", "-nostdlib", "-static", "-Wl,-e,theirs,-Ttext=0x70000000"];
    scratch.build("gcc", &[theirs], &flags, "theirs");

    let (source, library) = (source.to_str().unwrap(), library.to_str().unwrap());
    let extra = match (place, linkage) {
        (Place::Program, _) => vec![source],
        (Place::LibraryAfter, Shared) => vec!["-Wl,--no-as-needed", "-ljitscope", library],
        (Place::LibraryBefore | Place::LibraryAfter, _) => vec!["-Wl,--no-as-needed", library],
        (Place::PlugIn, _) => vec![],
    };
    c_host(scratch, &input("beside_foreign_jit.c"), linkage, &extra)
}

/// libLLVM is built so.
const LIKE_LLVM: &str = "-Wl,-Bsymbolic-functions,--version-script=version";

#[test]
fn gdb_sees_both_and_neither_touches_the_others_list() {
    for (linkage, place, flags, verdict) in [
        (Shared, Place::LibraryAfter, "-Wl,-Bsymbolic-functions", WELL),
        (Shared, Place::LibraryAfter, "", WELL),
        (Shared, Place::LibraryBefore, "", WELL),
        (Shared, Place::PlugIn, LIKE_LLVM, WELL),
        (Shared, Place::PlugIn, "", OWN_LIST),
        (Shared, Place::Program, "", OWN_LIST),
        (Static, Place::Program, "", OWN_LIST),
        (Static, Place::LibraryAfter, LIKE_LLVM, OWN_LIST),
        (Static, Place::PlugIn, LIKE_LLVM, OWN_LIST),
    ] {
        let scratch = Scratch::new();
        let host = host(&scratch, linkage, place, flags);
        let raced = Command::new(&host).arg("race").current_dir(scratch.root()).run().success();
        assert!(raced.stdout.contains(verdict), "{place:?} {flags}: {raced:?}");

        let commands = ["b checkpoint", "run", "info address theirs", "info functions ^toy_"];
        let mut gdb = gdb(&commands);
        let text =
            gdb.arg("--args").arg(&host).arg("theirs").current_dir(scratch.root()).run().text();
        assert_in_order(&text, &["\"theirs\" is a function", "long toy_0(long)"]);
        assert!(!text.contains("toy_2"), "{place:?} {flags}: {text}");
    }
}

#[test]
fn the_wrappers_see_both_lists_and_lldb_keeps_ours_where_it_watches_our_function() {
    for (linkage, place) in [(Static, Place::LibraryAfter), (Shared, Place::Program)] {
        let scratch = Scratch::new();
        let host = host(&scratch, linkage, place, LIKE_LLVM);
        let session = |mut debugger: Command, start| {
            debugger.arg(start).arg(&host).arg("theirs").current_dir(scratch.root()).run().text()
        };
        let wrapped = |name, plain: Command| {
            let mut wrapper = jitscope();
            wrapper.arg(name).args(plain.get_args()).env("JITSCOPE_LLDB", lldb(&[]).get_program());
            wrapper
        };
        let lookup = || lldb(&["b checkpoint", "run", "image lookup -r -n ^(toy_0|theirs)$"]);
        let text = session(wrapped("lldb", lookup()), "--");
        assert!(text.contains("`toy_0 at") && text.contains("`theirs at"), "{place:?}: {text}");
        let commands = ["b checkpoint", "run", "info address theirs", "info address toy_0"];
        let text = session(wrapped("gdb", gdb(&commands)), "--args");
        assert_in_order(&text, &["\"theirs\" is a function", "\"toy_0\" is a function"]);
        let text = session(lookup(), "--");
        let watched = if matches!(linkage, Static) { "`toy_0 at" } else { "`theirs at" };
        assert!(text.contains(watched), "{place:?}: {text}");
    }
}

#[test]
fn the_self_check_names_a_jit_that_gdb_misreads() {
    let scratch = Scratch::new();
    let host = host(&scratch, Shared, Place::PlugIn, "-Wl,-Bsymbolic-functions");
    let text = Command::new(host).arg("race").current_dir(scratch.root()).run().success().stdout;
    assert_in_order(
        &text,
        &["will not see the code of the JIT in ./libforeign.so", "when the program starts"],
    );
}

#[test]
fn a_host_that_lends_its_lock_shares_its_list() {
    for linkage in [Static, Shared] {
        let scratch = Scratch::new();
        let host = c_host(&scratch, &input("other_jit.c"), linkage, &[]);
        assert_eq!(Command::new(&host).run().success().text(), "the list is intact\n");
        assert_debuggable(&[&host], "toy_3", "toy_3.toy", "main");
    }
}
