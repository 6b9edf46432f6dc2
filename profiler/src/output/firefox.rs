//! The Firefox Profiler's format. Each stack is one sample with a weight, so there is no timeline.

use std::collections::HashMap;
use std::io;
use std::time::SystemTime;

use fxprof_processed_profile::{
    self as firefox, CategoryColor, CpuDelta, FrameFlags, FrameInfo, Timestamp,
};

use super::{CUT, labels};
use crate::profile::Profile;

pub(super) fn write(profile: &Profile, title: &str) -> io::Result<Vec<u8>> {
    let mut out = firefox::Profile::new(title, SystemTime::now().into(), profile.period.into());
    out.set_symbolicated(true);
    let native = out.add_category("Native", CategoryColor::Blue);
    let generated = out.add_category("JIT", CategoryColor::Yellow);
    let mut frame = |label: &str, is_native| FrameInfo {
        frame: firefox::Frame::Label(out.intern_string(label)),
        category_pair: if is_native { native } else { generated }.into(),
        flags: FrameFlags::empty(),
    };
    let cut = frame(CUT, true);
    let frames = labels(profile).zip(&profile.locations).map(|(label, it)| frame(&label, it.module.is_some()));
    let frames = Vec::from_iter(frames);

    let (mut processes, mut threads) = (HashMap::new(), HashMap::new());
    let at = |samples: u64| Timestamp::from_nanos_since_reference(samples * profile.period.as_nanos() as u64);
    for (stack, &count) in &profile.stacks {
        // The viewer wants ids, and one here may stand for many processes or threads.
        let (id, name) = (threads.len() as u32 + 1, &stack.thread);
        let (thread, earlier) = threads.entry(name).or_insert_with(|| {
            let process = processes.entry(&name.process).or_insert_with(|| out.add_process(&name.process, id, at(0)));
            let thread = out.add_thread(*process, id, at(0), name.thread.is_none());
            out.set_thread_name(thread, name.thread.as_ref().unwrap_or(&name.process));
            (thread, 0)
        });
        let outermost = (!stack.is_complete).then_some(&cut).into_iter();
        let frames = outermost.chain(stack.frames.iter().map(|&index| &frames[index as usize]));
        let handle = out.intern_stack_frames(*thread, frames.cloned());
        let weight = count.try_into().unwrap_or(i32::MAX);
        out.add_sample(*thread, at(*earlier), handle, CpuDelta::ZERO, weight);
        *earlier += count;
    }
    Ok(serde_json::to_vec(&out)?)
}
