//! `--lazy`. That lazy programs behave as native ones do is checked with the native cases.

use jitscope_tests::{Run, Scratch, TcpExecutor, assert_in_order};

use crate::{command, in_gdb, run};

/// Calls `used`, and `broken` only if it has an argument.
fn program() -> Scratch {
    let scratch = Scratch::new();
    let text = "int puts(const char *), used(void), broken(void);
                void before(void) {} void after(void) {}
                int main(int argc) { puts(\"started\"); before(); int value = used(); after();
                                     return argc > 1 ? broken() : value; }";
    scratch.object("main.c", text, &["-w"]);
    scratch.object("used.c", "extern int table[]; int used(void) { return table[1]; }", &[]);
    scratch.object("table.c", "int table[] = {8, 9};", &[]);
    scratch.object("broken.c", "int nowhere(void); int broken(void) { return nowhere(); }", &[]);
    scratch
}

const OBJECTS: &str = "--lazy main.o used.o table.o broken.o";

#[test]
fn an_object_is_registered_on_its_first_call() {
    let commands = [
        "break before",
        "break after",
        "run",
        "info line used",
        "continue",
        "info line used",
        "print table[1]",
        "info line broken",
    ];
    let text = in_gdb(&program(), &commands, OBJECTS);
    assert_in_order(&text, &["before ()", "after ()", "Line 1 of \"used.c\"", "$1 = 9"]);
    assert_in_order(&text, &["Function \"used\" not defined", "Function \"broken\" not defined"]);
}

#[test]
fn a_link_fails_only_when_it_is_needed_and_says_why() {
    let scratch = program();
    let listener = TcpExecutor::start();
    for executor in ["", "--executor spawn", &listener.options().join(" ")] {
        run(&scratch, &format!("{OBJECTS} {executor}")).status(9);
        let failed = run(&scratch, &format!("{OBJECTS} {executor} -- go")).status(125);
        assert_in_order(&failed.stderr, &["cannot link `broken`", "`nowhere`, wanted by broken.o"]);
        assert_eq!(failed.stdout, "started\n", "{executor}");
    }
}

#[test]
fn racing_threads_link_an_object_once() {
    let scratch = Scratch::new();
    let text = "#include <pthread.h>
        int first(void), second(void);
        static pthread_barrier_t start;
        static void *race(void *odd) { pthread_barrier_wait(&start); odd ? first() : second(); return 0; }
        int main(void) {
            pthread_t threads[16];
            pthread_barrier_init(&start, 0, 16);
            for (long i = 0; i < 16; i++) pthread_create(&threads[i], 0, race, (void *)(i % 2));
            for (int i = 0; i < 16; i++) pthread_join(threads[i], 0);
            return first();
        }";
    scratch.object("main.c", text, &[]);
    let text = "static _Atomic int calls; int first(void) { return ++calls; } int second(void) { return ++calls; }";
    scratch.object("counter.c", text, &[]);
    for executor in ["local", "spawn"] {
        let mut program =
            command(&scratch, &["--lazy", "main.o", "counter.o", "--executor", executor]);
        let log = program.env("RUST_LOG", "jitscope_controller=info").run().status(17).stderr;
        assert_eq!(log.matches("linked").count(), 2, "{log}");
    }
}

#[test]
fn finish_and_watch_in_gdb_outlast_many_links() {
    let scratch = Scratch::new();
    let objects = scratch.numbered_objects(40);
    let calls: String = (0..40).map(|n| format!("int f{n:05}(int); f{n:05}(0);")).collect();
    let outer = format!("int outer(int x) {{\nint y = x;\n{calls}\ny += 3;\nreturn y; }}");
    scratch.object("outer.c", &outer, &[]);
    scratch.object("main.c", "int outer(int); int main(void) { return outer(5) != 8; }", &[]);
    let objects: Vec<_> = objects.iter().map(|it| it.to_str().unwrap()).collect();
    let arguments = format!("--lazy main.o outer.o {}", objects.join(" "));
    for (commands, outcome) in [
        (&["finish"][..], "Value returned is $1 = 8"),
        (&["next", "watch y", "continue"], "New value = 8"),
    ] {
        let text =
            in_gdb(&scratch, &[&["break main", "run", "step"], commands].concat(), &arguments);
        assert_in_order(&text, &[outcome]);
    }
}
