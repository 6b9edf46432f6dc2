//! A script as the program on a debugger's command line.
//!
//! The debugger is given its interpreter, and the server puts the script in front of the arguments at
//! each launch. So `run` and `set args` are about the script's own arguments.

use std::ffi::OsString;
use std::path::PathBuf;

use jitscope_engines::shebang::{Script, in_path};

/// The first of a debugger's `own` words that is no option, if only the `flags` take no value.
pub(super) fn first_operand<'a>(
    own: &'a mut [OsString],
    flags: &[&str],
) -> Option<&'a mut OsString> {
    let mut is_value = false;
    own.iter_mut().find(|word| {
        let text = word.to_string_lossy();
        let option =
            text.strip_prefix('-').filter(|_| !is_value).map(|it| it.trim_start_matches('-'));
        let is_operand = !is_value && option.is_none();
        is_value = option.is_some_and(|name| !name.contains('=') && !flags.contains(&name));
        is_operand
    })
}

/// Puts a script's interpreter in its place, and returns its path. Any other `program` is left alone.
pub(super) fn replace_script(program: Option<&mut OsString>) -> anyhow::Result<Option<PathBuf>> {
    let Some(program) = program else { return Ok(None) };
    let path = Some(PathBuf::from(&program)).filter(|it| it.exists()).or_else(|| in_path(program));
    // The user may change the folder before running it.
    let Some(path) = path.map(std::path::absolute).transpose()? else { return Ok(None) };
    Ok(Script::read(&path)?.map(|script| {
        *program = script.interpreter.into();
        path
    }))
}
