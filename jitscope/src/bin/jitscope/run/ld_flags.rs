//! The words of a linker's command line, as `-Wl,` passes them and as a compiler adds them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::{env, mem};

use anyhow::{Context, bail};
use jitscope_controller::ld::Redirects;

use super::link_command::{Item, LinkCommand, Mode, Origin};

#[derive(Clone, Copy)]
enum Meaning {
    Switch(fn(&mut Mode)),
    PushState,
    PopState,
    /// It shapes only a file, asks for what is always done, or tunes the linker.
    NoEffect,
    Takes(Operand),
}

#[derive(Clone, Copy)]
enum Operand {
    Library,
    Folder,
    Required,
    RunPath,
    Keyword,
    Wrapped,
    Definition,
    NoEffect,
}

/// `name` has no dashes, since ld takes one or two alike.
fn meaning(name: &str) -> Option<Meaning> {
    use Meaning::{NoEffect, PopState, PushState, Switch, Takes};
    Some(match name {
        "whole-archive" => Switch(|mode| mode.whole_archive = true),
        "no-whole-archive" => Switch(|mode| mode.whole_archive = false),
        "as-needed" => Switch(|mode| mode.as_needed = true),
        "no-as-needed" => Switch(|mode| mode.as_needed = false),
        "Bstatic" | "static" | "dn" | "non_shared" => Switch(|mode| mode.archives_only = true),
        "Bdynamic" | "dy" | "call_shared" => Switch(|mode| mode.archives_only = false),
        "push-state" => PushState,
        "pop-state" => PopState,
        "l" | "library" => Takes(Operand::Library),
        "L" | "library-path" => Takes(Operand::Folder),
        "u" | "undefined" => Takes(Operand::Required),
        "R" | "rpath" => Takes(Operand::RunPath),
        "wrap" => Takes(Operand::Wrapped),
        "defsym" => Takes(Operand::Definition),
        "z" => Takes(Operand::Keyword),
        "O"
        | "m"
        | "rpath-link"
        | "hash-style"
        | "compress-debug-sections"
        | "plugin"
        | "plugin-opt"
        | "export-dynamic-symbol"
        | "dynamic-list" => Takes(Operand::NoEffect),
        "("
        | ")"
        | "start-group"
        | "end-group"
        | "E"
        | "export-dynamic"
        | "no-export-dynamic"
        | "gc-sections"
        | "no-gc-sections"
        | "icf"
        | "build-id"
        | "eh-frame-hdr"
        | "relax"
        | "no-relax"
        | "sort-common"
        | "no-undefined"
        | "allow-shlib-undefined"
        | "no-allow-shlib-undefined"
        | "enable-new-dtags"
        | "disable-new-dtags"
        | "Bsymbolic"
        | "Bsymbolic-functions"
        | "pie"
        | "no-pie"
        | "s"
        | "strip-all"
        | "S"
        | "strip-debug"
        | "x"
        | "discard-all"
        | "X"
        | "discard-locals"
        | "gdb-index"
        | "threads"
        | "demangle"
        | "warn-common"
        | "fatal-warnings"
        | "no-fatal-warnings"
        | "no-warn-execstack"
        | "no-copy-dt-needed-entries"
        | "color-diagnostics"
        | "no-keep-memory" => NoEffect,
        _ => return None,
    })
}

/// `-z` keywords that change nothing that a working program can tell.
const IDLE_KEYWORDS: [&str; 18] = [
    "combreloc",
    "common-page-size",
    "defs",
    "ibt",
    "lazy",
    "max-page-size",
    "nocombreloc",
    "nodelete",
    "nopack-relative-relocs",
    "noseparate-code",
    "notext",
    "now",
    "origin",
    "pack-relative-relocs",
    "relro",
    "separate-code",
    "shstk",
    "text",
];

/// Takes one word at a time, since `-Wl,-rpath -Wl,DIR` spreads a flag over two of cc's.
#[derive(Default)]
pub(super) struct LdFlags {
    mode: Mode,
    saved: Vec<Mode>,
    /// The flag whose operand comes next.
    pending: Option<(String, Operand)>,
}

