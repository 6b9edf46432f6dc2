//! Every operation of a session, small and large, from Rust and from C, on each kind of executor.

mod from_c;
mod operations;
mod samples;

use std::env;
use std::fs::File;

use jitscope::{Process, Remote, Session};
use jitscope_tests::Scratch;
use samples::Samples;

use crate::JITSCOPE;
use crate::executors::Listeners;

const ROUNDS: usize = 21;

/// What the operations link and call. `operations.c` knows the same names.
const LIBRARY: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
unsigned jitscope_call_controller(const char *, const void *, size_t, void **, size_t *);
void empty(void) {}
int main(void) { return 0; }
void ask(const char *data, size_t size) {
    void *answer;
    jitscope_call_controller("echo", data, size, &answer, NULL);
    free(answer);
}
void say(const char *data, size_t size) { fwrite(data, 1, size, stdout); }
void spin(void) {
    jitscope_call_controller("begun", NULL, 0, NULL, NULL);
    for (;;);
}
"#;

pub(crate) fn run() {
    let scratch = Scratch::new();
    let function = |index| format!("int f{index}(void) {{ return {index}; }}\n");
    for (name, text) in [
        ("library.c", LIBRARY.into()),
        ("small.c", function(0)),
        ("large.c", (0..2000).map(function).collect()),
        ("filler.c", "__attribute__((constructor)) static void start(void) {}".into()),
    ] {
        scratch.object(name, &text, &["-fPIC"]);
    }
    let (host, listeners) = (from_c::build(&scratch), Listeners::start());
    env::set_current_dir(scratch.root()).unwrap();
    let command = format!("exec:exec {JITSCOPE} executor --stdio");
    for executor in ["local", "spawn", &listeners.unix, &listeners.tcp, &command] {
        let mut rust = Samples::default();
        for _ in 0..ROUNDS {
            operations::round(&mut rust, || connect(executor, &listeners));
        }
        println!("  {}", executor.split(':').next().unwrap());
        rust.print_beside(&from_c::run(&host, executor, &listeners.key, ROUNDS));
    }
    env::set_current_dir("/").unwrap();
}

fn connect(executor: &str, listeners: &Listeners) -> (Session, Option<Process>) {
    let remote = match executor {
        #[allow(unsafe_code)]
        // SAFETY: the benchmark links its own objects, and calls them as they expect.
        "local" => return (unsafe { jitscope::in_process() }, None),
        "spawn" => Remote::spawn(JITSCOPE),
        url => url.parse::<Remote>().unwrap().key_file(&listeners.key),
    };
    let remote = remote.stdin(File::open("/dev/null").unwrap()).capture_output(operations::LARGE);
    remote.connect_process().map(|(session, process)| (session, Some(process))).unwrap()
}
