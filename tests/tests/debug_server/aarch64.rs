//! What only AArch64 has. `scripts/test-aarch64-system` runs these.

use jitscope_tests::{Scratch, assert_in_order};

use crate::support::Server;

const SOURCE: &str = "struct { long first, second; } pair;
__attribute__((noipa)) void store(long value) { pair.first = value, pair.second = value; }
__attribute__((noipa)) long inner(long value) { store(value); return value + 1; }
__attribute__((noipa)) long outer(long value) { return inner(value) + 1; }
int main(void) { return outer(5) + 1; }
";

fn server(scratch: &Scratch) -> Server {
    let flags = ["-g", "-O2", "-mbranch-protection=standard"];
    let program = scratch.build("gcc", &[scratch.write("signed.c", SOURCE)], &flags, "signed");
    Server::start(&["--once"], &[&program])
}

/// Both fields are stored by one instruction, for which the CPU may name the first.
#[test]
fn gdb_unwinds_signed_frames_from_a_wide_store() {
    let commands = ["tbreak main", "continue", "watch pair.second", "continue", "bt", "continue"];
    let text = server(&Scratch::new()).gdb(&commands).success().stdout;
    let pieces = ["New value = 5", " in inner", "[PAC] in outer", "[PAC] in main", "code 010"];
    assert_in_order(&text, &pieces);
}

#[test]
fn lldb_unwinds_signed_frames_from_a_wide_store() {
    let commands = ["b main", "c", "watchpoint set variable pair.second", "c", "bt", "c"];
    let text = server(&Scratch::new()).lldb(&commands).success().stdout;
    assert_in_order(&text, &["new value: 5", "`inner(", "`outer(", "`main", "status = 8"]);
}
