//! What can be varied, and the list of cases that the options span.

use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::ensure;
use clap::{ValueEnum, value_parser};
use serde::{Deserialize, Serialize};

use super::tools::Tool;
use super::workload::MODULE_LIMIT;

/// A choice that is spelt the same on the command line and in JSON.
macro_rules! choice {
    ($name:ident { $($(#[$help:meta])* $variant:ident),* $(,)? }) => {
        #[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub(super) enum $name { $($(#[$help])* $variant,)* }
    };
}

choice!(Linker {
    /// `jitscope run`
    Jitscope,
    /// LLVM's JIT linker: an entry and a rendezvous for each object
    LlvmJitlink,
    /// An entry for each object and one rendezvous, which loses objects
    Unmerged,
});
choice!(Packaging { Files, Archive });
choice!(Switch { On, Off });
choice!(Executor { Local, Spawn, Tcp });
choice!(Debugger { None, Gdb, Lldb });

/// How a choice is spelt.
pub(super) fn word(choice: impl ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

/// Modules in each link, or `None` for all in one.
type Batch = Option<NonZeroU32>;

#[derive(clap::Args)]
pub(super) struct Matrix {
    /// A program of your own, as objects and archives, instead of generated modules.
    #[arg(
        value_name = "INPUT",
        conflicts_with_all = ["modules", "functions", "packaging", "debugger"],
    )]
    pub(super) inputs: Vec<PathBuf>,
    /// How many objects to generate.
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "100,1000")]
    #[arg(value_parser = value_parser!(u32).range(1..=MODULE_LIMIT.into()))]
    modules: Vec<u32>,
    /// How many functions each has.
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "1")]
    #[arg(value_parser = value_parser!(u32).range(1..=100_000))]
    functions: Vec<u32>,
    /// Whether they are separate files or one archive, which is always one link.
    #[arg(long, value_name = "FORM", value_delimiter = ',', default_value = "files")]
    packaging: Vec<Packaging>,
    /// What to measure [default: jitscope, and llvm-jitlink if it is installed].
    #[arg(long, value_delimiter = ',')]
    linker: Vec<Linker>,
    /// How many objects go into each link, or `all`.
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "all")]
    #[arg(value_parser = parse_batch)]
    batch: Vec<Batch>,
    /// Whether debuggers are told of each link at once, or of all by one flush.
    #[arg(long, value_name = "SWITCH", value_delimiter = ',', default_value = "on")]
    auto_register: Vec<Switch>,
    /// Whether small entries are merged as they pile up.
    #[arg(long, value_name = "SWITCH", value_delimiter = ',', default_value = "on")]
    compaction: Vec<Switch>,
    /// Where the code runs. TCP is encrypted, over loopback.
    #[arg(long, value_name = "WHERE", value_delimiter = ',', default_value = "local")]
    executor: Vec<Executor>,
    /// The debugger to run under [default: none, and gdb if it is installed].
    #[arg(long, value_delimiter = ',')]
    debugger: Vec<Debugger>,
}

fn parse_batch(text: &str) -> Result<Batch, &'static str> {
    match text {
        "all" => Ok(None),
        _ => text.parse().map(Some).map_err(|_| "expected `all` or a number from 1 up"),
    }
}

/// One thing to measure.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Case {
    #[serde(flatten)]
    pub(super) shape: Shape,
    pub(super) debugger: Debugger,
    pub(super) executor: Executor,
    pub(super) linker: Linker,
    /// Only jitscope has these.
    pub(super) settings: Option<Settings>,
}

/// What is linked.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Shape {
    pub(super) modules: u32,
    /// In each module. Unknown for the user's own inputs.
    pub(super) functions: Option<u32>,
    pub(super) packaging: Packaging,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Settings {
    pub(super) batch: Batch,
    pub(super) auto_register: Switch,
    pub(super) compaction: Switch,
}

