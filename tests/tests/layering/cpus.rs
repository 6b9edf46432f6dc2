//! A new CPU is a module in each `arch` folder and a line in its list, so no other code names one.

use std::fs;
use std::path::{Path, PathBuf};

use jitscope_tests::workspace;
use proc_macro2::{TokenStream, TokenTree};

const CRATES: [&str; 5] = ["controller", "executor", "linker", "rpc-schema", "transport"];

/// In lower case. They cover triples, `cfg`s, and ELF's and `Machine`'s constants.
const NAMES: [&str; 5] = ["aarch64", "amd64", "arm64", "x86-64", "x86_64"];

fn sources(folder: &Path, found: &mut Vec<PathBuf>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        match path.file_stem().and_then(|stem| stem.to_str()) {
            Some("arch" | "tests") => {}
            _ if path.is_dir() => sources(&path, found),
            _ => found.extend(path.extension().is_some_and(|it| it == "rs").then_some(path)),
        }
    }
}

/// The identifiers and literals that name a CPU, outside comments and unit tests.
fn mentions(code: TokenStream) -> Vec<String> {
    let tokens = Vec::from_iter(code);
    let mut found = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Group(_) if index > 0 && tokens[index - 1].to_string() == "tests" => {}
            TokenTree::Group(group) => found.extend(mentions(group.stream())),
            _ if tokens[0].to_string() == "doc" => {}
            _ => {
                let text = token.to_string();
                let names_one = NAMES.iter().any(|name| text.to_lowercase().contains(name));
                found.extend(names_one.then_some(text));
            }
        }
    }
    found
}

#[test]
fn no_code_outside_arch_names_a_cpu() {
    let mut files = Vec::new();
    CRATES.iter().for_each(|name| sources(&workspace().join(name).join("src"), &mut files));
    assert!(files.len() > 100, "{files:?}");
    for file in files {
        let found = mentions(fs::read_to_string(&file).unwrap().parse().unwrap());
        assert!(found.is_empty(), "{} names a CPU: {found:?}", file.display());
    }
}

#[test]
fn a_cpu_is_found_however_it_is_spelled() {
    let code = r#"
        /// On x86-64.
        #[cfg(target_arch = "x86_64")]
        fn f() { g(Machine::Aarch64, elf::R_X86_64_64) } // AArch64
        mod tests { const M: Machine = Machine::X86_64; }"#;
    assert_eq!(mentions(code.parse().unwrap()), ["\"x86_64\"", "Aarch64", "R_X86_64_64"]);
}
