//! `jitscope inspect`.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, Read};
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitCode};

use anyhow::{Context, ensure};
use jitscope_debug_server::inspect::watch;
use jitscope_inspect::process::{Pid as ProcessId, Process};
use jitscope_inspect::{DEFAULT_SIZE_LIMIT, Error, Format, Snapshot, Subject};
use rustix::process::{
    Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal, set_parent_process_death_signal,
};

use crate::console::{print, tell};
use crate::{PARTIAL, forward};

/// List the JIT entries and GPU code objects of a process, a core file or a file on disk.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject"))]
pub(crate) struct Arguments {
    /// A live process, which is not stopped
    #[arg(long, short, group = "subject", value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
    /// The core file of a process, or of a CUDA kernel
    #[arg(long, group = "subject", value_name = "FILE")]
    core: Option<PathBuf>,
    /// A core file, a JIT entry, GPU code of any kind, or a host file that holds some
    #[arg(group = "subject", required_unless_present_any = ["pid", "core", "lookup"])]
    file: Option<PathBuf>,
    /// Give the function, file and line at these hexadecimal addresses, or with none or `-`, at
    /// those on standard input; exit with 1 if any has none
    #[arg(long, value_name = "ADDRESS", num_args = 0..)]
    lookup: Option<Vec<OsString>>,
    /// Write each image to this folder, named by its number in the listing
    #[arg(long, value_name = "DIR")]
    extract: Option<PathBuf>,
    /// Write all the JIT code as one ELF file, for add-symbol-file or addr2line
    #[arg(long, value_name = "FILE")]
    merge: Option<PathBuf>,
    /// Follow the process's loads and unloads until it ends or this is interrupted
    #[arg(long, conflicts_with_all = ["core", "file", "lookup", "merge", "size_limit"])]
    watch: bool,
    /// Do the watching for this parent process
    #[arg(long, hide = true, requires = "watch")]
    tracer_for: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Hold no more than this of copied and decompressed code at once
    #[arg(long, value_name = "BYTES", default_value_t = DEFAULT_SIZE_LIMIT)]
    size_limit: u64,
}

impl Arguments {
    fn subject(&mut self) -> anyhow::Result<Subject> {
        Ok(match (self.pid, self.core.take(), self.file.take()) {
            (Some(pid), ..) => Subject::Process(pid),
            (_, Some(core), _) => Subject::Core(core),
            (.., Some(file)) => Subject::File(file),
            // In `--lookup ADDRESS FILE`, the file has been taken for another address.
            _ => {
                let is_file =
                    |word: &mut OsString| Path::new(word).exists() || addresses(word).is_err();
                let file = self.lookup.as_mut().and_then(|words| words.pop_if(is_file));
                Subject::File(file.context("--lookup needs --pid, --core or a file")?.into())
            }
        })
    }
}

/// The hexadecimal numbers in `text`, which spaces or commas separate.
fn addresses(text: &OsStr) -> anyhow::Result<Vec<u64>> {
    let text = text.to_string_lossy();
    let words = text.split(|it: char| it.is_whitespace() || ",\u{feff}".contains(it));
    let parse = |word: &str| {
        let digits = word.strip_prefix("0x").or(word.strip_prefix("0X")).unwrap_or(word);
        let address = u64::from_str_radix(digits, 16).ok();
        address.with_context(|| {
            format!("{word:?} is not a hexadecimal address, such as 0x7f3a10002000")
        })
    };
    words.filter(|word| !word.is_empty()).map(parse).collect()
}

