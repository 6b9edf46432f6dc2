//! Who may depend on whom, as Cargo resolves it.

use std::collections::BTreeSet;

use jitscope_tests::{Run, cargo};

/// Every package that building `package` compiles.
fn dependencies(package: &str) -> BTreeSet<String> {
    let mut tree = cargo();
    tree.args(["tree", "--locked", "--edges=normal,build", "--prefix=none", "--package", package]);
    let listing = tree.run().success().stdout;
    let names = listing.lines().skip(1).filter_map(|line| line.split(' ').next());
    names.map(Into::into).collect()
}

#[test]
fn each_crate_uses_only_the_layers_below_it() {
    for (package, allowed) in [
        ("rpc-schema", &[][..]),
        ("transport", &["rpc-schema"]),
        ("debug-object", &[]),
        ("jit-runtime", &["debug-object"]),
        ("executor", &["debug-object", "jit-runtime", "rpc-schema"]),
        ("controller", &["debug-object", "rpc-schema"]),
        ("inspect", &["debug-object"]),
        ("debug-server", &["debug-object", "inspect"]),
    ] {
        for name in dependencies(&format!("jitscope-{package}")) {
            let ours = name.strip_prefix("jitscope").map(|rest| rest.trim_start_matches('-'));
            assert!(
                ours.is_none_or(|layer| allowed.contains(&layer)),
                "{package} depends on {name}"
            );
        }
    }
}

#[test]
fn an_engine_that_takes_the_runtime_compiles_no_rpc() {
    let compiled = dependencies("jitscope-jit-runtime");
    assert!(compiled.contains("gimli"));
    for heavy in ["postcard", "serde", "snow", "clap"] {
        assert!(!compiled.contains(heavy), "{heavy}");
    }
}
