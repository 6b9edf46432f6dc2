//! The machines that cases run on: how to build there, which flags to try, and in which ways.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use jitscope_tests::{Run, Scratch, aarch64, jitscope};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Machine {
    X86_64,
    /// Under qemu.
    Aarch64,
}

impl Machine {
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86-64",
            Self::Aarch64 => "aarch64",
        }
    }

    pub fn build(
        self,
        scratch: &Scratch,
        compiler: &str,
        sources: &[impl AsRef<OsStr>],
        flags: &[&str],
        output: &str,
    ) -> PathBuf {
        match self {
            Self::X86_64 => scratch.build(compiler, sources, flags, output),
            Self::Aarch64 => aarch64::build(scratch, compiler, sources, flags, output),
        }
    }

    pub fn natively(self, program: &Path) -> Command {
        match self {
            Self::X86_64 => Command::new(program),
            Self::Aarch64 => with(aarch64::qemu(), program),
        }
    }

    /// Each case is run in each of these ways.
    pub fn ways(self) -> Vec<Command> {
        match self {
            Self::X86_64 => ["--executor=local", "--executor=spawn", "--one-at-a-time", "--lazy"]
                .map(|way| with(with(jitscope(), "run"), way))
                .into(),
            // Between them they have each size of page, and a CPU with no extensions.
            Self::Aarch64 => vec![
                aarch64::run_remotely(""),
                with(with_pages(16384, ""), "--one-at-a-time"),
                with(with_pages(65536, "-cpu cortex-a57"), "--lazy"),
                aarch64::run_locally(),
                with(aarch64::run_locally(), "--lazy"),
            ],
        }
    }

    /// The flags to try in the matrix called `name`, and whether each is tried unasked.
    pub fn matrix(self, name: &str, is_gcc: bool) -> Vec<(String, bool)> {
        let at_each_level = |flags: &[&str]| -> Vec<String> {
            flags
                .iter()
                .flat_map(|it| ["-O0", "-O2"].map(|level| format!("{level} {it}")))
                .collect()
        };
        if self == Self::X86_64 {
            let all = match name {
                "" => vec!["-O0 -fPIE".into(), "-O2 -fPIC -fno-plt -ffunction-sections".into()],
                _ => at_each_level(x86_64_flags(name)),
            };
            return all.into_iter().map(|flags| (flags, true)).collect();
        }
        // Emulation is slow, so the compilers take turns at the levels and code models.
        let usual = if is_gcc { "-O0 -fPIE" } else { "-O2 -fPIC" };
        let plain = at_each_level(&["-fPIE", "-fPIC"]).into_iter().map(|it| (it == usual, it));
        let special = at_each_level(&aarch64_flags(name, is_gcc)).into_iter();
        let special = special.map(|it| (it.starts_with("-O2") == is_gcc, it));
        plain.chain(special).map(|(is_usual, flags)| (flags, is_usual)).collect()
    }
}

/// An AArch64 executor with pages of `size` bytes, and more `options` for qemu. Later versions of
/// qemu-user, such as 10, have only the host's size, and warn if they are asked for another.
fn with_pages(size: u32, options: &str) -> Command {
    let help = aarch64::qemu().arg("-h").run().success().stdout;
    if help.contains("set the host page size") {
        aarch64::run_remotely(&format!("-p {size} {options}"))
    } else {
        aarch64::run_remotely(options)
    }
}

fn with(mut command: Command, argument: impl AsRef<OsStr>) -> Command {
    command.arg(argument);
    command
}

fn x86_64_flags(matrix: &str) -> &'static [&'static str] {
    match matrix {
        "full" => &[
            "-fPIE",
            "-fPIC",
            "-mcmodel=large",
            "-fcommon",
            "-ffunction-sections",
            "-gz",
            "-gsplit-dwarf",
            "-gdwarf-4",
            "-fno-plt",
            "-ftls-model=initial-exec",
            "-mtls-dialect=gnu2",
            // These differ from the default only in position-independent code.
            "-fPIC -mcmodel=large",
            "-fPIC -mtls-dialect=gnu2",
        ],
        "tls" => &["-fPIE", "-fPIC", "-fPIC -ftls-model=initial-exec", "-fPIC -mtls-dialect=gnu2"],
        other => panic!("no matrix is called {other}"),
    }
}

fn aarch64_flags(matrix: &str, is_gcc: bool) -> Vec<&'static str> {
    let (both, gcc, clang): (&[_], &[_], &[_]) = match matrix {
        "" => Default::default(),
        "full" => (
            &[
                "-fno-pic",
                "-fno-pic -mcmodel=large",
                "-mcmodel=tiny",
                "-mbranch-protection=standard",
            ],
            &["-fpic -fno-plt"],
            &["-mbranch-protection=pac-ret+leaf+b-key"],
        ),
        "tls" => (
            &[
                "-fPIC -ftls-model=initial-exec",
                "-fPIC -mcmodel=tiny",
                "-mtls-size=12",
                "-mtls-size=32",
            ],
            &["-fPIC -mtls-dialect=trad", "-fno-pic -mcmodel=large -mtls-size=48"],
            &["-fPIC -mllvm -aarch64-elf-ldtls-generation"],
        ),
        other => panic!("no matrix is called {other}"),
    };
    [both, if is_gcc { gcc } else { clang }].concat()
}
