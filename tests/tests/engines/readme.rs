//! The transcript with which the README opens.

use std::{env, fs};

use jitscope_tests::{Run, assert_in_order, built, gdb, workspace, wrapped};

/// Addresses, and the numbers that Julia gives its functions, vary.
fn without_numbers(text: &str) -> String {
    let words = text.split(' ').filter(|word| !word.starts_with("0x"));
    let is_numbered = |word: &str| word.starts_with("julia_");
    let words = words
        .map(|word| word.trim_end_matches(|it: char| is_numbered(word) && it.is_ascii_digit()));
    Vec::from_iter(words).join(" ")
}

#[test]
fn it_is_what_gdb_shows() {
    let readme = fs::read_to_string(workspace().join("README.md")).unwrap();
    let mut lines = readme.split("```\n").nth(1).unwrap().lines();
    let command = lines.next().unwrap().strip_prefix("$ jitscope gdb ").unwrap();
    let (typed, printed): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with("(gdb) "));
    let typed: Vec<_> = typed.iter().map(|line| &line["(gdb) ".len()..]).collect();

    let folders = env::var_os("PATH").unwrap();
    let folders = [built("engines/julia/bin")].into_iter().chain(env::split_paths(&folders));
    let mut session = wrapped(&gdb(&typed));
    session
        .args(command.split(' '))
        .current_dir(workspace())
        .env("PATH", env::join_paths(folders).unwrap());
    let shown = session.run().success();

    let (notice, printed) = printed.split_first().unwrap();
    assert_in_order(&shown.stderr, &[notice]);
    let printed = without_numbers(&printed.join("\n"));
    let pieces: Vec<_> = printed.lines().flat_map(|line| line.split("...")).collect();
    assert_in_order(&without_numbers(&shown.stdout), &pieces);
}
