//! `jitscope inspect FILE`, against what the real compilers write and llvm-dwarfdump reads.

use std::fs;
use std::path::Path;

use jitscope_tests::{Run, Scratch, jitscope, tool};
use serde_json::{Value, json};

use crate::subjects::{self, source};
use crate::{function, hex, inspect, items, text};

/// Each image's GPU and kernels.
fn summary(listing: &Value) -> Vec<String> {
    assert_eq!(listing["problems"], json!([]));
    let summarize = |image: &Value| {
        let kernels = items(&image["functions"]).iter().filter(|it| it["kernel"] == true);
        let kernels: Vec<_> = kernels.map(|kernel| text(&kernel["name"])).collect();
        format!("{} {}: {}", text(&image["kind"]), text(&image["gpu"]), kernels.join(", "))
    };
    items(&listing["images"]).iter().map(summarize).collect()
}

const KERNELS: &str = "scale, shift(int*, int)";

/// The sequences of llvm-dwarfdump's line table, as `(address, line)`. Of rows with one address,
/// the last counts.
fn dwarfdump_lines(file: &Path) -> Vec<Vec<(u64, u64)>> {
    let dump = tool("llvm-dwarfdump").arg("--debug-line").arg(file).run().success().stdout;
    let rows: Vec<_> = dump.lines().filter(|line| line.starts_with("0x")).collect();
    let sequences = rows.split_inclusive(|row| row.contains("end_sequence")).map(|sequence| {
        let rows = sequence.iter().map(|row| row.split_whitespace().collect::<Vec<_>>());
        let rows: Vec<_> =
            rows.map(|fields| (hex(fields[0]), fields[1].parse().unwrap())).collect();
        rows.windows(2).filter(|pair| pair[0].0 < pair[1].0).map(|pair| pair[0]).collect()
    });
    sequences.collect()
}

/// For each row that llvm-dwarfdump has for a cubin of kernels.cu: its address in `image`, the
/// function, and the line.
pub fn expected_cubin_lines(cubin: &Path, image: &Value) -> Vec<(String, &'static str, u64)> {
    // Each function is a sequence that starts at zero, and its first line tells which it is.
    let mut expected = Vec::new();
    for sequence in dwarfdump_lines(cubin) {
        let (symbol, name) = match sequence[0].1 {
            8 => ("_Z6squarei", "square(int)"),
            12 => ("scale", "scale"),
            _ => ("_Z5shiftPii", "shift(int*, int)"),
        };
        let start = hex(text(&function(image, symbol)["address"]));
        let rows = sequence.iter();
        expected.extend(rows.map(|(offset, line)| (format!("{:#x}", start + offset), name, *line)));
    }
    assert!(expected.len() >= 9, "{expected:?}");
    expected
}

#[test]
fn cubin_lines_match_llvm_dwarfdump() {
    let scratch = Scratch::new();
    // ptxas writes REL relocations for the first model and RELA for the second.
    subjects::cubins(&scratch, &[80, 100]);
    for model in [80, 100] {
        let cubin = scratch.path(&format!("{model}.cubin"));
        let listing = inspect(&[&cubin]);
        assert_eq!(summary(&listing), [format!("cubin sm_{model}: {KERNELS}")]);
        for (address, name, line) in expected_cubin_lines(&cubin, &listing["images"][0]) {
            let frame = &inspect(&[&cubin, &"--lookup", &address])["matches"][0]["frames"][0];
            let expected = (&json!(name), &json!(source("kernels.cu")), &json!(line));
            assert_eq!((&frame["function"], &frame["file"], &frame["line"]), expected);
        }
    }
}

#[test]
fn amdgpu_lines_match_llvm_dwarfdump() {
    let scratch = Scratch::new();
    let code_object = subjects::code_object(&scratch, "saxpy.hsaco");
    assert_eq!(summary(&inspect(&[&code_object])), ["amdgpu gfx90a: saxpy"]);
    let compressed = scratch.path("compressed.hsaco");
    let mut objcopy = tool("llvm-objcopy");
    objcopy.arg("--compress-debug-sections").args([&code_object, &compressed]).run().success();
    let rows = dwarfdump_lines(&code_object).concat();
    assert!(rows.len() > 10);
    for ((address, line), file) in rows.into_iter().zip([code_object, compressed].iter().cycle()) {
        let found = inspect(&[file, &"--lookup", &format!("{address:x}")]);
        assert_eq!(found["matches"][0]["frames"][0]["line"].as_u64().unwrap_or(0), line, "{found}");
    }
}

