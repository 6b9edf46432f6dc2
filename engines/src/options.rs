//! The options that the user has given an engine.

/// As words, from its command line and from the variables that it reads options from.
pub(crate) struct UserOptions(pub(crate) Vec<String>);

impl UserOptions {
    /// Whether any of `texts` is in a word, or runs over several. A space follows each word.
    pub(crate) fn mention(&self, texts: &[&str]) -> bool {
        let line = self.0.join(" ") + " ";
        texts.iter().any(|text| line.contains(text))
    }

    /// Whether one of `names` is a whole option, with or without a value. One that ends in `-` stands
    /// for all that start so.
    pub(crate) fn include(&self, names: &[&str]) -> bool {
        let given = self.0.iter().filter_map(|word| word.split('=').next());
        let is_named = |option: String| {
            names
                .iter()
                .any(|name| option == *name || name.ends_with('-') && option.starts_with(name))
        };
        given.map(|option| option.replace('_', "-")).any(is_named)
    }

    /// The items in every `NAME=a,b`, `NAME-a,b` and `NAME a,b`.
    pub(crate) fn listed_after(&self, name: &str) -> impl Iterator<Item = &str> {
        let lists = self.0.iter().enumerate().filter_map(move |(index, word)| {
            match word.strip_prefix(name)? {
                "" => self.0.get(index + 1).map(String::as_str),
                rest => rest.strip_prefix(['=', '-']),
            }
        });
        lists.flat_map(|list| list.split(','))
    }
}
