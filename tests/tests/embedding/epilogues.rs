//! The rules for frame-pointer code, at every instruction of each way out of it.

use jitscope_tests::Scratch;

use crate::support::{Linkage, c_host, in_gdb, in_lldb, input};

/// How many each function of the fixture runs.
const INSTRUCTIONS: [usize; 5] = [4, 4, 5, 4, 7];

#[test]
fn the_caller_is_in_every_backtrace() {
    let scratch = Scratch::new();
    let host = c_host(&scratch, &input("epilogues.c"), Linkage::Shared, &[]);
    let commands = |stop| {
        let way = |count| [&[stop, "c"][..], &["bt", "stepi"].repeat(count), &["c"]].concat();
        [vec!["b enter", "run"], INSTRUCTIONS.into_iter().flat_map(way).collect()].concat()
    };
    let in_gdb = in_gdb(&commands("tbreak *code"), &[&host]);
    let in_lldb = in_lldb(&commands("breakpoint set -o true -a code"), &[&host]);
    for text in [in_gdb, in_lldb] {
        let count = |frame: &str, function: &str| {
            let is_frame = |line: &str| line.trim_start_matches(|c| c != '#').starts_with(frame);
            text.lines().filter(|line| is_frame(line) && line.contains(function)).count()
        };
        let all: usize = INSTRUCTIONS.iter().sum();
        assert_eq!([count("#1", "enter"), count("#2", "main")], [all; 2], "{text}");
    }
}
