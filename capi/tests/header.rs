//! The committed header is what the sources generate.

use std::path::Path;
use std::{env, fs};

#[test]
fn the_header_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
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
