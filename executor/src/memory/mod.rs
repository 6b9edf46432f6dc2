//! Memory for links: [`space`] reserves addresses, [`slab`] shares them out, and [`pages`] makes
//! them usable.

mod free_list;
#[allow(unsafe_code)]
mod pages;
mod slab;
#[allow(unsafe_code)]
mod space;

pub(crate) use pages::{Memory, Reservation};
