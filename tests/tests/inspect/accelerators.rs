//! The debug server's GPU plug-ins, with ROCm's and CUDA's real runtimes and no GPU.

use std::fs;

use jitscope_tests::{Background, Run, Scratch, assert_in_order, gdb};
use serde_json::Value;

use crate::files::expected_cubin_lines;
use crate::server::Client::{self, Gdb, Lldb};
use crate::server::Server;
use crate::subjects::{self, source};
use crate::{function, hex, inspect, text};

/// What `rocm_host` printed of the runtime's list: `ADDRESS URI` for each entry.
fn own_list<'a>(output: &'a str, marker: &str) -> Vec<&'a str> {
    let entries = output.lines().filter_map(|line| line.split_once(marker));
    entries.map(|(_, entry)| entry.trim()).collect()
}

/// Every event of one run of `rocm_host`, given its list with both code objects on it.
#[track_caller]
fn rocm_events(own_list: &[&str]) -> Vec<String> {
    let [file, memory] = own_list else { panic!("{own_list:?}") };
    assert!(file.contains(" file://") && memory.contains(" memory://"), "{own_list:?}");
    let changes = [("loaded", file), ("loaded", memory), ("unloaded", file), ("unloaded", memory)];
    let changes = changes.map(|(verb, entry)| format!("rocm {verb} {entry}"));
    [&["rocm started".to_owned()], &changes[..], &["rocm stopped".to_owned()]].concat()
}

fn lines_starting<'a>(text: &'a str, start: &str) -> Vec<&'a str> {
    text.lines().filter(|line| line.starts_with(start)).collect()
}

/// gdb, stopped in the native program after `commands`, until its input ends. Then it runs `later`.
fn stopped_gdb(server: &Server, commands: &[&str], later: &[&str]) -> Background {
    let pause = ["shell echo paused; read line"];
    let mut gdb = server.client(Gdb, &[commands, &pause, later].concat()).background();
    gdb.await_stdout("paused");
    gdb
}

#[test]
fn rocm_loads_and_unloads_are_reported_at_the_runtimes_own_addresses() {
    let scratch = Scratch::new();
    let program = [subjects::rocm_host(&scratch), subjects::code_object(&scratch, "saxpy.hsaco")];
    let kernel = hex(text(&function(&inspect(&[&program[1]])["images"][0], "saxpy")["address"]));
    let server = Server::start(&scratch, &[], &program);
    let first_bias = "(*(unsigned long **)((char *)&_amdgpu_r_debug + 8))[0]";
    let lookup = format!("eval \"monitor gpu lookup %lx\", {first_bias} + {kernel}");
    let commands = [
        "break main",
        "continue",
        "monitor gpu list",
        "tbreak show",
        "continue",
        "monitor gpu list",
        &lookup,
        "break finished",
        "continue",
        "monitor gpu list",
        "monitor gpu events",
        "monitor gpu events",
        "continue",
    ];
    let (transcript, output) = server.debug(Gdb, &commands);
    assert_eq!(lines_starting(&transcript, "rocm "), rocm_events(&own_list(&output, "at both:")));
    let (none, listed) = ("No GPU runtime is running", ": AMDGPU code object for gfx90a");
    let pieces = [none, listed, "saxpy [kernel]", listed, "saxpy+0x0 at", "saxpy.cl:4", none];
    assert_in_order(&transcript, &pieces);
}

/// For a buffer at the start of `.bss`, this runtime names a range of the program's file.
#[test]
fn a_wrong_uri_is_reported_and_passed_over() {
    let scratch = Scratch::new();
    let host = subjects::rocm_host_with(&scratch, "-DBUFFER_IN_BSS");
    let server = Server::start(&scratch, &[], &[host, subjects::code_object(&scratch, "a.hsaco")]);
    let commands = ["tbreak show", "continue", "monitor gpu list", "continue"];
    let (transcript, _) = server.debug(Gdb, &commands);
    assert_in_order(
        &transcript,
        &["1: AMDGPU", "warning: file://", "rocm_host#offset=", "it is not"],
    );
    assert!(transcript.contains("exited normally") && !transcript.contains("2: AMDGPU"));
}

