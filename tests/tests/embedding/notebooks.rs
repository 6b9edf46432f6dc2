//! A remote executor as a notebook or a REPL uses it, from C.

use std::process::Command;

use jitscope_tests::{Run, Scratch, TcpExecutor, assert_in_order, workspace};
use rustix::process::Signal;

use crate::support::{Linkage, c_host, input, with_jitscope};

#[test]
fn the_repl_replaces_prints_calls_back_interrupts_and_reports_a_crash_by_line() {
    let (scratch, executor) = (Scratch::new(), TcpExecutor::start());
    let source = workspace().join("examples/repl/repl.c");
    let repl = c_host(&scratch, &source, Linkage::Shared, &["-pthread"]);
    let [url, key] = executor.options().map(|option| option.split_once('=').unwrap().1.to_owned());
    let mut repl = Command::new(repl).args([url, key]).background();
    repl.send(concat!(
        "def int count = 0;\n",
        "def int next(void) { return count += 1; }\n",
        "print next()\n",
        "def int next(void) { return count += 10; }\n",
        "print next()\n",
        "def const char *greet(void) { return \"hello\"; }\n",
        "text greet()\n",
        "text history(3)\n",
        "print nonsense\n",
        "next(); puts(\"looping\"); fflush(stdout); for (;;)\n",
    ));
    repl.await_stdout("looping");
    repl.signal(Signal::INT);
    repl.send("printf(\"count is \")\nprint count\ndef int load(int *p) { return *p; }\nload(0)\n");
    let outcome = repl.finish().status(1);
    let printed = "1\n11\n\"hello\"\n\"print next()\"\nlooping\nthe call was interrupted\ncount is 21\n\
                   the executor was killed by SIGSEGV (signal 11)\n";
    assert_eq!(outcome.stdout, printed);
    assert_in_order(&outcome.stderr, &["repl:9", "SIGSEGV", "load", "repl:13", "cell", "repl:14"]);
}

#[test]
fn c_outlives_ctrl_c_captures_output_and_symbolizes() {
    let scratch = Scratch::new();
    let text = r#"int printf(const char *, ...), dprintf(int, const char *, ...), jitscope_call_controller();
        void speak(void) { char *answer;
            dprintf(2, "%d", jitscope_call_controller("ask", 0L, 0L, &answer, 0L));
            printf("%s!!", answer); }"#;
    scratch.object("speak.c", text, &["-std=c17"]);
    let host = c_host(&scratch, &input("notebook.c"), Linkage::Shared, &[]);
    let outcome = with_jitscope(Command::new(host).current_dir(scratch.root())).run().success();
    let expected = [
        "its process",
        "speak, line 2",
        "out declined (8), err 10 (2), dropped 2",
        "out  (0), err  (0), dropped 0",
        "0 interrupted",
        "10: cannot read the string at 0x8: not all of that is readable memory of the executor",
        "1: the argument `handler` is NULL",
        "1: the argument `link` is NULL",
    ];
    assert_eq!(Vec::from_iter(outcome.text().lines()), expected);
}
