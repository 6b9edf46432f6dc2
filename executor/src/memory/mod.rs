//! Memory for links: [`slab`] chooses addresses and [`pages`] makes them usable.

mod free_list;
#[allow(unsafe_code)]
mod pages;
mod slab;

pub(crate) use pages::{Memory, Reservation};
