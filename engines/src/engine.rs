//! What the table says of an engine.

use std::ffi::c_int;
use std::fmt;
use std::path::Path;

use crate::invocation::Invocation;
use crate::preload::Preload;

pub(crate) struct Engine {
    pub(crate) name: &'static str,
    /// How the names of its own program and libraries start.
    pub(crate) files: &'static [&'static str],
    pub(crate) is_run_by: fn(&Invocation) -> bool,
    /// Its options come after any of these.
    pub(crate) subcommands: &'static [&'static str],
    pub(crate) switches: &'static [Switch],
    /// Where a fault can be part of its normal work.
    pub(crate) faults: Faults,
    /// The signals that its threads send each other.
    pub(crate) signals: &'static [c_int],
}

/// Settings that go together.
pub(crate) struct Switch {
    /// What frames gain by it, if they do so directly.
    pub(crate) gives: Option<&'static str>,
    /// False if the user has made a choice of their own. A variable that is set always is one.
    pub(crate) is_wanted: fn(&Invocation) -> bool,
    pub(crate) settings: &'static [Setting],
    /// Whether it slows the program's own work, or adds to its output.
    pub(crate) is_intrusive: bool,
    /// The files that it makes outside its folder. `PID` stands for the id of the process, `*`
    /// for anything, and a folder of `$TMPDIR` for the process's own temporary one.
    pub(crate) leaves: &'static [&'static str],
}

/// An option is better than a variable, which children inherit.
pub(crate) enum Setting {
    Options(&'static [&'static str]),
    Variable(&'static str, &'static str),
    /// A variable that names a temporary folder.
    Folder(&'static str),
    /// An option that names a script. It is left out if the program could not read that.
    Script(Preload),
}

#[derive(Clone, Copy)]
pub(crate) enum Faults {
    Nowhere,
    InGeneratedCode,
    /// There, or in its own files.
    InOwnCode,
    /// The same, but never for an address far from null.
    NullChecks,
    Anywhere,
}

impl Engine {
    pub(crate) fn owns(&self, file: &Path) -> bool {
        let name = file.file_name().unwrap_or_default().as_encoded_bytes();
        self.files.iter().any(|start| name.starts_with(start.as_bytes()))
    }

    /// The switches of which the user has said nothing.
    pub(crate) fn unset(&self, invocation: &Invocation) -> impl Iterator<Item = &'static Switch> {
        let is_set = |setting: &Setting| matches!(setting, Setting::Variable(name, _) if invocation.variable(name).is_some());
        let switches = if (self.is_run_by)(invocation) { self.switches } else { &[] };
        switches
            .iter()
            .filter(move |it| (it.is_wanted)(invocation) && !it.settings.iter().any(is_set))
    }
}

impl Switch {
    pub(crate) fn folders(&self) -> impl Iterator<Item = &'static str> {
        self.settings.iter().filter_map(|setting| match *setting {
            Setting::Folder(variable) => Some(variable),
            _ => None,
        })
    }
}

/// As the user would type it, but for its folders.
impl fmt::Display for Switch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.settings.iter().filter_map(|setting| match setting {
            Setting::Options(options) => Some(options.join(" ")),
            Setting::Variable(name, value) => Some(format!("{name}={value}")),
            Setting::Folder(_) => None,
            Setting::Script(Preload { option, name, .. }) => Some(format!("{option}.../{name}")),
        });
        out.write_str(&Vec::from_iter(words).join(" "))
    }
}
