//! `target.xml`, from which a client learns the registers. gdb insists on the names of features
//! and registers; lldb reads the same document and the `generic` attribute besides.

use super::layout::REGISTERS;
use crate::arch::xml::{self, field, flags, vector};

const EFLAGS: &str = "CF . PF . AF . ZF SF TF IF DF OF . . NT . RF VM AC VIF VIP ID";
const MXCSR: &str = "IE DE ZE OE UE PE DAZ IM DM ZM OM UM PM . . FZ";

pub(super) fn target_description() -> String {
    let rows = REGISTERS.iter().map(|register| xml::Row {
        feature: register.feature,
        name: &register.name,
        size: register.size,
        type_name: register.type_name,
        attributes: attributes(&register.name),
    });
    xml::target("i386:x86-64", "org.gnu.gdb.i386", rows, types)
}

fn attributes(register: &str) -> &'static str {
    match register {
        "fctrl" | "fstat" | "ftag" | "fiseg" | "fioff" | "foseg" | "fooff" | "fop" => {
            " group=\"float\""
        }
        "mxcsr" => " group=\"vector\"",
        "fs_base" => " generic=\"tp\"",
        _ => "",
    }
}

/// The types that a feature's registers use, beyond the built-in ones.
fn types(feature: &str) -> String {
    match feature {
        "core" => flags("i386_eflags", EFLAGS),
        "sse" => vec128() + &flags("i386_mxcsr", MXCSR),
        "avx512" => vec128() + &vector("v2ui128", "uint128", 2),
        "mpx" => format!(
            "<struct id=\"br128\">{}{}</struct>",
            field("lbound", "uint64"),
            field("ubound_raw", "uint64")
        ),
        "tiles" => vector("tile_row", "uint8", 64) + &vector("tile", "tile_row", 16),
        _ => String::new(),
    }
}

/// The views of a 128-bit register, under the names that gdb's users know.
fn vec128() -> String {
    let views = [
        ("v8_bfloat16", "bfloat16", 8),
        ("v8_half", "ieee_half", 8),
        ("v4_float", "ieee_single", 4),
        ("v2_double", "ieee_double", 2),
        ("v16_int8", "int8", 16),
        ("v8_int16", "int16", 8),
        ("v4_int32", "int32", 4),
        ("v2_int64", "int64", 2),
    ];
    let vectors = views.map(|(name, element, count)| vector(name, element, count)).concat();
    let fields = views.map(|(name, ..)| field(name, name)).concat();
    format!("{vectors}<union id=\"vec128\">{fields}{}</union>", field("uint128", "uint128"))
}