#[test]
fn three_children_that_start_rocm_at_once_each_get_exactly_their_own_events() {
    let scratch = Scratch::new();
    let code_object = subjects::code_object(&scratch, "a.hsaco");
    for name in ["b.hsaco", "c.hsaco"] {
        fs::copy(&code_object, scratch.path(name)).unwrap();
    }
    subjects::rocm_host(&scratch);
    let program = ["./rocm_host", "--fork", "a.hsaco", "b.hsaco", "c.hsaco"];
    let mut server = Server::start(&scratch, &[], &program);

    // In non-stop mode gdb must be left to its event loop, so it is not run in batch mode.
    let connect = format!("target remote {}", server.address);
    let settings =
        ["set sysroot", "set non-stop on", "set detach-on-fork off", "set pagination off"];
    let batch = gdb(&[&settings[..], &[&connect, "break finished", "continue &"]].concat());
    let mut gdb = jitscope_tests::tool("gdb");
    let mut gdb = gdb.args(batch.get_args().filter(|&it| it != "-batch")).background();
    (0..3).for_each(|_| _ = gdb.await_stdout("finished () at"));

    let own: Vec<_> = (0..9).map(|_| server.process.await_stdout("own list of")).collect();
    let own = own.join("\n");
    let mut children: Vec<_> = own.lines().map(|line| line.split(' ').next().unwrap()).collect();
    children.sort_unstable();
    children.dedup();
    assert_eq!(children.len(), 3);
    // Asking about one child must leave the others' queues as they are.
    for pid in children {
        gdb.send(&format!("monitor gpu events --pid {pid}\n"));
        for expected in rocm_events(&own_list(&own, &format!("{pid} at both:"))) {
            assert_eq!(format!("rocm {}", gdb.await_stderr("rocm ")), expected);
        }
    }
    gdb.send("monitor gpu events\nmonitor gpu list --pid 1\n");
    gdb.await_stderr("no such inferior");
    gdb.send("continue -a &\n");
    (0..4).for_each(|_| _ = gdb.await_stdout("exited normally"));
    assert_eq!(gdb.finish().stderr.matches("rocm ").count(), 18);
}

#[test]
fn fatbins_registered_with_the_cuda_runtime_match_llvm_dwarfdump() {
    let scratch = Scratch::new();
    subjects::cubins(&scratch, &[80]);
    let fatbin = subjects::fatbin(&scratch, &[80], "--compress-all", "kernels.fatbin");
    let cubin = scratch.path("80.cubin");
    let expected = expected_cubin_lines(&cubin, &inspect(&[&cubin])["images"][0]);
    let lookups =
        expected.iter().map(|(address, ..)| format!("monitor gpu lookup {address} --json"));
    let lookups: Vec<_> = lookups.collect();
    let mut commands = vec!["break registered", "continue", "monitor gpu list"];
    commands.extend(lookups.iter().map(String::as_str));
    commands.extend(["break finished", "continue", "monitor gpu events", "continue"]);

    let server = Server::start(&scratch, &[], &[subjects::cuda_host(&scratch, &fatbin)]);
    let (transcript, _) = server.debug(Gdb, &commands);
    let answers = lines_starting(&transcript, "{");
    assert_eq!(answers.len(), expected.len(), "{transcript}");
    for (answer, (_, name, line)) in answers.into_iter().zip(expected) {
        let frame = &serde_json::from_str::<Value>(answer).unwrap()["matches"][0]["frames"][0];
        assert_eq!((text(&frame["function"]), frame["line"].as_u64()), (name, Some(line)));
    }
    let listing =
        ["1: cubin for sm_80", " square(int)\n", " scale [kernel]", "int) [kernel]", "2: PTX"];
    let events =
        ["cuda started", "cuda loaded", "given to __cudaRegisterFatBinary", "cuda unloaded"];
    assert_in_order(&transcript, &[&listing[..], &events].concat());
    assert!(transcript.contains("exited normally"), "{transcript}");
}

