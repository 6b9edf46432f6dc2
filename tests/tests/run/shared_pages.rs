//! Links that share a page, under a debugger, in a core file and across `fork`.

use jitscope_tests::{Run, Scratch, assert_in_order, gdb, jitscope_path};

use crate::{in_gdb, in_lldb, run};

/// A program that calls 30 objects in turn, so that with `--lazy` the last ones join a page in use.
fn program() -> (Scratch, String) {
    let scratch = Scratch::new();
    scratch.numbered_objects(30);
    let calls: String = (0..29).map(|n| format!("int f{n:05}(int); sum = f{n:05}(sum);")).collect();
    let text = format!(
        "int printf(const char *, ...), f00029(int);
         int main(void) {{ int sum = 0; {calls} sum = f00029(sum); printf(\"%d\\n\", f00028(sum)); }}"
    );
    scratch.object("main.c", &text, &[]);
    (scratch, (0..30).map(|number| format!("m{number:05}.o ")).collect::<String>() + "main.o")
}

#[test]
fn a_neighbours_breakpoint_survives_and_a_core_has_the_code() {
    let (scratch, inputs) = program();
    let line = format!("--lazy {inputs}");
    let commands =
        ["set breakpoint pending on", "break f00028", "run", "continue", "gcore core", "continue"];
    let seen = in_gdb(&scratch, &commands, &line);
    assert_in_order(&seen, &["f00028 (x=28)", "f00028 (x=30)", "31\n", "exited normally"]);
    let seen = in_lldb(&scratch, &["b f00028", "run", "continue", "continue"], &line);
    assert_in_order(&seen, &["f00028(x=28)", "f00028(x=30)", "status = 0"]);

    let commands = ["backtrace", "print (long)f00029 - (long)f00026 < 4096", "x/i f00029"];
    let mut core = gdb(&commands);
    let seen = core.arg(jitscope_path()).arg(scratch.path("core")).run().text();
    assert_in_order(&seen, &["f00028 (x=30)", "main ()", "= 1", "push"]);
}

#[test]
fn a_child_keeps_its_code_when_its_parent_adds_to_the_page() {
    let (scratch, inputs) = program();
    // By way of `dlsym`, since a module that names `fork` is linked at once.
    let text = r#"
        #include <dlfcn.h>
        #include <stdio.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void), f00029(int), f00028(int);
        int forks(void) {
            int (*split)(void) = dlsym(RTLD_DEFAULT, "fork"), done[2], status;
            main();
            fflush(stdout);
            pipe(done);
            if (!split()) { read(done[0], &status, 1); _exit(f00029(f00028(5))); }
            int late(void), sum = late();
            write(done[1], "", 1);
            wait(&status);
            return sum + WEXITSTATUS(status);
        }"#;
    scratch.object("forks.c", text, &["-w", "-D_GNU_SOURCE"]);
    scratch.object("late.c", "int late(void) { return 70; }", &[]);
    let outcome = run(&scratch, &format!("--lazy --entry forks forks.o late.o {inputs}"));
    assert_eq!(outcome.status(77).stdout, "31\n");
}
