//! What a session showed, without what is cosmetic.

use jitscope_tests::Outcome;

/// Lines that tell of the debugger's own work, or that come whenever another thread gets to them.
const CHATTER: &[&str] = &[
    "[Thread debugging",
    "Using host libthread_db",
    "[Switching to",
    "[New ",
    "[Attaching after",
    "has no plugin for the language",
    "added to breakpoint",
    " launched: ",
    " resuming",
    "(0x00000009) killed",
    " stopped and restarted: ",
];

/// Signs that a debugger has failed, or has lost track of a breakpoint or a watchpoint.
const FAILURES: &[&str] = &[
    "Error in re-setting breakpoint",
    "internal-error",
    "Cannot insert",
    "Could not insert",
    "lost connection",
    "SIGILL",
    "signal SIGSEGV",
    "signal SIGTRAP",
    "Traceback (most recent call last)",
    "Python Exception",
];

/// What comes just before a number that may vary. lldb numbers only the threads that it has seen at
/// some stop, even one of its own, and counts locations in modules that have gone.
const BEFORE_VARYING: &[&str] =
    &["rocess ", "JIT(", "thread #", "thread select #", "locations = ", "resolved = "];

/// Where libraries and stacks start, above the program, its heap and the modules.
const HIGH: u64 = if cfg!(target_arch = "aarch64") { 0xff << 40 } else { 0x7f << 40 };

#[derive(PartialEq)]
pub struct Transcript(Vec<String>);

impl Transcript {
    pub fn of(outcome: &Outcome) -> Self {
        let text = format!("{}\nthe debugger exits with {}", outcome.stdout, outcome.status);
        let lines = text.lines().map(str::trim_end).skip_while(|line| !line.starts_with("$ "));
        let lines = lines.filter(|line| !line.is_empty());
        let lines = lines.filter(|line| !CHATTER.iter().any(|chatter| line.contains(chatter)));
        // At the first instruction after an exec, lldb may take a word on the stack for a frame.
        Self(lines.map(settled).filter(|line| line != "    frame #1: #").collect())
    }

    pub fn text(&self) -> String {
        self.0.join("\n") + "\n"
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.0.iter().any(|line| line.contains(text))
    }

    /// Why this session cannot be the oracle, if there is a reason.
    pub fn failure(&self) -> Option<&str> {
        let strayed = |line: &str| {
            let numbers =
                line.strip_prefix("at checkpoint ").and_then(|it| it.split_once(", expected "));
            numbers.is_some_and(|(reached, expected)| reached != expected)
        };
        let failed = |line: &&str| strayed(line) || FAILURES.iter().any(|sign| line.contains(sign));
        let ended = self.0.iter().any(|line| line == "the script has ended");
        let sign = self.0.iter().map(String::as_str).find(failed);
        sign.or((!ended).then_some("the script did not end"))
    }

    /// The first lines that differ, after the command that led to them.
    pub fn difference(&self, other: &Self, other_name: &str) -> String {
        let same = self.0.iter().zip(&other.0).take_while(|(ours, theirs)| ours == theirs).count();
        let command = self.0[..same].iter().rfind(|line| line.starts_with("$ "));
        let mut text =
            format!("line {}, after {}\n", same + 1, command.map_or("the start", |it| it));
        for (name, lines) in [("plain", &self.0), (other_name, &other.0)] {
            for line in lines[same..].iter().take(4) {
                text += &format!("{name:>9}| {line}\n");
            }
        }
        text
    }
}

fn settled(line: &str) -> String {
    // gdb says where a condition is evaluated only if its target could do it.
    let line = line.trim_end_matches(" (target evals)").trim_end_matches(" (host evals)");
    // lldb takes a disabled breakpoint for resolved if its code was announced after it was disabled.
    let line = match line
        .split_once(", resolved = ")
        .zip(line.split_once("hit count = 0 Options: disabled"))
    {
        Some(((start, _), (_, end))) => format!("{start} Options: disabled{end}"),
        None => without_locations(line),
    };
    // A parked thread may or may not have reached its system call.
    let is_parked = line.contains(" parked ()") || line.contains("`parked");
    let mut text = String::new();
    for word in line.split_inclusive(|it: char| !it.is_ascii_alphanumeric()) {
        let number = word.trim_end_matches(|it: char| !it.is_ascii_alphanumeric());
        let address = number.strip_prefix("0x").and_then(|it| u64::from_str_radix(it, 16).ok());
        let is_number = address.is_some() || number.parse::<u64>().is_ok();
        let varies = BEFORE_VARYING.iter().any(|before| text.ends_with(before))
            || address >= Some(HIGH)
            || (is_parked && (address.is_some() || text.ends_with("+ ")));
        text += &if is_number && varies { word.replacen(number, "#", 1) } else { word.to_owned() };
    }
    text
}

/// Turns lldb's `breakpoint 5.2 4.1 -3.1` into `breakpoint [4, 5]`. It numbers and lists locations in the
/// order that it found them, and the negative ones are its own.
fn without_locations(line: &str) -> String {
    let Some((start, list)) = line.split_once("stop reason = breakpoint ") else {
        return line.to_owned();
    };
    let number = |location: &str| location.split_once('.')?.0.parse::<u32>().ok();
    let mut breakpoints: Vec<_> = list.split(' ').filter_map(number).collect();
    breakpoints.sort_unstable();
    format!("{start}stop reason = breakpoint {breakpoints:?}")
}
