//! What a compiler adds to a link for flags such as `-fsanitize=` and `--coverage`.
//!
//! That differs between compilers and versions, so the one in use is asked: `-###` prints the
//! linker's command line, and all that is not in every link is added to ours.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, ensure};

use super::compile::{self, Compiler};
use super::ld_flags::LdFlags;
use super::link_command::{Item, LinkCommand, Origin};
use super::words;

/// Stands for the program's own inputs.
const PLACEHOLDER: &str = "/dev/null";

/// Adds to `command` what `compiler` would, before and after the inputs as it would.
pub(super) fn add(command: &mut LinkCommand, compiler: &Compiler) -> anyhow::Result<()> {
    if !compiler.flags().any(may_add_to_link) {
        return Ok(());
    }
    let mut words = linker_words(compiler, None)?;
    // A sanitizer's archive would replace libc's functions only for linked code.
    let is_clangs = |word: &OsString| word.to_string_lossy().contains("libclang_rt.");
    if words.iter().any(is_clangs) && compiler.has_flag(&["-fsanitize="]) {
        words = linker_words(compiler, Some("-shared-libsan"))?;
    }

    let (mut linker, mut added) = (LdFlags::default(), LinkCommand::default());
    let mut words = words.iter().skip(1);
    while let Some(word) = words.next() {
        if word == "-o" || word == "-dynamic-linker" {
            words.next();
        } else if let Err(error) = linker.feed(word, &mut added) {
            // These are the compiler's habits, and not what the user asked for.
            tracing::debug!(%error);
        }
    }
    added.items.retain(|item| !is_in_every_link(item));
    added.items.iter_mut().for_each(|item| item.mode.as_needed = false);
    let is_placeholder =
        |item: &Item| matches!(&item.origin, Origin::File(path) if path == Path::new(PLACEHOLDER));
    let at = added.items.iter().position(is_placeholder);
    let at = at.with_context(|| format!("{compiler} -### shows no linker command"))?;
    added.items.splice(at..=at, command.items.drain(..));
    command.items = added.items;
    command.folders.extend(added.folders);
    command.settings.required.extend(added.settings.required);
    Ok(())
}

/// Asking takes longer than a small link, so the commonest flags are known not to.
fn may_add_to_link(flag: &OsStr) -> bool {
    match flag.as_bytes() {
        b"-fPIC" | b"-fpic" | b"-fPIE" | b"-fpie" => false,
        b"-pthread" | b"--coverage" | b"-coverage" | b"-Ofast" => true,
        flag => flag.starts_with(b"-f") || flag.starts_with(b"-m"),
    }
}

fn linker_words(compiler: &Compiler, extra: Option<&str>) -> anyhow::Result<Vec<OsString>> {
    let mut command = compiler.command();
    command.args(extra).args(["-###", PLACEHOLDER]);
    let output =
        compile::output_of(&mut command).with_context(|| format!("cannot run {compiler}"))?;
    let text = String::from_utf8_lossy(&output.stderr);
    let errors: Vec<_> = text.lines().filter(|line| line.contains("error: ")).collect();
    ensure!(output.status.success(), "{compiler} failed:\n{}", errors.join("\n"));
    // Only commands are indented.
    let mut lines = output.stderr.split(|byte| *byte == b'\n');
    words::split(lines.rfind(|line| line.starts_with(b" ")).unwrap_or_default())
}

/// The executor's process has these, or else every link of ours gets them.
fn is_in_every_link(item: &Item) -> bool {
    match &item.origin {
        Origin::Library(name) => {
            matches!(&name[..], "c" | "gcc" | "gcc_s" | "gcc_eh" | "pthread" | "dl" | "rt")
        }
        Origin::File(path) => {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let start_up = ["crt1.", "crti.", "crtn.", "crtbegin", "crtend", "crtoffload"];
            start_up.iter().any(|it| name.contains(it))
        }
        Origin::Source { .. } => false,
    }
}
