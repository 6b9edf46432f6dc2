//! Sets the switches of the engines that one debugger's programs execute, and clears up after them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::{env, io};

use jitscope_debug_object::Address;
use jitscope_inspect::process::{Pid, procfs};

use crate::engine::{Engine, Setting, Switch};
use crate::invocation::Invocation;
use crate::leftovers::Leftovers;
use crate::reexec::{Additions, InitialStack};
use crate::shebang::Script;
use crate::table::ENGINES;

/// Tells a debugger's server of the script that the user named, whose interpreter the debugger has
/// been given in its place.
pub const PROGRAM_VARIABLE: &str = "JITSCOPE_PROGRAM";

#[derive(Debug, thiserror::Error)]
#[error("JITSCOPE_ENGINES must be `on` or `off`, and not {0:?}")]
pub struct BadSetting(OsString);

/// What the user's environment says.
pub fn sets_switches() -> Result<bool, BadSetting> {
    let setting = env::var_os("JITSCOPE_ENGINES").unwrap_or_default();
    match setting.as_encoded_bytes().trim_ascii().to_ascii_lowercase().as_slice() {
        b"" | b"on" => Ok(true),
        b"off" => Ok(false),
        _ => Err(BadSetting(setting)),
    }
}

/// A traced process that has executed a program, and has yet to run its first instruction.
pub struct Exec<'a> {
    pub pid: Pid,
    /// Open for writing.
    pub memory: &'a File,
    pub pc: Address,
    pub sp: Address,
    /// Whether the debugger is starting the program, as opposed to following it.
    pub is_launch: bool,
}

impl Exec<'_> {
    /// Has the process, once resumed, execute the same program again.
    pub fn repeat(&self) -> io::Result<()> {
        self.repeat_with(
            &Invocation::of(self.pid).ok_or(io::ErrorKind::NotFound)?,
            &Additions::default(),
        )
    }

    fn repeat_with(&self, invocation: &Invocation, additions: &Additions) -> io::Result<()> {
        let stack = InitialStack::read(self.memory, self.sp)?;
        let named =
            stack.executed_path().into_iter().chain(invocation.arguments.first().map(Into::into));
        let path = invocation.path_among(named).ok_or(io::ErrorKind::NotFound)?;
        stack.execute(self.pc, &path, additions)
    }
}

pub struct Launches {
    sets_switches: bool,
    sets_intrusive_switches: bool,
    script: Option<Script>,
    /// The processes whose next `exec` is ours.
    repeating: BTreeSet<Pid>,
    leftovers: BTreeMap<Pid, Leftovers>,
    notices: Vec<String>,
}

impl Launches {
    pub fn from_environment() -> Self {
        let script =
            env::var_os(PROGRAM_VARIABLE).and_then(|path| Script::read(path.as_ref()).ok()?);
        let (repeating, leftovers, notices) = Default::default();
        Self {
            sets_switches: sets_switches().unwrap_or(false),
            sets_intrusive_switches: true,
            script,
            repeating,
            leftovers,
            notices,
        }
    }

    /// For a program that is to run at its usual speed, with its usual output.
    pub fn without_intrusive_switches(self) -> Self {
        Self { sets_intrusive_switches: false, ..self }
    }

    /// Says whether the process, once resumed, will execute the program again. The debugger is then to
    /// hear only of that second `exec`.
    pub fn executed(&mut self, exec: &Exec) -> bool {
        if self.repeating.remove(&exec.pid) {
            return false;
        }
        let Some(invocation) = Invocation::of(exec.pid) else { return false };
        let repeats = self.add_to(exec, invocation).unwrap_or_else(|error| {
            self.notices
                .push(format!("jitscope: cannot add to the program's command line: {error}"));
            false
        });
        self.repeating.extend(repeats.then_some(exec.pid));
        repeats
    }

    /// Lines for the user.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    fn add_to(&mut self, exec: &Exec, mut invocation: Invocation) -> io::Result<bool> {
        let script =
            self.script.as_ref().filter(|it| exec.is_launch && stands_for(&invocation, it));
        let script = script.map_or(&[][..], |it| &it.arguments).to_vec();
        let rest = invocation.arguments.split_off(invocation.arguments.len().min(1));
        invocation.arguments.extend(script.iter().cloned().chain(rest));

