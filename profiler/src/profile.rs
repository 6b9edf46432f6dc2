//! How many samples each stack has had. Threads and processes that share a name count as one.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{io, thread};

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use jitscope_inspect::stacks::Place;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ThreadName {
    pub(crate) process: Rc<str>,
    /// If it has one of its own.
    pub(crate) thread: Option<Rc<str>>,
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Stack {
    pub(crate) thread: ThreadName,
    /// The index of each frame, outermost first.
    pub(crate) frames: Box<[u32]>,
    pub(crate) is_complete: bool,
}

/// A profile whose files have yet to be asked for their names.
#[derive(Default)]
pub struct Counts {
    pub(crate) period: Duration,
    pub(crate) includes_kernel: bool,
    pub(crate) lost: u64,
    pub warnings: BTreeSet<String>,
    places: IndexSet<Place, RandomState>,
    /// To a thread that reads the DWARF for each new place, so that little is left for the end.
    preparations: Option<Sender<Box<dyn FnOnce() + Send>>>,
    stacks: IndexMap<Stack, u64, RandomState>,
}

/// A line in a function, or the function alone.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Location {
    /// `None` for code of which nothing is known.
    pub(crate) function: Option<String>,
    pub(crate) line: Option<(String, u32)>,
    /// The program or library.
    pub(crate) module: Option<String>,
    pub(crate) is_inlined: bool,
}

pub struct Profile {
    pub(crate) period: Duration,
    pub(crate) includes_kernel: bool,
    pub(crate) lost: u64,
    pub(crate) locations: IndexSet<Location, RandomState>,
    pub(crate) stacks: IndexMap<Stack, u64, RandomState>,
}

impl Counts {
    pub(crate) fn new(period: Duration, includes_kernel: bool) -> io::Result<Self> {
        let (sender, preparations) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let prepare = move || preparations.into_iter().for_each(|prepare| prepare());
        thread::Builder::new().name("jitscope-dwarf".into()).spawn(prepare)?;
        Ok(Self { period, includes_kernel, preparations: Some(sender), ..Self::default() })
    }

    fn index(&mut self, place: Place) -> u32 {
        let (index, is_new) = self.places.insert_full(place);
        if is_new
            && let Some((thread, work)) =
                self.preparations.as_ref().zip(self.places[index].preparation())
        {
            let _ = thread.send(Box::new(work));
        }
        index as u32
    }

    /// `places` come innermost first.
    pub(crate) fn add(&mut self, thread: ThreadName, mut places: Vec<Place>, is_complete: bool) {
        places.resize(places.len().max(1), Place::Unknown);
        let frames = places.into_iter().rev().map(|place| self.index(place)).collect();
        *self.stacks.entry(Stack { thread, frames, is_complete }).or_default() += 1;
    }

    pub(crate) fn samples(&self) -> u64 {
        self.stacks.values().sum()
    }

    /// `progress` is told how many addresses have their names, of how many.
    pub fn name(self, mut progress: impl FnMut(usize, usize)) -> Profile {
        let Self { period, includes_kernel, lost, places, .. } = self;
        let mut locations = IndexSet::default();
        let named = places.iter().enumerate().map(|(done, place)| {
            progress(done, places.len());
            let frames =
                place.frames().into_iter().rev().enumerate().map(|(depth, frame)| Location {
                    function: frame.function,
                    line: frame.file.zip(frame.line),
                    module: place.module().map(Into::into),
                    is_inlined: depth > 0,
                });
            Vec::from_iter(frames.map(|it| locations.insert_full(it).0 as u32))
        });
        let named = Vec::from_iter(named);
        let mut stacks = IndexMap::default();
        for (stack, count) in self.stacks {
            let frames = stack.frames.iter().flat_map(|&it| &named[it as usize]).copied().collect();
            *stacks.entry(Stack { frames, ..stack }).or_default() += count;
        }
        Profile { period, includes_kernel, lost, locations, stacks }
    }
}

impl Profile {
    /// Outermost first.
    pub(crate) fn frames<'a>(
        &'a self,
        stack: &'a Stack,
    ) -> impl DoubleEndedIterator<Item = &'a Location> {
        stack.frames.iter().map(|&index| &self.locations[index as usize])
    }
}

impl Location {
    /// Code with no name is known by its file.
    pub(crate) fn name(&self) -> String {
        match (&self.function, &self.module) {
            (Some(function), _) => function.clone(),
            (None, Some(module)) => format!("?? ({module})"),
            (None, None) => "??".into(),
        }
    }
}
