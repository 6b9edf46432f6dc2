//! Perf maps and jitdump files as a source of symbols.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use jitscope_debug_object::Symbolizer;
use jitscope_inspect::process::Pid;
use jitscope_inspect::repack::repack;
use jitscope_inspect::sources::perf::PerfFiles;
use jitscope_tests::{
    Background, Run, Scratch, assert_in_order, gdb, jitscope, lldb, tool, wrapped,
};
use serde_json::{Value, json};

use crate::subjects::{dump_core, source};
use crate::{functions, inspect, items, text};

/// Where perf_host.c has code.
const CODE: u64 = 0x3000_0000;

/// A process's perf map, removed on drop.
struct Map(PathBuf);

impl Map {
    fn of(pid: u32) -> Self {
        Self(format!("/tmp/perf-{pid}.map").into())
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn append(path: &Path, bytes: impl AsRef<[u8]>) {
    File::options()
        .append(true)
        .create(true)
        .open(path)
        .unwrap()
        .write_all(bytes.as_ref())
        .unwrap();
}

fn build_host(scratch: &Scratch) -> PathBuf {
    scratch.build("gcc", &[source("perf_host.c")], &[], "perf_host")
}

fn host(scratch: &Scratch) -> (Background, Map) {
    let mut host = Command::new(build_host(scratch)).arg(scratch.root()).background();
    host.await_stdout("ready");
    let map = Map::of(host.id());
    let _ = fs::remove_file(&map.0);
    (host, map)
}

fn listing(host: &Background) -> Value {
    inspect(&[&"--pid", &host.id().to_string()])
}

fn names(listing: &Value) -> Vec<&str> {
    functions(listing).map(|function| text(&function["name"])).collect()
}

/// The names that have come, and how many records have gone.
fn changes(files: &mut PerfFiles) -> (Vec<String>, usize) {
    let changes = files.changes();
    assert_eq!(changes.warnings, [""; 0]);
    let symbols =
        changes.added.iter().flat_map(|(_, it)| Symbolizer::new(&it.to_elf()).functions());
    (symbols.map(|function| function.name).collect(), changes.removed.len())
}

fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn dump_header() -> Vec<u8> {
    words(&[0x1_4a69_5444, 62 << 32 | 40, 0, 0, 0])
}

fn dump_record(kind: u64, fields: &[u64], rest: &[u8]) -> Vec<u8> {
    let size = 16 + 8 * fields.len() + rest.len();
    [&words(&[(size as u64) << 32 | kind, 0]), &words(fields), rest].concat()
}

#[test]
fn the_latest_whole_record_wins_live_and_in_a_core() {
    let scratch = Scratch::new();
    let (host, map) = host(&scratch);
    append(
        &map.0,
        "30000000 40 old\r\n0x30000100 0x10 a b c\r\n30000020 8 new\n50000000 8 unmapped\n",
    );
    append(&map.0, "30000200 8 half");
    let live = listing(&host);
    assert_eq!((names(&live), &live["problems"]), (vec!["new", "a b c"], &json!([])));
    assert_eq!(live["images"][0]["kind"], "perf");
    assert_eq!(live["images"][0]["origin"]["from"], "perf");
    let core = dump_core(&scratch, host.id());
    assert_eq!(inspect(&[&core]), live);
    let found = jitscope().arg("inspect").arg(core).args(["--lookup", "30000104"]).run().success();
    assert_eq!(found.stdout, "0x30000104 in image 1: a b c+0x4\n");
}

#[test]
fn a_growing_map_is_followed_and_so_is_one_written_anew() {
    let scratch = Scratch::new();
    let (host, map) = host(&scratch);
    let files = &mut PerfFiles::of(Pid(host.id() as i32)).unwrap();
    assert_eq!(changes(files), (vec![], 0));
    append(&map.0, "30000000 10 one\n30000010 10 tw");
    assert_eq!(changes(files), (vec!["one".into()], 0));
    assert_eq!(changes(files), (vec![], 0));
    append(&map.0, "o\n30000000 8 brief\n30000004 8 three\n");
    assert_eq!(changes(files), (vec!["three".into(), "two".into()], 1));
    fs::write(&map.0, format!("30000800 8 {}\n", "x".repeat(99))).unwrap();
    assert_eq!(changes(files), (vec!["x".repeat(99)], 2));
}

#[test]
fn a_jitdump_gives_lines_and_moves_and_survives_damage() {
    let scratch = Scratch::new();
    let (host, _map) = host(&scratch);
    let dump = scratch.path(&format!("jit-{}.dump", host.id()));
    let load = |start, name: &[u8]| dump_record(0, &[0, start, start, 16, 0], name);
    let rows = [&words(&[CODE, 7])[..], b"a.js\0", &words(&[CODE + 8, 9]), b"\xff\0"].concat();
    let lines = dump_record(2, &[CODE, 2], &rows);
    let bytes = [dump_header(), lines, load(CODE, b"lined\0"), load(CODE + 32, b"next\0")].concat();

    let files = &mut PerfFiles::of(Pid(host.id() as i32)).unwrap();
    let seen = bytes.chunks(13).flat_map(|piece| {
        append(&dump, piece);
        changes(files).0
    });
    assert_eq!(seen.collect::<Vec<_>>(), ["lined", "next"]);

    append(&dump, dump_record(1, &[0, CODE + 256, CODE, CODE + 256, 16, 0], b""));
    append(&dump, [dump_record(2, &[CODE, u64::MAX], b""), load(CODE + 64, b"last\0")].concat());
    assert_eq!(names(&listing(&host)), ["next", "last", "lined"]);
    let found = inspect(&[&"--pid", &host.id().to_string(), &"--lookup", &"30000109"]);
    let frame = json!({"function": "lined", "file": "a.js", "line": 9, "column": null});
    assert_eq!(found["matches"][0]["frames"], json!([frame]));
    assert!(text(&found["problems"][0]).contains("malformed"), "{found}");
}

#[test]
fn a_modules_lines_may_all_come_before_its_code() {
    let scratch = Scratch::new();
    let (host, _map) = host(&scratch);
    let starts = [CODE, CODE + 16, CODE + 32];
    let lines = starts
        .map(|at| dump_record(2, &[at, 1], &[&words(&[at, at - CODE + 1])[..], b"a.c\0"].concat()));
    let loads = starts.map(|at| dump_record(0, &[0, at, at, 16, 0], b"f\0"));
    let dump = scratch.path(&format!("jit-{}.dump", host.id()));
    append(&dump, [dump_header(), lines.concat(), loads.concat()].concat());
    let mut lookup = jitscope();
    lookup.args(["inspect", "--pid", &host.id().to_string(), "--lookup"]);
    let found = lookup.args(starts.map(|at| format!("{at:x}"))).run().success().stdout;
    assert_in_order(&found, &["a.c:1\n", "a.c:17\n", "a.c:33\n"]);
}

#[test]
fn a_jitdumps_name_may_have_a_threads_id_but_must_have_the_processs() {
    for (name, expected) in [("jit-7-%d.dump", &["hot"][..]), ("jit-7%d.dump", &[])] {
        let scratch = Scratch::new();
        let mut host =
            Command::new(build_host(&scratch)).arg(scratch.root()).arg(name).background();
        let dump = scratch.path(&name.replace("%d", &host.await_stdout("ready")));
        append(&dump, [dump_header(), dump_record(0, &[0, CODE, CODE, 16, 0], b"hot\0")].concat());
        assert_eq!(names(&listing(&host)), expected);
    }
}

#[test]
fn text_leaves_out_abi_tags_and_json_keeps_them() {
    let scratch = Scratch::new();
    let (host, map) = host(&scratch);
    append(&map.0, "30000000 8 _ZN8__main__4spinB2v1B9c8tJTIeFIEx\n");
    assert_eq!(names(&listing(&host)), ["__main__::spin[abi:v1][abi:c8tJTIeFI](long long)"]);
    for options in [&[][..], &["--lookup", "30000000"]] {
        let shown =
            jitscope().args(["inspect", "--pid", &host.id().to_string()]).args(options).run();
        assert_in_order(&shown.success().stdout, &[" __main__::spin(long long)"]);
    }
}

#[test]
fn a_map_that_is_not_the_programs_is_ignored_with_a_warning() {
    let scratch = Scratch::new();
    let (host, map) = host(&scratch);
    let open = |path: &Path| File::options().write(true).open(path).unwrap();
    let give_away = |path: &Path| {
        if chown(path, Some(4321), None).is_err() {
            tool("sudo").args(["chown", "4321"]).arg(path).run().success();
        }
    };
    type Spoiler<'a> = &'a dyn Fn(&Path);
    let spoilers: [(Spoiler, &str); 4] = [
        (
            &|path| open(path).set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap(),
            "older than",
        ),
        (&|path| open(path).set_len(3 << 30).unwrap(), "2 GiB"),
        (
            &|path| {
                fs::remove_file(path).unwrap();
                symlink(scratch.write("elsewhere", "30000000 8 name\n"), path).unwrap();
            },
            "not a regular file",
        ),
        (&give_away, "user 4321 owns it"),
    ];
    for (spoil, message) in spoilers {
        let _ = fs::remove_file(&map.0);
        append(&map.0, "30000000 8 name\n");
        spoil(&map.0);
        let listing = listing(&host);
        let [problem] = items(&listing["problems"]) else { panic!("{listing}") };
        assert!(names(&listing).is_empty() && text(problem).contains(message), "{listing}");
    }
}

#[test]
fn a_process_in_its_own_namespaces_has_its_own_map() {
    let scratch = Scratch::new();
    // The shell becomes the host, and /tmp hides the scratch folder from all but the working directory.
    build_host(&scratch);
    let script =
        "mount -t tmpfs none /tmp && echo '30000000 8 inside' >/tmp/perf-1.map && exec ./perf_host";
    let mut unshare = tool("unshare");
    unshare.args(["--map-root-user", "--mount", "--pid", "--fork", "sh", "-c", script]);
    let mut outer = unshare.current_dir(scratch.root()).background();
    assert_eq!(outer.await_stdout("ready"), "1");
    let child = fs::read_to_string(format!("/proc/{0}/task/{0}/children", outer.id())).unwrap();
    assert_eq!(names(&inspect(&[&"--pid", &child.trim()])), ["inside"]);
}

#[test]
fn a_crash_report_names_code_from_the_map_and_finds_its_caller() {
    let scratch = Scratch::new();
    let engine = r#"
        #include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
        int main(void) {
          char path[64], *code = mmap(NULL, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
          sprintf(path, "/tmp/perf-%d.map", getpid());
          FILE *map = fopen(path, "w");
          fprintf(map, "%p 7 compiled code\n", code);
          fclose(map);
          fprintf(stderr, "map %s\n", path);
          // nop; push rbp; mov rbp, rsp; ud2
          ((void (*)(void))memcpy(code, "\x90\x55\x48\x89\xe5\x0f\x0b", 7))();
        }"#;
    let mut run = jitscope().arg("run").arg(scratch.write("engine.c", engine)).background();
    let _map = Map(run.await_stderr("map ").into());
    let report = run.finish().status(132).stderr;
    assert_in_order(&report, &["SIGILL", "in compiled code\n  #1", "in main at"]);
}

#[test]
fn nodes_frames_are_named_in_both_debuggers_and_its_jitdump_has_lines() {
    let scratch = Scratch::new();
    let node = tool("node");
    let script = fs::read_to_string(source("nested.js")).unwrap().replace(
        "process.abort()",
        "{ console.log('ready'); require('fs').readSync(0, Buffer.alloc(1)); process.exit(); }",
    );
    // Optimised, `innermost` would fall back to the interpreter that all functions share.
    let flags =
        ["--perf-basic-prof", "--perf-prof", "--no-opt", "--interpreted-frames-native-stack"];
    let mut command = Command::new(node.get_program());
    command.args(flags).arg(scratch.write("nested.js", script)).current_dir(scratch.root());
    let mut running = command.background();
    let _map = Map::of(running.id());
    running.await_stdout("ready");
    let core = dump_core(&scratch, running.id());

    let perf = repack(&core, None, None).unwrap().perf.unwrap();
    let symbols = scratch.write("perf.elf", perf.bytes());
    let frames = ["innermost ", "middle ", "outermost ", "node::Start"];
    let add = format!("add-symbol-file {}", symbols.display());
    let text = gdb(&[&add, "bt"]).arg(node.get_program()).arg(&core).run().text();
    assert_in_order(&text, &frames);
    assert_in_order(&text, &["middle ", "() at /", "nested.js:4\n"]);
    let add = format!("target modules add {}", symbols.display());
    let mut lldb = lldb(&[&add, "target modules load --file perf.elf --slide 0", "bt"]);
    assert_in_order(&lldb.arg(node.get_program()).arg("-c").arg(&core).run().text(), &frames);
}

#[test]
fn a_record_neither_names_nor_unwinds_a_library_that_has_taken_its_place() {
    let scratch = Scratch::new();
    let text =
        "int native(void (*back)(void)) { volatile char pad[200] = {1}; back(); return pad[0]; }";
    scratch.build("gcc", &[scratch.write("late.c", text)], &["-O1", "-shared", "-fPIC"], "late.so");
    let program = scratch.build("gcc", &[source("outlived_record.c")], &["-g"], "host");

    let mut host = Command::new(&program).current_dir(scratch.root()).background();
    let _map = Map::of(host.id());
    host.await_stdout("reused at");
    assert_eq!(names(&listing(&host)), [""; 0]);
    assert_eq!(names(&inspect(&[&dump_core(&scratch, host.id())])), [""; 0]);

    let commands = ["b recorded", "b waiting", "run", "info address freed_code", "c", "bt", "c"];
    let mut wrapped = jitscope();
    wrapped.arg("gdb").args(gdb(&commands).get_args()).arg(program).current_dir(scratch.root());
    let text = wrapped.run().text();
    assert_in_order(
        &text,
        &["\"freed_code\" is", "#1 ", "in native ()", "#2 ", "in main ()", "reused at"],
    );
}

#[test]
fn a_record_names_code_in_a_file_that_the_engine_has_mapped_by_itself() {
    let scratch = Scratch::new();
    let cache = [scratch.write("cache.c", "void cached(void (*back)(void)) { back(); }")];
    scratch.build("gcc", &cache, &["-shared", "-nostdlib", "-fPIC", "-Wl,-e,cached"], "cache.so");
    let program = scratch.build("gcc", &[source("mapped_cache.c")], &["-g"], "host");
    let mut gdb = gdb(&["break called", "run", "bt", "continue"]);
    let shown = wrapped(gdb.arg(program).current_dir(scratch.root())).run().success().stdout;
    assert_in_order(&shown, &["#1 ", "in cached_function ()\n#2 ", "in main ()"]);
}

#[test]
fn nodes_lines_are_given_only_in_the_script_that_has_them() {
    let scratch = Scratch::new();
    let helper = format!("{}exports.helper = (i) => Math.sqrt(i) % 7;", "\n".repeat(40));
    scratch.write("helper.js", helper);
    let main = "const { helper } = require('./helper.js');
                function hot(i) { return helper(i) + 1; }
                let sum = 0; for (let i = 0; i < 5e6; i++) sum += hot(i);
                for (let i = 0; i < 20000; i++) new Function(`return ${i}`)();
                console.log('ready'); require('fs').readSync(0, Buffer.alloc(1));";
    let mut node = tool("node");
    node.args(["--perf-prof", "--always-sparkplug"]).arg(scratch.write("main.js", main));
    let mut running = node.current_dir(scratch.root()).background();
    running.await_stdout("ready");

    let changes = PerfFiles::of(Pid(running.id() as i32)).unwrap().changes();
    let mut lines = std::collections::BTreeSet::new();
    for (_, object) in changes.added {
        let symbolizer = Symbolizer::new(&object.to_elf());
        let is_ours = |it: &jitscope_debug_object::FunctionSymbol| it.name.contains("main.js");
        let code = object.regions().iter().filter(|_| symbolizer.functions().iter().any(is_ours));
        for address in code.flat_map(|region| region.range.start.0..region.range.end.0) {
            let frames = symbolizer.frames(address.into());
            lines.extend(frames.iter().filter_map(|frame| {
                frame.to_string().rsplit_once("/main.js:")?.1.parse::<u32>().ok()
            }));
        }
    }
    assert!(lines.contains(&3) && lines.last() <= Some(&5), "{lines:?}");
}
