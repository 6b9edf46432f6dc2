//! Static archives: which member defines a symbol, and that member's bytes on demand.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt, HashSet};
use object::read::archive::{ArchiveFile, ArchiveOffset};
use once_cell::sync::OnceCell;

use super::blob::Blob;
use super::identify::{Format, identify};
use super::object::Object;
use super::redirect::Redirects;
use super::versions::{alias, unversioned};
use crate::error::{FileDefect, Result};
use crate::names::printable;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemberId(usize);

/// Gets a thin archive's member, given its name.
type Fetch = dyn Fn(&[u8]) -> Result<Blob> + Send + Sync;

pub struct Archive {
    pub(crate) blob: Blob,
    fetch: Arc<Fetch>,
    /// The offset of each member's header, and its bytes once they are wanted.
    members: Vec<(u64, OnceCell<Blob>)>,
    /// The first member that defines each symbol, and the symbol's position in the index.
    index: HashMap<Box<[u8]>, (usize, MemberId)>,
}

impl Archive {
    pub fn parse(blob: Blob, fetch: Box<Fetch>) -> Result<Self> {
        let (offsets, symbols) =
            read_headers(blob.bytes()).map_err(|defect| defect.in_file(&blob))?;
        let members = offsets.iter().map(|&offset| (offset, OnceCell::new())).collect();
        let mut archive =
            Self { blob: blob.clone(), fetch: fetch.into(), members, index: HashMap::new() };

        let mut index = HashMap::with_capacity(symbols.as_ref().map_or(0, Vec::len));
        let mut add = |name: &[u8], member| {
            let position = index.len();
            for name in spellings(name) {
                index.entry(name).or_insert((position, member));
            }
        };
        match symbols {
            Some(symbols) => symbols.into_iter().for_each(|(name, member)| add(name, member)),
            None => {
                for id in (0..offsets.len()).map(MemberId) {
                    let member = archive.member(id)?;
                    // An archive may carry any file along, but code that we cannot use is an error.
                    match identify(member.bytes()) {
                        Ok(Format::Text) | Err(FileDefect::Unknown | FileDefect::Empty) => {}
                        _ => Object::parse(member)?.definitions().for_each(|it| add(it.name, id)),
                    }
                }
            }
        }
        archive.index = index;
        Ok(archive)
    }

    /// What [`Self::find`] would find in the archive that starts with `head`, if that holds an index.
    pub fn indexed_names(head: &[u8]) -> Option<HashSet<Box<[u8]>>> {
        let symbols: Vec<_> =
            ArchiveFile::parse(head).ok()?.symbols().ok()??.collect::<Result<_, _>>().ok()?;
        Some(symbols.iter().flat_map(|symbol| spellings(symbol.name())).collect())
    }

    pub(super) fn redirected(&self, redirects: &Arc<Redirects>) -> Self {
        let mut blob = self.blob.clone();
        blob.redirects = Some(Arc::clone(redirects));
        let members = self.members.iter().map(|(offset, _)| (*offset, OnceCell::new())).collect();
        Self { blob, fetch: Arc::clone(&self.fetch), members, index: self.index.clone() }
    }

    /// Who defines `name`, and where the index says so.
    pub fn find(&self, name: &[u8]) -> Option<(usize, MemberId)> {
        self.index.get(name).copied()
    }

    /// Every member, in order.
    pub fn members(&self) -> impl Iterator<Item = Result<&Blob>> {
        (0..self.members.len()).map(|id| self.member(MemberId(id)))
    }

    pub fn member(&self, id: MemberId) -> Result<&Blob> {
        let (offset, cell) = &self.members[id.0];
        cell.get_or_try_init(|| self.extract(*offset))
    }

    fn extract(&self, offset: u64) -> Result<Blob> {
        let member = ArchiveFile::parse(self.blob.bytes())
            .and_then(|file| file.member(ArchiveOffset(offset)))
            .map_err(|error| FileDefect::from(error).in_file(&self.blob))?;
        let name = format!("{}({})", self.blob, printable(member.name())).into();
        let mut blob = if member.is_thin() {
            let file = (self.fetch)(member.name())?;
            file.slice(name, 0..file.bytes().len())
        } else {
            let (start, size) = member.file_range();
            self.blob.slice(name, start as usize..(start + size) as usize)
        };
        blob.redirects.clone_from(&self.blob.redirects);
        Ok(blob)
    }
}

fn spellings(name: &[u8]) -> impl Iterator<Item = Box<[u8]>> {
    [unversioned(name).into()].into_iter().chain(alias(name))
}

type Symbols<'a> = Vec<(&'a [u8], MemberId)>;

/// The offset of each member's header, and the index if there is one.
fn read_headers(bytes: &[u8]) -> Result<(Vec<u64>, Option<Symbols<'_>>), FileDefect> {
    let file = ArchiveFile::parse(bytes)?;
    let mut offsets = Vec::new();
    for member in file.members() {
        let member = member?;
        member.data(bytes)?;
        let header = member.header().ok_or(FileDefect::Format("an AIX"))?;
        offsets.push((std::ptr::from_ref(header).addr() - bytes.as_ptr().addr()) as u64);
    }
    let locate = |symbol: object::Result<_>| {
        let symbol: object::read::archive::ArchiveSymbol<'_> = symbol?;
        let found = offsets.binary_search(&symbol.offset().0);
        let member =
            found.map_err(|_| FileDefect::damaged("the index names a member that is not there"))?;
        Ok((symbol.name(), MemberId(member)))
    };
    let symbols =
        file.symbols()?.map(|symbols| symbols.map(locate).collect::<Result<_, FileDefect>>());
    let symbols = symbols.transpose()?;
    Ok((offsets, symbols))
}
