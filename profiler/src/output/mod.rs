//! A profile for people and for other tools.

mod firefox;
mod folded;
mod table;

use std::io;
use std::path::Path;

use jitscope_inspect::Escaped;

use crate::profile::{Location, Profile};

/// Stands for the outer frames of a stack that could not be followed to its end.
const CUT: &str = "[cut]";

#[derive(Clone, Copy)]
pub enum Format {
    FlameGraph,
    Firefox,
    Folded,
}

impl Format {
    /// By the file's extension.
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "svg" => Some(Self::FlameGraph),
            "json" => Some(Self::Firefox),
            "folded" => Some(Self::Folded),
            _ => None,
        }
    }

    /// `title` says what was profiled.
    pub fn write(self, profile: &Profile, title: &str) -> io::Result<Vec<u8>> {
        match self {
            Self::FlameGraph => folded::flame_graph(profile, title),
            Self::Firefox => firefox::write(profile, title),
            Self::Folded => Ok(folded::lines(profile).concat().into()),
        }
    }
}

/// For each location, its function with the name of its file and its line.
fn labels(profile: &Profile) -> impl Iterator<Item = String> {
    let label = |location: &Location| match &location.line {
        Some((file, line)) => {
            let file = file.rsplit('/').next().unwrap_or(file);
            format!("{} ({file}:{line})", location.name())
        }
        None => location.name(),
    };
    profile.locations.iter().map(move |it| Escaped(label(it)).to_string())
}
