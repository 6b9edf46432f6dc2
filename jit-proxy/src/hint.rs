//! Telling the user of the switch that would have named a frame, in a process that was attached to.

use jitscope_debug_target::Pid;
use jitscope_engines::{missing_switches, sets_switches};
use jitscope_inspect::Memory;
use jitscope_inspect::process::procfs::{self, Mapping};

use crate::client::ClientConfig;
use crate::merge::Stacks;

/// Until it has been given.
#[derive(Default)]
pub(crate) struct Hint(Option<String>);

impl Hint {
    pub(crate) fn of(pid: Pid) -> Self {
        Self(sets_switches().is_ok_and(|it| it).then(|| missing_switches(pid)).flatten())
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.0.is_some()
    }

    /// The user may be about to look at the threads.
    pub(crate) fn give_if_due(&mut self, client: &ClientConfig, memory: &dyn Memory, pid: Pid) {
        if let Some(hint) = self.0.take_if(|_| runs_generated_code(memory, pid)) {
            client.warn(&hint);
        }
    }
}

fn runs_generated_code(memory: &dyn Memory, pid: Pid) -> bool {
    let is_generated = |it: &Mapping| {
        let name = it.name.as_os_str().as_encoded_bytes();
        it.permissions.contains('x')
            && (name.is_empty() || name.starts_with(b"[anon") || name.ends_with(b"(deleted)"))
    };
    let mut code = procfs::mappings(pid.leader()).unwrap_or_default();
    code.retain(is_generated);
    let stacks =
        if code.is_empty() { Vec::new() } else { Stacks::default().read_still(memory, pid) };
    stacks.iter().any(|stack| code.iter().any(|it| stack.may_have_frame_in(&(it.start..it.end))))
}
