//! `--stats`: what had been linked and registered when the program was ready to start.

use std::io::{self, Write};
use std::time::Duration;

use jitscope::Statistics;

pub(super) fn print(statistics: &Statistics, reading: Duration) -> io::Result<()> {
    let counts = [
        ("objects", statistics.objects),
        ("links", statistics.links),
        ("code bytes", statistics.code_bytes),
        ("data bytes", statistics.data_bytes),
        ("debug bytes", statistics.debug_bytes),
        ("round trips", statistics.round_trips),
        ("rendezvous", statistics.rendezvous),
        ("debug entries", statistics.entries),
        ("bytes held for debuggers", statistics.registered_bytes),
    ];
    let phases = [
        ("read and compile", reading),
        ("resolve", statistics.resolve_time),
        ("lay out", statistics.layout_time),
        ("prepare", statistics.prepare_time),
        ("relocate", statistics.relocate_time),
        ("commit", statistics.commit_time),
    ];
    let counts = counts.map(|(name, count)| format!("{name}: {count}\n"));
    let phases = phases.map(|(name, time)| format!("{name}: {:.3} ms\n", time.as_secs_f64() * 1e3));
    io::stderr().write_all((counts.concat() + &phases.concat()).as_bytes())
}
