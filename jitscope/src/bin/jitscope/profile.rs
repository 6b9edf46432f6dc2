//! `jitscope profile`.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use jitscope_debug_target::Pid;
use jitscope_engines::{missing_switches, sets_switches};
use jitscope_inspect::Escaped;
use jitscope_inspect::process::procfs;
use jitscope_inspect::report::replace;
use jitscope_profiler::{Counts, Ending, Format, Profile, Session};
use rustix::fs::{Access, access};
use rustix::process::{PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::console::{print, tell};
use crate::{forward, launch};

/// How long a command has to end after Ctrl-C.
const PATIENCE: Duration = Duration::from_secs(2);

/// Sample a program's threads and children, and print its hottest functions and source lines.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").required(true))]
pub(crate) struct Arguments {
    /// A live process, which is not stopped. Ctrl-C ends the profile
    #[arg(long, short, group = "subject", value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
    /// Also write a flame graph (.svg), the Firefox Profiler's format (.json) or folded stacks (.folded)
    #[arg(long, short, value_name = "FILE", value_parser = Output::parse())]
    output: Vec<Output>,
    /// Samples for each second that a thread runs
    #[arg(long, value_name = "HZ", default_value_t = 999, value_parser = clap::value_parser!(u32).range(1..=20_000))]
    rate: u32,
    /// End the profile of a live process after so long
    #[arg(long, value_name = "SECONDS", conflicts_with = "command", value_parser = seconds)]
    duration: Option<Duration>,
    /// Run this, with its engine's switches. The tables then go to standard error
    #[arg(last = true, group = "subject")]
    command: Vec<OsString>,
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

#[derive(Clone)]
struct Output {
    path: PathBuf,
    format: Format,
}

impl Output {
    fn parse() -> impl clap::builder::TypedValueParser<Value = Self> {
        clap::builder::TypedValueParser::try_map(
            clap::builder::PathBufValueParser::new(),
            Self::new,
        )
    }

    /// What would fail after a long run fails before it.
    fn new(path: PathBuf) -> anyhow::Result<Self> {
        let format = Format::of(&path).context("its name must end in .svg, .json or .folded")?;
        ensure!(!path.is_dir(), "it is a folder");
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(Path::new("/"));
        access(folder, Access::WRITE_OK)
            .map_err(|it| anyhow::anyhow!("{}: {it}", folder.display()))?;
        Ok(Self { path, format })
    }
}

pub(crate) fn perform(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let period = Duration::from_secs(1) / arguments.rate;
    match arguments.pid {
        Some(pid) => attach(Pid(pid), period, arguments),
        None => run(period, arguments),
    }
}

fn attach(pid: Pid, period: Duration, arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let mut session = Session::new(period)?;
    let interrupt = session.interrupter();
    forward::signals(move |_| interrupt())?;
    session.attach(pid)?;
    let command = procfs::arguments(pid);
    missing_switches(pid).inspect(|advice| tell(format_args!("warning: {advice}")));
    tell(format_args!("jitscope: sampling process {pid} (Ctrl-C ends the profile)"));

    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template("{pos} samples")?);
    let (counts, _) =
        session.record(arguments.duration, |line| tell(line), |it| bar.set_position(it))?;
    bar.finish_and_clear();
    forward::stop();
    let profile = name(counts)?;
    let saved = save(&profile, &command, &arguments.output);
    let _ = print(profile.to_string())?;
    saved.map(|()| ExitCode::SUCCESS)
}

fn run(period: Duration, arguments: &Arguments) -> anyhow::Result<ExitCode> {
    sets_switches()?;
    let child = launch::Waiting::new(&arguments.command)?;
    let id = rustix::process::Pid::from_raw(child.pid.0).context("the child has no id")?;
    let handle = pidfd_open(id, PidfdFlags::empty())?;
    let (mut session, deliveries) = Session::of_child(period, child.pid)?;
    let (interrupt, theirs) = (session.interrupter(), handle.try_clone()?);
    forward::signals(move |forward::Caught { signal, from_terminal }| {
        if signal == libc::SIGINT {
            interrupt();
        }
        if let Some(signal) = Signal::from_named_raw(signal)
            .filter(|_| !from_terminal && !deliveries.includes(signal))
        {
            let _ = pidfd_send_signal(&theirs, signal);
        }
    })?;
    let has_started = child.release()?;

    let (counts, ending) = session.record(None, |line| tell(line), |_| {})?;
    // Its last words come before the tables.
    let exit = match ending {
        Ending::Ended(exit) => exit,
        Ending::Interrupted => session.await_exit(PATIENCE),
    };
    let mut saved = Ok(());
    if has_started {
        let profile = name(counts)?;
        tell(format_args!("\n{}", profile.to_string().trim_end()));
        saved = save(&profile, &arguments.command, &arguments.output);
    }
    let exit = exit.or_else(|| {
        let _ = pidfd_send_signal(&handle, Signal::TERM);
        (ending == Ending::Interrupted).then(|| session.await_exit(Duration::MAX))?
    });
    saved?;
    exit.map(launch::end_as).context("the command's status is not known")
}

fn name(counts: Counts) -> anyhow::Result<Profile> {
    counts.warnings.iter().for_each(|it| tell(format_args!("warning: {}", Escaped(it))));
    let style = ProgressStyle::with_template("reading symbols {wide_bar} {pos}/{len}")?;
    let bar = ProgressBar::no_length().with_style(style);
    let profile = counts.name(|done, all| {
        bar.set_length(all as u64);
        bar.set_position(done as u64);
    });
    bar.finish_and_clear();
    Ok(profile)
}

/// One file that cannot be written does not cost the others.
fn save(profile: &Profile, command: &[OsString], outputs: &[Output]) -> anyhow::Result<()> {
    let title = command.join(OsStr::new(" "));
    let outcomes = outputs.iter().map(|Output { path, format }| {
        let written =
            format.write(profile, &title.to_string_lossy()).and_then(|it| replace(path, &it));
        written.with_context(|| format!("cannot write {}", path.display()))
    });
    Vec::from_iter(outcomes).into_iter().collect()
}