impl LdFlags {
    pub(super) fn add(&self, origin: Origin, command: &mut LinkCommand) {
        command.items.push(Item { origin, mode: self.mode });
    }

    pub(super) fn feed(&mut self, word: &OsStr, command: &mut LinkCommand) -> anyhow::Result<()> {
        if let Some((_, operand)) = self.pending.take() {
            return self.apply(operand, word, command);
        }
        if !word.as_bytes().starts_with(b"-") {
            self.add(Origin::File(word.into()), command);
            return Ok(());
        }
        let flag = word.to_string_lossy();
        match recognise(word.as_bytes()) {
            Some((Meaning::Takes(operand), Some(text))) => {
                return self.apply(operand, text, command);
            }
            Some((Meaning::Takes(operand), None)) => self.pending = Some((flag.into(), operand)),
            Some((Meaning::Switch(switch), None)) => switch(&mut self.mode),
            Some((Meaning::PushState, None)) => self.saved.push(self.mode),
            Some((Meaning::PopState, None)) => {
                self.mode = self.saved.pop().context("--pop-state follows no --push-state")?;
            }
            Some((Meaning::NoEffect, _)) => {}
            _ => bail!("cannot honour the linker flag {flag}"),
        }
        Ok(())
    }

    pub(super) fn finish(&mut self) -> anyhow::Result<()> {
        match mem::take(&mut self.pending) {
            Some((flag, _)) => bail!("the linker flag {flag} needs a value"),
            None => Ok(()),
        }
    }

    fn apply(
        &self,
        operand: Operand,
        value: &OsStr,
        command: &mut LinkCommand,
    ) -> anyhow::Result<()> {
        let text = || value.to_str().with_context(|| format!("{} is not UTF-8", value.display()));
        let settings = &mut command.settings;
        match operand {
            Operand::Library => self.add(Origin::Library(text()?.into()), command),
            Operand::Folder => command.folders.push(value.into()),
            Operand::Required => settings.required.push(text()?.into()),
            Operand::RunPath => settings.run_paths.extend(env::split_paths(value)),
            Operand::Keyword => match text()? {
                "execstack" => settings.executable_stack = Some(true),
                "noexecstack" => settings.executable_stack = Some(false),
                idle if idle.split('=').next().is_some_and(|it| IDLE_KEYWORDS.contains(&it)) => {}
                other => bail!("cannot honour the linker flag -z {other}"),
            },
            Operand::Wrapped => settings.redirects.wrap(text()?),
            Operand::Definition => define(text()?, &mut settings.redirects)?,
            Operand::NoEffect => {}
        }
        Ok(())
    }
}

/// `--defsym`, for the two forms that need no expression evaluated.
fn define(text: &str, redirects: &mut Redirects) -> anyhow::Result<()> {
    let refusal = || format!("cannot honour --defsym {text}: expected NAME=SYMBOL or NAME=NUMBER");
    let (name, value) = text.split_once('=').with_context(refusal)?;
    let (name, value) = (name.trim(), value.trim());
    let number = match value.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&value[2..], 16),
        [b'0', ..] => u64::from_str_radix(value, 8),
        [b'1'..=b'9', ..] => value.parse(),
        [_, ..] if value.chars().all(|it| it.is_alphanumeric() || "_.$".contains(it)) => {
            redirects.alias(name, value);
            return Ok(());
        }
        _ => bail!(refusal()),
    };
    redirects.place(name, number.ok().with_context(refusal)?);
    Ok(())
}

/// What a word that starts with a dash means, and the operand that is joined to it.
fn recognise(word: &[u8]) -> Option<(Meaning, Option<&OsStr>)> {
    let find = |name| meaning(str::from_utf8(name).ok()?);
    let bare = word.strip_prefix(b"--").unwrap_or(&word[1..]);
    let mut halves = bare.splitn(2, |byte| *byte == b'=');
    if let Some(meaning) = halves.next().and_then(find) {
        return Some((meaning, halves.next().map(OsStr::from_bytes)));
    }
    let (letter, rest) = word[1..].split_at_checked(1)?;
    let meaning = find(letter).filter(|it| matches!(it, Meaning::Takes(_)))?;
    Some((meaning, Some(OsStr::from_bytes(rest))))
}
