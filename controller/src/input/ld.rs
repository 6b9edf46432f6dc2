//! What `jitscope run` does with inputs beyond what a session's users can.

use std::sync::Arc;

use jitscope_linker::input::Part;
pub use jitscope_linker::input::Redirects;
use jitscope_linker::resolve::spare_libraries;

use super::contents::Contents;
use super::{Input, Platform};
use crate::error::Result;

/// The name and bytes from which [`Input::from_bytes`] would make `input` again.
pub fn name_and_bytes(input: &Input) -> Option<(&str, &[u8])> {
    let Contents::One(part @ (Part::Object(_) | Part::Archive(_))) = &input.0 else { return None };
    Some((&part.blob().name, part.blob().bytes()))
}

/// `input` as ld takes it with `--wrap` and `--defsym`.
pub fn redirect(input: &Input, redirects: &Arc<Redirects>) -> Input {
    let redirect = |part: &Part| part.redirected(redirects);
    Input(match &input.0 {
        Contents::One(part) => Contents::One(redirect(part)),
        Contents::Script(parts) => Contents::Script(parts.iter().map(redirect).collect()),
    })
}

/// A program's `inputs`, less the shared libraries that are marked `--as-needed` and are not needed.
pub fn drop_unneeded(
    platform: Platform,
    inputs: Vec<(Input, bool)>,
    required: &[String],
) -> Result<Vec<Input>> {
    let marked = inputs.iter().flat_map(|(it, mark)| it.parts().iter().map(|it| (it, *mark)));
    let (parts, marks): (Vec<_>, Vec<_>) = marked.unzip();
    let required: Vec<_> = required.iter().map(|name| name.as_bytes().to_vec()).collect();
    let spare = spare_libraries(platform.machine(), &parts, &required, |index| marks[index])?;
    let kept = parts.into_iter().zip(spare).filter(|(_, is_spare)| !is_spare);
    Ok(kept.map(|(part, _)| Input(Contents::One(part.clone()))).collect())
}