#[test]
fn images_given_to_the_cuda_driver_are_caught_once_each() {
    let scratch = Scratch::new();
    subjects::cubins(&scratch, &[80, 86]);
    subjects::fatbin(&scratch, &[86], "", "86.fatbin");
    scratch.build("gcc", &[source("cuda_driver_stand_in.c")], &["-shared", "-fPIC"], "libcuda.so");
    scratch.build("gcc", &[source("cuda_driver_host.c")], &["-g"], "host");
    let server = Server::start(&scratch, &[], &["./host", "80.cubin", "86.fatbin", "kernels.ptx"]);
    let commands = [
        "break finished",
        "continue",
        "monitor gpu events",
        "monitor gpu list",
        "monitor gpu extract out",
    ];
    let (transcript, _) = server.debug(Gdb, &commands);

    let events = lines_starting(&transcript, "cuda ");
    let verbs: Vec<_> = events.iter().map(|event| event.split(' ').nth(1).unwrap()).collect();
    assert_eq!(
        verbs,
        ["started", "loaded", "loaded", "loaded", "loaded", "unloaded"],
        "{transcript}"
    );
    assert_in_order(&transcript, &["1: cubin for sm_86", "2: PTX", "3: PTX", "4: cubin for sm_80"]);
    assert!(!transcript.contains("warning: 0x"), "{transcript}");
    let read = |name| fs::read(scratch.path(name)).unwrap();
    assert!(read("out/1.cubin") == read("86.cubin") && read("out/3.ptx") == read("kernels.ptx"));
}

/// What a second debugger on the server's port says of a kernel and of the address `inside` it.
fn on_the_accelerator_target(server: &Server, client: Client, kernel: &str, inside: u64) -> String {
    let commands = match client {
        Gdb => vec![
            "sharedlibrary".to_owned(),
            format!("info line {kernel}"),
            format!("info symbol {inside}"),
            format!("info line *{inside}"),
        ],
        Lldb => vec![
            format!("image lookup -v -n {kernel}"),
            format!("image lookup -v -a {inside}"),
            "stepi".to_owned(),
        ],
    };
    let commands: Vec<_> = commands.iter().map(String::as_str).collect();
    server.client(client, &commands).run().stdout
}

fn no_library_files_are_left(scratch: &Scratch) -> bool {
    let mut names = fs::read_dir(scratch.root()).unwrap().map(|entry| entry.unwrap().file_name());
    names.all(|name| !name.to_string_lossy().starts_with("jitscope-gpu-"))
}

#[test]
fn gdb_and_lldb_resolve_an_amd_kernel_on_the_accelerator_target() {
    let scratch = Scratch::new();
    let program = [subjects::rocm_host(&scratch), subjects::code_object(&scratch, "saxpy.hsaco")];
    let server = Server::start(&scratch, &[], &program);
    let commands = ["tbreak show", "continue", "monitor gpu list --json"];
    let mut native = stopped_gdb(&server, &commands, &["continue"]);
    let listing: Value = serde_json::from_str(&format!("{{{}", native.await_stderr("{"))).unwrap();
    // In the copy that was loaded from memory.
    let twice = hex(text(&function(&listing["images"][1], "twice")["address"]));

    let answers = on_the_accelerator_target(&server, Gdb, "saxpy", twice);
    assert_in_order(
        &answers,
        &["Line 4 of", "saxpy.cl", "<saxpy>", "twice in section", "Line 1 of"],
    );
    let answers = on_the_accelerator_target(&server, Lldb, "saxpy", twice);
    assert_in_order(
        &answers,
        &["`saxpy", "saxpy.cl:4", "`twice", "saxpy.cl:1", "cannot reach the GPU"],
    );

    assert!(native.finish().stdout.contains("exited normally"));
    server.process.finish().success();
    assert!(no_library_files_are_left(&scratch));
}

#[test]
fn gdb_and_lldb_resolve_a_cuda_kernel_on_the_accelerator_target() {
    let scratch = Scratch::new();
    subjects::cubins(&scratch, &[80, 100]);
    let fatbin = subjects::fatbin(&scratch, &[80, 100], "", "kernels.fatbin");
    let server = Server::start(&scratch, &[], &[subjects::cuda_host(&scratch, &fatbin)]);
    let _native = stopped_gdb(&server, &["break registered", "continue"], &[]);
    for (index, image) in inspect(&[&fatbin])["images"].as_array().unwrap()[..2].iter().enumerate()
    {
        // The target puts cubins 4 GiB apart.
        let shift =
            ((index as u64 + 1) << 32) + hex(text(&function(image, "_Z5shiftPii")["address"]));
        let answers = on_the_accelerator_target(&server, Gdb, "scale", shift);
        assert_in_order(
            &answers,
            &["Line 12 of", "kernels.cu", "shift(int*, int) in", "Line 17 of"],
        );
        let answers = on_the_accelerator_target(&server, Lldb, "scale", shift);
        assert_in_order(
            &answers,
            &["scale(int *, int) at kernels.cu:12", "shift(int*, int) at kernels.cu:17"],
        );
    }
}
