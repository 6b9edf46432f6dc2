//! Small objects from source text, and great numbers of them.

use std::path::PathBuf;

use crate::{Run, Scratch, tool};

impl Scratch {
    /// Compiles `text` with gcc and `-g`. The language goes by `name`, such as `a.c`, and the
    /// object is `a.o`.
    #[track_caller]
    pub fn object(&self, name: &str, text: &str, flags: &[&str]) -> PathBuf {
        self.write(name, text);
        let stem = name.rsplit_once('.').unwrap().0;
        self.build("gcc", &[name], &[&["-g", "-c"], flags].concat(), &format!("{stem}.o"))
    }

    /// Runs `ar OPTIONS name MEMBERS` in this folder.
    #[track_caller]
    pub fn archive(&self, options: &str, name: &str, members: &[&str]) -> PathBuf {
        tool("ar").current_dir(self.root()).args([options, name]).args(members).run().success();
        self.path(name)
    }

    /// `count` objects, as if `int fNNNNN(int x)` were each compiled from line 2 of `mNNNNN.c`. The
    /// compiler runs once, and each copy gets its number written in.
    pub fn numbered_objects(&self, count: usize) -> Vec<PathBuf> {
        let template = self.object("mNNNNN.c", "\nint fNNNNN(int x) { return x + 1; }\n", &[]);
        let template = std::fs::read(template).unwrap();
        let places: Vec<_> =
            (0..template.len()).filter(|&at| template[at..].starts_with(b"NNNNN")).collect();
        let copy = |number| {
            let (mut bytes, digits) = (template.clone(), format!("{number:05}"));
            places.iter().for_each(|&at| bytes[at..at + 5].copy_from_slice(digits.as_bytes()));
            self.write(&format!("m{digits}.o"), bytes)
        };
        (0..count).map(copy).collect()
    }
}
