//! `monitor cuda`, for the threads that are not listed.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::device::Device;
use super::driver::LaneState;
use super::lanes::Run;
use crate::error::Result;
use crate::ids::{Address, Tid};

pub(super) const HELP: &str = "  cuda report
    Show the GPU's threads, grouped by where they are
  cuda thread BLOCK THREAD
    List the thread with these indices, each X[,Y[,Z]], and its warp
";

pub(crate) const INDICES_USAGE: &str =
    "Give the indices of a block and of a thread, as in `cuda thread 1,0,0 37`.\n";

/// A block's and a thread's, each from `X`, `X,Y` or `X,Y,Z`, with or without parentheses.
pub(crate) fn indices(words: &[&str]) -> Option<[[u32; 3]; 2]> {
    let triple = |text: &str| {
        let mut triple = [0; 3];
        for (index, number) in text.trim_matches(['(', ')']).split(',').enumerate() {
            *triple.get_mut(index)? = number.parse().ok()?;
        }
        Some(triple)
    };
    let &[block, thread] = words else { return None };
    Some([triple(block)?, triple(thread)?])
}

pub(super) fn report(device: &mut Device) -> Result<String> {
    device.suspend()?;
    let mut groups = BTreeMap::<Address, (usize, LaneState)>::new();
    for wave in device.driver.waves()? {
        for lane in device.driver.lanes(wave)? {
            groups.entry(lane.pc).or_insert((0, lane)).0 += 1;
        }
    }
    let mut text = String::new();
    for (pc, (count, sample)) in groups {
        let (name, _) = device.driver.name_and_core(&sample);
        let _ = writeln!(text, "{count:7} at {pc}, such as {name}");
    }
    Ok(text)
}

/// Lists the waves that have such a thread, of which each launch may have one, and returns those.
pub(super) fn list(
    device: &mut Device,
    indices: [[u32; 3]; 2],
    run: &Run,
) -> Result<Vec<(Tid, String)>> {
    device.suspend()?;
    let mut found = Vec::new();
    for wave in device.driver.waves()? {
        let lanes = device.driver.lanes(wave)?;
        if let Some(lane) = lanes.iter().find(|it| [it.key.block, it.key.thread] == indices) {
            device.lanes.list(&lanes, run, None);
            found.extend(
                device.lanes.id(lane).map(|tid| (tid, device.driver.name_and_core(lane).0)),
            );
        }
    }
    Ok(found)
}
