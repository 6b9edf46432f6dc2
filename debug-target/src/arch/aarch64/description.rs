//! `target.xml`. gdb insists on the names of features and registers; lldb reads the same document,
//! and its own attributes besides.

use super::layout::Register;
use crate::arch::xml::{self, field, flags, vector};

const CPSR: &str =
    "SP . . . nRW . F I A D . . SSBS . . . . . . . IL SS PAN UAO DIT TCO . . V C Z N";
const FPSR: &str = "IOC DZC OFC UFC IXC . . IDC . . . . . . . . . . . . . . . . . . . QC V C Z N";
const FPCR: &str =
    "FIZ AH NEP . . . . . IOE DZE OFE UFE IXE EBF . IDE . . . FZ16 . . . . FZ DN AHP";

pub(super) fn target_description(registers: &[Register]) -> String {
    let rows = registers.iter().map(|register| xml::Row {
        feature: register.feature,
        name: &register.name,
        size: register.size,
        type_name: register.type_name,
        attributes: attributes(&register.name),
    });
    xml::target("aarch64", "org.gnu.gdb.aarch64", rows, types)
}

fn attributes(register: &str) -> &'static str {
    match register {
        "tpidr" => " generic=\"tp\"",
        "pauth_dmask" => " altname=\"data_mask\"",
        "pauth_cmask" => " altname=\"code_mask\"",
        _ => "",
    }
}

/// The types that a feature's registers use, beyond the built-in ones.
fn types(feature: &str) -> String {
    match feature {
        "core" => flags("cpsr_flags", CPSR),
        "fpu" => vector_views() + &flags("fpsr_flags", FPSR) + &flags("fpcr_flags", FPCR),
        _ => String::new(),
    }
}

/// The views of a vector register, under the names that gdb's users know: `$v0.d.f[1]`.
fn vector_views() -> String {
    let lanes: [(_, usize, &[_]); 5] = [
        ("d", 64, &[("f", "ieee_double")]),
        ("s", 32, &[("f", "ieee_single")]),
        ("h", 16, &[("bf", "bfloat16"), ("f", "ieee_half")]),
        ("b", 8, &[]),
        ("q", 128, &[]),
    ];
    let (mut types, mut views) = (String::new(), String::new());
    for (lane, bits, floats) in lanes {
        let (unsigned, signed) = (format!("uint{bits}"), format!("int{bits}"));
        let mut fields = String::new();
        for (name, element) in [floats, &[("u", &unsigned), ("s", &signed)]].concat() {
            let id = format!("v{}{name}", 128 / bits);
            types += &vector(&id, element, 128 / bits);
            fields += &field(name, &id);
        }
        types += &format!("<union id=\"vn{lane}\">{fields}</union>");
        views += &field(lane, &format!("vn{lane}"));
    }
    format!("{types}<union id=\"aarch64v\">{views}</union>")
}
