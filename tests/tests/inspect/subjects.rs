//! Building the programs and the GPU code that the tests look at, with the real tools.

use std::path::{Path, PathBuf};
use std::process::Command;

use jitscope_tests::cuda::{self, nvidia};
use jitscope_tests::{Background, Run, Scratch, fixture, gdb};

pub fn source(name: &str) -> PathBuf {
    fixture("inspect").join(name)
}

fn words(flags: &str) -> Vec<&str> {
    flags.split_whitespace().collect()
}

/// Dumps a live process, as it is.
pub fn dump_core(scratch: &Scratch, pid: u32) -> PathBuf {
    let core = scratch.path("core");
    let dump = format!("gcore {}", core.display());
    // With no files to find symbols in, gdb does not walk the lists. It never ends a cyclic one.
    let no_files = ["-iex", "set sysroot /nonexistent"];
    gdb(&[&dump]).args(no_files).args(["--pid", &pid.to_string()]).run().success();
    core
}

/// The names of the functions that [`jit_host`] can load, from files of the same names.
pub const JIT_FUNCTIONS: [&str; 3] = ["first", "second", "third"];

/// Builds `jit_host`, the functions for it to load, and a second engine in `engine.so`.
pub fn jit_host(scratch: &Scratch) -> PathBuf {
    for (index, name) in JIT_FUNCTIONS.iter().enumerate() {
        let flags = format!(
            "-g -nostdlib -static -DNAME={name} -e{name} -Wl,-Ttext-segment=0x2{index}000000"
        );
        scratch.build("gcc", &[source("function.c")], &words(&flags), name);
    }
    // At -O2 the rendezvous is a lone `ret`; the host's has a frame.
    scratch.build("gcc", &[source("engine.c")], &["-O2", "-shared", "-fPIC"], "engine.so");
    scratch.build("gcc", &[source("jit_host.c"), source("engine.c")], &["-g"], "jit_host")
}

/// Starts the host that [`jit_host`] built, and lets it get to the first `wait` in `script`.
pub fn waiting_host(scratch: &Scratch, script: &str) -> Background {
    let mut command = Command::new(scratch.path("jit_host"));
    let mut host = command.current_dir(scratch.root()).args(words(script)).background();
    host.await_stdout("waiting");
    host
}

/// saxpy.cl as a code object that Debian's runtime can load.
pub fn code_object(scratch: &Scratch, name: &str) -> PathBuf {
    let flags = "-target amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -g -O0 -mcode-object-version=4";
    scratch.build("clang", &[source("saxpy.cl")], &words(flags), name)
}

/// A program that uses ROCm's real runtime, over a stand-in for the kernel driver.
pub fn rocm_host(scratch: &Scratch) -> PathBuf {
    rocm_host_with(scratch, "-g")
}

pub fn rocm_host_with(scratch: &Scratch, flag: &str) -> PathBuf {
    let flags = ["-shared", "-fPIC"];
    let driver = scratch.build("gcc", &[source("driver_stand_in.c")], &flags, "driver.so");
    let flags = [flag, "-Wl,--no-as-needed", driver.to_str().unwrap(), "-lhsa-runtime64"];
    scratch.build("gcc", &[source("rocm_host.c")], &flags, "rocm_host")
}

/// kernels.cu as an offload bundle for two AMD GPUs.
pub fn bundle(scratch: &Scratch, more_flags: &str, name: &str) -> PathBuf {
    let flags = format!(
        "-x hip --offload-arch=gfx90a --offload-arch=gfx1100 -nogpuinc -nogpulib -g \
         --cuda-device-only {more_flags} {}",
        source("kernels.cu").display()
    );
    scratch.build("clang", &words(&flags), &[], name)
}

/// kernels.cu as `kernels.ptx`, and as a cubin `MODEL.cubin` for each of `models`.
pub fn cubins(scratch: &Scratch, models: &[u32]) {
    let ptx = cuda::ptx(scratch, &source("kernels.cu"), "-g -O0");
    for model in models {
        cuda::cubin(
            scratch,
            &ptx,
            &["-g", &format!("-arch=sm_{model}")],
            &format!("{model}.cubin"),
        );
    }
}

/// A fatbin of what [`cubins`] made.
pub fn fatbin(scratch: &Scratch, models: &[u32], flags: &str, name: &str) -> PathBuf {
    let mut fatbinary = Command::new(nvidia("bin/fatbinary"));
    fatbinary.current_dir(scratch.root()).args([&format!("--create={name}"), "-64"]);
    fatbinary.args(models.iter().map(|sm| format!("--image3=kind=elf,sm={sm},file={sm}.cubin")));
    fatbinary.arg("--image3=kind=ptx,sm=80,file=kernels.ptx").args(words(flags)).run().success();
    scratch.path(name)
}

/// A program that registers `fatbin` with NVIDIA's real runtime.
pub fn cuda_host(scratch: &Scratch, fatbin: &Path) -> PathBuf {
    let folder = nvidia("lib").display().to_string();
    let define = format!("-DFATBIN={fatbin:?}");
    let (library, run_path) = (format!("{folder}/libcudart.so.13"), format!("-Wl,-rpath,{folder}"));
    scratch.build(
        "gcc",
        &[source("cuda_host.c")],
        &["-g", &define, &library, &run_path],
        "cuda_host",
    )
}
