//! The files of a link, parsed from bytes and checked once.

mod archive;
mod blob;
mod derive;
mod fixup;
mod identify;
mod mention;
mod object;
mod part;
mod section;
mod shared;
mod versions;

pub use archive::{Archive, MemberId};
pub use blob::Blob;
pub(crate) use fixup::Fixup;
pub(crate) use identify::check_machine;
pub use identify::{Format, identify};
pub use mention::Mention;
pub use part::Part;
pub use section::{Class, Priority, Section, Stage};
pub(crate) use section::{Relocation, Role};
pub use shared::SharedObject;

pub use self::object::{Binding, GlobalId, Object, SectionId, Site, Symbol};
