//! Compiling for NVIDIA's GPUs, with clang and NVIDIA's assembler.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Run, Scratch, python_tool};

/// A path in NVIDIA's toolkit.
pub fn nvidia(path: &str) -> PathBuf {
    let python = fs::read_dir(python_tool("lib")).unwrap().next().unwrap().unwrap().path();
    python.join("site-packages/nvidia/cu13").join(path)
}

/// Compiles a source that needs no CUDA headers, to a file of the same name with `.ptx`.
#[track_caller]
pub fn ptx(scratch: &Scratch, source: &Path, more_flags: &str) -> PathBuf {
    let flags = format!(
        "--cuda-device-only --cuda-gpu-arch=sm_80 -nocudainc -nocudalib -S \
         -Xclang -target-feature -Xclang +ptx80 {more_flags}"
    );
    let flags: Vec<_> = flags.split_whitespace().collect();
    let output = source.with_extension("ptx");
    scratch.build("clang", &[source], &flags, output.file_name().unwrap().to_str().unwrap())
}

#[track_caller]
pub fn cubin(scratch: &Scratch, ptx: &Path, flags: &[&str], output: &str) -> PathBuf {
    let cubin = scratch.path(output);
    Command::new(nvidia("bin/ptxas")).args(flags).arg(ptx).arg("-o").arg(&cubin).run().success();
    cubin
}
