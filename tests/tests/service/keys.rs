//! Key files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use jitscope_tests::{Run, Scratch};

use crate::support::{Lab, configured};

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn the_default_key_is_made_private_on_first_use() {
    let lab = Lab::tcp();
    assert_eq!(mode(&lab.key_file()), 0o600);
    assert_eq!(fs::read_dir(lab.scratch.path("jitscope")).unwrap().count(), 1);
    lab.assert_serving();
}

#[test]
fn keygen_makes_different_keys_and_replaces_none() {
    let scratch = Scratch::new();
    let keygen = |name| configured(&scratch).args(["keygen", name]).run();
    let [first, second] = ["first", "second"].map(|name| {
        assert_eq!(keygen(name).success().text(), "");
        assert_eq!(mode(&scratch.path(name)), 0o600);
        fs::read(scratch.path(name)).unwrap()
    });
    assert_ne!(first, second);
    assert!(keygen("first").status(125).stderr.contains("key file first: File exists"));
    assert_eq!(fs::read(scratch.path("first")).unwrap(), first);
    assert_eq!(fs::read_dir(scratch.root()).unwrap().count(), 2);
}

#[test]
fn a_copied_key_works_and_a_bad_one_is_named() {
    let lab = Lab::tcp();
    let key = fs::read_to_string(lab.key_file()).unwrap();
    let key = key.trim();
    let with = |file| {
        lab.controller(&lab.url).args(["--key-file", file, "behave.o", "--", "answer"]).run()
    };
    for text in [key.into(), format!("{key}\r\n"), format!("  {key} \n\n")] {
        lab.scratch.write("copy", text);
        assert_eq!(with("copy").success().text(), "answer 42\n");
    }
    lab.scratch.write("cut", &key[..50]);
    assert!(with("cut").status(125).stderr.contains("cut is not a key file: exactly 64"));
    assert!(with("none").status(125).stderr.contains("cannot read the key file none"));
    assert!(!lab.scratch.path("none").exists());
}

#[test]
fn a_key_that_would_protect_nothing_is_refused() {
    let scratch = Scratch::new();
    for arguments in [
        "run main.o",
        "run --executor spawn main.o",
        "run --executor unix://socket main.o",
        "executor --stdio",
        "executor --listen unix://socket",
    ] {
        let refused =
            configured(&scratch).args(arguments.split(' ')).args(["--key-file", "key"]).run();
        assert!(refused.status(125).stderr.contains("--key-file is only for"), "{arguments}");
    }
}
