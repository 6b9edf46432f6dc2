//! The tables in which HotSpot describes its own C++ types, for its Serviceability Agent.
//!
//! Each is an array of rows that ends at one with no name. Exported variables give the size of a
//! row and the place of each column.

use std::collections::HashMap;

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Budget, Memory, ReadError};

/// For each table: the pointer to it, the size of a row, and the offsets of the columns.
const FIELDS: [&str; 7] = [
    "gHotSpotVMStructs",
    "gHotSpotVMStructEntryArrayStride",
    "gHotSpotVMStructEntryTypeNameOffset",
    "gHotSpotVMStructEntryFieldNameOffset",
    "gHotSpotVMStructEntryIsStaticOffset",
    "gHotSpotVMStructEntryOffsetOffset",
    "gHotSpotVMStructEntryAddressOffset",
];
const TYPES: [&str; 4] = [
    "gHotSpotVMTypes",
    "gHotSpotVMTypeEntryArrayStride",
    "gHotSpotVMTypeEntryTypeNameOffset",
    "gHotSpotVMTypeEntrySizeOffset",
];

/// JDK 25 has about 800 fields.
const MAX_ROWS: u64 = 1 << 14;
const MAX_TEXT: u64 = 1 << 20;
/// No type that is read here comes near it.
const MAX_TYPE_SIZE: u64 = 4096;

#[derive(Debug, thiserror::Error)]
#[error("this JVM does not describe {0}")]
struct Undescribed(String);

/// Where libjvm.so has the variables that lead to the tables.
pub(super) struct Exports {
    fields: [Address; FIELDS.len()],
    types: [Address; TYPES.len()],
}

impl Exports {
    pub(super) fn names() -> Vec<&'static str> {
        [&FIELDS[..], &TYPES].concat()
    }

    pub(super) fn find(symbol: impl Fn(&str) -> Option<Address>) -> Option<Self> {
        let all = |names: &[&str]| names.iter().map(|it| symbol(it)).collect::<Option<Vec<_>>>();
        Some(Self { fields: all(&FIELDS)?.try_into().ok()?, types: all(&TYPES)?.try_into().ok()? })
    }
}

/// Fields go by names such as `CodeBlob::_name`.
#[derive(Default)]
pub(super) struct Tables {
    pub(super) offsets: HashMap<String, u64>,
    pub(super) statics: HashMap<String, Address>,
    pub(super) sizes: HashMap<String, u64>,
}

impl Tables {
    /// `None` until the library's constructors have filled them in.
    pub(super) fn read(memory: &dyn Memory, exports: &Exports) -> Result<Option<Self>, ReadError> {
        let [fields, field_stride, class, field, is_static, offset, address] =
            values(memory, exports.fields)?;
        let [types, type_stride, type_name, size] = values(memory, exports.types)?;
        if field_stride == 0 || type_stride == 0 {
            return Ok(None);
        }

        let (mut tables, budget) = (Self::default(), &mut Budget::new(MAX_TEXT));
        let word = |at| memory.words(at).map(|[word]| word);
        let mut text = |at| match word(at)? {
            0 => Ok::<_, ReadError>(None),
            text => Ok(String::from_utf8(memory.c_string(Address(text), budget)?).ok()),
        };
        for row in rows(fields, field_stride) {
            let (Some(class), Some(field)) = (text(row + class)?, text(row + field)?) else {
                break;
            };
            let name = format!("{class}::{field}");
            if word(row + is_static)? as u32 == 0 {
                tables.offsets.insert(name, word(row + offset)?);
            } else {
                tables.statics.insert(name, Address(word(row + address)?));
            }
        }
        for row in rows(types, type_stride) {
            let Some(name) = text(row + type_name)? else { break };
            tables.sizes.insert(name, word(row + size)?);
        }
        Ok(Some(tables))
    }

    pub(super) fn offset(&self, field: &str) -> Result<u64, ReadError> {
        small(&self.offsets, field)
    }

    pub(super) fn size(&self, class: &str) -> Result<u64, ReadError> {
        small(&self.sizes, class)
    }

    pub(super) fn address(&self, field: &str) -> Result<Address, ReadError> {
        self.statics.get(field).copied().ok_or_else(|| undescribed(field))
    }
}

fn small(table: &HashMap<String, u64>, name: &str) -> Result<u64, ReadError> {
    table.get(name).copied().filter(|&it| it <= MAX_TYPE_SIZE).ok_or_else(|| undescribed(name))
}

fn undescribed(name: &str) -> ReadError {
    ReadError::other(Undescribed(name.to_owned()))
}

fn values<const N: usize>(
    memory: &dyn Memory,
    variables: [Address; N],
) -> Result<[u64; N], ReadError> {
    let mut values = [0; N];
    for (value, variable) in values.iter_mut().zip(variables) {
        [*value] = memory.words(variable)?;
    }
    Ok(values)
}

fn rows(first: u64, stride: u64) -> impl Iterator<Item = Address> {
    (0..MAX_ROWS).map(move |index| Address(first) + index.wrapping_mul(stride))
}
