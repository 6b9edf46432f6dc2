//! A JVM's code cache as a source of symbols, with `jcmd Compiler.perfmap` as the oracle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use jitscope_debug_object::Symbolizer;
use jitscope_inspect::process::Pid;
use jitscope_inspect::sources::perf::{PerfFiles, RecordId};
use jitscope_tests::{Background, Run, Scratch, TIME_LIMIT, tool};

use crate::subjects::source;
use crate::{functions, hex, inspect, items, text};

/// An address and a name.
type Function = (u64, String);

/// With `-Xbatch`, nothing is being compiled while the program waits.
fn start(scratch: &Scratch, class: &str, flags: &[&str]) -> Background {
    let file = source(&format!("{class}.java"));
    tool("javac").arg("-d").arg(scratch.root()).arg(file).run().success();
    let mut java = tool("java");
    java.args(["-Xbatch", "-Xmx32m", "-XX:+UseSerialGC"]).args(flags).args([class, "wait"]);
    java.current_dir(scratch.root()).background()
}

fn perf_map(jvm: &Background) -> BTreeSet<Function> {
    tool("jcmd").arg(jvm.id().to_string()).arg("Compiler.perfmap").run().success();
    let path = format!("/tmp/perf-{}.map", jvm.id());
    let map = fs::read_to_string(&path).unwrap();
    fs::remove_file(path).unwrap();
    let rows = map.lines().map(|line| line.splitn(3, ' ').collect::<Vec<_>>());
    rows.filter(|row| hex(row[1]) > 0).map(|row| (hex(row[0]), row[2].trim().to_owned())).collect()
}

#[test]
fn every_blob_is_named_as_jcmd_names_it() {
    let scratch = Scratch::new();
    let mut jvm = start(&scratch, "Hot", &[]);
    jvm.await_stdout("ready");
    let expected = perf_map(&jvm);
    assert!(expected.iter().any(|(_, name)| name == "long Hot.outer(long, java.lang.String[][])"));

    let listing = inspect(&[&"--pid", &jvm.id().to_string()]);
    let [image] = items(&listing["images"]) else { panic!("{listing}") };
    assert_eq!((text(&image["kind"]), text(&image["origin"]["from"])), ("jvm", "hotspot"));
    let found =
        functions(&listing).map(|it| (hex(text(&it["address"])), text(&it["symbol"]).into()));
    let found: BTreeSet<Function> = found.collect();
    assert_eq!(&expected - &found, BTreeSet::new());
    // A method may have further names, which are easier to type.
    let starts = |all: &BTreeSet<Function>| all.iter().map(|it| it.0).collect::<BTreeSet<_>>();
    assert_eq!(starts(&found), starts(&expected));
}

/// What a debugger would have been told.
struct Follower {
    files: PerfFiles,
    live: BTreeMap<RecordId, Function>,
    removed: usize,
}

impl Follower {
    fn look(&mut self) -> BTreeSet<Function> {
        let changes = self.files.changes();
        assert_eq!(changes.warnings, [""; 0]);
        for id in changes.removed {
            self.live.remove(&id).unwrap();
            self.removed += 1;
        }
        for (id, object) in changes.added {
            let symbolizer = Symbolizer::new(&object.to_elf());
            let names =
                symbolizer.functions().iter().map(|it| it.name.to_string()).collect::<Vec<_>>();
            let name = names.into_iter().max_by_key(String::len).unwrap();
            self.live.insert(id, (object.regions()[0].range.start.0, name));
        }
        self.live.values().cloned().collect()
    }
}

#[test]
fn the_changes_add_up_though_code_is_freed_and_reused_while_it_is_read() {
    let scratch = Scratch::new();
    let mut jvm = start(&scratch, "Churn", &["-XX:ReservedCodeCacheSize=4m"]);
    let files = PerfFiles::of(Pid(jvm.id() as i32)).unwrap();
    let mut follower = Follower { files, live: BTreeMap::new(), removed: 0 };
    let (is_done, deadline) = (AtomicBool::new(false), Instant::now() + TIME_LIMIT);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) && Instant::now() < deadline {
                follower.look();
            }
        });
        for round in 1..=6 {
            jvm.send("\n");
            jvm.await_stdout(&format!("round {round}"));
        }
        is_done.store(true, Ordering::Relaxed);
    });
    assert!(follower.removed > 300, "only {} functions went", follower.removed);

    // The JVM may still be freeing code, and jcmd leaves out what is about to go.
    let is_never_unloaded = |function: &Function| !function.1.contains("Churn$Body");
    for tries_left in (0..10).rev() {
        let (expected, found) = (perf_map(&jvm), follower.look());
        let extra = found.difference(&expected).filter(|it| is_never_unloaded(it));
        let wrong: Vec<_> = expected.difference(&found).chain(extra).collect();
        if wrong.is_empty() {
            return;
        }
        assert!(tries_left > 0, "{wrong:#x?}");
    }
}
