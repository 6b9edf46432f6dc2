//! The files of a link, parsed from bytes and checked once.

mod archive;
mod binding;
mod blob;
mod derive;
mod fixup;
mod identify;
mod object;
mod part;
mod redirect;
mod references;
mod section;
mod shared;
mod symbol;
mod versions;

pub use archive::{Archive, MemberId};
pub use blob::Blob;
pub(crate) use fixup::Fixup;
pub(crate) use identify::check_machine;
pub use identify::{Format, identify};
pub use part::Part;
pub use redirect::Redirects;
pub use references::SymbolReference;
pub use section::{Class, Priority, Section, Stage};
pub(crate) use section::{Relocation, Role};
pub use shared::SharedObject;

pub use self::object::Object;
pub use self::symbol::{Binding, GlobalId, SectionId, Site, Symbol};
