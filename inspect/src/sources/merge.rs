//! Many images of JIT code as few.

use std::ops::Range;

use jitscope_debug_object::image::Image;
use jitscope_debug_object::ranges::{IntervalIndex, RangeMap};
use jitscope_debug_object::{self as debug_object, Address, DebugObject, Elf};
use jitscope_gpu::input::ReadError;

use super::findings::Findings;
use super::image::Kind;

/// Turns images into debug objects of which no two overlap.
#[derive(Default)]
pub(crate) struct Adoption {
    adopted: RangeMap<()>,
    /// The code of the images that were refused.
    refused: Vec<Range<Address>>,
}

impl Adoption {
    pub(crate) fn adopt(&mut self, image: &[u8]) -> Result<DebugObject, ReadError> {
        let object = DebugObject::adopt(image).map_err(ReadError::from);
        object.and_then(|object| self.occupy(&object).map(|()| object)).inspect_err(|_| {
            let code = Image::parse(image).map(|image| image.code()).unwrap_or_default();
            self.refused.extend(code);
        })
    }

    fn occupy(&mut self, object: &DebugObject) -> Result<(), ReadError> {
        let regions = object.regions().iter().map(|region| &region.range);
        for region in regions.clone() {
            if let Some((taken, ())) = self.adopted.overlapping(region).next() {
                return Err(ReadError::Overlap(taken.start.max(region.start)));
            }
        }
        regions.for_each(|region| self.adopted.insert(region.clone(), ()));
        Ok(())
    }

    /// All the memory that the images describe, adopted or not.
    pub(crate) fn occupied(&self) -> impl Iterator<Item = Range<Address>> {
        self.adopted.iter().map(|(range, ())| range).chain(self.refused.iter().cloned())
    }
}

/// Writes `objects` as one file, none of whose sections spans anything else that is `occupied`.
pub(crate) fn pack<T>(
    objects: &mut [DebugObject],
    occupied: &IntervalIndex<T>,
) -> Result<Elf, debug_object::Error> {
    Elf::pack(objects, |gap| occupied.is_vacant(gap))
}

/// All the JIT code of `findings` in one file, and a message for each image that is not in it.
pub(crate) fn all(findings: &Findings) -> (Result<Elf, ReadError>, Vec<String>) {
    let (mut adoption, mut objects, mut left_out) = (Adoption::default(), Vec::new(), Vec::new());
    for (id, image) in findings
        .numbered()
        .filter(|(_, it)| matches!(it.kind, Kind::Jit | Kind::Perf | Kind::Jvm | Kind::Unwind))
    {
        match image.bytes().and_then(|bytes| adoption.adopt(&bytes)) {
            Ok(object) => objects.push(object),
            Err(error) => {
                left_out.push(format!("image {id} ({}) is left out: {error}", image.origin))
            }
        }
    }
    if objects.is_empty() {
        return (Err(ReadError::other("there is no JIT code to merge")), left_out);
    }
    let occupied = adoption.occupied().map(|range| (range, ())).collect();
    (pack(&mut objects, &occupied).map_err(ReadError::from), left_out)
}
