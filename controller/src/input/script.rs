//! The linker scripts that stand in for libraries: `libm.so` is a text file that says
//! `GROUP ( libm.so.6 AS_NEEDED ( libmvec.so.1 ) )`. Scripts that lay out memory are refused.

use std::path::{Path, PathBuf};

use jitscope_linker::error::FileDefect;
use jitscope_linker::input::Blob;

use super::search::Search;
use crate::error::Result;

/// Scripts may name scripts, even themselves.
const DEPTH_LIMIT: usize = 5;

/// For a script and all that it names.
const FILE_LIMIT: usize = 100_000;

/// How far the scripts of one input have led.
#[derive(Default)]
pub(super) struct IncludeStack {
    depth: usize,
    files: usize,
}

impl IncludeStack {
    fn enter(&mut self, files: usize) -> Result<(), FileDefect> {
        self.files += files;
        if self.depth >= DEPTH_LIMIT {
            let why = format!("it includes itself, or is over the limit of {DEPTH_LIMIT} levels");
            return Err(FileDefect::Script(why));
        }
        if self.files > FILE_LIMIT {
            return Err(FileDefect::Script(format!("over the limit of {FILE_LIMIT} files")));
        }
        self.depth += 1;
        Ok(())
    }

    pub(super) fn leave(&mut self) {
        self.depth -= 1;
    }
}

/// The files that `script` lists. `includes` enters it, for the caller to leave.
pub(super) fn files(
    search: &Search,
    script: &Blob,
    path: &Path,
    folders: &[PathBuf],
    includes: &mut IncludeStack,
) -> Result<Vec<PathBuf>> {
    let text = String::from_utf8_lossy(script.bytes());
    let text = without_comments(text.trim_start_matches('\u{feff}'));
    let beside: Vec<_> =
        path.parent().map(Path::to_owned).into_iter().chain(folders.to_vec()).collect();
    let find = |name: &str| match name.strip_prefix("-l") {
        Some(library) => search.library(library, folders),
        None => {
            let name = search.within(path, name.as_ref()).unwrap_or_else(|| name.into());
            Ok(search.file(&name, &beside).unwrap_or(name))
        }
    };
    let names = file_names(&text).and_then(|names| includes.enter(names.len()).map(|()| names));
    names.map_err(|defect| defect.in_file(script))?.into_iter().map(find).collect()
}

fn without_comments(mut text: &str) -> String {
    let mut kept = String::new();
    while let Some((before, comment)) = text.split_once("/*") {
        kept.extend([before, " "]);
        text = comment.split_once("*/").map_or("", |(_, after)| after);
    }
    kept + text
}

fn file_names(text: &str) -> Result<Vec<&str>, FileDefect> {
    let mut names = Vec::new();
    let mut rest = text.trim_start();
    let mut first = true;
    while !rest.is_empty() || first {
        let (command, after) = rest.split_once('(').unwrap_or((rest, ""));
        let lists_files = match command.trim() {
            "GROUP" | "INPUT" => true,
            "OUTPUT_FORMAT" | "OUTPUT_ARCH" => false,
            _ if first => return Err(FileDefect::Unknown),
            _ => return Err(FileDefect::Script("only GROUP and INPUT are understood".into())),
        };
        let mut open = 1;
        let end = after.find(|character| {
            open += i32::from(character == '(') - i32::from(character == ')');
            open == 0
        });
        let end = end.ok_or_else(|| FileDefect::Script("a parenthesis is never closed".into()))?;
        if lists_files {
            // Every other piece lies between quotes.
            for (index, piece) in after[..end].split('"').enumerate() {
                let separates =
                    |it: char| index % 2 == 0 && (it.is_whitespace() || "(),".contains(it));
                names.extend(
                    piece.split(separates).filter(|word| !matches!(*word, "" | "AS_NEEDED")),
                );
            }
        }
        rest = after[end + 1..].trim_start_matches(|it: char| it.is_whitespace() || it == ';');
        first = false;
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_every_file_of_a_group() {
        let text = "/* a (comment */ OUTPUT_FORMAT(elf64-x86-64)\n\
                    GROUP ( /lib/a.so.6, -lb AS_NEEDED ( c.so ) ); INPUT(\"d e.a\")";
        assert_eq!(
            file_names(&without_comments(text)).unwrap(),
            ["/lib/a.so.6", "-lb", "c.so", "d e.a"]
        );
    }

    #[test]
    fn refuses_other_text() {
        assert!(matches!(file_names("int main(void) {}"), Err(FileDefect::Unknown)));
        assert!(matches!(file_names(" \n"), Err(FileDefect::Unknown)));
        assert!(matches!(file_names("INPUT(a.o) SECTIONS {}"), Err(FileDefect::Script(_))));
        assert!(matches!(file_names("INPUT(a.o"), Err(FileDefect::Script(_))));
    }
}
