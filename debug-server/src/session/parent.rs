//! Serving the debugger that started the server, so that it feels as if there were none.

use std::rc::Rc;

use jitscope_debug_target::{Error, Result, Target};
use jitscope_jit_proxy::script::{Bytes, LaunchSettings, Script};

use crate::host::{Keyboard, Launcher};
use crate::protocol::LaunchSetting;

/// A gdb whose terminal and surroundings the server shares.
pub(crate) struct ParentGdb {
    script: Option<Rc<Script>>,
    keyboard: Keyboard,
}

impl ParentGdb {
    pub(super) fn new(script: Option<Rc<Script>>) -> Self {
        Self { script, keyboard: Keyboard::default() }
    }

    /// The program has the keyboard while it runs, unless gdb is taking commands meanwhile.
    pub(super) fn pass_keyboard(&mut self, target: &dyn Target) {
        let is_taken = self.script.as_ref().is_some_and(|script| script.debugger_has_keyboard());
        let is_free = !is_taken && target.is_running();
        self.keyboard.give_to(is_free.then(|| target.processes().first().copied()).flatten());
    }

    /// Has `launcher` run the program as gdb would, with what the packets have left out.
    pub(super) fn complete(&self, launcher: &mut Launcher) -> Result<()> {
        let Some(settings) = self.script.as_ref().and_then(|script| script.launch_settings())
        else {
            return Ok(());
        };
        let LaunchSettings { program, directory, arguments, wrapper, terminal } = settings;
        let program = program.text().ok_or(Error::Refused(NO_PROGRAM))?;
        launcher.command.splice(..launcher.command.len().min(1), [program]);
        launcher.apply(LaunchSetting::Directory(directory.text().unwrap_or_default().into()));
        launcher.typed_arguments = arguments.and_then(Bytes::text);
        launcher.typed_wrapper = wrapper.and_then(Bytes::text);
        launcher.terminal = terminal.and_then(Bytes::text).map(Into::into);
        Ok(())
    }
}

const NO_PROGRAM: &str =
    "No executable file specified.\nUse the \"file\" or \"exec-file\" command.";
