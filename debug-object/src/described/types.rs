//! The types of variables: those that are built in, and those that a function defines.

use gimli::constants as dw;

use crate::Error;

/// A built-in type of a variable or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the numeric types are Rust's")]
pub enum Type {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
    /// One byte that is 0 or 1.
    Bool,
    /// An address, shown as C's `void *`.
    Pointer,
    /// One byte of text. An array of these is shown as a string.
    Char,
    /// A pointer to text that ends in a zero byte.
    String,
}

/// Any type that a function knows: a [`Type`], which converts to this, or what a method such as
/// [`Function::structure`](super::Function::structure) returned. That means nothing to another
/// function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TypeId {
    #[doc(hidden)]
    BuiltIn(Type),
    /// An index into the function's definitions.
    #[doc(hidden)]
    Defined(u32),
}

impl From<Type> for TypeId {
    fn from(of: Type) -> Self {
        Self::BuiltIn(of)
    }
}

pub(super) const POINTER_SIZE: u8 = 8;

impl Type {
    /// The name, DWARF encoding and size of a base type. lldb maps those it knows from C.
    pub(super) fn base(self) -> Option<(&'static str, dw::DwAte, u8)> {
        Some(match self {
            Self::I8 => ("signed char", dw::DW_ATE_signed, 1),
            Self::I16 => ("short", dw::DW_ATE_signed, 2),
            Self::I32 => ("int", dw::DW_ATE_signed, 4),
            Self::I64 => ("long", dw::DW_ATE_signed, 8),
            Self::U8 => ("unsigned char", dw::DW_ATE_unsigned, 1),
            Self::U16 => ("unsigned short", dw::DW_ATE_unsigned, 2),
            Self::U32 => ("unsigned int", dw::DW_ATE_unsigned, 4),
            Self::U64 => ("unsigned long", dw::DW_ATE_unsigned, 8),
            Self::F32 => ("float", dw::DW_ATE_float, 4),
            Self::F64 => ("double", dw::DW_ATE_float, 8),
            Self::Bool => ("bool", dw::DW_ATE_boolean, 1),
            Self::Char => ("char", dw::DW_ATE_signed_char, 1),
            Self::Pointer | Self::String => return None,
        })
    }

    /// For an integer type, its bits and whether it is signed.
    pub(super) fn integer(self) -> Option<(u32, bool)> {
        let (_, encoding, size) = self.base()?;
        let is_signed = encoding == dw::DW_ATE_signed;
        (is_signed || encoding == dw::DW_ATE_unsigned).then_some((8 * u32::from(size), is_signed))
    }
}

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Record { name: String, is_union: bool, fields: Vec<Field> },
    Enum { name: String, base: Type, values: Vec<(String, i64)> },
    Array { of: TypeId, count: u64 },
    Pointer(TypeId),
    Alias(String, TypeId),
}

#[derive(Clone, Debug)]
pub(super) struct Field {
    pub(super) name: String,
    pub(super) of: TypeId,
    pub(super) offset: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Definition {
    pub(super) shape: Shape,
    pub(super) size: u64,
}

/// A function's own types, by [`TypeId`].
#[derive(Clone, Debug, Default)]
pub(super) struct Types(pub(super) Vec<Definition>);

impl Types {
    pub(super) fn define(&mut self, shape: Shape, size: u64) -> TypeId {
        self.0.push(Definition { shape, size });
        TypeId::Defined(self.0.len() as u32 - 1)
    }

    pub(super) fn get(&self, of: TypeId) -> Option<&Definition> {
        let TypeId::Defined(index) = of else { return None };
        self.0.get(index as usize)
    }

    /// The size of a type, which shows too that it is one of these.
    pub(super) fn size(&self, of: TypeId) -> Result<u64, Error> {
        match of {
            TypeId::Defined(_) => self.get(of).map(|definition| definition.size).ok_or_else(|| {
                Error::description("a type comes from another function; define it in this one")
            }),
            TypeId::BuiltIn(of) => Ok(of.base().map_or(POINTER_SIZE, |(_, _, size)| size).into()),
        }
    }

    /// Refuses a record that holds itself, which a debugger would follow for ever.
    pub(super) fn check_finite(&self) -> Result<(), Error> {
        // Takes away the types that nothing holds, until none is left or a circle is.
        let mut holders = vec![0_usize; self.0.len()];
        self.0.iter().flat_map(Definition::held).for_each(|index| holders[index] += 1);
        let mut free: Vec<_> = (0..holders.len()).filter(|&index| holders[index] == 0).collect();
        while let Some(index) = free.pop() {
            for held in self.0[index].held() {
                holders[held] -= 1;
                free.extend((holders[held] == 0).then_some(held));
            }
        }
        let mut left = self.0.iter().zip(holders).filter(|(_, holders)| *holders > 0);
        left.try_for_each(|(definition, _)| match &definition.shape {
            Shape::Record { name, .. } => Err(Error::description(format_args!(
                "`{name}` is, or is part of, a type that holds itself; use a pointer"
            ))),
            _ => Ok(()),
        })
    }
}

impl Definition {
    /// The indexes of the defined types that this one holds by value.
    fn held(&self) -> impl Iterator<Item = usize> {
        let (fields, single) = match &self.shape {
            Shape::Record { fields, .. } => (fields.as_slice(), None),
            Shape::Array { of, .. } | Shape::Alias(_, of) => (&[][..], Some(*of)),
            Shape::Enum { .. } | Shape::Pointer(_) => (&[][..], None),
        };
        fields.iter().map(|field| field.of).chain(single).filter_map(|of| match of {
            TypeId::Defined(index) => Some(index as usize),
            _ => None,
        })
    }
}
