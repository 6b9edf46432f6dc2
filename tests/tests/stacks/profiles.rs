//! `jitscope profile`.

use std::fs;
use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, fixture, jitscope, tool};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;

use crate::support::{await_stop, build, from_source, start, unprivileged};

/// Each line of shares.c, with the percentage of the time that it takes.
const LINES: [(&str, f64); 4] = [
    ("first (shares.c:6)", 10.0),
    ("first (shares.c:7)", 40.0),
    ("second (shares.c:12)", 30.0),
    ("second (shares.c:13)", 20.0),
];

fn build_engine() -> Scratch {
    let scratch = Scratch::new();
    build(&scratch, "shares_engine");
    for (name, choice) in [("first", "-DFIRST"), ("second", "-DSECOND")] {
        let place =
            format!("-Wl,-Ttext=0x10000000,-e,{name},--build-id=none,-z,max-page-size=4096");
        scratch.build(
            "gcc",
            &[fixture("stacks/shares.c")],
            &["-g", "-O1", "-nostdlib", "-static", &place, choice],
            name,
        );
    }
    scratch
}

fn profile(scratch: &Scratch) -> Command {
    let mut command = jitscope();
    command.current_dir(scratch.root()).args(["profile", "-o", "out.folded"]);
    command
}

/// The samples whose stacks `is_counted` holds for.
fn samples(scratch: &Scratch, is_counted: impl Fn(&str) -> bool) -> f64 {
    let text = fs::read_to_string(scratch.path("out.folded")).unwrap();
    let stacks = text.lines().map(|line| line.rsplit_once(' ').unwrap());
    stacks
        .filter(|(stack, _)| is_counted(stack))
        .map(|(_, count)| count.parse::<f64>().unwrap())
        .sum()
}

#[track_caller]
fn assert_shares(scratch: &Scratch, shares: &[(&str, f64)], shown: &str) {
    // Under emulation, starting up would take some points of its own.
    let is_start_up = |it: &str| !it.contains(";main (") && !it.contains("[cut]");
    let all = samples(scratch, |it| !(cfg!(target_arch = "aarch64") && is_start_up(it)));
    for (frame, share) in shares {
        let found =
            100.0 * samples(scratch, |it| it.contains(";main (") && it.ends_with(frame)) / all;
        assert!((found - share).abs() <= 3.0, "{frame} has {found}%, and not {share}%:\n{shown}");
    }
}

#[test]
fn known_shares_are_found_by_line_while_the_memory_is_reused() {
    let scratch = build_engine();
    let command = ["--", "./shares_engine", "list", "4", "2000000", "first", "second"];
    let shown =
        unprivileged(&scratch).args(["profile", "-o", "out.folded"]).args(command).run().success();
    assert_shares(&scratch, &LINES, &shown.stderr);
    assert_eq!(shown.stdout, "running\n");
    assert_in_order(
        &shown.stderr,
        &[" 0 lost", "Function", "first", "Line", "shares.c:7 in first", "shares.c:12 in second"],
    );
}

#[test]
fn a_perf_map_names_each_sample_by_its_time() {
    let scratch = build_engine();
    let command =
        ["--", "./shares_engine", "map", "4", "3000000", "first", "second", "second", "second"];
    let shown = profile(&scratch).args(command).run().success();
    assert_shares(&scratch, &[(";first", 25.0), (";second", 75.0)], &shown.stderr);
}

#[test]
fn a_live_process_is_sampled_with_its_children_until_it_ends() {
    let scratch = build_engine();
    let script = "echo running; read line; ./shares_engine list 0.5 1000000 first; true";
    let mut shell = tool("sh").args(["-c", script]).current_dir(scratch.root()).background();
    shell.await_stdout("running");
    let mut profile = profile(&scratch).args(["-p", &shell.id().to_string()]).background();
    profile.await_stderr("sampling process");
    shell.finish().success();
    assert_in_order(&profile.finish().success().stdout, &["shares.c:7 in first"]);
    assert!(samples(&scratch, |it| it.starts_with("shares_engine;_start;")) > 0.0);
}

#[test]
fn a_live_process_outlasts_its_profile() {
    let scratch = Scratch::new();
    let program = start(&build(&scratch, "threads"), &["2"]);
    let pid = program.id().to_string();
    profile(&scratch).args(["--duration=0.5", "-p", &pid]).run().success();
    assert!(
        samples(&scratch, |it| it.starts_with("threads;spinner;") && it.contains(";spin (")) > 0.0
    );
    let mut interrupted = profile(&scratch).args(["-p", &pid]).background();
    interrupted.await_stderr("sampling process");
    interrupted.signal(Signal::INT);
    assert_in_order(&interrupted.finish().success().stdout, &[" samples, for "]);
    program.finish().success();
}

/// Works for a tenth of a second.
const WORK: &str = "#define _GNU_SOURCE
    #include <signal.h>
    #include <stdio.h>
    #include <sys/prctl.h>
    #include <time.h>
    #include <unistd.h>
    #define WORK for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;) for (volatile int i = 0; i < 99999; i++)
    ";

#[test]
fn an_interruption_ends_a_command_with_the_profile_so_far() {
    for (action, signal) in [("SIG_DFL", 2), ("SIG_IGN", 15)] {
        let scratch = Scratch::new();
        let main = format!(
            r#"int main(void) {{ signal(SIGINT, {action}); WORK; write(1, "running\n", 8); for (;;); }}"#
        );
        let mut profile = profile(&scratch)
            .arg("--")
            .arg(from_source(&scratch, &[WORK, &main].concat(), &[]))
            .background();
        profile.await_stdout("running");
        profile.signal(Signal::INT);
        assert_in_order(&profile.finish().status(128 + signal).stderr, &["Function", "main"]);
        assert!(samples(&scratch, |it| it.contains(";main (")) > 0.0);
    }
}

