//! `jitscope run`: link the inputs and behave as the linked program would.

mod cc_flags;
mod compile;
#[allow(unsafe_code)]
mod heap;
mod inputs;
mod lazy_failure;
mod ld_flags;
mod link_command;
#[allow(unsafe_code)]
mod mapped;
mod parallel;
mod placement;
mod reexec;
mod response;
mod runtimes;
mod stats;
mod words;

use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Args, ValueEnum};
use inputs::{Program, Schedule, Source};
use jitscope::{
    AutoRegister, DebugInfo, ErrorKind, ExecutorAddr, Input, Link, PerfFormat, Session,
};
use jitscope_controller::ProgramOptions;
use link_command::{LinkCommand, Settings};
use placement::Placement;
pub(crate) use reexec::{REEXEC_STATE, ReexecState};

/// Link object files and run them, with debuggers told of the code.
#[derive(clap::Args)]
#[command(override_usage = "jitscope run [OPTIONS] <INPUT>... [-- <ARG>...]")]
pub(crate) struct Arguments {
    #[command(flatten)]
    _link_command: LinkCommandHelp,
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    options: Options,
    /// The program's arguments.
    #[arg(last = true, value_name = "ARG")]
    arguments: Vec<OsString>,
}

// For help and completion alone: `take_link_command` leaves clap none of these.
#[derive(clap::Args)]
struct LinkCommandHelp {
    /// A .o, .a or .so file, an @response-file, a .c, .cc or .cpp file to compile with $CC or $CXX
    /// and -g, or a flag of cc, such as -O2, -DNAME, -pthread, -fsanitize=address or -Wl,FLAG.
    #[arg(value_name = "INPUT")]
    _inputs: Vec<PathBuf>,
    /// A library, found as cc finds it.
    #[arg(short = 'l', value_name = "NAME")]
    _libraries: Vec<String>,
    /// A folder to search for libraries first.
    #[arg(short = 'L', value_name = "DIR")]
    _folders: Vec<PathBuf>,
    /// Where this machine has the libraries and headers of the executor's.
    #[arg(long = "sysroot", value_name = "DIR")]
    _sysroot: Option<PathBuf>,
}

#[derive(clap::Args)]
struct Options {
    /// The function to call as main.
    #[arg(long, value_name = "SYMBOL", default_value = "main")]
    entry: String,
    /// Tell debuggers of each link at once; if off, of all together before any code runs.
    #[arg(long, value_enum, default_value_t = Switch::On)]
    auto_register: Switch,
    /// Make each object a module and a link of its own, in the order given.
    #[arg(long)]
    one_at_a_time: bool,
    /// The same, with N objects in each link.
    #[arg(long, value_name = "N", conflicts_with = "one_at_a_time")]
    batch: Option<NonZeroUsize>,
    /// Link an object when one of its functions is first called.
    #[arg(long)]
    lazy: bool,
    /// How much debuggers are told.
    #[arg(long, value_enum, default_value_t = Detail::Full)]
    debug_info: Detail,
    /// Register only the objects that have DWARF.
    #[arg(long)]
    require_debug_sections: bool,
    /// Merge small debug entries and unwind tables as they pile up.
    #[arg(long, value_enum, default_value_t = Switch::On)]
    compaction: Switch,
    /// Describe the code to Linux perf.
    #[arg(long, value_enum, value_name = "FORMAT")]
    perf: Vec<Perf>,
    /// Link and register, but run nothing.
    #[arg(long)]
    no_run: bool,
    /// Print objects, bytes, round trips, rendezvous and time per phase to standard error.
    #[arg(long)]
    stats: bool,
    #[arg(skip)]
    is_for_lldb: bool,
    #[arg(skip)]
    is_local: bool,
    // The loader is shown a program through a file in `/proc`.
    #[arg(skip)]
    has_proc: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Switch {
    On,
    Off,
}

#[derive(Clone, Copy, ValueEnum)]
enum Detail {
    Full,
    Symbols,
    None,
}

#[derive(Clone, Copy, ValueEnum)]
enum Perf {
    Map,
    Jitdump,
}

/// If the command is `run`, expands its response files and takes out what cc would understand.
pub(crate) fn take_link_command(
    words: &mut Vec<OsString>,
    mut reexec: ReexecState,
) -> anyhow::Result<LinkCommand> {
    if words.get(1).is_none_or(|command| command != "run") {
        return Ok(LinkCommand::default());
    }
    let ours = Arguments::augment_args(clap::Command::new("run"));
    let typed = words.split_off(2);
    let is_pipe = |word: &OsString| {
        word.as_bytes()
            .strip_prefix(b"@")
            .is_some_and(|it| !Path::new(OsStr::from_bytes(it)).is_file())
    };
    let is_unrepeatable = typed.iter().any(is_pipe);
    let expanded = reexec.words.take().map_or_else(|| response::expand(typed), Ok)?;
    reexec.words = is_unrepeatable.then(|| expanded.clone());
    let (mut command, rest) = cc_flags::take(expanded, &ours)?;
    command.reexec = reexec;
    words.extend(rest);
    Ok(command)
}

pub(crate) fn perform(arguments: Arguments, mut command: LinkCommand) -> anyhow::Result<ExitCode> {
    let Arguments { placement, mut options, mut arguments, .. } = arguments;
    options.has_proc = Path::new("/proc/self").exists();
    options.is_local = placement.is_local();
    options.is_for_lldb = placement.is_under_lldb();
    let name =
        command.program_name().context("an <INPUT> is required; try 'jitscope run --help'")?;
    command.settings.locate_run_paths(path::absolute(&name)?.parent().unwrap_or(Path::new("/")));
    arguments.insert(0, name);
    // Natively the start-up code refers to it, so it can be wrapped like any name.
    let entry = command.settings.redirects.reference(options.entry.as_bytes());
    options.entry = String::from_utf8_lossy(entry).into_owned();
    command.settings.required.push(options.entry.clone());
    command.take_piped_source().context("standard input")?;
    let mut heap = Some(heap::HugeHeap::new());
    placement.run(
        |platform| inputs::open(command, platform, options.schedule()),
        |session, Program { inputs, settings, platform, reading, .. }| {
            platform.sysroot().into_iter().try_for_each(|it| session.set_sysroot(it))?;
            let entry = options.link(session, inputs, &settings)?;
            heap = None;
            if options.stats {
                stats::print(&session.statistics(), reading).context("cannot write --stats")?;
            }
            Ok(entry)
        },
        |session, entry| match entry {
            Some(entry) => Ok(session.run_program(entry, &arguments)?.status().into()),
            None => Ok(ExitCode::SUCCESS),
        },
    )
}

fn read(sources: impl IntoIterator<Item = Source>) -> Result<Vec<Input>, jitscope::Error> {
    sources.into_iter().map(Source::read).collect()
}

impl Options {
    fn schedule(&self) -> Schedule {
        match self.batch.or(self.one_at_a_time.then_some(NonZeroUsize::MIN)) {
            _ if self.lazy => Schedule::Lazily,
            Some(batch) => Schedule::InBatches(batch),
            None => Schedule::AtOnce,
        }
    }

