//! Symbol resolution: which objects are in the link, and which definition each name means.
//!
//! Inputs are taken in order, as GNU ld takes them, so whatever links natively gets the same
//! archive members in the same order. Where ld would give up, the archives are searched again, so
//! no order is wrong.
//!
//! Among definitions, a strong one beats a common one, which beats a weak one; then the larger
//! common wins, or the first. A definition in an earlier module beats all but a strong one.

mod archive_search;
mod global;
mod library_symbols;
mod needed;
mod resolution;
mod resolver;
mod scope;

pub use global::{Definition, Global, ObjectId, Strength};
pub use library_symbols::LibrarySymbols;
pub use needed::spare_libraries;
pub use resolution::Resolution;
pub use resolver::resolve;
pub use scope::{Export, PriorDefinition, Scope, Value};