#[test]
fn fatbins_are_read_however_they_are_compressed() {
    let scratch = Scratch::new();
    subjects::cubins(&scratch, &[80, 86]);
    let expected = ["cubin sm_80", "cubin sm_86", "ptx sm_80"].map(|it| format!("{it}: {KERNELS}"));
    let mut sizes = Vec::new();
    for flags in ["--compress-mode=none", "--compress-mode=speed", "", "--concat"] {
        let fatbin = subjects::fatbin(&scratch, &[80, 86], &format!("--compress-all {flags}"), "f");
        let folder = scratch.path(&format!("out{flags}"));
        // `--concat` puts the PTX first.
        let (ptx, cubin) = if flags == "--concat" { (1, 3) } else { (3, 2) };
        let mut found = summary(&inspect(&[&fatbin, &"--extract", &folder]));
        found.sort();
        assert_eq!(found, expected, "{flags}");
        let read = |path| fs::read(path).unwrap();
        assert!(read(folder.join(format!("{cubin}.cubin"))) == read(scratch.path("86.cubin")));
        assert_eq!(summary(&inspect(&[&folder.join(format!("{ptx}.ptx"))])), expected[2..]);
        sizes.push(read(fatbin).len());
    }
    assert!(sizes.is_sorted_by(|a, b| a > b), "the modes should differ: {sizes:?}");

    let host = subjects::cuda_host(&scratch, &subjects::fatbin(&scratch, &[80, 86], "", "f"));
    let listing = inspect(&[&host]);
    assert_eq!(summary(&listing), expected);
    assert_eq!(listing["images"][0]["origin"]["section"], ".nv_fatbin");
}

#[test]
fn bundles_are_read_plain_compressed_and_end_to_end_in_a_host_file() {
    let scratch = Scratch::new();
    let expected = ["amdgpu gfx1100", "amdgpu gfx90a"].map(|it| format!("{it}: {KERNELS}"));
    let mut assembly = String::from(".section .hip_fatbin, \"a\"\n");
    for (flags, name) in [("", "plain"), ("--offload-compress", "packed")] {
        assert_eq!(summary(&inspect(&[&subjects::bundle(&scratch, flags, name)])), expected);
        assembly += &format!(".balign 4096\n.incbin \"{name}\"\n");
    }
    assert!(fs::read(scratch.path("packed")).unwrap().starts_with(b"CCOB"));
    let host = scratch.build("gcc", &[scratch.write("host.s", assembly)], &["-c"], "host.o");
    assert_eq!(summary(&inspect(&[&host])), [expected.clone(), expected].concat());
}

#[test]
fn the_size_limit_holds_whatever_a_header_claims() {
    let scratch = Scratch::new();
    let bundle = subjects::bundle(&scratch, "--offload-compress", "bundle");
    let refusal = |file: &Path, arguments: &[&str]| {
        jitscope().arg("inspect").arg(file).args(arguments).run().status(125).stderr
    };
    assert!(refusal(&bundle, &["--size-limit", "10000"]).contains("the size limit"));
    for (claim, message) in [(1u64 << 60, "the size limit"), (100, "its header claims")] {
        let mut bytes = fs::read(&bundle).unwrap();
        bytes[16..24].copy_from_slice(&claim.to_le_bytes());
        assert!(refusal(&scratch.write("liar", bytes), &[]).contains(message), "{claim}");
    }
}

#[test]
fn a_fatbin_cut_short_keeps_its_first_images() {
    let scratch = Scratch::new();
    subjects::cubins(&scratch, &[80]);
    let bytes = fs::read(subjects::fatbin(&scratch, &[80], "", "whole")).unwrap();
    let listing = inspect(&[&scratch.write("cut", &bytes[..bytes.len() - 100])]);
    assert_eq!(listing["images"][0]["gpu"], "sm_80");
    assert!(text(&listing["problems"][0]).ends_with("is cut short"), "{listing}");
}

#[test]
fn other_files_are_told_apart() {
    let scratch = Scratch::new();
    let run = |file: &Path| jitscope().arg("inspect").arg(file).run();
    assert_eq!(run(Path::new("/bin/sh")).success().stdout, "no JIT entries or GPU code objects\n");
    for (file, message) in [
        (scratch.write("notes", "hello"), "not an ELF file, an offload bundle, a fatbin or PTX"),
        (scratch.write("empty", ""), "not an ELF file"),
        (scratch.root().to_owned(), "not a regular file"),
        (scratch.path("missing"), "No such file"),
    ] {
        let error = run(&file).status(125).stderr;
        assert!(error.contains(file.to_str().unwrap()) && error.contains(message), "{error}");
    }
}

#[test]
fn names_cannot_steer_the_terminal() {
    let scratch = Scratch::new();
    let assembly = ".type \"a\x1b[2Jb\", @function\n\"a\x1b[2Jb\": ret\n";
    let object = scratch.build("clang", &[scratch.write("a.s", assembly)], &["-c"], "a.o");
    let listing = jitscope().arg("inspect").arg(object).run().success().stdout;
    assert!(listing.contains("a\\u{1b}[2Jb"), "{listing:?}");
}
