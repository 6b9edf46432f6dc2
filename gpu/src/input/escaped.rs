//! Untrusted text on its way to a terminal.

use std::fmt::{self, Write};

/// Text from the inspected program, with nothing in it that a terminal would act on.
pub struct Escaped<T>(pub T);

impl<T: fmt::Display> fmt::Display for Escaped<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|character| match character.is_control() {
            true => write!(out, "{}", character.escape_default()),
            false => out.write_char(character),
        })
    }
}
