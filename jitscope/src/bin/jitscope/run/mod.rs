//! `jitscope run`: link the inputs and behave as the linked program would.

mod compile;
#[allow(unsafe_code)]
mod heap;
mod inputs;
#[allow(unsafe_code)]
mod mapped;
#[allow(unsafe_code)]
mod native;
mod placement;
mod response;
mod stats;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Context;
use clap::ValueEnum;
use inputs::Inputs;
use jitscope::{
    AutoRegister, DebugInfo, ErrorKind, ExecutorAddr, Input, Link, PerfFormat, Session,
};
use placement::Placement;
pub(crate) use response::expand_response_files;

/// Link object files and run them, with debuggers told of the code.
#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    options: Options,
    /// The program's arguments.
    #[arg(last = true, value_name = "ARG")]
    arguments: Vec<OsString>,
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

pub(crate) fn main(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Arguments { inputs, placement, options, mut arguments } = arguments;
    arguments.insert(0, inputs.program_name());
    let heap = heap::HugeHeap::new();
    let reading = Instant::now();
    let inputs = inputs.open(options.lazy)?;
    let reading = reading.elapsed();
    placement.run(
        |session| {
            let entry = options.link(session, inputs)?;
            drop(heap);
            if options.stats {
                stats::print(&session.statistics(), reading);
            }
            Ok(entry)
        },
        |session, entry| match entry {
            Some(entry) => Ok(session.run_program(entry, &arguments)?.status().into()),
            None => Ok(ExitCode::SUCCESS),
        },
    )
}

impl Options {
    /// Loads the program without running any of it, and returns its entry if it is to run.
    fn link(&self, session: &Session, inputs: Vec<Input>) -> anyhow::Result<Option<ExecutorAddr>> {
        if self.compaction == Switch::Off {
            session.set_compaction(false)?;
        }
        for format in &self.perf {
            session.enable_perf(match format {
                Perf::Map => PerfFormat::Map,
                Perf::Jitdump => PerfFormat::Jitdump,
            })?;
        }
        let batch = self.batch.or(self.one_at_a_time.then_some(NonZeroUsize::MIN));
        if let Some(batch) = batch.filter(|_| !self.lazy) {
            self.link_each(session, inputs, batch)?;
        } else {
            session.link(self.request().inputs(inputs).require(&self.entry))?;
        }
        if self.auto_register == Switch::Off {
            session.flush()?;
        }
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
        inputs: Vec<Input>,
        batch: NonZeroUsize,
    ) -> anyhow::Result<()> {
        let (objects, libraries): (Vec<_>, Vec<_>) = inputs.into_iter().partition(Input::is_object);
        let mut objects = objects.into_iter();
        loop {
            let link = self.request().inputs(objects.by_ref().take(batch.get()));
            let mut link = link.inputs(libraries.iter().cloned());
            let is_last = objects.len() == 0;
            if is_last {
                link = link.require(&self.entry);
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

    fn request(&self) -> Link {
        let link = Link::new()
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
        if !self.lazy {
            return link;
        }
        link.lazy(|error| {
            eprintln!("error: {error}");
            native::end_now(crate::FAILURE)
        })
    }
}
