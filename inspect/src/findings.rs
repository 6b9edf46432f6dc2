//! What a look at a program or a file turned up.

use std::fmt::Display;
use std::sync::Arc;

use crate::budget::Budget;
use crate::container;
use crate::image::Image;
use crate::origin::Source;
use crate::ranges::Ranges;
use crate::read_error::ReadError;

/// The images that could be read, and a message for each thing that could not.
#[derive(Clone, Default)]
pub struct Findings {
    pub images: Vec<Arc<Image>>,
    pub problems: Vec<String>,
}

impl Findings {
    pub fn problem(&mut self, place: &dyn Display, fault: &ReadError) {
        self.problems.push(format!("{place}: {fault}"));
    }

    /// Adds an image, even one that makes no sense: it can still be extracted.
    pub fn add(&mut self, mut image: Image, budget: &mut Budget) {
        if let Err(fault) = image.read_contents(budget) {
            self.problem(&image.origin, &fault);
        }
        self.images.push(Arc::new(image));
    }

    /// Adds every image in `source`.
    pub fn unpack(&mut self, source: &Source, budget: &mut Budget) {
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

    /// The images, with the numbers that listings give them.
    pub(crate) fn numbered(&self) -> impl Iterator<Item = (usize, &Arc<Image>)> {
        (1..).zip(&self.images)
    }

    /// Where the images have code, with the index of each.
    pub(crate) fn code(&self) -> Ranges<usize> {
        let images = self.images.iter().enumerate();
        images
            .flat_map(|(at, image)| image.contents.code.iter().map(move |it| (it.clone(), at)))
            .collect()
    }

    pub fn extend(&mut self, other: &Self) {
        self.images.extend_from_slice(&other.images);
        self.problems.extend_from_slice(&other.problems);
    }
}
