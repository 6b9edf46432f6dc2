//! Running kernels in gdb and lldb, on a stand-in for NVIDIA's driver that simulates a GPU.

mod failures;
mod in_gdb;
mod in_lldb;
mod inferiors;
mod served;

use std::path::PathBuf;
use std::process::Command;

use jitscope_tests::{Background, Run, Scratch, cuda, fixture, gdb, lldb, tool, wrapped_with};

/// What `host` prints when the kernel has run undisturbed.
const RIGHT_RESULT: &str = "base 100: 0 wrong, out[0] = 226";

fn source(name: &str) -> PathBuf {
    fixture("gpu").join(name)
}

/// The kernel's argument, from a line that shows its frame.
fn base_of(frame: &str) -> u32 {
    frame.split_once("base=").unwrap().1.split(')').next().unwrap().parse().unwrap()
}

/// A folder with `host`, `kernels.cubin` and the stand-in.
struct Program(Scratch);

impl Program {
    fn new() -> Self {
        let scratch = Scratch::new();
        let ptx = cuda::ptx(&scratch, &source("kernels.cu"), "-g -O0");
        cuda::cubin(&scratch, &ptx, &["-g", "-arch=sm_80"], "kernels.cubin");
        let driver = format!("-Wl,-rpath,{}", jitscope_tests::built("for-tests/gpu").display());
        scratch.build("gcc", &[source("host.c")], &["-g", &driver], "host");
        Self(scratch)
    }

    /// `debugger`, which ends with the option before a program, on `host kernels.cubin ARGUMENTS`.
    fn under(&self, debugger: &mut Command, arguments: &str) -> Command {
        debugger.args(["./host", "kernels.cubin"]).args(arguments.split(' '));
        wrapped_with(&["--gpu"], debugger.current_dir(self.0.root()))
    }

    fn gdb(&self, arguments: &str, commands: &[&str]) -> Command {
        self.under(gdb(commands).arg("--args"), arguments)
    }

    fn lldb(&self, arguments: &str, commands: &[&str]) -> Command {
        self.under(lldb(commands).arg("--"), arguments)
    }

    /// A gdb that goes on to read its input. Only so does it hear of stops in the background.
    fn interactive_gdb(&self, arguments: &str, commands: &[&str]) -> Background {
        let batch = gdb(&[&["set pagination off"], commands].concat());
        let mut gdb = tool("gdb");
        gdb.args(batch.get_args().filter(|&word| word != "-batch")).args(["-q", "--args"]);
        self.under(gdb.env_remove("DEBUGINFOD_URLS"), arguments).background()
    }
}
