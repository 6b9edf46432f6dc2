//! Many like warnings as one. Two are alike if they differ only in their numbers.

use std::collections::HashMap;

/// So many like warnings are each shown, since a few may be separate faults.
const FEW: usize = 3;

fn without_numbers(warning: &str) -> String {
    let words = warning.split(|it: char| !it.is_ascii_alphanumeric());
    let words = words.filter(|word| !word.starts_with(|it: char| it.is_ascii_digit()));
    Vec::from_iter(words).join(" ")
}

/// `warnings` in order, with the first of many standing for them all.
pub(crate) fn condense(warnings: &[String]) -> Vec<String> {
    let mut counts = HashMap::<_, usize>::new();
    warnings.iter().for_each(|it| *counts.entry(without_numbers(it)).or_default() += 1);
    let shown = warnings.iter().filter_map(|warning| {
        let kind = without_numbers(warning);
        match *counts.get(&kind)? {
            ..=FEW => Some(warning.clone()),
            _ => Some(format!("{warning} (and {} more like it)", counts.remove(&kind)? - 1)),
        }
    });
    shown.collect()
}

/// The same for warnings that must be shown as they come.
#[derive(Default)]
pub struct Repeats(HashMap<String, usize>);

impl Repeats {
    /// What to show for `warning`, if anything.
    pub fn filter(&mut self, warning: &str) -> Option<String> {
        let count = self.0.entry(without_numbers(warning)).or_default();
        *count += 1;
        match *count {
            ..FEW => Some(warning.to_owned()),
            FEW => Some(format!("{warning} (any more like it will not be shown)")),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warnings() -> Vec<String> {
        let entries = (0..100).map(|at| format!("entry {:#x}: it is not ELF", 32 * at));
        entries.chain(["image 1: cut short", "image 2: cut short"].map(String::from)).collect()
    }

    #[test]
    fn many_become_one_and_a_few_stay() {
        let first = "entry 0x0: it is not ELF (and 99 more like it)";
        assert_eq!(condense(&warnings()), [first, "image 1: cut short", "image 2: cut short"]);
    }

    #[test]
    fn the_last_that_is_shown_as_it_comes_says_so() {
        let mut repeats = Repeats::default();
        let shown: Vec<_> = warnings().iter().filter_map(|it| repeats.filter(it)).collect();
        let last = "entry 0x40: it is not ELF (any more like it will not be shown)";
        assert_eq!(shown[2..], [last, "image 1: cut short", "image 2: cut short"]);
    }
}
