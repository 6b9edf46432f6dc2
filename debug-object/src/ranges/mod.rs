//! Values by range of addresses: a map of disjoint ranges, and a fixed index of overlapping ones.

mod interval_index;
mod range_map;

pub use self::interval_index::IntervalIndex;
pub use self::range_map::RangeMap;
