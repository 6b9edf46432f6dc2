//! Folded stacks, which are a line for each stack, and the flame graph that is drawn from them.

use std::collections::BTreeMap;
use std::io;

use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};
use jitscope_inspect::Escaped;

use super::{CUT, labels};
use crate::profile::{Profile, ThreadName};

/// The format has no quoting. Semicolons part the frames, `#` starts a comment, and numbers at the end
/// are counts. XML has no place for two characters.
fn as_frame(name: &str) -> String {
    let name =
        Escaped(name.trim()).to_string().replace(';', ":").replace(['\u{fffe}', '\u{ffff}'], "?");
    let is_number = |word: &str| word.chars().all(|it| it.is_ascii_digit() || it == '.');
    let is_misread = name.starts_with('#') || name.rsplit(' ').next().is_some_and(is_number);
    if is_misread { format!("[{name}]") } else { name }
}

/// Sorted, and each with its newline.
pub(super) fn lines(profile: &Profile) -> Vec<String> {
    let labels = Vec::from_iter(labels(profile).map(|label| as_frame(&label)));
    let mut counts = BTreeMap::<_, u64>::new();
    for (stack, count) in &profile.stacks {
        let ThreadName { process, thread } = &stack.thread;
        let names = Vec::from_iter([process].into_iter().chain(thread).map(|name| as_frame(name)));
        let names = names.iter().map(String::as_str).chain((!stack.is_complete).then_some(CUT));
        let frames = stack.frames.iter().map(|&index| labels[index as usize].as_str());
        *counts.entry(Vec::from_iter(names.chain(frames)).join(";")).or_default() += count;
    }
    counts.into_iter().map(|(stack, count)| format!("{stack} {count}\n")).collect()
}

pub(super) fn flame_graph(profile: &Profile, title: &str) -> io::Result<Vec<u8>> {
    let mut options = Options::default();
    options.title = as_frame(title);
    options.subtitle = Some(profile.summary());
    // With the root at the bottom, a compiler's deep stacks would push all else off the screen.
    options.direction = Direction::Inverted;
    options.deterministic = true;
    options.text_truncate_direction = TextTruncateDirection::Right;
    let (lines, mut svg) = (lines(profile), Vec::new());
    match flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg) {
        // With no samples, it draws a picture that says so and reports an error too.
        Err(error) if !lines.is_empty() => Err(error),
        _ => Ok(svg),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_never_taken_for_a_count_a_comment_or_two_frames() {
        let names = ["f (a.c:3)", "[u8; 4]", "worker 12", "# x", "a\nb 1", ""].map(super::as_frame);
        assert_eq!(names, ["f (a.c:3)", "[u8: 4]", "[worker 12]", "[# x]", r"[a\nb 1]", "[]"]);
    }
}