        let (mut additions, mut said) = (Additions::default(), Vec::new());
        let engines = if self.sets_switches && invocation.is_native() { ENGINES } else { &[] };
        for engine in engines {
            let mut set = Vec::new();
            let sets_intrusive = self.sets_intrusive_switches;
            for switch in engine.unset(&invocation).filter(|it| sets_intrusive || !it.is_intrusive)
            {
                match switch.folders().find(|name| invocation.variable(name).is_some()) {
                    Some(name) => set.push(format!("not {switch}, since {name} is set")),
                    None => {
                        let index = first_option(engine, &invocation);
                        self.set(&invocation, switch, index, &mut additions)?;
                        set.push(switch.to_string());
                    }
                }
            }
            said.extend(
                (!set.is_empty()).then(|| format!("{} for {}", set.join(" "), engine.name)),
            );
        }
        if !said.is_empty() {
            self.notices.push(format!(
                "jitscope: setting {} (JITSCOPE_ENGINES=off sets nothing)",
                said.join(", and ")
            ));
        }
        additions.arguments.extend(script.into_iter().map(|word| (1, word)));
        if additions.arguments.is_empty() && additions.variables.is_empty() {
            return Ok(false);
        }
        exec.repeat_with(&invocation, &additions).map(|()| true)
    }

    fn set(
        &mut self,
        invocation: &Invocation,
        switch: &Switch,
        index: usize,
        additions: &mut Additions,
    ) -> io::Result<()> {
        let leftovers = self.leftovers.entry(invocation.pid).or_default();
        leftovers.expect(invocation, switch.leaves);
        let variable = |name: &str, value: &OsStr| [name.as_ref(), value].join(OsStr::new("="));
        for setting in switch.settings {
            match *setting {
                Setting::Options(words) => {
                    additions.arguments.extend(words.iter().map(|word| (index, word.into())))
                }
                Setting::Variable(name, value) => {
                    additions.variables.push(variable(name, value.as_ref()))
                }
                Setting::Folder(name) => {
                    additions.variables.push(variable(name, leftovers.folder()?.as_ref()))
                }
                Setting::Script(ref script) => {
                    let path = script.install().ok().filter(|path| invocation.sees(path));
                    let option = |path: PathBuf| {
                        OsString::from_iter([script.option.as_ref(), path.as_os_str()])
                    };
                    additions.arguments.extend(path.map(|path| (index, option(path))));
                }
            }
        }
        Ok(())
    }

    /// Whether forks matter.
    pub fn has_files(&self) -> bool {
        self.leftovers.values().any(Leftovers::has_files)
    }

    /// For a child that may go untraced. Its files go with its parent's.
    pub fn forked(&mut self, parent: Pid, child: Pid) {
        if let Some(leftovers) = self.leftovers.get_mut(&parent) {
            leftovers.expect_of(child);
        }
    }

    /// For a child that is traced to its end, as its own children will be.
    pub fn forked_traced(&mut self, parent: Pid, child: Pid) {
        if let Some(leftovers) = self.leftovers.get(&parent).map(|it| it.of_child(child)) {
            self.leftovers.entry(child).or_insert(leftovers);
        }
    }

    /// For a process of which a core has been made.
    pub fn keep_files(&mut self, pid: Pid) {
        if let Some(leftovers) = self.leftovers.remove(&pid) {
            leftovers.keep();
        }
    }

    /// A process has exited, or has been killed or detached.
    pub fn ended(&mut self, pid: Pid) {
        self.repeating.remove(&pid);
        // One that has been detached goes on using its files.
        if procfs::executable(pid.leader()).is_ok() {
            self.keep_files(pid);
        }
        self.leftovers.remove(&pid);
    }
}

/// Whether the debugger has started a script's interpreter, and not the shell that is to start that.
fn stands_for(invocation: &Invocation, script: &Script) -> bool {
    let is_shell = invocation.word(1) == Some("-c")
        && invocation.word(2).is_some_and(|it| it.starts_with("exec "));
    !is_shell && invocation.runs(Path::new(&script.interpreter))
}

fn first_option(engine: &Engine, invocation: &Invocation) -> usize {
    1 + usize::from(invocation.word(1).is_some_and(|word| engine.subcommands.contains(&word)))
}
