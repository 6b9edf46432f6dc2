//! The committed header is what the sources generate.

use std::path::Path;
use std::{env, fs};

const VERSION_MACROS: &str = concat!(
    "\n#define JITSCOPE_VERSION_MAJOR ",
    env!("CARGO_PKG_VERSION_MAJOR"),
    "\n#define JITSCOPE_VERSION_MINOR ",
    env!("CARGO_PKG_VERSION_MINOR"),
    "\n#define JITSCOPE_VERSION_PATCH ",
    env!("CARGO_PKG_VERSION_PATCH"),
    "\n// The release as one number, for #if: 1.2.3 is 10203.",
    "\n#define JITSCOPE_VERSION \\",
    "\n  (JITSCOPE_VERSION_MAJOR * 10000 + JITSCOPE_VERSION_MINOR * 100 + JITSCOPE_VERSION_PATCH)",
);

#[test]
fn the_header_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    config.after_includes = Some(VERSION_MACROS.into());
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs"));
    let mut generated = Vec::new();
    builder.generate().unwrap().write(&mut generated);

    let path = root.join("include/jitscope.h");
    if env::var_os("UPDATE_HEADER").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    let advice = "run `UPDATE_HEADER=1 cargo test -p jitscope-capi`";
    assert!(fs::read(&path).unwrap() == generated, "{} is stale; {advice}", path.display());
}