pub(crate) fn perform(mut arguments: Arguments) -> anyhow::Result<ExitCode> {
    let format = if arguments.json { Format::Json } else { Format::Text };
    if let Some(pid) = arguments.pid.filter(|_| arguments.watch) {
        return match arguments.tracer_for {
            None => start_tracer(),
            Some(parent) => trace(parent, pid, format, arguments.extract.as_deref()),
        };
    }
    let subject = arguments.subject()?;
    if let (Subject::Core(input) | Subject::File(input), Some(output)) =
        (&subject, &arguments.merge)
    {
        let is_input = input.canonicalize().is_ok_and(|it| output.canonicalize().ok() == Some(it));
        ensure!(!is_input, "--merge would replace {}, which is being read", input.display());
    }
    let snapshot = Snapshot::take(&subject, arguments.size_limit)?;
    if let Some(path) = &arguments.merge {
        snapshot.merge(path)?.lines().for_each(tell);
    }
    if let Some(folder) = &arguments.extract {
        snapshot.extract(folder)?;
    }
    let all_found = match &arguments.lookup {
        Some(words) => look_up(&snapshot, words, format)?,
        None if arguments.merge.is_some() && format == Format::Text => true,
        None => print(snapshot.listing(format)).map(|_| true)?,
    };
    if format == Format::Text {
        snapshot.warnings().lines().for_each(tell);
    }
    Ok(match (all_found, snapshot.is_partial()) {
        (true, _) if arguments.lookup.is_some() => ExitCode::SUCCESS,
        (_, true) => PARTIAL.into(),
        (found, false) => u8::from(!found).into(),
    })
}

/// Answers each line of standard input as it comes, so that another program can ask in turn.
fn look_up(snapshot: &Snapshot, words: &[OsString], format: Format) -> anyhow::Result<bool> {
    let lines: &mut dyn Iterator<Item = io::Result<OsString>> =
        if words.is_empty() || words == ["-"] {
            &mut std::iter::from_fn(next_line)
        } else {
            &mut [Ok(words.join(OsStr::new(" ")))].into_iter()
        };
    let (mut lookups, mut all_found) = (snapshot.lookups(), true);
    for line in lines {
        for address in addresses(&line?)? {
            let answer = lookups.answer(address, format);
            all_found &= answer.found;
            if print(&answer.output)?.is_break() {
                return Ok(all_found);
            }
        }
    }
    Ok(all_found)
}

fn next_line() -> Option<io::Result<OsString>> {
    const LIMIT: usize = 16 << 20;
    let mut line = Vec::new();
    match io::stdin().lock().take(LIMIT as u64 + 1).read_until(b'\n', &mut line) {
        Ok(0) => None,
        Ok(..=LIMIT) => Some(Ok(OsString::from_vec(line))),
        Ok(_) => Some(Err(io::Error::other("a line of addresses is over the limit of 16 MiB"))),
        Err(error) => Some(Err(error)),
    }
}

/// A tracer that is killed leaves its breakpoints behind, and they kill the process. So the tracing
/// is left to a child, out of the way of signals to this one and to its group.
fn start_tracer() -> anyhow::Result<ExitCode> {
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).arg(format!("--tracer-for={}", process::id()));
    let mut tracer = command.process_group(0).spawn().context("cannot start the tracer")?;
    let handle = pidfd_open(Pid::from_child(&tracer), PidfdFlags::empty())?;
    forward::signals(move |_| _ = pidfd_send_signal(&handle, Signal::TERM))?;
    let status = tracer.wait()?;
    let code = status.code().with_context(|| format!("the tracer ended with {status}"))?;
    Ok((code as u8).into())
}

fn trace(
    parent: u32,
    pid: i32,
    format: Format,
    extract: Option<&Path>,
) -> anyhow::Result<ExitCode> {
    set_parent_process_death_signal(Some(Signal::TERM))?;
    // ptrace would say only that it is not permitted.
    if let Err(error @ Error::NotDumpable(_)) = Process::open_or_explain(ProcessId(pid)) {
        return Err(error.into());
    }
    if parent_id() == parent {
        let mut written = Ok(());
        watch(pid, format, extract, &mut |text| {
            print(text).unwrap_or_else(|error| {
                written = Err(error);
                ControlFlow::Break(())
            })
        })?;
        written?;
    }
    Ok(ExitCode::SUCCESS)
}