#[test]
fn a_program_that_forks_executes_and_is_killed_keeps_each_part() {
    let scratch = Scratch::new();
    let main = r#"void before(void) { WORK; } void child(void) { WORK; } void after(void) { WORK; }
        int wait(int *);
        int main(int count, char **words) {
          if (count > 1) after(), raise(SIGKILL);
          if (!fork()) child(), _exit(0);
          before(), wait(0), execl(words[0], "again", "x", NULL);
        }"#;
    profile(&scratch)
        .arg("--")
        .arg(from_source(&scratch, &[WORK, main].concat(), &[]))
        .run()
        .status(128 + 9);
    for function in [";before (", ";child (", ";after ("] {
        assert!(
            samples(&scratch, |it| it.starts_with("program;_start;") && it.contains(function))
                > 0.0,
            "{function}"
        );
    }
}

#[test]
fn a_stack_that_is_too_deep_is_marked_and_counted() {
    let scratch = Scratch::new();
    let main = "void leaf(void) { WORK; } int main(void) { volatile char deep[1 << 17]; leaf(); }";
    let shown = profile(&scratch)
        .arg("--")
        .arg(from_source(&scratch, &[WORK, main].concat(), &[]))
        .run()
        .success();
    // AArch64 keeps the return address below the array, so `main` may have a caller.
    let start =
        if cfg!(target_arch = "aarch64") { "program;[cut];" } else { "program;[cut];main (" };
    let is_cut = |it: &str| it.starts_with(start) && it.contains(";main (");
    assert!(samples(&scratch, |it| is_cut(it) && it.contains(";leaf (")) > 0.0);
    assert_in_order(
        &shown.stderr,
        &[&format!(" {} with a cut stack", samples(&scratch, |it| it.contains("[cut]")))],
    );
}

#[test]
fn names_stay_text_in_every_format() {
    const NAME: &str = "<script>a;b\"&\x1b[0m 12";
    let scratch = build_engine();
    fs::rename(scratch.path("first"), scratch.path(NAME)).unwrap();
    let command =
        ["-o", "out.svg", "-o", "out.JSON", "--", "./shares_engine", "map", "0.3", "1000000", NAME];
    let shown = profile(&scratch).args(command).run().success().stderr;
    assert!(shown.contains("<script>a;b") && !shown.contains('\x1b'), "{shown}");
    assert!(samples(&scratch, |it| it.ends_with(r#";[<script>a:b"& [0m 12]"#)) > 0.0);

    let titles = "import sys, xml.etree.ElementTree as x; print(*(e.text for e in x.parse('out.svg').findall('.//{*}title')))";
    let titles = tool("python3").args(["-c", titles]).current_dir(scratch.root()).run().success();
    assert_in_order(&titles.stdout, &[r#"[<script>a:b"& [0m 12] ("#]);
    let json: Value = fs::read_to_string(scratch.path("out.JSON")).unwrap().parse().unwrap();
    let thread = &json["threads"][0];
    assert!(thread["stringArray"].as_array().unwrap().contains(&r#"<script>a;b"& [0m 12"#.into()));
    let weights =
        thread["samples"]["weight"].as_array().unwrap().iter().map(|it| it.as_f64().unwrap());
    assert_eq!(weights.sum::<f64>(), samples(&scratch, |_| true));
}

#[test]
fn what_would_fail_afterwards_fails_before_the_command_runs() {
    let scratch = Scratch::new();
    for (output, cause) in [("out.txt", "must end in .svg"), ("missing/out.svg", "No such file")] {
        let shown = profile(&scratch).args(["-o", output, "--", "touch", "ran"]).run().status(125);
        assert_in_order(&shown.stderr, &[output, cause]);
    }
    let mut forbidden = tool("strace");
    forbidden
        .args(["-o/dev/null", "-einject=perf_event_open:error=EPERM"])
        .arg(jitscope().get_program());
    let shown = forbidden
        .args(["profile", "--", "touch", "ran"])
        .current_dir(scratch.root())
        .run()
        .status(125);
    assert_in_order(&shown.stderr, &["forbids sampling", "allow it with `"]);
    assert_eq!(
        profile(&scratch).args(["--", "./none"]).run().status(127).stderr.lines().count(),
        1
    );
    assert_eq!(fs::read_dir(scratch.root()).unwrap().count(), 0);
}

#[test]
fn the_command_has_its_say_on_other_signals_and_on_stopping() {
    let scratch = Scratch::new();
    let script = "trap 'echo reloaded' HUP; trap 'echo dumped' QUIT; trap 'echo saved; kill -STOP $$; echo back' TSTP
        trap 'exit 3' TERM; echo running; while :; do :; done";
    let mut command = tool("env");
    command
        .arg("--default-signal")
        .arg(jitscope().get_program())
        .args(["profile", "--", "sh", "-c", script]);
    let mut profile = command.current_dir(scratch.root()).background();
    let group = Pid::from_raw(profile.id().cast_signed()).unwrap();
    let signal_group = |signal| kill_process_group(group, signal).unwrap();
    profile.await_stdout("running");
    profile.signal(Signal::HUP);
    profile.await_stdout("reloaded");
    signal_group(Signal::QUIT);
    profile.await_stdout("dumped");
    signal_group(Signal::TSTP);
    profile.await_stdout("saved");
    await_stop(&profile);
    signal_group(Signal::CONT);
    profile.await_stdout("back");
    profile.signal(Signal::TERM);
    assert_in_order(&profile.finish().status(3).stderr, &[" samples, for "]);
}
