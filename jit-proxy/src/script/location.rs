//! From a breakpoint's location to a word that any image with such a place must hold.
//!
//! Nothing is resolved here. `ns::Stack<int>::push(int)` gives `push`, which is in that function's
//! mangled name and in its DWARF. Whatever has no such word gives `None`, and matches everything.

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Keyword {
    /// The last part of a name.
    Name(String),
    /// The last part of a path.
    File(String),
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
        let words = expression.split(|it| !is_in_word(it)).filter(|word| is_name(word));
        return words.map(of_function).collect();
    }
    if location.starts_with('-') {
        let value = |option| Some(location.split_once(option)?.1.split(" -").next()?.trim());
        let function = value("-function ").map(of_function);
        return Some(vec![function.or_else(|| value("-source ").map(of_file))??]);
    }
    // After a colon comes a line, a label or a function. Only a line leaves no word of its own.
    let is_line = |text: &str| text.trim_matches([' ', '+', '-', '\'', '"']).parse::<u32>().is_ok();
    Some(vec![match location.rsplit_once(':') {
        Some((file, line)) if is_line(line) => of_file(file)?,
        _ => of_function(location)?,
    }])
}

pub(super) fn of_file(path: &str) -> Option<Keyword> {
    let name = path.trim().trim_matches(['\'', '"']).rsplit(['/', '\\', ':']).next()?;
    (!name.is_empty()).then(|| Keyword::File(name.to_owned()))
}

pub(super) fn of_function(name: &str) -> Option<Keyword> {
    // Operators, lambdas and names beyond ASCII are spelt otherwise once mangled, and `$` may be
    // one of the debugger's variables.
    if !name.is_ascii() || name.contains("operator") || name.contains(['{', '$']) {
        return None;
    }
    let bare = without_brackets(name)?;
    let is_qualifier = |word: &&str| ["const", "volatile"].contains(word);
    let mut words = bare.split(|it| !is_in_word(it)).filter(|word| !word.is_empty());
    let word = words.rfind(|word| !is_qualifier(word))?;
    let has_more = bare.split_whitespace().filter(|word| !is_qualifier(word)).count() > 1;
    // A clause such as `thread 2` would leave the wrong word last.
    (is_name(word) && !has_more && !ABBREVIATED.contains(&word)).then(|| Keyword::Name(word.into()))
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
            let file = Keyword::File("my cell-7.toy".into());
            assert_eq!(of_gdb_location(location).unwrap(), [file], "{location}");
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
            "Matrix::operator*",
            "main::{lambda()#1}",
            "std::string::string",
            "größe",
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
