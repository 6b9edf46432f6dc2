//! The arguments and the result of a call, as the registers of a C function have them.

use serde::{Deserialize, Serialize};

use crate::address::ExecutorAddr;

/// One argument of a C function. Make it with `into` from a value of the parameter's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Argument {
    /// An integer or a pointer.
    Integer(u64),
    /// The bits of a `double`, or in the low half those of a `float`.
    Float(u64),
}

macro_rules! arguments {
    ($($($type:ty),+ => |$value:ident| $argument:expr;)*) => {$($(
        impl From<$type> for Argument {
            fn from($value: $type) -> Self {
                $argument
            }
        }
    )+)*};
}

arguments! {
    u64 => |value| Self::Integer(value);
    bool, u8, u16, u32 => |value| Self::Integer(value.into());
    i8, i16, i32, i64 => |value| Self::Integer(value as u64);
    usize => |value| Self::Integer(value as u64);
    ExecutorAddr => |address| Self::Integer(address.0);
    f32 => |value| Self::Float(value.to_bits().into());
    f64 => |value| Self::Float(value.to_bits());
}

/// What a C function left in its result registers. Only the caller knows which one counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Returned {
    integer: u64,
    float: u64,
}

/// The result of a call that left these bits in its two result registers.
pub fn returned(integer: u64, float: u64) -> Returned {
    Returned { integer, float }
}

impl Returned {
    /// An integer or a pointer. This is the whole register, so cast it to the function's type.
    pub fn integer(self) -> u64 {
        self.integer
    }

    /// A `float`.
    pub fn f32(self) -> f32 {
        f32::from_bits(self.float as u32)
    }

    /// A `double`.
    pub fn f64(self) -> f64 {
        f64::from_bits(self.float)
    }
}