    /// Loads the program without running any of it, and returns its entry if it is to run.
    fn link(
        &self,
        session: &Session,
        inputs: Vec<Source>,
        settings: &Settings,
    ) -> anyhow::Result<Option<ExecutorAddr>> {
        anyhow::ensure!(
            self.has_proc
                || settings.executable_stack != Some(true) && settings.run_paths.is_empty(),
            "-rpath and -z execstack need /proc"
        );
        if self.compaction == Switch::Off {
            session.set_compaction(false)?;
        }
        for format in &self.perf {
            session.enable_perf(match format {
                Perf::Map => PerfFormat::Map,
                Perf::Jitdump => PerfFormat::Jitdump,
            })?;
        }
        if let Schedule::InBatches(batch) = self.schedule() {
            self.link_each(session, inputs, settings, batch)?;
        } else {
            let link = self.request(settings).inputs(read(inputs)?);
            session.link(Self::require(link, settings))?;
        }
        if self.auto_register == Switch::Off {
            session.flush()?;
        }
        warn_of_late_options(session);
        if self.no_run {
            return Ok(None);
        }
        let entry =
            session.lookup(&self.entry).context("no entry point (--entry names another)")?;
        Ok(Some(entry))
    }

    /// Libraries are at hand in every link, and each gives a member to the first that needs it.
    fn link_each(
        &self,
        session: &Session,
        inputs: Vec<Source>,
        settings: &Settings,
        batch: NonZeroUsize,
    ) -> anyhow::Result<()> {
        let (objects, libraries): (Vec<_>, Vec<_>) =
            inputs.into_iter().partition(Source::is_object);
        let (mut objects, libraries) = (objects.into_iter(), read(libraries)?);
        loop {
            let inputs = read(objects.by_ref().take(batch.get()))?;
            let link = self.request(settings).inputs(inputs);
            let mut link = link.inputs(libraries.iter().cloned());
            let is_last = objects.len() == 0;
            if is_last {
                link = Self::require(link, settings);
            }
            match session.link(link) {
                Err(error) if error.kind() == ErrorKind::Undefined && !is_last => anyhow::bail!(
                    "{error}\nwith --one-at-a-time or --batch, a link sees only the links before it"
                ),
                Ok(_) if is_last => return Ok(()),
                outcome => outcome?,
            };
        }
    }

    fn require(link: Link, settings: &Settings) -> Link {
        settings.required.iter().fold(link, |link, name| link.require(name))
    }

    fn request(&self, settings: &Settings) -> Link {
        let mut link = Link::new()
            .defer_initializers(true)
            .interpose(true)
            .require_debug_sections(self.require_debug_sections)
            .auto_register(match self.auto_register {
                Switch::On => AutoRegister::On,
                Switch::Off => AutoRegister::Off,
            })
            .debug_info(match self.debug_info {
                Detail::Full => DebugInfo::Full,
                Detail::Symbols => DebugInfo::Symbols,
                Detail::None => DebugInfo::None,
            });
        if self.has_proc {
            let options = ProgramOptions {
                library_folders: settings.run_paths.clone(),
                executable_stack: settings.executable_stack,
                is_for_lldb: self.is_for_lldb,
            };
            link = options.apply(link.program());
        }
        if !self.lazy {
            return link;
        }
        let is_local = self.is_local;
        link.lazy(move |error| lazy_failure::report(error, is_local))
    }
}

/// A preloaded sanitizer has asked for its options before there was a program to answer.
fn warn_of_late_options(session: &Session) {
    for sanitizer in ["asan", "hwasan", "lsan", "tsan"] {
        let defines = |name: &str| session.namespace("main").module_of(name).is_some();
        let function = format!("__{sanitizer}_default_options");
        if defines(&function) && !defines(&format!("__{sanitizer}_init")) {
            let variable = format!("{}_OPTIONS", sanitizer.to_uppercase());
            crate::tell(format_args!(
                "warning: {function} is not called; put its text in {variable}"
            ));
        }
    }
}
