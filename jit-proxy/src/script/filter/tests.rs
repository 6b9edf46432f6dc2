use jitscope_debug_object::Address;
use jitscope_debug_object::described::Function;

use super::*;

/// An image of one function, with a row for each of `lines` in `/src/a.c`.
fn image(name: &str, lines: &[u32]) -> Vec<u8> {
    let mut function = Function::new(name, Address(0x1000), 64);
    function.file("/src/a.c");
    for (number, &line) in lines.iter().enumerate() {
        function.line(4 * number, line);
    }
    function.to_debug_object().unwrap().to_elf().bytes().into()
}

fn filter(locations: &[&str]) -> BreakpointFilter {
    let locations = locations.iter().map(|&it| it.into()).collect();
    BreakpointFilter::new(&Breakpoints { locations, ..Breakpoints::default() })
}

fn judge(filter: &BreakpointFilter, image: &[u8]) -> bool {
    assert_eq!(filter.doubt(), None);
    filter.could_match(image, Client::Gdb, &mut NearestLines::default())
}

fn matches(location: &str, symbol: &str) -> bool {
    judge(&filter(&[location]), &image(symbol, &[]))
}

/// Which of some images, each given by its lines, match as they come.
fn line_matches(location: &str, client: Client, images: &[&[u32]]) -> Vec<bool> {
    let (filter, mut nearest) = (filter(&[location]), NearestLines::default());
    images
        .iter()
        .map(|lines| filter.could_match(&image("f", lines), client, &mut nearest))
        .collect()
}

#[test]
fn a_name_matches_however_it_is_spelt_in_the_image() {
    for symbol in ["push", "push.cold", "_ZN2ns4pushEi", "_RNvCs1a_5stack4push", "__ns_MOD_push"] {
        assert!(matches("ns::push", symbol), "{symbol}");
    }
    assert!(matches("PUSH", "push_"));
    assert!(matches("_push", "_RNvC5stack5__pushB2_"));
    assert!(matches("V::operator+", "_ZN1VplERKS_"));
    assert!(matches("größe", "_Z7größev"));
}

#[test]
fn another_name_does_not_match() {
    for (location, symbol) in [
        ("step_1", "step_10"),
        ("push", "repush"),
        ("push", "_ZN2ns6pushedEi"),
        ("V::operator+", "_ZN1VmiERKS_"),
        ("größe", "size"),
    ] {
        assert!(!matches(location, symbol), "{location}");
    }
    assert!(!judge(&filter(&["src"]), &image("f", &[1])), "a folder is no function");
}

#[test]
fn an_image_that_hides_its_names_matches_any_breakpoint() {
    assert!(judge(&filter(&["push"]), b"in a format of the engine's own"));
    assert!(!judge(&filter(&[]), b"in a format of the engine's own"));
    assert!(matches("push", "unit.dwo"));
}

#[test]
fn gdb_takes_only_the_nearest_line_so_far() {
    let images: [&[u32]; 6] = [&[2, 3], &[30, 31], &[40, 41], &[19, 20], &[21, 22], &[20, 25]];
    assert_eq!(
        line_matches("a.c:20", Client::Gdb, &images),
        [false, true, false, true, false, true]
    );
    // A file of that name in another folder settles nothing.
    assert_eq!(line_matches("lib/a.c:20", Client::Gdb, &images[3..]), [true; 3]);
    assert_eq!(line_matches("b.c:20", Client::Gdb, &images), [false; 6]);
}

#[test]
fn lldb_may_take_a_later_line_in_each_image() {
    let images: [&[u32]; 4] = [&[2, 3], &[19, 20], &[15, 25], &[30, 31]];
    assert_eq!(line_matches("a.c:20", Client::Lldb, &images), [false, true, true, true]);
}

#[test]
fn a_regular_expression_is_held_against_the_names_as_they_are_shown() {
    let filter = |text: &str| {
        BreakpointFilter::new(&Breakpoints { patterns: vec![text.into()], ..Default::default() })
    };
    assert!(judge(&filter("^ns::pu"), &image("_ZN2ns4pushEi", &[])));
    assert!(judge(&filter("^f0[0-9]+$"), &image("f012", &[])));
    assert!(!judge(&filter("^f0[0-9]+$"), &image("f112", &[])));
    assert!(filter(r"f\d").doubt().is_some(), "to POSIX that is the letter");
}