impl Matrix {
    /// Every combination that can be run, once.
    pub(super) fn cases(&self) -> anyhow::Result<Vec<Case>> {
        let is_own = !self.inputs.is_empty();
        let mut linkers = self.linker.clone();
        if linkers.is_empty() {
            linkers.push(Linker::Jitscope);
            linkers.extend(Tool::LlvmJitlink.find().ok().map(|_| Linker::LlvmJitlink));
        }
        let mut debuggers = self.debugger.clone();
        if debuggers.is_empty() {
            debuggers.push(Debugger::None);
            debuggers.extend(Tool::Gdb.find().ok().filter(|_| !is_own).map(|_| Debugger::Gdb));
        }

        let mut cases = Vec::new();
        for (debugger, executor) in pairs(&debuggers, &self.executor) {
            for (shape, linker) in pairs(&self.shapes(), &linkers) {
                for settings in self.settings(shape) {
                    let settings = (linker == Linker::Jitscope).then_some(settings);
                    let case = Case { shape, debugger, executor, linker, settings };
                    if case.can_run() && !cases.contains(&case) {
                        cases.push(case);
                    }
                }
            }
        }
        ensure!(
            !cases.is_empty(),
            "nothing to measure: llvm-jitlink runs locally, or spawned with no debugger, and \
             `unmerged` locally on generated files"
        );
        Ok(cases)
    }

    fn shapes(&self) -> Vec<Shape> {
        if !self.inputs.is_empty() {
            let modules = self.inputs.len() as u32;
            return vec![Shape { modules, functions: None, packaging: Packaging::Files }];
        }
        let kinds = pairs(&self.packaging, &self.functions);
        let shape = |((packaging, functions), modules)| Shape {
            modules,
            functions: Some(functions),
            packaging,
        };
        pairs(&kinds, &self.modules).into_iter().map(shape).collect()
    }

    fn settings(&self, shape: Shape) -> impl Iterator<Item = Settings> {
        let switches = pairs(&self.auto_register, &self.compaction);
        pairs(&self.batch, &switches).into_iter().map(move |(batch, switches)| Settings {
            batch: batch.filter(|_| shape.packaging == Packaging::Files),
            auto_register: switches.0,
            compaction: switches.1,
        })
    }
}

fn pairs<A: Copy, B: Copy>(firsts: &[A], seconds: &[B]) -> Vec<(A, B)> {
    firsts.iter().flat_map(|&first| seconds.iter().map(move |&second| (first, second))).collect()
}

/// The names of what [`Case::values`] gives.
pub(super) const AXES: [&str; 9] = [
    "debugger",
    "executor",
    "packaging",
    "functions",
    "modules",
    "linker",
    "batch",
    "auto-register",
    "compaction",
];

impl Case {
    fn can_run(&self) -> bool {
        match (self.linker, self.executor) {
            (Linker::Jitscope, _) | (Linker::LlvmJitlink, Executor::Local) => true,
            (Linker::LlvmJitlink, Executor::Spawn) => self.debugger == Debugger::None,
            (Linker::Unmerged, Executor::Local) => {
                self.shape.packaging == Packaging::Files && self.shape.functions.is_some()
            }
            // llvm-jitlink-executor would listen on every interface, with no authentication.
            _ => false,
        }
    }

    /// The llvm-jitlink case that does the same job.
    pub(super) fn baseline(&self) -> Self {
        Self { linker: Linker::LlvmJitlink, settings: None, ..*self }
    }

    /// Its value on each of the [`AXES`], where it has one.
    pub(super) fn values(&self) -> [Option<String>; AXES.len()] {
        [
            Some(word(self.debugger)),
            Some(word(self.executor)),
            Some(word(self.shape.packaging)),
            self.shape.functions.map(|count| count.to_string()),
            Some(self.shape.modules.to_string()),
            Some(word(self.linker)),
            self.settings.map(|it| it.batch.map_or("all".into(), |size| size.to_string())),
            self.settings.map(|it| word(it.auto_register)),
            self.settings.map(|it| word(it.compaction)),
        ]
    }

    /// Its values on the chosen axes, as in `debugger gdb, batch 1`.
    pub(super) fn describe(&self, chosen: impl Fn(&str) -> bool) -> String {
        let values = AXES.into_iter().zip(self.values()).filter(|(axis, _)| chosen(axis));
        let named = values.filter_map(|(axis, value)| Some(format!("{axis} {}", value?)));
        named.collect::<Vec<_>>().join(", ")
    }
}
