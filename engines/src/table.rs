//! A row for each engine.
//!
//! A switch may cost time. It must not turn off a protection, change a result, or put a debug build
//! in the user's cache. A name alone is no proof of an engine, so each row also looks in the file for
//! text that comes with its switch.

use libc::{SIGPWR, SIGUSR2};
use rustix::fs::{Access, access};

use crate::engine::Setting::{Folder, Options, Script, Variable};
use crate::engine::{Engine, Faults, Switch};
use crate::invocation::Invocation;
use crate::options::UserOptions;
use crate::preload::Preload;

const PERF_MAP: &str = "/tmp/perf-PID.map";
const NAMES: Option<&str> = Some("names");
const LINES: Option<&str> = Some("lines");
/// glibc's `SIGRTMIN`.
const FIRST_REAL_TIME_SIGNAL: i32 = 34;

const ENGINE: Engine = Engine {
    name: "",
    files: &[],
    is_run_by: |_| false,
    subcommands: &[],
    switches: &[],
    faults: Faults::Nowhere,
    signals: &[],
};
const SWITCH: Switch =
    Switch { gives: None, is_wanted: |_| true, settings: &[], is_intrusive: false, leaves: &[] };

pub(crate) const ENGINES: &[Engine] = &[
    Engine {
        name: "Julia",
        files: &["libjulia"],
        is_run_by: |it| it.needs("libjulia"),
        // `-g2` would add arguments, but also have every package compiled again.
        switches: &[Switch {
            gives: NAMES,
            settings: &[Variable("ENABLE_GDBLISTENER", "1")],
            ..SWITCH
        }],
        // Packages have safepoints too, and any code can overflow a task's stack.
        faults: Faults::Anywhere,
        signals: &[SIGUSR2],
        ..ENGINE
    },
    Engine {
        name: "Numba",
        files: &["libllvmlite"],
        is_run_by: |it| it.is_named(&["python"]) && it.can_import("numba"),
        switches: &[Switch {
            gives: LINES,
            // With it, Numba warns of each function whose source it cannot find, as in `a + 1` on arrays.
            is_wanted: |it| {
                !it.options(&[]).mention(&["-W error ", "-Werror "])
                    && it.variable("PYTHONWARNINGS").is_none_or(|filters| filters != "error")
            },
            settings: &[Variable("NUMBA_DEBUGINFO", "1"), Folder("NUMBA_CACHE_DIR")],
            ..SWITCH
        }],
        ..ENGINE
    },
    Engine {
        name: "CPython",
        files: &["python", "libpython"],
        is_run_by: |it| it.is_named(&["python"]) && it.contains("libpython", "py::%s:%s"),
        switches: &[Switch {
            is_wanted: |it| {
                !it.options(&[]).mention(&["-X perf", "-Xperf"])
                    && !it.has_any_variable(&["PYTHONPERFSUPPORT", "PYTHON_PERF_JIT_SUPPORT"])
                    // The two exclude each other.
                    && it.variable("PYTHON_JIT").is_none_or(|value| value != "1")
            },
            settings: &[Options(&["-X", "perf"])],
            is_intrusive: true,
            leaves: &[PERF_MAP],
            ..SWITCH
        }],
        ..ENGINE
    },
    Engine {
        name: "node",
        files: &["node", "libnode"],
        is_run_by: |it| {
            it.is_named(&["node", "nodejs"])
                && !node_options(it).include(NODE_TAKES_NO_SWITCH)
                && it.contains("libnode", "--perf-basic-prof")
        },
        // `--perf-prof` has lines, but V8 holds back the last 2 MB of them.
        switches: &[
            Switch {
                gives: NAMES,
                is_wanted: |it| !node_options(it).mention(&["perf-basic-prof", "perf_basic_prof"]),
                settings: &[Options(&["--perf-basic-prof"])],
                leaves: &[PERF_MAP],
                ..SWITCH
            },
            Switch {
                gives: Some("names while they are interpreted"),
                is_wanted: |it| {
                    !node_options(it).mention(&[
                        "frames-native-stack",
                        "frames_native_stack",
                        "--jitless",
                    ])
                },
                settings: &[Options(&["--interpreted-frames-native-stack"])],
                ..SWITCH
            },
            // A perf map also starts V8's own log, in the current folder. `+` is a nameless temporary
            // file. Given `/dev/null`, V8 would log to the standard output.
            Switch {
                is_wanted: |it| !node_options(it).include(V8_LOGS),
                settings: &[Options(&["--logfile=+", "--no-logfile-per-isolate"])],
                ..SWITCH
            },
            Switch {
                is_wanted: |it| !node_options(it).include(NODE_FORBIDS_SCRIPT),
                settings: &[Script(Preload {
                    option: "--require=",
                    // Reports of coverage leave this folder out.
                    folder: "node_modules",
                    name: "jitscope.cjs",
                    text: include_str!("node_preload.cjs"),
                })],
                ..SWITCH
            },
        ],
        // WebAssembly's bounds checks.
        faults: Faults::InGeneratedCode,
        ..ENGINE
    },
    Engine {
        name: "Bun",
        files: &["bun"],
        is_run_by: |it| {
            it.is_named(&["bun", "bun.exe", "bun-profile"]) && it.contains("bun", "useJITDump")
        },
        switches: &[Switch {
            gives: NAMES,
            is_wanted: |it| {
                // It aborts if it cannot make the file.
                !it.has_any_variable(&["BUN_JSC_jitDumpDirectory"])
                    && access(it.temporary_folder(), Access::WRITE_OK).is_ok()
            },
            // Bun 1.3 aborts if it is given a folder.
            settings: &[Variable("BUN_JSC_useJITDump", "1")],
            leaves: &["/tmp/jit-*-PID-*", "$TMPDIR/jit-*-PID-*"],
            ..SWITCH
        }],
        faults: Faults::InGeneratedCode,
        signals: &[SIGPWR],
        ..ENGINE
    },
    Engine {
        name: "the JVM",
        files: &["libjvm"],
        is_run_by: |it| it.is_named(&["java"]) && it.needs("libjli"),
        // Its names are read from its memory. This keeps a backtrace whole in its adapters too.
        switches: &[Switch {
            is_wanted: |it| {
                !it.options(&["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"])
                    .mention(&["PreserveFramePointer"])
            },
            settings: &[Options(&["-XX:+PreserveFramePointer"])],
            ..SWITCH
        }],
        faults: Faults::InOwnCode,
        signals: &[SIGUSR2],
        ..ENGINE
    },
    Engine {
        name: ".NET",
        files: &["libcoreclr"],
        is_run_by: |it| {
            (it.is_named(&["dotnet"]) || it.has_beside(".runtimeconfig.json"))
                && it.contains("dotnet", "hostfxr")
        },
        switches: &[Switch {
            gives: NAMES,
            is_wanted: |it| !it.has_any_variable(&["COMPlus_PerfMapEnabled"]),
            // That is a map and no jitdump.
            settings: &[Variable("DOTNET_PerfMapEnabled", "3")],
            leaves: &[PERF_MAP, "/tmp/perfinfo-PID.map"],
            ..SWITCH
        }],
        // It would abort from precompiled code, through which no debugger can unwind.
        faults: Faults::NullChecks,
        signals: &[FIRST_REAL_TIME_SIGNAL],
        ..ENGINE
    },
    Engine {
        name: "Erlang",
        files: &["beam."],
        is_run_by: |it| it.is_named(&["beam.smp"]) && it.contains("beam.", "/tmp/jit-%d.dump"),
        switches: &[Switch {
            gives: NAMES,
            is_wanted: |it| !it.options(&[]).mention(&["JPperf"]),
            settings: &[Options(&["-JPperf", "true"])],
            leaves: &[PERF_MAP, "/tmp/jit-PID.dump"],
            ..SWITCH
        }],
        ..ENGINE
    },
    Engine {
        name: "Ruby",
        files: &["ruby", "libruby"],
        is_run_by: |it| {
            it.is_named(&["ruby"])
                && !it.options(&["RUBYOPT"]).mention(&["yjit-perf", "zjit", "rjit"])
                && !it.has_any_variable(&["RUBY_ZJIT_ENABLE"])
                && it.contains("libruby", "--yjit-perf")
        },
        // Any of YJIT's options turns it on. Kept off, it can still be turned on by the program.
        switches: &[
            Switch {
                gives: NAMES,
                is_wanted: |it| starts_with_yjit(it) == Some(true),
                settings: &[Options(&["--yjit-perf"])],
                is_intrusive: true,
                leaves: &[PERF_MAP],
            },
            Switch {
                gives: NAMES,
                is_wanted: |it| starts_with_yjit(it) == Some(false),
                settings: &[Options(&["--yjit-perf", "--yjit-disable"])],
                is_intrusive: true,
                leaves: &[PERF_MAP],
            },
        ],
        ..ENGINE
    },
    Engine {
        name: "PHP",
        files: &["opcache", "php"],
        is_run_by: |it| {
            it.is_named(&["php", "php-cgi", "php-fpm"]) && it.contains("php", "zend_extension")
        },
        switches: &[Switch {
            gives: NAMES,
            is_wanted: |it| !it.options(&[]).mention(&["opcache.jit_debug"]),
            settings: &[Options(&["-d", "opcache.jit_debug=256"])],
            ..SWITCH
        }],
        ..ENGINE
    },
    Engine {
        name: "wasmtime",
        files: &["wasmtime", "libwasmtime", "_libwasmtime"],
        is_run_by: |it| {
            let runs_code =
                |word: &str| ["run", "serve"].contains(&word) || word.contains(['-', '.']);
            it.is_named(&["wasmtime"])
                && it.word(1).is_some_and(runs_code)
                && it.contains("wasmtime", "debug-info")
        },
        subcommands: &["run", "serve"],
        switches: &[Switch {
            gives: NAMES,
            // A precompiled module is refused if its options differ.
            is_wanted: |it| {
                !it.options(&[]).mention(&["debug-info", "cache", "--allow-precompiled"])
                    && !it
                        .has_any_variable(&["WASMTIME_DEBUG_DEBUG_INFO", "WASMTIME_CODEGEN_CACHE"])
            },
            settings: &[Options(&["-D", "debug-info", "-C", "cache=n"])],
            ..SWITCH
        }],
        faults: Faults::InGeneratedCode,
        ..ENGINE
    },
    Engine {
        name: "clang-repl",
        files: &["clang-repl"],
        is_run_by: |it| it.is_named(&["clang-repl"]) && it.contains("clang-repl", "Xcc"),
        switches: &[Switch {
            gives: LINES,
            is_wanted: |it| !it.options(&[]).mention(&["Xcc -g", "Xcc=-g", ",-g"]),
            settings: &[Options(&["-Xcc", "-g"])],
            ..SWITCH
        }],
        ..ENGINE
    },
];

