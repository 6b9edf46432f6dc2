//! A function's variables and scopes, as a flat list in the order that DWARF wants them.

use std::collections::BTreeMap;

use super::code::Offsets;
use super::location::Location;
use super::types::TypeId;
use crate::Error;

#[derive(Clone, Debug)]
pub(super) enum Item {
    Variable(Variable),
    /// What follows is in this scope, up to the matching `End`.
    Begin(Scope),
    End,
}

#[derive(Clone, Debug)]
pub(super) struct Variable {
    pub(super) name: String,
    pub(super) of: TypeId,
    pub(super) is_parameter: bool,
    /// Where it is before the first move.
    pub(super) at: Location,
    /// Where it is from each of these offsets on.
    pub(super) moves: BTreeMap<u64, Location>,
}

impl Variable {
    /// Overrides whatever was said about `offsets`.
    pub(super) fn place(&mut self, offsets: Offsets, at: Location) {
        if offsets.is_empty() {
            return;
        }
        let after = self.moves.range(..=offsets.end).next_back().map_or(self.at, |(_, at)| *at);
        self.moves.extract_if(offsets.clone(), |_, _| true).for_each(drop);
        self.moves.extend([(offsets.start, at), (offsets.end, after)]);
    }

    /// Each run of a function's `size` bytes during which it is somewhere.
    pub(super) fn stays(&self, size: u64) -> Vec<(Offsets, Location)> {
        let mut stays = vec![(0..size, self.at)];
        for (&offset, &at) in &self.moves {
            if let Some((last, _)) = stays.last_mut().filter(|(_, before)| *before != at) {
                last.end = offset;
                stays.push((offset..size, at));
            }
        }
        stays.retain(|(offsets, at)| !offsets.is_empty() && *at != Location::Nowhere);
        stays
    }
}

#[derive(Clone, Debug)]
pub(super) struct Scope {
    /// In order, and neither empty nor touching.
    pub(super) ranges: Vec<Offsets>,
    pub(super) call: Option<InlinedCall>,
}

#[derive(Clone, Debug)]
pub(super) struct InlinedCall {
    pub(super) callee: String,
    pub(super) file: u32,
    pub(super) line: u32,
    pub(super) column: u32,
}

impl Scope {
    pub(super) fn new(mut ranges: Vec<Offsets>, call: Option<InlinedCall>) -> Self {
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, range| {
            let joins = next.start <= range.end;
            range.end = if joins { range.end.max(next.end) } else { range.end };
            joins
        });
        Self { ranges, call }
    }

    fn error(&self, range: &Offsets, problem: &str) -> Error {
        let what = match &self.call {
            Some(call) => format!("the inlined call of `{}`", call.callee),
            None => "a scope".to_owned(),
        };
        Error::description(format_args!("{what} covers the offsets {range:?}, which {problem}"))
    }
}

/// Checks that scopes nest and that everything lies in a function of `size` bytes.
pub(super) fn check(items: &[Item], size: u64) -> Result<(), Error> {
    let whole = [Offsets { start: 0, end: size }];
    // For each open scope, its ranges and the ranges of its children so far, by their start.
    let (mut outer, mut open) = (Vec::new(), (&whole[..], BTreeMap::new()));
    for item in items {
        match item {
            Item::Variable(Variable { name, moves, .. }) => {
                if let Some((end, _)) = moves.last_key_value().filter(|(end, _)| **end > size) {
                    return Err(Error::description(format_args!(
                        "`{name}` has a place up to offset {end}, outside the function's {size} bytes"
                    )));
                }
            }
            Item::Begin(scope) => {
                let (parent, siblings) = &mut open;
                for range in &scope.ranges {
                    let around = parent.partition_point(|it| it.start <= range.start);
                    if parent[..around].last().is_none_or(|it| it.end < range.end) {
                        return Err(scope.error(range, "the scope or function around it does not"));
                    }
                    if siblings.range(..range.end).next_back().is_some_and(|it| *it.1 > range.start)
                    {
                        return Err(scope.error(range, "overlap those of a scope beside it"));
                    }
                    siblings.insert(range.start, range.end);
                }
                outer.push(std::mem::replace(&mut open, (&scope.ranges, BTreeMap::new())));
            }
            Item::End => {
                open = outer
                    .pop()
                    .ok_or_else(|| Error::description("a scope ends but never began"))?;
            }
        }
    }
    if outer.is_empty() { Ok(()) } else { Err(Error::description("a scope begins but never ends")) }
}
