//! A slab that grows a chunk at a time, so that no insertion has to move all the others.

use std::ops::{Index, IndexMut};

use slab::Slab;

const CHUNK: usize = 512;

pub(super) struct Slots<T> {
    chunks: Vec<Slab<T>>,
    /// The chunks that are not full.
    roomy: Vec<usize>,
    len: usize,
}

impl<T> Slots<T> {
    pub(super) const fn new() -> Self {
        Self { chunks: Vec::new(), roomy: Vec::new(), len: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.chunks.iter().flatten().map(|(_, value)| value)
    }

    pub(super) fn insert(&mut self, value: T) -> usize {
        let chunk = self.roomy.pop().unwrap_or_else(|| {
            self.chunks.push(Slab::new());
            self.chunks.len() - 1
        });
        let key = chunk * CHUNK + self.chunks[chunk].insert(value);
        self.roomy.extend((self.chunks[chunk].len() < CHUNK).then_some(chunk));
        self.len += 1;
        key
    }

    pub(super) fn remove(&mut self, key: usize) -> T {
        let chunk = key / CHUNK;
        self.roomy.extend((self.chunks[chunk].len() == CHUNK).then_some(chunk));
        self.len -= 1;
        self.chunks[chunk].remove(key % CHUNK)
    }
}

impl<T> Index<usize> for Slots<T> {
    type Output = T;

    fn index(&self, key: usize) -> &T {
        &self.chunks[key / CHUNK][key % CHUNK]
    }
}

impl<T> IndexMut<usize> for Slots<T> {
    fn index_mut(&mut self, key: usize) -> &mut T {
        &mut self.chunks[key / CHUNK][key % CHUNK]
    }
}
