//! Memory for links: [`space`] reserves addresses, [`slab`] shares them out, and [`pages`] makes
//! them usable.

mod free_list;
#[allow(unsafe_code)]
mod pages;
mod slab;
#[allow(unsafe_code)]
mod space;

pub(crate) use pages::{Memory, Reservation};
pub(crate) use slab::{SlabId, ZONE_SIZE, adopt};
pub(crate) use space::{Window, page_size, pointer};
