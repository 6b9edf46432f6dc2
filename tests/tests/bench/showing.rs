//! Stored results, shown again. Every later release must read `version-1.json` as it is.

use std::fs;

use jitscope_tests::{Outcome, Scratch, fixture};
use serde_json::{Value, json};

use crate::bench;

fn stored() -> Value {
    serde_json::from_slice(&fs::read(fixture("bench/version-1.json")).unwrap()).unwrap()
}

/// Returns the table and the plot.
fn show(report: &Value) -> (Outcome, String) {
    let scratch = Scratch::new();
    let (json, plot) =
        (scratch.write("results.json", report.to_string()), scratch.path("plot.svg"));
    let outcome = bench("--from", &[&json, "--plot".as_ref(), &plot]);
    (outcome, fs::read_to_string(plot).unwrap_or_default())
}

#[test]
fn version_1_reads_back_whole() {
    let again = bench("--json --from", &[&fixture("bench/version-1.json")]).success();
    assert_eq!(serde_json::from_str::<Value>(&again.stdout).unwrap(), stored());
}

#[test]
fn the_table_has_a_row_and_the_plot_a_point_for_each_case() {
    let (outcome, plot) = show(&stored());
    assert_eq!(
        outcome.success().stdout,
        fs::read_to_string(fixture("bench/version-1.txt")).unwrap()
    );
    assert_eq!(plot.matches("<circle").count(), 6);
    assert!(
        plot.contains(">linker jitscope, batch 1<") && plot.contains("unmerged: no run counted")
    );
}

#[test]
fn a_slower_case_is_drawn_higher_and_a_larger_one_further_right() {
    let mut report = stored();
    let mut results = [report["results"][0].clone(), report["results"][0].clone()];
    results[1]["case"]["modules"] = json!(5000);
    results[1]["seconds"] = json!({"min": 90.0, "median": 100.0, "max": 110.0});
    report["results"] = json!(results);
    let plot = show(&report).1;
    let values = |name| -> Vec<f64> {
        plot.split(name)
            .skip(1)
            .map(|rest| rest.split('"').next().unwrap().parse().unwrap())
            .collect()
    };
    let (across, down) = (values("cx=\""), values("cy=\""));
    assert!(
        0.0 < across[0] && across[0] < across[1] && 0.0 < down[1] && down[1] < down[0],
        "{plot}"
    );
}

#[test]
fn text_stays_text_and_unknown_fields_are_ignored() {
    let mut report = stored();
    report["cpu"] = json!("<script>&\u{1b}[2J");
    report["added_later"] = json!(1);
    report["results"] = json!([]);
    let (outcome, plot) = show(&report);
    assert!(outcome.success().stdout.starts_with("<script>&\u{fffd}[2J"));
    assert!(plot.contains("&lt;script&gt;&amp;\u{fffd}[2J") && !plot.contains("NaN"), "{plot}");
}

#[test]
fn other_files_are_refused_with_the_reason() {
    for (pointer, value, reason) in [
        ("/version", json!(2), "format version 2, and this jitscope reads only 1"),
        ("/results", json!("none"), "not the output of `jitscope bench --json`"),
        ("/results/0/seconds/min", json!(0), "out of range"),
    ] {
        let mut report = stored();
        *report.pointer_mut(pointer).unwrap() = value;
        let outcome = show(&report).0.status(125);
        assert!(outcome.stderr.contains(reason), "{}", outcome.stderr);
    }
}
