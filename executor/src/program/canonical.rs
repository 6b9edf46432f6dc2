//! PLT stubs and copy relocations, for what a program's 32-bit fields cannot reach. As in a native
//! link, the stub or the copy becomes the symbol's canonical address, which libraries use too.

use std::collections::{BTreeMap, HashSet};
use std::mem;

use jitscope_jit_runtime::loaded_file::LoadedFile;
use jitscope_rpc_schema::{Extent, Segment, Segments};
use object::{LittleEndian as LE, U64, elf};

use super::placeholder::Placeholder;
use super::region::MappedRegion;
use crate::error::RequestError;
use crate::native::Trust;
use crate::patches::Patches;
use crate::{arch, interpose, next};

/// No library counts on more, unless it says so in a way that is lost once it is linked.
const COPY_ALIGN: u64 = 64;

#[derive(Default)]
pub(super) struct CanonicalAddresses {
    /// By the address of the original.
    made: BTreeMap<u64, u64>,
    /// Those that the libraries have yet to be told of.
    pending: Vec<Move>,
    /// Far addresses that links have had as they are, and that therefore cannot move.
    pinned: HashSet<u64>,
}

struct Move {
    home: LoadedFile,
    from: u64,
    to: u64,
    /// A variable's new place.
    copy: Option<MappedRegion>,
}

impl CanonicalAddresses {
    /// Replaces each address by its canonical address, and makes one if it must be near and is not.
    pub(super) fn substitute<'a>(
        &mut self,
        trust: Trust,
        placeholder: &mut Placeholder,
        wanted: impl Iterator<Item = (&'a mut u64, bool)>,
    ) -> Result<(), RequestError> {
        let wanted: Vec<_> =
            wanted.filter(|(address, _)| !placeholder.reaches(**address)).collect();
        let is_missing =
            |(address, near): &&(&mut u64, bool)| *near && !self.made.contains_key(address);
        let mut missing: Vec<_> = wanted.iter().filter(is_missing).map(|(it, _)| **it).collect();
        if !missing.is_empty() {
            missing.sort();
            missing.dedup();
            self.make(trust, placeholder, missing)?;
        }
        for (address, _) in wanted {
            match self.made.get(address) {
                Some(canonical) => *address = *canonical,
                None => drop(self.pinned.insert(*address)),
            }
        }
        Ok(())
    }

    /// What can have no canonical address is left for the linker to refuse by name.
    fn make(
        &mut self,
        trust: Trust,
        placeholder: &mut Placeholder,
        far: Vec<u64>,
    ) -> Result<(), RequestError> {
        let files = trust.loaded_files();
        let homes =
            far.into_iter().filter_map(|it| Some((*files.iter().find(|file| file.holds(it))?, it)));
        let (functions, variables): (Vec<_>, Vec<_>) =
            homes.partition(|(home, it)| home.has_code_at(*it));
        let first = self.pending.len();

        let mut code = Segments::<Vec<u8>>::default();
        code[Segment::Code]
            .extend(functions.iter().flat_map(|(_, function)| arch::far_jump(*function)));
        let extents = Segments::from_fn(|it| Extent { size: code[it].len() as u64, align: 16 });
        if !functions.is_empty()
            && let Some(reservation) = placeholder.reserve_anywhere(&extents)?
        {
            let range = reservation.range(Segment::Code);
            mem::forget(reservation.fill(&code)?);
            let jumps = (range.start.0..).step_by(arch::far_jump(0).len());
            let jump = |(to, (home, from))| Move { home, from, to, copy: None };
            self.pending.extend(jumps.zip(functions).map(jump));
            self.pending[first..].iter().for_each(|jump| next::add_canonical(jump.from, jump.to));
            placeholder.cover(Segment::Code, range);
        }

        // An executable reaches its own variables without any word that could be changed.
        let can_move =
            |(home, from): &(LoadedFile, u64)| !home.path.is_empty() && !self.pinned.contains(from);
        for (home, from) in variables.into_iter().filter(can_move) {
            let aliases = home.definitions().filter(|it| it.address == from);
            let size = aliases.map(|it| it.record.st_size.get(LE)).max().unwrap_or(0);
            let copies = &mut placeholder.copies;
            if size > 0 && size + COPY_ALIGN <= copies.size() {
                copies.take(from.wrapping_sub(copies.start()) % COPY_ALIGN);
                let copy = copies.take(size);
                self.pending.push(Move { home, from, to: copy.start(), copy: Some(copy) });
            }
        }
        self.made.extend(self.pending[first..].iter().map(|it| (it.from, it.to)));
        Ok(())
    }

    /// Copies the variables, and points `files` and later lookups at the canonical addresses.
    pub(super) fn take_over(
        &mut self,
        patches: &mut Patches,
        files: impl FnOnce() -> Vec<LoadedFile>,
    ) -> Result<(), RequestError> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let mut moves = mem::take(&mut self.pending);
        for Move { home, from, to, copy } in &mut moves {
            let Some(copy) = copy else { continue };
            copy.write(0, home.items::<u8>(*from, copy.size()));
            for alias in home.definitions().filter(|it| it.address == *from) {
                let st_value = U64::new(LE, to.wrapping_sub(home.base));
                let moved = patches.replace(alias.record, elf::Sym64 { st_value, ..*alias.record });
                moved.map_err(|source| interpose::failure(home, source))?;
            }
        }
        // Libraries take the jumps too, so that pointers to a function compare equal.
        for file in &files() {
            let concern = |it: &&Move| it.copy.is_some() || !file.path.is_empty();
            let moves: BTreeMap<_, _> =
                moves.iter().filter(concern).map(|it| (it.from, it.to)).collect();
            interpose::rebind(patches, file, |_, old| moves.get(&old).copied())?;
        }
        Ok(())
    }
}
