//! The times and round trips of named operations, and the table of them.

use std::time::{Duration, Instant};

use jitscope::Session;

/// In the order of their first samples.
#[derive(Default)]
pub(super) struct Samples(Vec<Row>);

struct Row {
    name: String,
    times: Vec<Duration>,
    round_trips: u64,
}

impl Row {
    fn median(&self) -> Duration {
        let mut times = self.times.clone();
        times.sort();
        times[times.len() / 2]
    }
}

impl Samples {
    pub(super) fn add(&mut self, name: &str, time: Duration, round_trips: u64) {
        match self.0.iter_mut().find(|row| row.name == name) {
            Some(row) => row.times.push(time),
            None => self.0.push(Row { name: name.into(), times: vec![time], round_trips }),
        }
    }

    /// Times `operation`, and counts its round trips if it has a `session` before and after.
    pub(super) fn time<T>(
        &mut self,
        name: &str,
        session: Option<&Session>,
        operation: impl FnOnce() -> T,
    ) -> T {
        let round_trips = || session.map_or(0, |session| session.statistics().round_trips);
        let (before, started) = (round_trips(), Instant::now());
        let result = operation();
        self.add(name, started.elapsed(), round_trips() - before);
        result
    }

    /// These are Rust's. Each median is also given as a multiple of an empty call's.
    pub(super) fn print_beside(&self, c: &Self) {
        let find =
            |samples: &'_ Self, name: &str| samples.0.iter().position(|row| row.name == name);
        let call = self.0[find(self, "call").unwrap()].median();
        println!(
            "    {:<26} {:>10} {:>10} {:>7} {:>9} {:>6}",
            "", "Rust", "C", "C/Rust", "calls", "trips"
        );
        assert_eq!(self.0.len(), c.0.len(), "the two languages do the same");
        for row in &self.0 {
            let other = &c.0[find(c, &row.name).expect(&row.name)];
            let (Row { name, round_trips, .. }, ours, theirs) = (row, row.median(), other.median());
            assert_eq!(*round_trips, other.round_trips, "{name}");
            let (ratio, calls) = (theirs.div_duration_f64(ours), ours.div_duration_f64(call));
            println!(
                "    {name:<26} {ours:>10.1?} {theirs:>10.1?} {ratio:>7.2} {calls:>9.1} {round_trips:>6}"
            );
        }
    }
}
