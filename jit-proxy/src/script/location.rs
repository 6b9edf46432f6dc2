//! From a breakpoint's location to what any image with such a place must hold.
//!
//! Nothing is resolved here. `ns::Stack<int>::push(int)` gives `push`, which is in that function's
//! mangled name and in its DWARF. Whatever has no such word gives `None`, and matches everything.

use regex_lite::{Regex, RegexBuilder};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Keyword {
    /// The last part of a name.
    Name(String),
    /// An expression for one that is spelt otherwise once mangled.
    Pattern(String),
    Line(SourceLine),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct SourceLine {
    pub(super) path: String,
    /// The last part of that.
    pub(super) file: String,
    /// Zero for any.
    pub(super) line: u64,
}

/// A mangled name writes these classes, and so their constructors, as two letters.
const ABBREVIATED: [&str; 9] = [
    "allocator",
    "basic_iostream",
    "basic_istream",
    "basic_ostream",
    "basic_string",
    "iostream",
    "istream",
    "ostream",
    "string",
];

/// For a location in any of gdb's forms.
pub(super) fn of_gdb_location(location: &str) -> Option<Vec<Keyword>> {
    let location = location.trim();
    let location = location.strip_prefix("-qualified ").unwrap_or(location);
    if let Some(expression) = location.strip_prefix('*') {
        return words(expression).map(of_function).collect();
    }
    // A line with a sign is relative to one that is not known here.
    let line = |text: &str| match text.trim_matches([' ', '\'', '"']) {
        text if text.starts_with(['+', '-']) => text[1..].trim().parse::<u64>().ok().map(|_| 0),
        text => text.parse().ok(),
    };
    if location.starts_with('-') {
        let value = |option| Some(location.split_once(option)?.1.split(" -").next()?.trim());
        let source = |path| of_line(path, value("-line ").and_then(line).unwrap_or(0));
        let function = value("-function ").map(of_function);
        return Some(vec![function.or_else(|| value("-source ").map(source))??]);
    }
    // After a colon comes a line, a label or a function. Only a line leaves no word of its own.
    Some(vec![match location.rsplit_once(':').and_then(|(path, rest)| Some((path, line(rest)?))) {
        Some((path, line)) => of_line(path, line)?,
        None => of_function(location)?,
    }])
}

pub(super) fn of_line(path: &str, line: u64) -> Option<Keyword> {
    let path = path.trim().trim_matches(['\'', '"']);
    let file = path.rsplit('/').next().filter(|name| !name.is_empty())?;
    Some(Keyword::Line(SourceLine { path: path.into(), file: file.into(), line }))
}

/// For one of lldb's, which are POSIX's. `None` if it could mean something else to ours.
pub(super) fn of_pattern(text: &str) -> Option<Regex> {
    let escapes_letter = text.split('\\').skip(1).any(|it| it.starts_with(char::is_alphanumeric));
    let is_odd_class = text.contains('[') && (text.contains('\\') || text.contains("&&"));
    let is_shared = text.is_ascii() && !escapes_letter && !is_odd_class;
    RegexBuilder::new(text).dot_matches_new_line(true).build().ok().filter(|_| is_shared)
}

/// The names in an expression.
fn words(expression: &str) -> impl Iterator<Item = &str> {
    expression.split(|it| !is_in_word(it)).filter(|word| is_name(word))
}

pub(super) fn of_function(name: &str) -> Option<Keyword> {
    // Lambdas have no name to go by, and `$` may be one of the debugger's variables.
    if name.contains(['{', '$']) {
        return None;
    }
    if let Some((_, rest)) = name.split_once("operator") {
        let sign = rest.trim_start().chars().next().filter(|&it| !is_in_word(it));
        let sign = sign.map(|sign| format!(r"\s*{}", regex_lite::escape(&sign.to_string())));
        return Some(Keyword::Pattern(format!("operator{}", sign.unwrap_or_default())));
    }
    let bare = without_brackets(name)?;
    let is_qualifier = |word: &&str| ["const", "volatile"].contains(word);
    let mut words = bare.split(|it| !is_in_word(it)).filter(|word| !word.is_empty());
    let word = words.rfind(|word| !is_qualifier(word))?;
    let has_more = bare.split_whitespace().filter(|word| !is_qualifier(word)).count() > 1;
    // A clause such as `thread 2` would leave the wrong word last.
    let keyword = if word.is_ascii() { Keyword::Name } else { Keyword::Pattern };
    (is_name(word) && !has_more && !ABBREVIATED.contains(&word)).then(|| keyword(word.into()))
}

/// Drops parameters, template arguments and ABI tags. `None` if the brackets do not pair up.
fn without_brackets(name: &str) -> Option<String> {
    let (mut bare, mut depth) = (String::new(), 0_usize);
    let mut characters = name.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '(' | '<' | '[' => depth += 1,
            ')' | '>' | ']' => {
                depth = depth.checked_sub(1)?;
                // The words on either side must not become one.
                bare.extend(
                    characters.peek().filter(|&&next| depth == 0 && is_in_word(next)).map(|_| ' '),
                );
            }
            _ if depth == 0 => bare.push(character),
            _ => {}
        }
    }
    (depth == 0).then_some(bare)
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn is_name(word: &str) -> bool {
    word.starts_with(|first: char| !first.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_gives_the_last_part_of_its_name() {
        for location in [
            "push",
            "ns::Stack<std::pair<int, int> >::push(int, char const*) const",
            "'ns::push[abi:cxx11](int)'",
            "(anonymous namespace)::push",
            "stack.cpp:push",
            "Stack::push()const",
            "main.(*Stack).push",
            "-qualified ns::push",
            "-source stack.cpp -function push -line 3",
            "*push + 4",
            "Stack::~push",
        ] {
            assert_eq!(
                of_gdb_location(location).unwrap(),
                [Keyword::Name("push".into())],
                "{location}"
            );
        }
    }

    #[test]
    fn a_line_gives_the_name_of_its_file() {
        for location in [
            "my cell-7.toy:12",
            "'/note book/my cell-7.toy':12",
            "'my cell-7.toy:12'",
            "-source '/a/my cell-7.toy' -line 12",
        ] {
            let [Keyword::Line(found)] = &of_gdb_location(location).unwrap()[..] else {
                panic!("{location}")
            };
            assert_eq!((found.file.as_str(), found.line), ("my cell-7.toy", 12), "{location}");
        }
    }

    #[test]
    fn what_has_no_sure_word_gives_none() {
        for location in [
            "",
            "12",
            "+3",
            "-line 12",
            "-probe-stap provider:name",
            "main::{lambda()#1}",
            "std::string::string",
            "$target",
            "push thread 2",
            "push if ready",
            "push(int",
            "jit_<lambda>_1",
            "-[Stack push:]",
        ] {
            assert_eq!(of_gdb_location(location), None, "{location}");
        }
        assert_eq!(of_gdb_location("*0x1234").unwrap(), []);
    }
}
