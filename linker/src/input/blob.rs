//! Bytes with a name.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::redirect::Redirects;
use super::section::Relocation;
use crate::names::printable;

/// A file, or a member of an archive. It displays as its name.
#[derive(Clone)]
pub struct Blob {
    pub name: Arc<str>,
    storage: Arc<dyn AsRef<[u8]> + Send + Sync>,
    range: Range<usize>,
    pub(super) derived: OnceCell<Arc<Derived>>,
    pub(super) redirects: Option<Arc<Redirects>>,
}

/// What a few objects need and do not spell out. It lies here so that it is borrowed as bytes are.
#[derive(Default)]
pub(super) struct Derived {
    /// `name@VERSION` for each `name@@VERSION`, by the symbol's index.
    pub(super) aliases: Vec<(usize, Box<[u8]>)>,
    /// Each CREL section's, by its index.
    pub(super) relocations: BTreeMap<usize, Vec<Relocation>>,
}

impl Blob {
    pub fn new(name: &[u8], bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        let range = 0..bytes.as_ref().len();
        Self {
            name: printable(name).into(),
            storage: Arc::new(bytes),
            range,
            derived: OnceCell::new(),
            redirects: None,
        }
    }

    /// Some of the bytes, under a name of their own.
    pub(crate) fn slice(&self, name: Arc<str>, range: Range<usize>) -> Self {
        Self {
            name,
            range,
            storage: Arc::clone(&self.storage),
            derived: OnceCell::new(),
            redirects: None,
        }
    }

    pub(crate) fn size(&self) -> usize {
        self.range.len()
    }

    pub fn bytes(&self) -> &[u8] {
        (*self.storage).as_ref().get(self.range.clone()).unwrap_or_default()
    }
}

impl fmt::Display for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
