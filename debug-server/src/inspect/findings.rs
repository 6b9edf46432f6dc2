//! What a look at a program or a file turned up.

use std::fmt::Display;
use std::sync::Arc;

use super::container;
use super::fault::{Budget, Fault};
use super::image::{Image, Origin};
use crate::ids::Address;

/// GPU code as a runtime or a file holds it: one image, or a container of them.
#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) origin: Origin,
    /// What the runtime added to the image's addresses, if it says.
    pub(crate) bias: Option<Address>,
    pub(crate) bytes: Result<Vec<u8>, Fault>,
}

/// The images that could be read, and a message for each thing that could not.
#[derive(Clone, Default)]
pub(crate) struct Findings {
    pub(crate) images: Vec<Arc<Image>>,
    pub(crate) problems: Vec<String>,
}

impl Findings {
    pub(crate) fn problem(&mut self, place: &dyn Display, fault: &Fault) {
        self.problems.push(format!("{place}: {fault}"));
    }

    /// Adds an image, even one that makes no sense: it can still be extracted.
    pub(crate) fn add(&mut self, mut image: Image, budget: &mut Budget) {
        if let Err(fault) = image.read_contents(budget) {
            self.problem(&image.origin, &fault);
        }
        self.images.push(Arc::new(image));
    }

    /// Adds every image in `source`.
    pub(crate) fn unpack(&mut self, source: &Source, budget: &mut Budget) {
        let members = match &source.bytes {
            Ok(bytes) => container::unpack(bytes, budget),
            Err(fault) => return self.problem(&source.origin, fault),
        };
        for member in members {
            match member.and_then(|member| Image::gpu(source.origin.clone(), source.bias, member)) {
                Ok(image) => self.add(image, budget),
                Err(fault) => self.problem(&source.origin, &fault),
            }
        }
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        self.images.extend_from_slice(&other.images);
        self.problems.extend_from_slice(&other.problems);
    }
}
