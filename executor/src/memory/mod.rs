//! Memory for links: [`space`] reserves addresses, [`slab`] shares them out in the sizes that
//! [`grant`] chooses, and [`pages`] makes them usable, through [`forced`] where links share one.

#[allow(unsafe_code)]
mod forced;
mod free_list;
mod grant;
#[allow(unsafe_code)]
mod pages;
mod slab;
#[allow(unsafe_code)]
mod space;

pub(crate) use pages::{Memory, Reservation};
pub(crate) use slab::{SlabId, ZONE_SIZE, adopt};
pub(crate) use space::{Window, page_size, pointer};
