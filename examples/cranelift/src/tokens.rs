//! Words, signs and quoted text, each with its place in the source.

use std::iter::Peekable;

use anyhow::{Context, Result, ensure};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

pub struct Tokens<'a> {
    rest: Peekable<std::vec::IntoIter<(Position, &'a str)>>,
    /// Of the last token taken.
    pub position: Position,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Vec::new();
        for (line, whole) in (1..).zip(text.lines()) {
            let mut rest = whole.trim_start();
            while let Some(first) = rest.chars().next() {
                let length = match first {
                    '"' => rest[1..].find('"').map(|end| end + 2),
                    _ => rest.find(|c: char| !c.is_alphanumeric() && c != '_'),
                };
                let column = (whole.len() - rest.len() + 1) as u32;
                let (token, after) =
                    rest.split_at(length.unwrap_or(rest.len()).max(first.len_utf8()));
                tokens.push((Position { line, column }, token));
                rest = after.trim_start();
            }
        }
        Self { rest: tokens.into_iter().peekable(), position: Position { line: 1, column: 1 } }
    }

    pub fn is_empty(&mut self) -> bool {
        self.rest.peek().is_none()
    }

    pub fn next(&mut self) -> Result<&'a str> {
        let (position, token) = self.rest.next().context("the text ends too early")?;
        self.position = position;
        Ok(token)
    }

    pub fn accept(&mut self, wanted: &str) -> bool {
        self.rest.next_if(|&(_, token)| token == wanted).is_some()
    }

    /// Takes quoted text if it comes next, and returns what is inside.
    pub fn accept_text(&mut self) -> Option<&'a str> {
        let inside = self.rest.peek()?.1.strip_prefix('"')?.strip_suffix('"')?;
        self.rest.next().map(|_| inside)
    }

    pub fn expect(&mut self, wanted: &str) -> Result<()> {
        let token = self.next()?;
        ensure!(token == wanted, "expected `{wanted}`, found `{token}`");
        Ok(())
    }
}
