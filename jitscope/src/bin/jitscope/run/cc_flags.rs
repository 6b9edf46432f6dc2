//! The words of `jitscope run` that are a cc command line: inputs, and flags for compiler and linker.
//!
//! clap cannot parse these, since `-pthread` is no cluster of letters and their order matters. So
//! they are taken out, and clap gets the rest.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, bail};

use super::compile::Language;
use super::ld_flags::LdFlags;
use super::link_command::{LinkCommand, Origin};

#[derive(Clone, Copy)]
enum Meaning {
    Compiler,
    /// The linker has a flag of the same name.
    Linker,
    /// `-Wl,`.
    LinkerList,
    /// `-Xlinker`.
    LinkerWord,
    Dialect,
    Sysroot,
    StaticCppLibrary,
    NoEffect,
    Refused(&'static str),
}

/// How a flag is spelled around its name.
#[derive(Clone, Copy)]
enum Form {
    Alone,
    /// Anything may follow in the same word.
    Prefix,
    /// An operand follows, in the same word or the next.
    Operand,
}

const NO_FILE: Meaning = Meaning::Refused("the program is run, and no file is written");
const SHARES_LIBC: Meaning =
    Meaning::Refused("the program runs on the C library and start-up code of its executor");

/// The first row that matches counts.
#[rustfmt::skip]
const FLAGS: &[(Form, Meaning, &[&str])] = &[
    (Form::Alone, NO_FILE, &["-c", "-S", "-E", "-M", "-MM", "-r", "-shared", "--shared", "-fsyntax-only", "-emit-llvm"]),
    (Form::Alone, SHARES_LIBC, &["-static", "--static", "-static-pie", "-nostdlib", "-nostartfiles", "-nodefaultlibs", "-nolibc", "-p", "-pg", "-fsplit-stack"]),
    (Form::Alone, Meaning::Refused("only 64-bit code can be linked"), &["-m16", "-m32", "-mx32"]),
    (Form::Alone, Meaning::StaticCppLibrary, &["-static-libstdc++"]),
    (Form::Alone, Meaning::NoEffect, &["-rdynamic", "-pie", "-no-pie", "-s", "-MD", "-MMD", "-MP", "-flto"]),
    (Form::Prefix, Meaning::NoEffect, &["-flto=", "-fuse-ld=", "--ld-path=", "-static-lib", "-shared-lib"]),
    (Form::Operand, Meaning::NoEffect, &["-MF", "-MT", "-MQ"]),
    (Form::Prefix, Meaning::LinkerList, &["-Wl,"]),
    (Form::Operand, Meaning::LinkerWord, &["-Xlinker"]),
    (Form::Alone, Meaning::Compiler, &["-pthread", "-w", "-ansi", "-pipe", "-undef", "-trigraphs", "-coverage", "--coverage", "-nostdinc", "-nostdinc++", "-Qunused-arguments"]),
    (Form::Operand, Meaning::Compiler, &["-D", "-U", "-I", "-B", "-isystem", "-iquote", "-idirafter", "-isysroot", "-include-pch", "-include", "-imacros", "-Xassembler", "-Xpreprocessor", "-Xclang", "-mllvm", "-target", "--param"]),
    (Form::Operand, Meaning::Sysroot, &["--sysroot"]),
    (Form::Prefix, Meaning::Compiler, &["-O", "-g", "-W", "-f", "-m", "-std=", "--std=", "-stdlib=", "--stdlib=", "-pedantic", "--pedantic", "-save-temps", "--target=", "--gcc-"]),
    (Form::Operand, Meaning::Dialect, &["-x"]),
    (Form::Operand, Meaning::Linker, &["-l", "-L", "-u", "-z", "-rpath"]),
    (Form::Operand, NO_FILE, &["-o"]),
    (Form::Operand, Meaning::Refused("--entry names the function to call as main"), &["-e"]),
];

/// Takes what cc would understand out of `words`, which follow `run`. The rest is for `ours`.
pub(super) fn take(
    words: Vec<OsString>,
    ours: &clap::Command,
) -> anyhow::Result<(LinkCommand, Vec<OsString>)> {
    let mut line = Line::default();
    let mut rest = Vec::new();
    let mut words = words.into_iter().peekable();
    while let Some(word) = words.next() {
        match word.as_bytes() {
            b"--" => rest.extend([word].into_iter().chain(&mut words)),
            [b'-', _, ..] if line.flag(&word, &mut words)? => {}
            b"-h" => rest.push(word),
            [b'-', b'-', name @ ..] => {
                let value = words.next_if(|next| is_value_of(ours, name, next));
                rest.extend([word].into_iter().chain(value));
            }
            [b'-', _, ..] => {
                bail!("cannot honour {}: it is not a flag that jitscope knows", word.display())
            }
            _ => line.file(word.into()),
        }
    }
    line.linker.finish()?;
    Ok((line.command, rest))
}

/// Whether clap will take `word` as the value of our option `name` before it.
fn is_value_of(ours: &clap::Command, name: &[u8], word: &OsStr) -> bool {
    let mut options = ours.get_arguments();
    let option = options.find(|it| it.get_long().is_some_and(|long| long.as_bytes() == name));
    option.is_some_and(|option| {
        let is_flag = matches!(word.as_bytes(), [b'-', _, ..]);
        option.get_action().takes_values() && (!is_flag || option.is_allow_hyphen_values_set())
    })
}

#[derive(Default)]
struct Line {
    command: LinkCommand,
    linker: LdFlags,
    /// The last `-x`, unless that was `none`.
    dialect: Option<OsString>,
}

impl Line {
    fn file(&mut self, path: PathBuf) {
        let dialect = self.dialect.clone();
        let language = dialect.as_deref().map(Language::of_dialect).or_else(|| Language::of(&path));
        let origin = match language {
            Some(language) => Origin::Source { path, language, dialect },
            None => Origin::File(path),
        };
        self.linker.add(origin, &mut self.command);
    }