/// A snapshot is refused if V8's options differ. The last has workers, but forbids our script.
const NODE_TAKES_NO_SWITCH: &[&str] = &[
    "--snapshot-blob",
    "--build-snapshot",
    "--build-snapshot-",
    "--build-sea",
    "--experimental-sea-config",
    "--allow-worker",
];
const NODE_FORBIDS_SCRIPT: &[&str] =
    &["--permission", "--experimental-permission", "--experimental-policy"];
const V8_LOGS: &[&str] = &["--prof", "--log", "--log-", "--logfile", "--logfile-"];

fn node_options(node: &Invocation) -> UserOptions {
    node.options(&["NODE_OPTIONS"])
}

/// `None` if the user has turned it off, or if versions of Ruby disagree.
fn starts_with_yjit(ruby: &Invocation) -> Option<bool> {
    let options = ruby.options(&["RUBYOPT"]);
    let is_listed_after =
        |name| options.listed_after(name).any(|feature| ["yjit", "jit", "all"].contains(&feature));
    if is_listed_after("--disable") || options.include(&["--yjit-disable"]) {
        return None;
    }
    if is_listed_after("--enable") || options.include(&["--jit", "--yjit", "--yjit-"]) {
        return Some(true);
    }
    match ruby.variable("RUBY_YJIT_ENABLE") {
        Some(value) => ["1", "true", "yes"].iter().any(|yes| value == *yes).then_some(true),
        None => Some(false),
    }
}
