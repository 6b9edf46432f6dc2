//! Which modules each module of a crate names, read from its tokens so that macros count too.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The names in a path, such as `["link", "layout"]`. A module's start below the crate's root.
pub type Names = Vec<String>;

#[derive(Default)]
pub struct Crate(BTreeMap<Names, Module>);

#[derive(Default)]
struct Module {
    paths: Vec<Names>,
    /// What `use` has given a name here, which others can import in turn.
    bindings: BTreeMap<String, Names>,
}

impl Crate {
    pub fn read(root: &Path) -> Self {
        let mut it = Self::default();
        it.scan(&[], root.parent().unwrap(), tokens_of(root));
        it
    }

    /// Each module with each that defines something which it names.
    pub fn imports(&self) -> BTreeSet<(Names, Names)> {
        let paths = self.0.iter().flat_map(|(at, it)| it.paths.iter().map(move |path| (at, path)));
        paths.filter_map(|(at, path)| Some((at.clone(), self.home(at, path)?))).collect()
    }

    /// The module that defines what `path` means in module `at`, if it is in this crate.
    fn home(&self, at: &Names, path: &[String]) -> Option<Names> {
        let Some((first, rest)) = path.split_first() else { return Some(at.clone()) };
        let child = [&at[..], &path[..1]].concat();
        match (first.as_str(), self.0[at].bindings.get(first)) {
            ("crate", _) => self.home(&Vec::new(), rest),
            ("self", _) => self.home(at, rest),
            ("super", _) => self.home(&at.split_last()?.1.to_vec(), rest),
            _ if self.0.contains_key(&child) => self.home(&child, rest),
            (_, Some(bound)) if bound[0] != *first => self.home(at, &[bound, rest].concat()),
            _ => Some(at.clone()),
        }
    }

    /// Reads `tokens` as part of module `at`, whose children's files are in `folder`.
    fn scan(&mut self, at: &[String], folder: &Path, tokens: TokenStream) {
        self.0.entry(at.to_vec()).or_default();
        let tokens: Vec<_> = tokens.into_iter().collect();
        let (mut rest, mut is_use) = (&tokens[..], false);
        loop {
            rest = match rest {
                [] => return,
                [keyword, TokenTree::Ident(name), body, rest @ ..] if is(keyword, "mod") => {
                    let (name, folder) = (name.to_string(), folder.join(name.to_string()));
                    let files = [folder.with_extension("rs"), folder.join("mod.rs")];
                    let body = match body {
                        TokenTree::Group(inline) => inline.stream(),
                        _ => tokens_of(files.iter().find(|file| file.exists()).expect(&name)),
                    };
                    // A unit test may use whatever it likes.
                    if name != "tests" {
                        self.scan(&[at, &[name]].concat(), &folder, body);
                    }
                    rest
                }
                [keyword, rest @ ..] if is(keyword, "use") => {
                    is_use = true;
                    rest
                }
                [TokenTree::Ident(_), a, b, ..] if is(a, ":") && is(b, ":") => {
                    self.0.get_mut(at).unwrap().path(Vec::new(), rest, is_use)
                }
                [TokenTree::Group(list), rest @ ..] if is_use => {
                    self.0.get_mut(at).unwrap().list(&[], list.stream());
                    rest
                }
                [TokenTree::Group(group), rest @ ..] => {
                    self.scan(at, folder, group.stream());
                    rest
                }
                [other, rest @ ..] => {
                    is_use &= !is(other, ";");
                    rest
                }
            };
        }
    }
}

impl Module {
    /// Takes the rest of the path that has begun with `names`, and returns the tokens after it.
    fn path<'t>(
        &mut self,
        mut names: Names,
        rest: &'t [TokenTree],
        is_use: bool,
    ) -> &'t [TokenTree] {
        let (alias, rest) = match rest {
            [TokenTree::Group(list), rest @ ..] if list.delimiter() == Delimiter::Brace => {
                self.list(&names, list.stream());
                return rest;
            }
            [TokenTree::Ident(name), rest @ ..] => {
                names.extend((name != "self" || names.is_empty()).then(|| name.to_string()));
                match rest {
                    [a, b, rest @ ..] if is(a, ":") && is(b, ":") => {
                        return self.path(names, rest, is_use);
                    }
                    [word, alias, rest @ ..] if is_use && is(word, "as") => {
                        (Some(alias.to_string()), rest)
                    }
                    _ => (names.last().cloned(), rest),
                }
            }
            _ => (None, rest),
        };
        self.bindings.extend(alias.filter(|_| is_use).map(|alias| (alias, names.clone())));
        self.paths.push(names);
        rest
    }

    fn list(&mut self, prefix: &[String], list: TokenStream) {
        for item in Vec::from_iter(list).split(|token| is(token, ",")).filter(|it| !it.is_empty()) {
            self.path(prefix.to_vec(), item, true);
        }
    }
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

fn tokens_of(file: &Path) -> TokenStream {
    fs::read_to_string(file).unwrap().parse().unwrap()
}
