//! Sources, response files, and what the options print.

use jitscope_tests::{Run, Scratch, assert_in_order, workspace};

use crate::{command, run, statistic};

const NOISY: &str = r#"
    #include <stdio.h>
    __attribute__((constructor)) static void early(void) { puts("constructor"); }
    int other(int argc, char **argv) { return printf("other %s\n", argv[0]), 5; }
    int main(int argc, char **argv) { int unused; while (*++argv) puts(*argv); }"#;

#[test]
fn the_readme_example_shows_what_was_linked() {
    let scratch = Scratch::new();
    let mut example = command(&scratch, &["--executor", "spawn", "--stats"]);
    example.current_dir(workspace()).args(["examples/hello/main.c", "examples/hello/shapes.c"]);
    let outcome = example.run().success();
    assert_eq!(outcome.stdout, "Hello from JIT-linked code: area 84, 42 measured\n");
    let counts = ["objects", "round trips", "rendezvous"].map(|name| statistic(&outcome, name));
    assert_eq!(counts, [2, 2, 1]);
}

#[test]
fn sources_go_to_the_chosen_compiler_and_its_warnings_stay_out_of_the_output() {
    let scratch = Scratch::new();
    scratch.write("a.c", "#warning noise\nint from_c(void) { return VALUE + __clang__; }");
    let cpp = "#include <string>\nextern \"C\" int from_c(); int main() { return from_c() + std::stoi(\"20\"); }";
    scratch.write("b.cc", cpp);
    let clang = jitscope_tests::tool("clang");
    let compiler = format!("'{}' -DVALUE=4", clang.get_program().display());
    let outcome = command(&scratch, &["a.c", "b.cc"]).env("CC", compiler).run().status(25);
    assert_eq!(outcome.text(), "");
}

#[test]
fn a_response_file_may_hold_options_other_files_and_the_programs_arguments() {
    let scratch = Scratch::new();
    scratch.object("two words.c", NOISY, &[]);
    scratch.write("inner", "\u{feff}\"two words.o\"\r\n");
    scratch.write("outer", "--auto-register off\n@inner\n-- first @inner\n");
    assert_eq!(run(&scratch, "@outer last").success().stdout, "constructor\nfirst\n@inner\nlast\n");
    scratch.write("inner", "@outer");
    assert_in_order(
        &run(&scratch, "@outer").status(125).stderr,
        &["@outer", "@inner", "includes itself"],
    );
}

#[test]
fn entry_and_no_run() {
    let scratch = Scratch::new();
    scratch.object("noisy.c", NOISY, &[]);
    assert_eq!(
        run(&scratch, "noisy.o --entry other").status(5).stdout,
        "constructor\nother noisy\n"
    );
    let outcome = run(&scratch, "noisy.o --no-run --stats --entry absent").success();
    assert_eq!((outcome.stdout.as_str(), statistic(&outcome, "rendezvous")), ("", 1));
}

#[test]
fn rust_log_times_each_phase() {
    let scratch = Scratch::new();
    scratch.object("noisy.c", NOISY, &[]);
    let log = command(&scratch, &["noisy.o"]).env("RUST_LOG", "debug").run().success().stderr;
    assert_in_order(
        &log,
        &["resolve", "time.busy", "lay_out", "prepare", "relocate", "commit", "noisy.o"],
    );
}

#[test]
fn no_memory_is_both_writable_and_executable() {
    let scratch = Scratch::new();
    let text = r#"
        #include <stdio.h>
        int variable = 1;
        const int constant = 2;
        int *const relocated = &variable;
        int main(void) {
            void *wanted[] = {main, (void *)&constant, (void *)&relocated, &variable}, *start, *end;
            char mode[5];
            for (int i = 0; i < 4; i++) {
                FILE *maps = fopen("/proc/self/maps", "r");
                while (fscanf(maps, "%p-%p %4s%*[^\n]", &start, &end, mode) == 3)
                    if ((start <= wanted[i] && wanted[i] < end) || (mode[1] == 'w' && mode[2] == 'x')) puts(mode);
            }
        }"#;
    scratch.object("maps.c", text, &[]);
    assert_eq!(run(&scratch, "maps.o").success().stdout, "r-xp\nr--p\nr--p\nrw-p\n");
}
