//! Looking for a word of a name, in a symbol or in all of an image.

use memchr::memmem::Finder;

pub(super) struct Needle {
    finder: Finder<'static>,
    /// The length in decimal, which a mangled name has before each of its parts.
    length: String,
}

impl Needle {
    /// Fortran and Ada ignore case, and their compilers write names in lower case.
    pub(super) fn spellings(word: &str) -> Vec<Self> {
        let mut spellings = vec![word.to_owned(), word.to_ascii_lowercase()];
        spellings.dedup();
        let needle = |it: &String| Self {
            finder: Finder::new(it).into_owned(),
            length: it.len().to_string(),
        };
        spellings.iter().map(needle).collect()
    }

    pub(super) fn word(&self) -> &[u8] {
        self.finder.needle()
    }

    /// Whether it is a whole part of `name`, mangled or not.
    pub(super) fn is_part_of(&self, name: &[u8]) -> bool {
        self.occurs(name, |before| !before.last().is_some_and(u8::is_ascii_alphanumeric))
    }

    /// Whether some name in `image` may have it as a part. What comes before the word says nothing:
    /// a string table keeps `add` as the end of `fadd`.
    pub(super) fn may_be_in(&self, image: &[u8]) -> bool {
        self.occurs(image, |_| true)
    }

    fn occurs(&self, text: &[u8], can_follow: impl Fn(&[u8]) -> bool) -> bool {
        let mut from = 0;
        // Occurrences can overlap, as those of `aa` do in `aaa`.
        while let Some(start) = self.finder.find(&text[from..]).map(|found| from + found) {
            let (before, after) = (&text[..start], text.get(start + self.word().len()));
            // Rust puts an underscore between the two where the word starts with one.
            let is_mangled =
                before.strip_suffix(b"_").unwrap_or(before).ends_with(self.length.as_bytes());
            if is_mangled || can_follow(before) && !after.is_some_and(u8::is_ascii_alphanumeric) {
                return true;
            }
            from = start + 1;
        }
        false
    }
}
