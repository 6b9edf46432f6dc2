//! The frames at every address of one range of code, ready to be read.

use std::collections::HashMap;
use std::iter;
use std::num::NonZeroU32;
use std::ops::Range;

use crate::{Address, Frame};

/// A [`Frame`] that borrows its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FrameRef<'a> {
    /// The function's name, demangled.
    pub function: Option<&'a str>,
    /// The path of the source file.
    pub file: Option<&'a str>,
    /// The line, counted from 1.
    pub line: Option<u32>,
    /// The column, counted from 1.
    pub column: Option<u32>,
    /// The function and the file, each with a zero byte at its end.
    #[doc(hidden)]
    pub for_c: [Option<&'a str>; 2],
}

pub(super) struct Table {
    end: Address,
    /// Where the innermost frame changes, in order.
    rows: Box<[(Address, Option<FrameId>)]>,
    frames: Box<[Stored]>,
    text: Box<str>,
}

/// An index into the frames, plus one.
type FrameId = NonZeroU32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stored {
    texts: [Option<Span>; 2],
    line: Option<u32>,
    column: Option<NonZeroU32>,
    /// The frame that this one is inlined into.
    caller: Option<FrameId>,
}

/// Part of the text, which ends in a zero byte.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Span {
    start: u32,
    end: NonZeroU32,
}

impl Table {
    /// Asks `frames_at` about the start of `code`, and about each of `boundaries` within it.
    pub(super) fn new(
        code: &Range<Address>,
        boundaries: &[Address],
        frames_at: impl Fn(Address) -> Vec<Frame>,
    ) -> Self {
        let inner = &boundaries[boundaries.partition_point(|&at| at <= code.start)..];
        let inner = inner.iter().copied().take_while(|&at| at < code.end);
        let mut pool = Pool::default();
        let row = |address| {
            let outermost_first = frames_at(address).into_iter().rev();
            (address, outermost_first.fold(None, |caller, frame| pool.frame(frame, caller)))
        };
        let mut rows: Vec<_> = iter::once(code.start).chain(inner).map(row).collect();
        rows.dedup_by_key(|(_, frame)| *frame);
        Self {
            end: code.end,
            rows: rows.into(),
            frames: pool.frames.into(),
            text: pool.text.into(),
        }
    }

    pub(super) fn frames(&self, address: Address) -> impl Iterator<Item = FrameRef<'_>> {
        let row = self.rows[..self.rows.partition_point(|row| row.0 <= address)].last();
        let innermost = row.and_then(|row| row.1).filter(|_| address < self.end);
        let get = |id: FrameId| &self.frames[id.get() as usize - 1];
        iter::successors(innermost.map(get), move |frame| frame.caller.map(get)).map(|frame| {
            let text = |span: Span| &self.text[span.start as usize..span.end.get() as usize];
            let for_c = frame.texts.map(|span| span.map(text));
            let [function, file] = for_c.map(|text| text?.strip_suffix('\0'));
            FrameRef {
                function,
                file,
                line: frame.line,
                column: frame.column.map(u32::from),
                for_c,
            }
        })
    }
}

/// Holds each frame and each text once. What does not fit 32-bit numbers is left unknown.
#[derive(Default)]
struct Pool {
    frames: Vec<Stored>,
    ids: HashMap<Stored, Option<FrameId>>,
    text: String,
    spans: HashMap<String, Option<Span>>,
}

impl Pool {
    fn frame(&mut self, frame: Frame, caller: Option<FrameId>) -> Option<FrameId> {
        let texts = [frame.function, frame.file].map(|text| self.text(text?));
        let column = frame.column.and_then(NonZeroU32::new);
        let stored = Stored { texts, line: frame.line, column, caller };
        *self.ids.entry(stored).or_insert_with(|| {
            self.frames.push(stored);
            FrameId::new(self.frames.len().try_into().ok()?)
        })
    }

    fn text(&mut self, text: String) -> Option<Span> {
        *self.spans.entry(text).or_insert_with_key(|text| {
            let end = NonZeroU32::new((self.text.len() + text.len() + 1).try_into().ok()?)?;
            let start = self.text.len() as u32;
            self.text.extend([text, "\0"]);
            Some(Span { start, end })
        })
    }
}
