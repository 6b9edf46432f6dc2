//! A cc command line, with the linker's flags in it. The command is no library, so its modules are
//! built again here.

#![no_main]

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use clap::{Arg, Command};

#[path = "../../../jitscope/src/bin/jitscope/run"]
#[expect(dead_code, reason = "nothing is compiled or linked here")]
mod run {
    mod cc_flags;
    mod compile;
    mod ld_flags;
    mod link_command;
    mod reexec;
    mod words;

    pub(super) fn left_for(ours: &clap::Command, words: Words) -> Option<Words> {
        Some(cc_flags::take(words, ours).ok()?.1)
    }

    pub(super) type Words = Vec<std::ffi::OsString>;
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let words: run::Words =
        bytes.split(|byte| *byte == 0).map(|word| OsString::from_vec(word.into())).collect();
    let ours = Command::new("run").arg(Arg::new("entry").long("entry"));
    if let Some(left) = run::left_for(&ours, words.clone()) {
        let mut given = words.iter();
        assert!(left.iter().all(|word| given.any(|it| it == word)), "{left:?} of {words:?}");
    }
});
