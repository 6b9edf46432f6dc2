//! Which GPU an image is for.

use jitscope_debug_object::image::Image as Elf;
use object::LittleEndian as LE;
use object::read::elf::{FileHeader, SectionHeader};

/// The low byte of an AMDGPU file's `e_flags`, and the model's name after `gfx`.
#[rustfmt::skip]
const AMD_MODELS: &[(u8, &str)] = &[
    (0x20, "600"), (0x21, "601"), (0x22, "700"), (0x23, "701"), (0x24, "702"), (0x25, "703"),
    (0x26, "704"), (0x28, "801"), (0x29, "802"), (0x2a, "803"), (0x2b, "810"), (0x2c, "900"),
    (0x2d, "902"), (0x2e, "904"), (0x2f, "906"), (0x30, "908"), (0x31, "909"), (0x32, "90c"),
    (0x33, "1010"), (0x34, "1011"), (0x35, "1012"), (0x36, "1030"), (0x37, "1031"),
    (0x38, "1032"), (0x39, "1033"), (0x3a, "602"), (0x3b, "705"), (0x3c, "805"), (0x3d, "1035"),
    (0x3e, "1034"), (0x3f, "90a"), (0x40, "940"), (0x41, "1100"), (0x42, "1013"), (0x43, "1150"),
    (0x44, "1103"), (0x45, "1036"), (0x46, "1101"), (0x47, "1102"), (0x48, "1200"),
    (0x49, "1250"), (0x4a, "1151"), (0x4b, "941"), (0x4c, "942"), (0x4e, "1201"), (0x4f, "950"),
    (0x50, "1310"), (0x51, "9-generic"), (0x52, "10-1-generic"), (0x53, "10-3-generic"),
    (0x54, "11-generic"), (0x55, "1152"), (0x57, "1154"), (0x58, "1153"), (0x59, "12-generic"),
    (0x5a, "1251"), (0x5b, "12-5-generic"), (0x5c, "1172"), (0x5d, "1170"), (0x5e, "1171"),
    (0x5f, "9-4-generic"), (0x62, "11-7-generic"), (0x63, "13-generic"),
];

/// Where in `e_flags` each feature has its two bits: 2 is off, 3 is on, and less is either.
const AMD_FEATURES: [(&str, u32); 2] = [("sramecc", 10), ("xnack", 8)];

/// As `--offload-arch` takes it. `label` is what the container says, which serves for a new model.
pub(super) fn amd_target(elf: &Elf, label: Option<&str>) -> String {
    let flags = elf.header.e_flags(LE).0;
    let Some((_, model)) = AMD_MODELS.iter().find(|&&(code, _)| code == flags as u8) else {
        let label = label.filter(|label| label.starts_with("gfx"));
        return label.map_or_else(|| format!("amdgpu-{:#x}", flags as u8), str::to_owned);
    };
    // Before version 4 of the code object, the bits meant something else.
    let features = AMD_FEATURES.iter().filter(|_| elf.header.e_ident.abi_version >= 2);
    let settings = features.filter_map(|(name, shift)| match flags >> shift & 3 {
        2 => Some(format!(":{name}-")),
        3 => Some(format!(":{name}+")),
        _ => None,
    });
    format!("gfx{model}{}", settings.collect::<String>())
}

/// With the suffix that ties the code to its model (`a`) or to its family (`f`).
pub(super) fn nvidia_target(elf: &Elf, label: Option<&str>) -> String {
    let [low, high, ..] = elf.header.e_flags(LE).0.to_le_bytes();
    let (number, flag) = if elf.header.e_ident.abi_version < 8 { (low, high) } else { (high, low) };
    let model = format!("sm_{number}");
    // From CUDA 13 the flag is clear, and only the note of how the tool was run has the `f`.
    let note = elf.sections.section_by_name(LE, b".note.nv.tkinfo");
    let note = note.and_then(|(_, section)| section.data(LE, elf.bytes).ok()).unwrap_or_default();
    let note = String::from_utf8_lossy(note);
    let mut names = note.split([' ', '=', '\0']).chain(label);
    match names.find(|name| matches!(name.strip_prefix(&model), Some("a" | "f"))) {
        Some(name) => name.to_owned(),
        None if flag & 8 != 0 => model + "a",
        None => model,
    }
}
