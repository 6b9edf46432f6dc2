//! The tempting way to batch: list an entry for each object, and call the debugger once.
//!
//! It is quick, and a breakpoint in the last object hits. But debuggers read only the entry that the
//! descriptor names, so they never hear of the others.

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use jitscope::Input;

use super::native;

/// Links and runs the objects that the file `list` names.
pub(super) fn main(list: &Path) -> anyhow::Result<ExitCode> {
    let list = fs::read_to_string(list)?;
    let session = native::muted_session(list.lines().skip(1).count())?;
    session.set_compaction(false)?;
    for path in list.lines() {
        session.link(Input::open(path)?)?;
    }
    Ok(session.run_program(session.lookup("main")?, &["main"])?.status().into())
}
