//! A crash as text.

use std::fmt::{self, Display, Formatter};

use super::backtrace::{Frame, Value};
use super::crash::{Crash, Exception, Faulting, Group, Kernel};
use super::cubin::Site;
use super::location::Missing;
use super::state::Triple;
use super::summary::ThreadIndex;
use crate::input::Escaped;

/// JSON has them all.
const SHOWN_GROUPS: usize = 32;

impl Display for Crash {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            out,
            "CUDA core{}",
            if self.partial { ", of which only a part can be read" } else { "" }
        )?;
        for device in &self.devices {
            writeln!(
                out,
                "device {}: {} ({})",
                device.id,
                known(&device.name),
                known(&device.gpu)
            )?;
        }
        writeln!(out, "\n{}", self.headline())?;
        if let Some(Faulting { frames, .. }) = &self.thread {
            writeln!(out)?;
            frames
                .iter()
                .enumerate()
                .try_for_each(|(number, it)| write!(out, "#{number:<2} {it}"))?;
        }
        if !self.groups.is_empty() {
            writeln!(
                out,
                "\n{}:",
                if self.thread.is_some() { "other threads" } else { "threads" }
            )?;
        }
        self.groups.iter().take(SHOWN_GROUPS).try_for_each(|group| group.fmt(out))?;
        if let Some(rest @ [_, ..]) = self.groups.get(SHOWN_GROUPS..) {
            let threads: u64 = rest.iter().map(|group| group.counts.threads).sum();
            writeln!(out, "{threads:>7} at {} more places, which --json lists", rest.len())?;
        }
        Ok(())
    }
}

impl Crash {
    /// What happened, and in which thread.
    pub(super) fn headline(&self) -> String {
        let Some(exception @ Exception { device, sm, .. }) = &self.exception else {
            return "no thread has an exception".to_owned();
        };
        let place = format!("on device {device}, SM {sm}");
        match &self.thread {
            Some(Faulting { kernel, index, warp, lane, blamed_lanes, .. }) => {
                let doubt = match blamed_lanes {
                    ..=1 => String::new(),
                    count => format!(", the first of {count} lanes that the GPU blames alike"),
                };
                format!(
                    "{exception}\nin {kernel}, {index}\n{place}, warp {warp}, lane {lane}{doubt}"
                )
            }
            None => format!("{exception}\n{place}, in a thread that is not in the core"),
        }
    }
}

fn known(text: &Option<String>) -> Escaped<&str> {
    Escaped(text.as_deref().unwrap_or("??"))
}

/// ` at FILE:LINE`, if that is known.
fn source(site: &Site) -> String {
    let place = site.file.as_ref().zip(site.line);
    place.map(|(file, line)| format!(" at {}:{line}", Escaped(file))).unwrap_or_default()
}

impl Display for Exception {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.name {
            Some(name) => out.write_str(name)?,
            None => write!(out, "unknown exception {}", self.code)?,
        }
        self.pc.iter().try_for_each(|pc| {
            write!(out, " at {pc} in {}{}", known(&self.site.function), source(&self.site))
        })
    }
}

impl Display for Frame {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{} in {}", self.pc, known(&self.site.function))?;
        if !self.arguments.is_empty() {
            let arguments = self.arguments.iter().map(|it| format!("{}={it}", Escaped(&it.name)));
            write!(out, " ({})", arguments.collect::<Vec<_>>().join(", "))?;
        }
        writeln!(out, "{}{}", source(&self.site), if self.inlined { " (inlined)" } else { "" })?;
        self.locals
            .iter()
            .try_for_each(|local| writeln!(out, "        {} = {local}", Escaped(&local.name)))
    }
}

impl Display for Value {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match (&self.value, self.missing) {
            (Some(value), _) => Escaped(value).fmt(out),
            (_, Some(Missing::NotDumped)) => out.write_str("<not in the core>"),
            (_, Some(Missing::Unreadable)) => out.write_str("<unknown location>"),
            _ => out.write_str("<optimized out>"),
        }
    }
}

impl Display for Group {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self { device, kernel, pc, site, counts } = self;
        write!(out, "{:>7} at {pc} in {}{}", counts.threads, known(&site.function), source(site))?;
        if counts.faulting > 0 {
            write!(out, ", {} with an exception", counts.faulting)?;
        }
        writeln!(
            out,
            "\n        of {kernel} on device {device}, from {} to {}",
            counts.first, counts.last
        )
    }
}

impl Display for Kernel {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{}<<<{},{}>>>", known(&self.name), self.grid_size, self.block_size)
    }
}

impl Display for ThreadIndex {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "block {} thread {}", self.block, self.thread)
    }
}

impl Display for Triple {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let [x, y, z] = self.0;
        write!(out, "({x},{y},{z})")
    }
}
