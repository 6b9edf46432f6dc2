//! Inside a crate, modules form layers: what two siblings both need lies below them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

use jitscope_tests::{Scratch, workspace};

use crate::imports::Crate;

/// For each module, the siblings that it or anything in it imports.
type Graph = BTreeMap<String, BTreeSet<String>>;

/// The shortest circle through each module that is in one, from its first module by name.
fn circles(root: &Path) -> BTreeSet<String> {
    let mut graph = Graph::new();
    for (user, used) in Crate::read(root).imports() {
        if let Some(fork) = user.iter().zip(&used).position(|(a, b)| a != b) {
            graph.entry(user[..=fork].join("::")).or_default().insert(used[..=fork].join("::"));
        }
    }
    let show = |mut circle: Vec<&str>| {
        let first = (0..circle.len()).min_by_key(|&index| circle[index]).unwrap();
        circle.rotate_left(first);
        format!("{} -> {}", circle.join(" -> "), circle[0])
    };
    graph.keys().filter_map(|start| way_back(&graph, start)).map(show).collect()
}

fn way_back<'g>(graph: &'g Graph, start: &'g str) -> Option<Vec<&'g str>> {
    let (mut ways, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    loop {
        let way = ways.pop_front()?;
        for next in graph.get(way[way.len() - 1]).into_iter().flatten() {
            if next == start {
                return Some(way);
            }
            ways.extend(seen.insert(next).then(|| [&way[..], &[next]].concat()));
        }
    }
}

#[test]
fn no_sibling_modules_import_each_other() {
    let folders = [workspace().to_owned(), workspace().join("examples")];
    let packages = folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let roots = packages.flat_map(|package| {
        let package = package.unwrap().path();
        ["src/lib.rs", "src/main.rs", "src/bin/jitscope/main.rs"].map(|root| package.join(root))
    });
    let roots: Vec<_> = roots.filter(|root| root.exists()).collect();
    assert!(roots.len() > 10, "{roots:?}");
    let mut found = String::new();
    for root in roots {
        let name = root.strip_prefix(workspace()).unwrap().display();
        found.extend(circles(&root).iter().map(|circle| format!("{name}: {circle}\n")));
    }
    assert!(found.is_empty(), "modules import each other:\n{found}");
}

#[test]
fn circles_are_found_however_they_are_spelled() {
    let scratch = Scratch::new();
    scratch.write("a.rs", "use crate::{Renamed, low::Low};");
    scratch.write("b/mod.rs", "mod x; mod y; pub use x::Thing;");
    scratch.write("b/x.rs", "use super::y::{self, Y}; fn f() { m!(crate::c::g()) }");
    scratch.write("b/y.rs", "use super::Thing;");
    scratch.write("c.rs", "use super::a::*;");
    scratch.write("low.rs", "/// [`crate::a`]\nstruct Low; mod tests { use crate::a; }");
    let root = scratch.write("lib.rs", "mod a; mod b; mod c; mod low; use {b::Thing as Renamed};");
    assert_eq!(Vec::from_iter(circles(&root)), ["a -> b -> c -> a", "b::x -> b::y -> b::x"]);
}
