//! CUDA cores in stock gdb and lldb. The expected values are what cuda-gdb 13.2 shows.

use std::fs;
use std::path::Path;
use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, gdb, jitscope, jitscope_path, lldb};

use crate::cuda_core::{compile, core, optimised, sample, sections};
use crate::subjects::{dump_core, source};

fn shown(debugger: &mut Command) -> String {
    debugger.run().success().text().replace(&format!("{}/", source("cuda_core").display()), "")
}

pub fn in_gdb(core: &Path, commands: &[&str]) -> String {
    let (server, core) = (jitscope_path().display(), core.display());
    let connect = format!("target remote | '{server}' debug-server --core '{core}' -");
    shown(&mut gdb(&[&[connect.as_str()], commands].concat()))
}

/// The debugger's command line, after `jitscope`.
fn wrapped(name: &str, plain: &Command) -> Command {
    let mut command = jitscope();
    command.arg(name).args(plain.get_args()).env("JITSCOPE_LLDB", lldb(&[]).get_program());
    command
}

pub fn in_lldb(core: &Path, commands: &[&str]) -> String {
    shown(wrapped("lldb", &lldb(commands)).arg("--core").arg(core))
}

#[test]
fn gdb_shows_frames_variables_registers_and_memory_of_any_thread() {
    let scratch = Scratch::new();
    #[rustfmt::skip]
    let steps = [
        ("bt full", "put (slot=0x7f0060000000, value=201) at kernel.cu:9\n        doubled = 402\n#1 "),
        ("echo", "scatter (out=0x7f0020000000, places=0x7f0020001000) at kernel.cu:16\n        thread = 37\n        index = 101\n"),
        ("info threads 1", "\"scatter block (1,0,0) thread (37,0,0), device 0 SM 1 warp 1 lane 5\""),
        ("print {$R0, $R4, $R5, $P7, $UR62}", "{402, 1610612736, 32512, 1, 0}"),
        ("print $errorpc", "<put(int*, int)+960>"),
        ("x/hx $pc", "985"),
        ("print tile[37]", "= 201"),
        ("x/4dw $shared", "164\t165\t166\t167"),
        ("x/2dw $local + $R1 + 8", "201\t402"),
        ("x/gx $parameters + 0x160", "0x00007f0020000000"),
        ("up", "#1 "),
        ("print places[100]@3", "{100, 268435456, 102}"),
        ("thread 5", "put (slot=0x7f002000000c, value=103)"),
        ("print {doubled, tile[37]}", "{206, 137}"),
        ("print $errorpc", "<unavailable>"),
        ("continue", "value=201"),
        ("info threads 128", "block (1,0,0) thread (63,0,0)"),
    ];
    let text = in_gdb(&sample(&scratch), &steps.map(|(command, _)| command));
    assert_in_order(&text, &steps.map(|(_, answer)| answer));
    assert!(text.contains("Warp Illegal Address at 0x") && !text.contains("#2 "), "{text}");
}

#[test]
fn lldb_shows_the_same() {
    let scratch = Scratch::new();
    #[rustfmt::skip]
    let steps = [
        ("bt", "thread (37,0,0), device 0 SM 1 warp 1 lane 5', stop reason = Warp Illegal Address"),
        ("frame variable", "scatter(out=0x00007f0020000000, places=0x00007f0020001000) at kernel.cu:16"),
        ("register read R0 R8 errorpc", "doubled = 402"),
        ("print tile[37]", "R0 = 0x00000192"),
        ("memory read -fd -c4 $shared", "(int) 201"),
        ("up", "167"),
        ("print places[101]", "268435456"),
        // What `thread select` shows is printed by another thread of lldb's, in no fixed order.
        ("thread select 5", ""),
        ("frame info", "put(slot=0x00007f002000000c, value=103) at kernel.cu:9"),
        ("print tile[37]", "(int) 137"),
    ];
    let text = in_lldb(&sample(&scratch), &steps.map(|(command, _)| command));
    assert_in_order(&text, &steps.map(|(_, answer)| answer));
    assert!(!text.contains("frame #2"), "{text}");
}

#[test]
fn one_pointer_to_shared_memory_leads_to_each_blocks_own() {
    let scratch = Scratch::new();
    let core = core(&scratch, &compile(&scratch, "kernel.cu", "-O0"), "-g", &["pointers.py"]);
    // Thread 39 is thread 37 of the other block.
    let text = in_gdb(&core, &["print *slot", "thread 39", "print *slot"]);
    assert_in_order(&text, &["slot=0x7f0100000094", "= 201", "slot=0x7f0100000094", "= 137"]);
    let text = in_lldb(&core, &["print *slot", "thread select 39", "print *slot"]);
    assert_in_order(&text, &["(int) 201", "(int) 137"]);
}

