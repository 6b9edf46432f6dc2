//! Memory for links: [`space`] reserves addresses, [`slab`] shares them out in the sizes that
//! [`grant`] chooses, and [`pages`] makes them usable, through [`forced`] where links share one.
//! [`foreign`] reaches the rest of the process.

#[allow(unsafe_code)]
mod forced;
#[allow(unsafe_code)]
pub(crate) mod foreign;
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
