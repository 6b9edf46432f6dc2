//! The installed package, as CMake finds it.

use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, built, tool};

use crate::support::{cmake, cmake_build, input};

#[test]
fn a_moved_installation_gives_both_libraries_the_command_and_the_version() {
    let scratch = Scratch::new();
    let (moved, build) = (scratch.path("moved here"), scratch.path("build"));
    tool("cp").arg("-R").arg(built("for-tests")).arg(&moved).run().success();
    let mut setup = cmake(&input("cmake"), &build);
    setup.env("CMAKE_PREFIX_PATH", &moved).arg("-Werror=dev").run().success();
    scratch.object("add.c", "int add(int a, int b) { return a + b; }", &[]);

    let command = moved.join("bin/jitscope");
    let expected = format!("{}: {} says 5\n", env!("CARGO_PKG_VERSION"), command.display());
    for host in ["shared", "static"] {
        cmake_build(&build, host);
        // Stripped, it passes the self-check only if the package has exported the two symbols.
        tool("strip").arg(build.join(host)).run().success();
        let mut host = Command::new(build.join(host));
        assert_eq!(host.current_dir(scratch.root()).env_clear().run().success().text(), expected);
    }
}

#[test]
fn only_versions_that_this_release_can_stand_for_are_found() {
    let (scratch, own) = (Scratch::new(), env!("CARGO_PKG_VERSION"));
    let cases = [
        ("0.0.1".to_owned(), 1),
        (format!("{own} EXACT"), 1),
        (format!("0.0.1...{own}"), 1),
        (format!("0.0.1...<{own}"), 0),
        ("0.0.1...0.0.2".to_owned(), 0),
        ("0.0.1 EXACT".to_owned(), 0),
        ("999".to_owned(), 0),
    ];
    let mut project = "cmake_minimum_required(VERSION 3.19)\nproject(versions C)\n".to_owned();
    for (wish, _) in &cases {
        project += &format!("find_package(jitscope {wish} QUIET)\n");
        project += &format!("message(STATUS \"{wish}: ${{jitscope_FOUND}}\")\n");
    }
    scratch.write("CMakeLists.txt", project);
    let text = cmake(scratch.root(), &scratch.path("build")).run().success().stdout;
    for (wish, is_found) in cases {
        assert_in_order(&text, &[&format!("-- {wish}: {is_found}\n")]);
    }
}
