//! What can be varied.

use std::num::NonZeroU32;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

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
    /// The command of --engine
    #[value(hide = true)]
    Engine,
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
pub(super) type Batch = Option<NonZeroU32>;

/// One thing to measure.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Case {
    #[serde(flatten)]
    pub(super) shape: Shape,
    pub(super) debugger: Debugger,
    /// Whether the debugger is started by `jitscope gdb` or `jitscope lldb`.
    #[serde(default = "off", skip_serializing_if = "is_off")]
    pub(super) wrapper: Switch,
    pub(super) executor: Executor,
    pub(super) linker: Linker,
    /// Only jitscope has these.
    pub(super) settings: Option<Settings>,
}

fn off() -> Switch {
    Switch::Off
}

fn is_off(switch: &Switch) -> bool {
    *switch == Switch::Off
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

/// The names of what [`Case::values`] gives.
pub(super) const AXES: [&str; 10] = [
    "debugger",
    "wrapper",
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
    pub(super) fn can_run(&self) -> bool {
        let is_launched = self.debugger != Debugger::None && self.executor == Executor::Local;
        if self.wrapper == Switch::On && !is_launched {
            return false;
        }
        match (self.linker, self.executor) {
            (Linker::Jitscope, _) | (Linker::LlvmJitlink | Linker::Engine, Executor::Local) => true,
            (Linker::LlvmJitlink, Executor::Spawn) => self.debugger == Debugger::None,
            (Linker::Unmerged, Executor::Local) => {
                self.shape.packaging == Packaging::Files && self.shape.functions.is_some()
            }
            // llvm-jitlink-executor would listen on every interface, with no authentication.
            _ => false,
        }
    }

    /// The plain llvm-jitlink case that does the same job.
    pub(super) fn baseline(&self) -> Self {
        Self { linker: Linker::LlvmJitlink, settings: None, wrapper: Switch::Off, ..*self }
    }

    /// Its value on each of the [`AXES`], where it has one.
    pub(super) fn values(&self) -> [Option<String>; AXES.len()] {
        [
            Some(word(self.debugger)),
            (self.debugger != Debugger::None).then(|| word(self.wrapper)),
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
