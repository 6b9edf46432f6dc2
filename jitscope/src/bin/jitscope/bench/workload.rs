//! The program that is measured: any number of objects with DWARF, for two runs of the compiler.
//!
//! One module is compiled, with a placeholder for its number in every name. The others are copies
//! with a number of the same width in its place, so no offset in the file moves. A last object holds
//! `main`, which reaches every function, since llvm-jitlink links only what is referred to.

use std::ffi::OsString;
use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use tempfile::TempDir;

use super::case::{Packaging, Shape};
use super::native;

pub(super) const MODULE_LIMIT: u32 = 9_999_999;
const PLACEHOLDER: &str = "NNNNNNN";

/// What the names of all generated functions but `main` start with.
pub(super) const PREFIX: &str = "bench_jit_";

/// The function that `main` calls last, in the last object.
const BREAKPOINT: &str = "bench_jit_done";

/// What binutils call this machine's objects.
const BFD_TARGET: &str =
    if cfg!(target_arch = "aarch64") { "elf64-littleaarch64" } else { "elf64-x86-64" };
/// The name of the file that lists a generated program's inputs, one on each line.
pub(super) const LIST: &str = "inputs";

/// Another engine to measure, which makes its own code.
#[derive(clap::Args)]
pub(super) struct Engine {
    /// Measure this command instead, which takes the rest of the line. {count} in it stands for each value of --modules.
    #[arg(long, value_name = "WORD", num_args = 1.., allow_hyphen_values = true, requires = "stop_in")]
    #[arg(conflicts_with_all = ["inputs", "linker", "functions", "packaging", "executor"])]
    engine: Vec<String>,
    /// The function of --engine to stop in. {last} in it stands for one less than {count}.
    #[arg(long, value_name = "FUNCTION", requires = "engine")]
    stop_in: Option<String>,
}

impl Engine {
    pub(super) fn is_given(&self) -> bool {
        !self.engine.is_empty()
    }
}

pub(super) enum Workload {
    Engine { words: Vec<String>, breakpoint: String },
    Generated { folder: TempDir, functions: usize },
    Own(Vec<PathBuf>),
}

impl Workload {
    pub(super) fn new(shape: Shape, own: &[PathBuf], engine: &Engine) -> anyhow::Result<Self> {
        if let Some(function) = &engine.stop_in {
            let (count, last) = (shape.modules.to_string(), (shape.modules - 1).to_string());
            let fill = |text: &String| text.replace("{count}", &count).replace("{last}", &last);
            return Ok(Self::Engine {
                words: engine.engine.iter().map(fill).collect(),
                breakpoint: fill(function),
            });
        }
        let Some(each) = shape.functions else {
            let check = |path: &PathBuf| {
                let found = fs::metadata(path).and_then(|_| path::absolute(path));
                found.with_context(|| path.display().to_string())
            };
            return own.iter().map(check).collect::<anyhow::Result<_>>().map(Self::Own);
        };
        let folder = tempfile::Builder::new().prefix("jitscope-bench-").tempdir()?;
        generate(folder.path(), shape, each).context("cannot generate the objects")?;
        Ok(Self::Generated { folder, functions: shape.modules as usize * each as usize + 1 })
    }

    /// Where to run a linker.
    pub(super) fn folder(&self) -> &Path {
        match self {
            Self::Generated { folder, .. } => folder.path(),
            Self::Own(_) | Self::Engine { .. } => Path::new("."),
        }
    }

    /// The inputs, as either linker takes them, or an engine's whole command.
    pub(super) fn arguments(&self) -> Vec<OsString> {
        match self {
            Self::Generated { .. } => vec![format!("@{LIST}").into()],
            Self::Engine { words, .. } => words.iter().map(Into::into).collect(),
            Self::Own(paths) => paths.iter().map(Into::into).collect(),
        }
    }

    /// The function to stop in.
    pub(super) fn breakpoint(&self) -> &str {
        if let Self::Engine { breakpoint, .. } = self { breakpoint } else { BREAKPOINT }
    }

    /// How many functions have the [`PREFIX`].
    pub(super) fn functions(&self) -> usize {
        match self {
            Self::Generated { functions, .. } => *functions,
            Self::Own(_) | Self::Engine { .. } => 0,
        }
    }
}

fn generate(folder: &Path, shape: Shape, each: u32) -> anyhow::Result<()> {
    let mut object = compile(folder, PLACEHOLDER, &module_source(each))?;
    let windows = object.windows(PLACEHOLDER.len()).enumerate();
    let places: Vec<_> =
        windows.filter(|(_, bytes)| *bytes == PLACEHOLDER.as_bytes()).map(|(at, _)| at).collect();
    let mut list = String::new();
    for number in numbers(shape.modules) {
        native::check_interrupts()?;
        for &at in &places {
            object[at..][..number.len()].copy_from_slice(number.as_bytes());
        }
        fs::write(folder.join(format!("{number}.o")), &object)?;
        list += &format!("{number}.o\n");
    }
    compile(folder, "main", &main_source(shape.modules, each))?;
    let inputs = match shape.packaging {
        Packaging::Files => list + "main.o\n",
        Packaging::Archive => {
            fs::write(folder.join("members"), list)?;
            // Left to guess the format, GNU ar offers each member to its plug-ins, which is slow.
            let arguments = ["qcs", "--target", BFD_TARGET, "modules.a", "@members"];
            run(Command::new("ar").args(arguments), folder)?;
            "main.o\nmodules.a\n".into()
        }
    };
    Ok(fs::write(folder.join(LIST), inputs)?)
}

fn numbers(modules: u32) -> impl Iterator<Item = String> {
    (0..modules).map(|number| format!("{number:0width$}", width = PLACEHOLDER.len()))
}

/// Function 0 returns how many there are, by way of all the others.
fn module_source(functions: u32) -> String {
    let name = |index| format!("{PREFIX}{PLACEHOLDER}_{index}");
    let function = |index| {
        let is_last = index + 1 == functions;
        let rest = if is_last { "count".into() } else { format!("{}(count)", name(index + 1)) };
        format!("long {}(long count) {{\n    return {rest} + 1;\n}}\n", name(index))
    };
    (0..functions).rev().map(function).collect()
}

/// The program succeeds only if every function has run.
fn main_source(modules: u32, each: u32) -> String {
    let names: Vec<_> = numbers(modules).map(|number| format!("{PREFIX}{number}_0")).collect();
    let (names, total) = (names.join(",\n"), u64::from(modules) * u64::from(each));
    format!(
        "typedef long function(long);
function {names};
static function *const table[] = {{{names}}};
int {BREAKPOINT}(long count) {{
    return count != {total};
}}
int main(void) {{
    long count = 0;
    for (int index = 0; index < {modules}; index++)
        count = table[index](count);
    return {BREAKPOINT}(count);
}}
"
    )
}

fn compile(folder: &Path, name: &str, source: &str) -> anyhow::Result<Vec<u8>> {
    let file = format!("{name}.c");
    fs::write(folder.join(&file), source)?;
    // $CC may have arguments. Compression would hide the placeholders.
    let script = r#"exec ${CC:-cc} -g -gz=none -O0 -fPIC -c "$1""#;
    run(Command::new("/bin/sh").args(["-c", script, "$CC", &file]), folder)?;
    Ok(fs::read(folder.join(format!("{name}.o")))?)
}

fn run(command: &mut Command, folder: &Path) -> anyhow::Result<()> {
    let output = command.current_dir(folder).stdin(Stdio::null()).output();
    let output = output.with_context(|| command.get_program().display().to_string())?;
    let messages = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}: {}", output.status, messages.trim_end());
    Ok(())
}
