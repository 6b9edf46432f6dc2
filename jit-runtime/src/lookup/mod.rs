//! Looking up an address from a signal handler.
//!
//! The handler may have interrupted `malloc` or the registry itself, so it can neither parse nor
//! wait. Every answer is therefore worked out at registration, into a [`table`] for each range of
//! code. The tables hang in a [`tree`] that never changes: each change makes a new one that shares
//! most of the old, and is [`published`] in one store.

#[allow(unsafe_code)]
mod published;
mod table;
mod tree;

use jitscope_debug_object::{Region, Symbolizer};
use once_cell::race::OnceBool;

use self::published::Published;
pub use self::table::FrameRef;
use self::table::Table;
use self::tree::Tree;
use crate::{Address, system};

static CURRENT: Published<Tree<Table>> = Published::new();

/// Calls `visit` for each function that `address` is in, innermost first, and says whether there
/// was any. The answers are those of [`symbolize`](crate::symbolize), once
/// [`enable_lookup`](crate::enable_lookup) has been called; before that there are none.
///
/// This takes no lock, allocates nothing and makes no system call, so any signal handler can use
/// it, whatever other threads or the interrupted one are registering. Until `visit` returns, what
/// is unregistered is not freed: do not jump out of it.
pub fn lookup(address: impl Into<Address>, visit: impl FnMut(FrameRef<'_>)) -> bool {
    let address = address.into();
    CURRENT.read(|tree| {
        let table = tree.and_then(|tree| tree.at_or_below(address));
        table.is_some_and(|table| table.frames(address).map(visit).count() > 0)
    })
}

/// Call it with no lock held, since `fork` holds the lock on its handlers as it waits for ours.
pub(crate) fn prepare_for_forks() {
    extern "C" fn in_child() {
        CURRENT.forget_readers();
    }
    static IS_PREPARED: OnceBool = OnceBool::new();
    IS_PREPARED.get_or_init(|| {
        system::at_fork(None, None, Some(in_child));
        true
    });
}

/// The right to change what [`lookup`] finds. There is at most one, inside the registry's lock.
#[derive(Default)]
pub(crate) struct Index(Tree<Table>);

impl Index {
    /// Adds `regions`, which `symbolizer` describes.
    pub(crate) fn add<'r>(
        &mut self,
        symbolizer: &Symbolizer,
        regions: impl IntoIterator<Item = &'r Region>,
    ) {
        let boundaries = symbolizer.boundaries();
        for code in regions.into_iter().filter(|region| region.kind.is_code()) {
            let table = Table::new(&code.range, &boundaries, |address| symbolizer.frames(address));
            self.0 = self.0.with(code.range.start, Some(table));
        }
        CURRENT.replace(self.0.clone());
    }

    pub(crate) fn remove(&mut self, regions: &[Region]) {
        for code in regions.iter().filter(|region| region.kind.is_code()) {
            self.0 = self.0.with(code.range.start, None);
        }
        CURRENT.replace(self.0.clone());
    }
}
