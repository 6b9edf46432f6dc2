//! The frames at every address of one range of code, ready to be read.
//!
//! Among many functions, a lookup spends its time on cache misses. So a table is one block: the
//! number of rows and of frames, the rows, the frames, and their text.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::{array, iter};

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

#[derive(Clone)]
pub(super) struct Table(Arc<[u8]>);

/// The high and low half of an address, and the innermost frame from there on.
type Row = [u32; 3];

/// Where the function's name and the file's start and end in the text, the line, the column, and
/// the frame that this one is inlined into. Frames are counted from 1, and zero is always "none".
type Stored = [u32; 7];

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
        let starts = iter::once(code.start).chain(inner).map(|at| (at, frames_at(at)));
        let row = |(Address(at), frames): (_, Vec<Frame>)| -> Row {
            let innermost = frames.into_iter().rfold(0, |caller, it| pool.frame(it, caller));
            [(at >> 32) as u32, at as u32, innermost]
        };
        let mut rows: Vec<_> = starts.chain([(code.end, Vec::new())]).map(row).collect();
        rows.dedup_by_key(|[.., frame]| *frame);

        let counts = [rows.len() as u32, pool.frames.len() as u32];
        let words = [&counts, rows.as_flattened(), pool.frames.as_flattened()].concat();
        let words = words.into_iter().flat_map(u32::to_ne_bytes);
        Self(words.chain(pool.text.into_bytes()).collect())
    }

    pub(super) fn frames(&self, address: Address) -> impl Iterator<Item = FrameRef<'_>> {
        let [rows, frames] = words(&self.0).map(|count| count as usize);
        let (rows, rest) = self.0[size_of::<[u32; 2]>()..].split_at(rows * size_of::<Row>());
        let (frames, text) = rest.split_at(frames * size_of::<Stored>());

        let rows = rows.as_chunks::<{ size_of::<Row>() }>().0;
        let wanted = [(address.0 >> 32) as u32, address.0 as u32];
        let row = rows[..rows.partition_point(|row| words(row) <= wanted)].last();
        let [_, _, innermost] = row.map_or(Row::default(), |row| words(row));
        let frame = move |id: u32| -> Option<Stored> {
            Some(words(&frames[id.checked_sub(1)? as usize * size_of::<Stored>()..]))
        };
        iter::successors(frame(innermost), move |&[.., caller]| frame(caller)).map(|stored| {
            let [function, function_end, file, file_end, line, column, _] = stored;
            let for_c = [function..function_end, file..file_end].map(|span| {
                let text = str::from_utf8(&text[span.start as usize..span.end as usize]);
                text.ok().filter(|text| !text.is_empty())
            });
            let [function, file] = for_c.map(|text| text?.strip_suffix('\0'));
            let [line, column] = [line, column].map(|number| (number > 0).then_some(number));
            FrameRef { function, file, line, column, for_c }
        })
    }
}

/// The words that `bytes` starts with.
fn words<const N: usize>(bytes: &[u8]) -> [u32; N] {
    array::from_fn(|index| u32::from_ne_bytes(bytes.as_chunks().0[index]))
}

/// Holds each frame and each text once. Text beyond 4 GiB is left unknown.
#[derive(Default)]
struct Pool {
    frames: Vec<Stored>,
    ids: HashMap<Stored, u32>,
    text: String,
    spans: HashMap<String, Option<[u32; 2]>>,
}

impl Pool {
    fn frame(&mut self, frame: Frame, caller: u32) -> u32 {
        let [[function, function_end], [file, file_end]] = [frame.function, frame.file]
            .map(|it| it.and_then(|it| self.text(it)).unwrap_or([0; 2]));
        let [line, column] = [frame.line, frame.column].map(Option::unwrap_or_default);
        let stored = [function, function_end, file, file_end, line, column, caller];
        *self.ids.entry(stored).or_insert_with(|| {
            self.frames.push(stored);
            self.frames.len() as u32
        })
    }

    fn text(&mut self, text: String) -> Option<[u32; 2]> {
        *self.spans.entry(text).or_insert_with_key(|text| {
            let end = (self.text.len() + text.len() + 1).try_into().ok()?;
            let start = self.text.len() as u32;
            self.text.extend([text, "\0"]);
            Some([start, end])
        })
    }
}
