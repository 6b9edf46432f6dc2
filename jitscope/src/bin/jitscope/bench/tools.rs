//! The other programs that take part, wherever they are installed.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Context;

use super::case::{Case, Debugger, Linker};
use crate::wrapper::installed;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tool {
    Gdb,
    Lldb,
    LlvmJitlink,
}

impl Tool {
    fn name(self) -> &'static str {
        match self {
            Self::Gdb => "gdb",
            Self::Lldb => "lldb",
            Self::LlvmJitlink => "llvm-jitlink",
        }
    }

    /// The newest of the names in `PATH` such as `lldb-22`, or else the plain one.
    pub(super) fn find(self) -> anyhow::Result<PathBuf> {
        let name = self.name();
        let (_, path) = (installed(name).pop_last())
            .with_context(|| format!("neither {name} nor {name}-VERSION is in PATH"))?;
        Ok(path::absolute(path)?)
    }
}

/// The tools that some cases need.
pub(super) struct Tools(BTreeMap<Tool, PathBuf>);

impl Tools {
    pub(super) fn find(cases: &[Case]) -> anyhow::Result<Self> {
        let needs = |case: &Case, tool| match tool {
            Tool::Gdb => case.debugger == Debugger::Gdb,
            Tool::Lldb => case.debugger == Debugger::Lldb,
            Tool::LlvmJitlink => case.linker == Linker::LlvmJitlink,
        };
        let all = [Tool::Gdb, Tool::Lldb, Tool::LlvmJitlink].into_iter();
        let needed = all.filter(|&tool| cases.iter().any(|case| needs(case, tool)));
        needed.map(|tool| Ok((tool, tool.find()?))).collect::<anyhow::Result<_>>().map(Self)
    }

    pub(super) fn command(&self, tool: Tool) -> Command {
        Command::new(&self.0[&tool])
    }

    /// The debugger `tool`, by way of `jitscope`.
    pub(super) fn wrapped(&self, tool: Tool, jitscope: &Path) -> Command {
        let mut command = Command::new(jitscope);
        let variable = format!("JITSCOPE_{}", tool.name().to_uppercase());
        command.arg(tool.name()).env(variable, &self.0[&tool]);
        command
    }

    /// By name, with jitscope's own.
    pub(super) fn versions(&self) -> BTreeMap<String, String> {
        let version = |tool| {
            let output = self.command(tool).arg("--version").stdin(Stdio::null()).output().ok()?;
            let text = String::from_utf8(output.stdout).ok()?;
            let is_number = |word: &&str| word.starts_with(|first: char| first.is_ascii_digit());
            let numbers = text.lines().map(|line| line.split_whitespace().rfind(is_number));
            numbers.flatten().next().map(String::from)
        };
        let others = self.0.keys().map(|&tool| (tool.name(), version(tool)));
        let all = others.chain([("jitscope", Some(env!("CARGO_PKG_VERSION").into()))]);
        all.map(|(name, version)| (name.into(), version.unwrap_or("unknown".into()))).collect()
    }
}
