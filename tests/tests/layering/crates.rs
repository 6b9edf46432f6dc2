//! Who may depend on whom, as Cargo resolves it.

use std::collections::BTreeSet;

use jitscope_tests::{Run, cargo};
use serde_json::Value;

/// Every package that building `package` compiles.
fn dependencies(package: &str) -> BTreeSet<String> {
    let mut tree = cargo();
    tree.args(["tree", "--locked", "--edges=normal,build", "--prefix=none", "--package", package]);
    let listing = tree.run().success().stdout;
    let names = listing.lines().skip(1).filter_map(|line| line.split(' ').next());
    names.map(Into::into).collect()
}

/// What each crate may use, along with whatever those may.
const ARROWS: [(&str, &[&str]); 17] = [
    ("debug-object", &[]),
    ("rpc-schema", &[]),
    ("transport", &["rpc-schema"]),
    ("linker", &["debug-object", "rpc-schema"]),
    ("controller", &["linker", "rpc-schema"]),
    ("jit-runtime", &["debug-object"]),
    ("executor", &["jit-runtime", "rpc-schema"]),
    ("gpu", &["debug-object"]),
    ("inspect", &["gpu"]),
    ("engines", &["inspect"]),
    ("debug-target", &["engines"]),
    ("profiler", &["debug-target"]),
    ("gdb-shim", &[]),
    ("jit-proxy", &["debug-target", "gdb-shim"]),
    ("debug-server", &["jit-proxy"]),
    ("jitscope", &["controller", "executor", "transport", "debug-server", "profiler"]),
    ("capi", &["jitscope", "jit-runtime"]),
];

fn may_use(user: &str, used: &str) -> bool {
    let row = ARROWS.iter().find(|(name, _)| *name == user);
    let (_, below) = row.unwrap_or_else(|| panic!("{user} has no place among the layers"));
    below.iter().any(|&next| next == used || may_use(next, used))
}

#[test]
fn each_crate_uses_only_the_layers_below_it() {
    let metadata = cargo().args(["metadata", "--no-deps", "--format-version=1"]).run().success();
    let metadata: Value = metadata.stdout.parse().unwrap();
    let name = |it: &Value| it["name"].as_str().unwrap().replace("jitscope-", "");
    let packages = metadata["packages"].as_array().unwrap();
    for package in packages.iter().filter(|package| name(package) != "tests") {
        let user = name(package);
        assert!(!may_use(&user, &user));
        let dependencies = package["dependencies"].as_array().unwrap().iter();
        for used in dependencies.filter(|it| it["path"].is_string() && it["kind"] != "dev") {
            assert!(may_use(&user, &name(used)), "{user} depends on {}", name(used));
        }
    }
}

#[test]
fn the_cranelift_adapter_takes_only_the_runtime() {
    let mut metadata = cargo();
    metadata.args(["metadata", "--no-deps", "--format-version=1"]);
    metadata.arg("--manifest-path=adapters/cranelift/Cargo.toml");
    let metadata: Value = metadata.run().success().stdout.parse().unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let adapter = packages.find(|it| it["name"] == "jitscope-cranelift").unwrap();
    let ours =
        adapter["dependencies"].as_array().unwrap().iter().filter(|it| it["path"].is_string());
    assert_eq!(Vec::from_iter(ours.map(|it| &it["name"])), ["jitscope-jit-runtime"]);
}

#[test]
fn an_engine_that_takes_the_runtime_compiles_no_rpc() {
    let compiled = dependencies("jitscope-jit-runtime");
    assert!(compiled.contains("gimli"));
    for heavy in ["postcard", "serde", "snow", "clap"] {
        assert!(!compiled.contains(heavy), "{heavy}");
    }
}
