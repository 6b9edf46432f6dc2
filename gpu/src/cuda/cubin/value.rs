//! Bytes as a value of a DWARF type, written as gdb would write it.

use std::fmt::Debug;

use gimli::{DwAte, Reader, constants as dw};

use super::die::Die;

/// How many numbers of one variable are shown.
const MAX_SCALARS: usize = 200;
const MAX_DEPTH: usize = 16;

pub(crate) fn size_of_type(of: &Die) -> Option<u64> {
    let (mut of, mut count) = (of.clone(), 1_u64);
    for _ in 0..MAX_DEPTH {
        if of.tag() != dw::DW_TAG_array_type {
            let size = of.number(dw::DW_AT_byte_size).or(is_pointer(&of).then_some(8))?;
            return count.checked_mul(size);
        }
        count = dimensions(&of).into_iter().try_fold(count, u64::checked_mul)?;
        of = of.plain_type()?;
    }
    None
}

fn is_pointer(of: &Die) -> bool {
    [dw::DW_TAG_pointer_type, dw::DW_TAG_reference_type, dw::DW_TAG_rvalue_reference_type]
        .contains(&of.tag())
}

fn dimensions(array: &Die) -> Vec<u64> {
    let length = |range: &Die| {
        let bound = || Some(range.number(dw::DW_AT_upper_bound)?.wrapping_add(1));
        range.number(dw::DW_AT_count).or_else(bound).unwrap_or(0)
    };
    array.children().iter().take(MAX_DEPTH).map(length).collect()
}

/// A byte that is `None`, or past the end, is not known.
pub(crate) fn format_value(of: &Die, bytes: &[Option<u8>]) -> String {
    Writer { left: MAX_SCALARS }.value(of, bytes, 0)
}

struct Writer {
    left: usize,
}

impl Writer {
    fn value(&mut self, of: &Die, bytes: &[Option<u8>], depth: usize) -> String {
        match of.tag() {
            _ if depth > MAX_DEPTH => self.scalar(|| None),
            dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type => {
                if let Some(widen) = narrow_float(of) {
                    return self.scalar(|| Some(real(widen(field(bytes, 0, 16)? as u32))));
                }
                let is_part = |it: &Die| {
                    [dw::DW_TAG_member, dw::DW_TAG_inheritance].contains(&it.tag())
                        && it.attribute(dw::DW_AT_declaration).is_none()
                };
                let members = of.children().into_iter().filter(is_part);
                self.list(members, |writer, member| writer.member(&member, bytes, depth + 1))
            }
            dw::DW_TAG_array_type => match of.plain_type() {
                Some(element) => self.array(&element, &dimensions(of), bytes, depth + 1),
                None => self.scalar(|| None),
            },
            _ => self.scalar(|| {
                let bits = 8 * size_of_type(of).filter(|&size| size <= 16)?;
                scalar(of, field(bytes, 0, bits)?, bits)
            }),
        }
    }

    fn scalar(&mut self, text: impl FnOnce() -> Option<String>) -> String {
        self.left = self.left.saturating_sub(1);
        text().unwrap_or_else(|| "<unavailable>".to_owned())
    }

    fn list<T>(
        &mut self,
        items: impl Iterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> String,
    ) -> String {
        let mut texts = Vec::new();
        for item in items {
            if self.left == 0 {
                return format!("{{{}...}}", texts.join(", "));
            }
            texts.push(write(self, item));
        }
        // An empty list counts too, or an array of them would never end.
        self.left = self.left.saturating_sub(texts.is_empty().into());
        format!("{{{}}}", texts.join(", "))
    }

    fn array(
        &mut self,
        element: &Die,
        dimensions: &[u64],
        bytes: &[Option<u8>],
        depth: usize,
    ) -> String {
        let Some((&count, inner)) = dimensions.split_first() else {
            return self.value(element, bytes, depth);
        };
        let stride = inner
            .iter()
            .fold(size_of_type(element).unwrap_or(0), |size, &it| size.saturating_mul(it));
        self.list(0..count, |writer, index| {
            writer.array(element, inner, from(bytes, index.saturating_mul(stride)), depth)
        })
    }

