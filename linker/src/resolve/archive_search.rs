//! An archive while it is being searched.

use foldhash::{HashMap, HashSet};

use crate::error::Result;
use crate::input::{Archive, MemberId, Object};
use crate::parallel;

/// An archive, and how far its search has come.
pub(super) struct ArchiveSearch<'a> {
    pub(super) archive: &'a Archive,
    pub(super) private: bool,
    /// How many shared libraries came before it. What they define is not pulled.
    pub(super) libraries: usize,
    /// How much of `unsettled` has been looked up.
    pub(super) searched: usize,
    pub(super) pulled: HashSet<MemberId>,
    /// Members that were parsed ahead of their turn, and where each is among them.
    ready: Vec<Option<Result<Object<'a>>>>,
    positions: HashMap<MemberId, usize>,
}

impl<'a> ArchiveSearch<'a> {
    pub(super) fn new(archive: &'a Archive, private: bool, libraries: usize) -> Self {
        let (pulled, ready, positions) = Default::default();
        Self { archive, private, libraries, searched: 0, pulled, ready, positions }
    }

    /// Parses members that are likely to be pulled, if they are enough for several threads.
    pub(super) fn expect(&mut self, members: impl ExactSizeIterator<Item = MemberId>) {
        if parallel::threads_for(members.len()) > 1 {
            let is_new = |it: &_| !self.pulled.contains(it) && !self.positions.contains_key(it);
            let mut members: Vec<_> = members.filter(is_new).collect();
            members.sort_unstable();
            members.dedup();
            let objects = parallel::map(&members, |&it| Object::parse(self.archive.member(it)?));
            self.positions.extend(members.into_iter().zip(self.ready.len()..));
            self.ready.extend(objects.into_iter().map(Some));
        }
    }

    pub(super) fn parse(&mut self, member: MemberId) -> Result<Object<'a>> {
        let ready = self.positions.get(&member).and_then(|&at| self.ready[at].take());
        ready.unwrap_or_else(|| Object::parse(self.archive.member(member)?))
    }
}
