//! What a look at a program or a file turned up.

use std::fmt::Display;
use std::fs::File;
use std::sync::Arc;

use jitscope_debug_object::ranges::IntervalIndex;
use jitscope_gpu::container::{Member, Run, Store};
use jitscope_gpu::cuda::Crash;
use jitscope_gpu::input::{Budget, Memory, ReadError};

use super::image::Image;
use super::origin::{Origin, Source, Stored};

/// The images that could be read, and a message for each thing that could not.
#[derive(Clone, Default)]
pub struct Findings {
    pub images: Vec<Arc<Image>>,
    pub problems: Vec<String>,
    /// How many of the problems are not damage, but code in a form that cannot be read.
    pub(crate) opaque: usize,
    pub(crate) is_over_limit: bool,
    /// Of a CUDA core, whose cubins are the images.
    pub(crate) crash: Option<Arc<Crash>>,
}

impl Findings {
    pub fn problem(&mut self, place: &dyn Display, error: &ReadError) {
        self.opaque += usize::from(matches!(error, ReadError::Opaque { .. }));
        self.is_over_limit |= matches!(error, ReadError::TooLarge { .. });
        self.problems.push(format!("{place}: {error}"));
    }

    /// Adds an image, even one that makes no sense: it can still be extracted.
    pub(crate) fn add(&mut self, mut image: Image, budget: &mut Budget) {
        self.read_contents(&mut image, budget);
        self.images.push(Arc::new(image));
    }

    fn read_contents(&mut self, image: &mut Image, budget: &mut Budget) {
        if let Err(error) = image.read_contents(budget) {
            self.problem(&image.origin, &error);
        }
    }

    /// Adds every image in `source`.
    pub fn unpack(&mut self, source: &Source, budget: &mut Budget) {
        let bytes = match &source.bytes {
            Ok(Stored::Copied(bytes)) => bytes.as_slice(),
            Ok(Stored::InFile(file, span)) => {
                return self.unpack_file(
                    file,
                    Run::new(span.clone(), None),
                    &source.origin,
                    budget,
                );
            }
            Err(error) => return self.problem(&source.origin, error),
        };
        let (store, mut run) = (Store::new(bytes), Run::new(0..bytes.len() as u64, None));
        while let Some(members) = run.next(&store, budget) {
            for member in members {
                match member.and_then(|member| fetch(&store, &member, &source.origin, budget)) {
                    Ok(mut image) => {
                        image.bias = source.bias;
                        self.add(image, budget);
                    }
                    Err(error) => self.problem(&source.origin, &error),
                }
            }
        }
    }

    /// Adds every image in a run of `file`, but holds the bytes of only one at a time.
    pub(crate) fn unpack_file(
        &mut self,
        file: &Arc<Store<File>>,
        mut run: Run,
        origin: &Origin,
        budget: &mut Budget,
    ) {
        loop {
            let mut left = budget.clone();
            let Some(members) = run.next(file, &mut left) else { return file.release() };
            for member in members {
                let fetched =
                    member.and_then(|it| Ok((fetch(file, &it, origin, &mut left.clone())?, it)));
                match fetched {
                    Ok((mut image, member)) => {
                        self.read_contents(&mut image, budget);
                        image.leave_in(file, member.place);
                        self.images.push(Arc::new(image));
                    }
                    Err(error) => self.problem(origin, &error),
                }
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.images.is_empty() && self.crash.is_none()
    }

    /// The images, with the numbers that listings give them.
    pub(crate) fn numbered(&self) -> impl Iterator<Item = (usize, &Arc<Image>)> {
        (1..).zip(&self.images)
    }

    /// Where the images have code, with the index of each.
    pub(crate) fn code(&self) -> IntervalIndex<usize> {
        let images = self.images.iter().enumerate();
        images
            .flat_map(|(at, image)| image.contents.code.iter().map(move |it| (it.clone(), at)))
            .collect()
    }

    pub fn extend(&mut self, other: &Self) {
        self.images.extend_from_slice(&other.images);
        self.problems.extend_from_slice(&other.problems);
        self.opaque += other.opaque;
        self.is_over_limit |= other.is_over_limit;
    }
}

fn fetch(
    store: &Store<impl Memory>,
    member: &Member,
    origin: &Origin,
    budget: &mut Budget,
) -> Result<Image, ReadError> {
    Image::gpu(origin.clone(), store.fetch(&member.place, budget)?, member.label.clone())
}
