//! The options, and the list of cases that they span.

use std::path::PathBuf;

use anyhow::ensure;
use clap::value_parser;

use super::case::{Batch, Case, Debugger, Executor, Linker, Packaging, Settings, Shape, Switch};
use super::tools::Tool;
use super::workload::{Engine, MODULE_LIMIT};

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
    /// Whether the debugger is started by `jitscope gdb` or `jitscope lldb`.
    #[arg(long, value_name = "SWITCH", value_delimiter = ',', default_value = "off")]
    wrapper: Vec<Switch>,
}

fn parse_batch(text: &str) -> Result<Batch, &'static str> {
    match text {
        "all" => Ok(None),
        _ => text.parse().map(Some).map_err(|_| "expected `all` or a number from 1 up"),
    }
}

impl Matrix {
    /// Every combination that can be run, once.
    pub(super) fn cases(&self, engine: &Engine) -> anyhow::Result<Vec<Case>> {
        let is_own = !self.inputs.is_empty();
        let mut linkers = self.linker.clone();
        if engine.is_given() {
            linkers = vec![Linker::Engine];
        } else if linkers.is_empty() {
            linkers.push(Linker::Jitscope);
            linkers.extend(Tool::LlvmJitlink.find().ok().map(|_| Linker::LlvmJitlink));
        }
        let mut debuggers = self.debugger.clone();
        if debuggers.is_empty() {
            debuggers.push(Debugger::None);
            debuggers.extend(Tool::Gdb.find().ok().filter(|_| !is_own).map(|_| Debugger::Gdb));
        }

        let mut cases = Vec::new();
        for ((debugger, wrapper), executor) in
            pairs(&pairs(&debuggers, &self.wrapper), &self.executor)
        {
            for (shape, linker) in pairs(&self.shapes(engine), &linkers) {
                for settings in self.settings(shape) {
                    let settings = (linker == Linker::Jitscope).then_some(settings);
                    let case = Case { shape, debugger, wrapper, executor, linker, settings };
                    if case.can_run() && !cases.contains(&case) {
                        cases.push(case);
                    }
                }
            }
        }
        ensure!(
            !cases.is_empty(),
            "nothing to measure: llvm-jitlink runs locally, or spawned with no debugger, \
             `unmerged` locally on generated files, and a wrapper with a debugger and locally"
        );
        Ok(cases)
    }

    fn shapes(&self, engine: &Engine) -> Vec<Shape> {
        if !self.inputs.is_empty() {
            let modules = self.inputs.len() as u32;
            return vec![Shape { modules, functions: None, packaging: Packaging::Files }];
        }
        let kinds = pairs(&self.packaging, &self.functions);
        let shape = |((packaging, functions), modules)| Shape {
            modules,
            functions: Some(functions).filter(|_| !engine.is_given()),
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
