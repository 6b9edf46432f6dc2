//! What a process that is already running should have been started with.

use jitscope_inspect::process::{Pid, procfs};

use crate::engine::Switch;
use crate::invocation::Invocation;
use crate::table::ENGINES;

/// Advice for a user who is looking at frames in generated code. `None` if no switch is missing.
pub fn missing_switches(pid: Pid) -> Option<String> {
    let (invocation, mappings) = (Invocation::of(pid)?, procfs::mappings(pid.leader()).ok()?);
    // A program can overwrite its command line, but its files show what that was.
    let has_file = |path: &&str| {
        invocation.resolve(path.replace("PID", &procfs::own_id(pid).to_string()).as_ref()).exists()
    };
    let is_missing =
        |switch: &&Switch| switch.gives.is_some() && !switch.leaves.iter().any(has_file);
    let mut loaded =
        ENGINES.iter().filter(|engine| mappings.iter().any(|it| engine.owns(&it.name)));
    loaded.find_map(|engine| {
        let missing: Vec<_> = engine.unset(&invocation).filter(is_missing).collect();
        let (gain, switches) =
            (missing.first()?.gives?, Vec::from_iter(missing.iter().map(ToString::to_string)));
        Some(format!(
            "the frames of {} have no {gain}; start it with {}, or under jitscope",
            engine.name,
            switches.join(" ")
        ))
    })
}
