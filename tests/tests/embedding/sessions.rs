//! All that a session does, from C.

use std::process::Command;

use jitscope_tests::{Run, Scratch};

use crate::support::{Linkage, c_host, input, with_jitscope};

#[test]
fn c_replaces_supplies_calls_and_runs_here_or_in_a_child() {
    let scratch = Scratch::new();
    let host = c_host(&scratch, &input("tiers.c"), Linkage::Shared, &[]);
    let program = "#include <stdio.h>\n#include <stdlib.h>
        static int started; __attribute__((constructor)) static void start(void) { started++; }
        int is_started(void) { return started; }
        int main(int argc, char **argv) { puts(getenv(\"WORD\") ?: \"unset\"); return 10 * argc + started; }";
    for (name, text) in [
        ("first.c", "int count, step(void); int next(void) { return count += step(); }"),
        ("step.c", "int step(void) { return 1; }"),
        ("second.c", "int count; int next(void) { return count += 10; }"),
        ("wider.c", "long count; int next(void) { return 0; }"),
        ("program.c", program),
    ] {
        scratch.object(name, text, &[]);
    }
    for (executor, stdout, stderr) in [("local", "unset\n", ""), ("spawn", "", "given\ngiven\n")] {
        let mut command = Command::new(&host);
        command.current_dir(scratch.root()).env_remove("JITDUMPDIR").arg(executor);
        let outcome = with_jitscope(&mut command).run().success();
        assert_eq!((&*outcome.stdout, &*outcome.stderr), (stdout, stderr));
    }
}