    /// Returns whether `word` is one of cc's flags.
    fn flag(
        &mut self,
        word: &OsStr,
        following: &mut impl Iterator<Item = OsString>,
    ) -> anyhow::Result<bool> {
        let Some((form, meaning, name, joined)) = recognise(word.as_bytes()) else {
            return Ok(false);
        };
        let next = match (form, joined) {
            (Form::Operand, []) => {
                Some(following.next().with_context(|| format!("{name} needs a value"))?)
            }
            _ => None,
        };
        let operand = next.as_deref().unwrap_or(OsStr::from_bytes(joined));
        let value = joined.strip_prefix(b"=").map_or(operand, OsStr::from_bytes);
        let Self { command, linker, dialect } = self;
        match meaning {
            Meaning::Compiler => {
                command.compiler_flags.extend([word.into()].into_iter().chain(next))
            }
            Meaning::Sysroot => command.sysroot = Some(value.into()),
            Meaning::Linker => {
                let operand = if name == "-L" { operand } else { value };
                [name.as_ref(), operand].into_iter().try_for_each(|it| linker.feed(it, command))?;
            }
            Meaning::LinkerList => {
                let mut list = joined.split(|byte| *byte == b',').filter(|it| !it.is_empty());
                list.try_for_each(|it| linker.feed(OsStr::from_bytes(it), command))?;
            }
            Meaning::LinkerWord => linker.feed(operand, command)?,
            Meaning::Dialect => *dialect = (operand != "none").then(|| operand.into()),
            Meaning::StaticCppLibrary => command.static_cpp_library = true,
            Meaning::NoEffect => {}
            Meaning::Refused(why) => bail!("cannot honour {}: {why}", word.display()),
        }
        Ok(true)
    }
}

/// The row for `word`, the name in it, and what follows that.
fn recognise(word: &[u8]) -> Option<(Form, Meaning, &'static str, &[u8])> {
    FLAGS.iter().find_map(|&(form, meaning, names)| {
        names.iter().find_map(|&name| {
            let joined = word.strip_prefix(name.as_bytes())?;
            (joined.is_empty() || !matches!(form, Form::Alone))
                .then_some((form, meaning, name, joined))
        })
    })
}
