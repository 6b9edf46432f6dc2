//! `jitscope bench`: what it counts and how it shows it. No test here looks at a time.

mod measuring;
mod showing;

use jitscope_tests::{Outcome, Run, jitscope};

fn bench(options: &str, paths: &[&std::path::Path]) -> Outcome {
    jitscope().arg("bench").args(options.split_whitespace()).args(paths).run()
}
