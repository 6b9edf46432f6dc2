//! Showing a client other bytes than the program has.

use crate::ids::Address;

/// Copies into `bytes`, which lie at `address`, as much as overlaps them of `new` at `place`.
pub fn overlay(bytes: &mut [u8], address: Address, place: Address, new: &[u8]) {
    let old = bytes.get_mut(place.0.saturating_sub(address.0) as usize..).unwrap_or_default();
    let new = new.get(address.0.saturating_sub(place.0) as usize..).unwrap_or_default();
    let length = old.len().min(new.len());
    old[..length].copy_from_slice(&new[..length]);
}