    fn member(&mut self, member: &Die, bytes: &[Option<u8>], depth: usize) -> String {
        let (Some(of), Some(offset)) = (member.plain_type(), member_offset(member)) else {
            return self.scalar(|| None);
        };
        let bytes = from(bytes, offset);
        let value = match member.number(dw::DW_AT_bit_size) {
            None => self.value(&of, bytes, depth),
            Some(bits) => self.scalar(|| {
                // DWARF 2 counts from the top of the unit that holds the field.
                let from_top = || {
                    let unit =
                        member.number(dw::DW_AT_byte_size).or(size_of_type(&of))?.checked_mul(8)?;
                    unit.checked_sub(member.number(dw::DW_AT_bit_offset)?)?.checked_sub(bits)
                };
                let first = member.number(dw::DW_AT_data_bit_offset).or_else(from_top)?;
                scalar(&of, field(bytes, first, bits)?, bits)
            }),
        };
        match member.name().or_else(|| Some(format!("<{}>", of.name()?))) {
            Some(name) => format!("{name} = {value}"),
            None => value,
        }
    }
}

fn from(bytes: &[Option<u8>], offset: u64) -> &[Option<u8>] {
    bytes.get(offset as usize..).unwrap_or_default()
}

fn member_offset(member: &Die) -> Option<u64> {
    let Some(value) = member.attribute(dw::DW_AT_data_member_location) else { return Some(0) };
    let Some(gimli::Expression(mut expression)) = value.exprloc_value() else {
        return value.udata_value();
    };
    (expression.read_u8().ok()? == dw::DW_OP_plus_uconst.0)
        .then(|| expression.read_uleb128().ok())?
}

/// From 1 to 128 bits, starting at bit `first`.
fn field(bytes: &[Option<u8>], first: u64, bits: u64) -> Option<u128> {
    let bit = |index: u64| Some(u128::from((*from(bytes, index / 8).first()?)? >> (index % 8) & 1));
    let end = first.checked_add(bits).filter(|_| (1..=128).contains(&bits))?;
    (first..end).rev().try_fold(0, |value, index| Some(value << 1 | bit(index)?))
}

fn scalar(of: &Die, value: u128, bits: u64) -> Option<String> {
    let signed = (value << (128 - bits)).cast_signed() >> (128 - bits);
    if is_pointer(of) {
        let mark = if of.tag() == dw::DW_TAG_pointer_type { "" } else { "@" };
        return Some(format!("{mark}{value:#x}"));
    }
    if of.tag() == dw::DW_TAG_enumeration_type {
        let is_it = |it: &&Die| {
            it.number(dw::DW_AT_const_value)
                .is_some_and(|it| [value as u64, signed as u64].contains(&it))
        };
        return of.children().iter().find(is_it).and_then(Die::name).or(Some(signed.to_string()));
    }
    let character = (value as u8).escape_ascii();
    Some(match (DwAte(of.number(dw::DW_AT_encoding)? as u8), bits) {
        (dw::DW_ATE_boolean, _) if value < 2 => (value == 1).to_string(),
        (dw::DW_ATE_float, 32) => real(f32::from_bits(value as u32)),
        (dw::DW_ATE_float, 64) => real(f64::from_bits(value as u64)),
        (dw::DW_ATE_float, _) => format!("{value:#x}"),
        (dw::DW_ATE_signed, _) => signed.to_string(),
        (dw::DW_ATE_signed_char, _) => format!("{signed} '{character}'"),
        (dw::DW_ATE_unsigned_char, _) => format!("{value} '{character}'"),
        _ => value.to_string(),
    })
}

/// CUDA's 16-bit floats are structures around an integer. Returns what gives their values.
fn narrow_float(of: &Die) -> Option<fn(u32) -> f32> {
    match of.name()?.as_str() {
        "__half" => Some(half),
        "__nv_bfloat16" => Some(|bits| f32::from_bits(bits << 16)),
        _ => None,
    }
}

fn half(bits: u32) -> f32 {
    let (exponent, fraction) = ((bits >> 10 & 0x1f) as i32, (bits & 0x3ff) as f32);
    let magnitude = match exponent {
        0 => fraction * 2_f32.powi(-24),
        0x1f if fraction == 0.0 => f32::INFINITY,
        0x1f => f32::NAN,
        _ => (1024.0 + fraction) * 2_f32.powi(exponent - 25),
    };
    if bits >> 15 == 0 { magnitude } else { -magnitude }
}

fn real(number: impl Debug) -> String {
    let text = format!("{number:?}");
    text.strip_suffix(".0").map_or_else(|| text.clone(), str::to_owned)
}