#[test]
fn optimised_code_with_diverged_lanes_on_a_second_device() {
    let scratch = Scratch::new();
    let core = optimised(&scratch, &["--devices", "2"]);
    assert_in_order(
        &in_gdb(&core, &["bt full", "info threads 1 2 252"]),
        &[
            "store (slot=0x3ed000003ec, value=1000) at inlined.cu:6\n        tripled = 1006\n#1 ",
            "put (slot=<optimized out>, ",
            "at inlined.cu:9\n        inner = <optimized out>\n        d = 2.14109375358",
            "scatter (out=0x3ea000003f8, places=0x40500000404, f=1.43",
            "at inlined.cu:14\n        p = {a = 1023, b = 1.43",
            "c = {1, 2}}\n        thread = 1023\n",
            "block (1,0,0) thread (35,0,0), device 1 SM 1 warp 1 lane 3\"",
            "block (0,0,0) thread (0,0,0), device 0 SM 0 warp 0 lane 0\"",
            "at inlined.cu:11",
            "thread (59,0,0), device 1 SM 1 warp 1 lane 27, diverged\"",
            "at inlined.cu:11",
        ],
    );
    assert_in_order(
        &in_lldb(&core, &["bt", "frame variable tripled", "frame select 2", "frame variable p"]),
        &[
            "value=1000) at inlined.cu:6",
            "inlined.cu:9",
            "inlined.cu:14",
            "tripled = 1006",
            "a = 1023",
        ],
    );
}

#[test]
fn line_information_alone_gives_lines_and_inlined_calls() {
    let scratch = Scratch::new();
    let ptx = source("cuda_core/line_info.ptx");
    let core = core(&scratch, &ptx, "-lineinfo", &["make_variant.py", "scatter"]);
    let frames = ["#0", "store", "store.h:3", "#1", "scatter", "kernel.cu:9"];
    assert_in_order(&in_gdb(&core, &["bt"]), &frames);
    assert_in_order(&in_lldb(&core, &["bt"]), &frames);
}

#[test]
fn of_many_threads_some_are_listed_and_any_can_be_added() {
    let scratch = Scratch::new();
    let core = optimised(&scratch, &["--blocks", "40"]);
    // As with any core, the program may be named too.
    let commands =
        ["thread", "monitor cuda thread 30 (7,0,0)", "continue", "monitor cuda thread 40 0"];
    let text = shown(wrapped("gdb", &gdb(&commands)).arg("/bin/true").arg(&core));
    assert_in_order(
        &text,
        &[
            "Current thread is 1 ",
            "Thread 1025 \"scatter block (30,0,0) thread (7,0,0)",
            "inlined.cu:11",
        ],
    );
    assert_in_order(&text, &["1024 of its 2556 threads are listed", "no such thread"]);
    let text = in_lldb(&core, &["process plugin packet monitor cuda thread 30 7", "continue"]);
    assert_in_order(&text, &["thread #1025, name = 'scatter block (30,0,0) thread (7,0,0)"]);
}

#[test]
fn what_is_damaged_or_no_cuda_core_gets_a_clear_answer() {
    const CUBIN: u32 = 7;
    let scratch = Scratch::new();
    let mut bytes = fs::read(sample(&scratch)).unwrap();
    let (cut, cubin) =
        (scratch.write("cut", &bytes[..bytes.len() / 2]), sections(&bytes, CUBIN)[0].1);
    let sleeper = Command::new("cat").background();
    for (file, complaint) in [
        (cut.clone(), "the CUDA core is cut short"),
        (scratch.path("kernel.cubin"), "it is not a CUDA core"),
        (dump_core(&scratch, sleeper.id()), "but that of a process"),
        (scratch.path("missing"), "No such file"),
    ] {
        let refused = jitscope().args(["debug-server", "--core"]).arg(&file).arg("-").run();
        assert_in_order(&refused.status(125).stderr, &[file.to_str().unwrap(), complaint]);
    }
    assert!(
        wrapped("gdb", &gdb(&[]))
            .args(["-c", cut.to_str().unwrap()])
            .run()
            .status(125)
            .stderr
            .contains("cut short")
    );

    bytes[cubin] = 0;
    let text = in_gdb(&scratch.write("no-code", bytes), &["print $R0"]);
    assert_in_order(&text, &["in ?? ()", "= 402", "warning: only a part of the core can be read"]);
}

#[test]
fn bytes_that_the_core_lacks_are_unreadable_and_never_zeros() {
    let scratch = Scratch::new();
    let core = sample(&scratch);
    let below_stack = "$local + $R1 - 4";
    let (server, path) = (jitscope_path().display(), core.display());
    let connect = format!("target remote | '{server}' debug-server --core '{path}' -");
    let text = gdb(&[&connect, &format!("x/dw {below_stack}")]).run().text();
    assert_in_order(&text, &["Cannot access memory"]);
    let read = format!("memory read -fd -c1 `{below_stack}`");
    let text = wrapped("lldb", &lldb(&[&read])).arg("--core").arg(core).run().text();
    assert_in_order(&text, &["error: memory read failed"]);
}
