//! Every input has a limit, and is refused by it before the memory is spent.

use std::fs::File;

use jitscope_tests::{Run, Scratch, assert_in_order, jitscope, jitscope_path, tool};

/// Runs a shell line, in which `"$0"` is jitscope, with far less memory than its inputs would take.
#[track_caller]
fn assert_refused(scratch: &Scratch, line: &str, cause: &str) {
    let mut shell = tool("bash");
    shell.current_dir(scratch.root()).args(["-c", &format!("ulimit -d 400000; {line}")]);
    assert_in_order(&shell.arg(jitscope_path()).run().status(125).stderr, &[cause]);
}

fn lengthen(scratch: &Scratch, name: &str, length: u64) {
    let file = File::options().append(true).create(true).open(scratch.path(name));
    file.unwrap().set_len(length).unwrap();
}

#[test]
fn huge_and_endless_files() {
    let scratch = Scratch::new();
    scratch.object("huge.c", "int main(void) {}", &[]);
    scratch.archive("rcs", "libhuge.a", &["huge.o"]);
    scratch.archive("rcsT", "thin.a", &["huge.o"]);
    ["huge.o", "libhuge.a", "huge"].iter().for_each(|name| lengthen(&scratch, name, 5 << 30));
    lengthen(&scratch, "zeros", 3 << 30);
    for (line, cause) in [
        ("run huge.o", "huge.o: the file is over the limit of 4 GiB"),
        ("run --lazy huge.o", "limit of 4 GiB"),
        ("run libhuge.a", "limit of 4 GiB"),
        ("run thin.a", "limit of 4 GiB"),
        ("run zeros", "not an ELF object"),
        ("run /dev/zero", "not an ELF object"),
        ("run <(yes)", "limit of 16 MiB for a linker script"),
        ("run @huge", "limit of 64 MiB for response files"),
        ("run @/dev/zero", "limit of 64 MiB for response files"),
        ("run @<(yes | head -n 1000001)", "limit of 1000000 words"),
        ("bench --from huge", "limit of 16 MiB"),
        ("bench --from /dev/zero", "limit of 16 MiB"),
        ("executor --listen tcp://127.0.0.1:0 --key-file /dev/zero", "limit of 4 KiB"),
        ("inspect /dev/zero", "regular file"),
        ("inspect --pid $$ --lookup - </dev/zero", "limit of 16 MiB"),
    ] {
        assert_refused(&scratch, &format!(r#"exec "$0" {line}"#), cause);
    }
}

#[test]
fn a_pipe_may_hold_more_than_is_taken_on_trust() {
    let scratch = Scratch::new();
    scratch.object("main.c", "int main(void) { return 7; }", &[]);
    scratch.archive("rcS", "member.a", &["main.o"]);
    // The padding comes first, so that the object lies in the part that waits in a file.
    let line = r#"printf '!<arch>\n%-48s%-10s`\n' padding/ $((1 << 30))
        head -c 1G /dev/zero; tail -c +9 member.a"#;
    let mut shell = tool("bash");
    shell.current_dir(scratch.root()).args(["-c", &format!(r#""$0" run <({line})"#)]);
    shell.arg(jitscope_path()).run().status(7);
}

#[test]
fn files_that_multiply() {
    let scratch = Scratch::new();
    for level in 0..70 {
        scratch.write(&format!("deep{level}"), format!("@deep{}", level + 1));
    }
    assert_refused(&scratch, r#""$0" run @deep0"#, "limit of 64 nested files");
    for (name, next) in [("a", "b"), ("b", "c"), ("c", "d")] {
        scratch.write(name, format!("@{next} ").repeat(1000));
        scratch.write(
            &format!("{name}.so"),
            format!("INPUT({})", format!("{next}.so ").repeat(45_000)),
        );
    }
    scratch.write("d", "");
    scratch.write("d.so", "INPUT()");
    assert_refused(&scratch, r#""$0" run @a"#, "limit of 10000 response files");
    assert_refused(&scratch, r#""$0" run a.so"#, "limit of 100000 files");
}

/// Mapping it takes all the room near libc.
#[test]
fn a_huge_object_leaves_position_independent_code_within_reach_of_stdout() {
    let scratch = Scratch::new();
    let source = "#include <stdio.h>\nint main(void) { fputs(\"reached\", stdout); }";
    let object = scratch.object("huge.c", source, &["-fPIE"]);
    lengthen(&scratch, "huge.o", 3 << 30);
    for executor in ["local", "spawn"] {
        let mut run = jitscope();
        run.args(["run", "--executor", executor]).arg(&object);
        assert_eq!(run.run().success().stdout, "reached");
    }
}
