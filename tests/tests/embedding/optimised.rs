//! Descriptions of optimised code, under gdb and lldb.

use jitscope_tests::{Scratch, assert_in_order, jitscope_path};

use crate::support::{
    Linkage, assert_verified, c_host, dump_entries, entries, in_gdb, in_lldb, input,
};

#[test]
fn types_moves_scopes_inlining_and_parts_show_in_both_debuggers() {
    let scratch = Scratch::new();
    let host = c_host(&scratch, &input("optimised.c"), Linkage::Shared, &[]);
    let dump = dump_entries(scratch.root());

    #[rustfmt::skip]
    let commands = [
        "b measure", "b bump", "b callback_", "b measure.toy:7", "run", &dump,
        "p *shape", "p *shape->next", "whatis shape->sides", "info locals",
        "c", "bt", "info locals", "up", "p n", "c", "c", "bt", "up", "p count", "c",
        "stepi", "bt 2", "stepi", "bt 2", "finish", "c",
    ];
    let text = in_gdb(&commands, &[&host]);
    assert_in_order(&text, &["measure (shape=0x", "n=20) at measure.toy:", "\"triangle\""]);
    let fields =
        "sides = {3, 4, 5}, kind = POINTED, tag = \"tri\", area = {bits = 1086324736, real = 6}";
    assert_in_order(&text, &[fields, "\"circle\"", "kind = ROUND", "type = length [3]"]);
    assert_in_order(&text, &["ratio = 0.5", "unused = <optimized out>", "count = 0"]);
    assert_in_order(&text, &["#0  bump (by=20) at lib.toy:11", "#1  measure (", "measure.toy:4"]);
    assert_in_order(&text, &["#2 ", "main", "next = 21", "$3 = 7", "callback_ (n=21)"]);
    assert_in_order(&text, &["#0  callback_ (n=20)", "n=20) at measure.toy:6", "main", "$4 = 1"]);
    assert_in_order(&text, &["n=<optimized out>) at measure.toy:7", "#1 ", "main", "#1 ", "main"]);
    assert_in_order(&text, &["Value returned is $5 = 20", "exited normally"]);
    assert_verified(&entries(scratch.root()));

    #[rustfmt::skip]
    let commands = [
        "b measure", "b bump", "b callback_", "b measure.toy:7", "run",
        "v *shape", "p *shape->next", "v shape->sides", "v",
        "c", "bt", "v", "up", "p n", "c", "c", "bt", "up", "v count", "c",
        "stepi", "bt 2", "stepi", "bt 2", "finish", "c",
    ];
    let text = in_lldb(&commands, &[&host]);
    assert_in_order(&text, &["measure(shape=0x", "n=20) at measure.toy:2", "\"triangle\""]);
    assert_in_order(
        &text,
        &["[2] = 5", "kind = POINTED", "tag = \"tri\"", "real = 6", "\"circle\""],
    );
    assert_in_order(
        &text,
        &["kind = ROUND", "(length[3])", "ratio = 0.5", "unused = <", "count = 0"],
    );
    assert_in_order(&text, &["(lldb) bt", "bump(by=20) at lib.toy:11:22", "#1", "measure.toy:4:9"]);
    assert_in_order(
        &text,
        &["#2", "`main", "next = 21", "(lldb) p n\n(long) 7", "callback_(n=21)"],
    );
    assert_in_order(&text, &["callback_(n=20)", "n=20) at measure.toy:6", "`main", "count = 1"]);
    assert_in_order(&text, &["n=<unavailable>) at measure.toy:7", "#1", "`main", "#1", "`main"]);
    assert_in_order(&text, &["Return value: (long) ", " = 20", "status = 0"]);
}

#[test]
fn a_signal_frame_keeps_its_caller() {
    let scratch = Scratch::new();
    let text = ".globl trampoline; .type trampoline, @function
        trampoline: .cfi_startproc; .cfi_signal_frame
        pop %rax; .cfi_def_cfa_offset 0; .cfi_register rip, rax
        push %rax; .cfi_def_cfa_offset 8; .cfi_restore rip
        sub $40, %rsp; .cfi_def_cfa_offset 48
        call handler_body; add $40, %rsp; .cfi_def_cfa_offset 8
        ret; .cfi_endproc; .size trampoline, . - trampoline\n";
    let trampoline = scratch.object("trampoline.s", text, &[]);
    let text =
        "void trampoline(void); void handler_body(void) {} void outer(void) { trampoline(); }
        int main(void) { outer(); }";
    let main = scratch.object("main.c", text, &["-g"]);
    for debugger in [in_gdb, in_lldb] {
        let text = debugger(
            &["b handler_body", "run", "bt 4"],
            &[&jitscope_path(), &"run", &main, &trampoline],
        );
        assert_in_order(&text, &["#1", "#2", "outer", "#3", "main"]);
    }
}
