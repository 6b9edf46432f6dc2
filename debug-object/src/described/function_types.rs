//! The methods by which a function defines types.

use super::function::Function;
use super::types::{Field, POINTER_SIZE, Shape, Type, TypeId};
use crate::Error;
use crate::symbols::checked_name;

impl Function {
    /// Defines a struct of `size` bytes. Its [fields](Self::field) come later, so they may point to
    /// the struct itself.
    pub fn structure(&mut self, name: impl Into<String>, size: usize) -> TypeId {
        self.record(name.into(), size, false)
    }

    /// Defines a union of `size` bytes, whose [fields](Self::field) are all at offset 0.
    pub fn union(&mut self, name: impl Into<String>, size: usize) -> TypeId {
        self.record(name.into(), size, true)
    }

    /// Adds a field to a struct or a union, at `offset` bytes from its start. It must fit.
    pub fn field(
        &mut self,
        owner: TypeId,
        name: impl Into<String>,
        of: impl Into<TypeId>,
        offset: usize,
    ) -> &mut Self {
        self.attempt(|function| {
            let (name, of, offset) = (checked_name(name.into())?, of.into(), offset as u64);
            let (room, size) = (function.types.size(owner)?, function.types.size(of)?);
            let shape = match owner {
                TypeId::Defined(index) => Some(&mut function.types.0[index as usize].shape),
                _ => None,
            };
            let refuse = |problem: &str| {
                Err(Error::description(format_args!("the field `{name}` {problem}")))
            };
            match shape {
                Some(Shape::Record { is_union: true, .. }) if offset != 0 => {
                    refuse("is in a union, so its offset must be 0")
                }
                Some(Shape::Record { name: owner, .. }) if offset.saturating_add(size) > room => {
                    refuse(&format!("has {size} bytes at {offset}, and `{owner}` has only {room}"))
                }
                Some(Shape::Record { fields, .. }) => {
                    fields.push(Field { name, of, offset });
                    Ok(())
                }
                _ => refuse("is for a type that is neither a struct nor a union"),
            }
        });
        self
    }

    /// Defines an enum that is stored as the integer type `base`, in which its values must fit.
    pub fn enumeration<N: Into<String>>(
        &mut self,
        name: impl Into<String>,
        base: Type,
        values: impl IntoIterator<Item = (N, i64)>,
    ) -> TypeId {
        self.define(|function| {
            let name = checked_name(name.into())?;
            let (bits, is_signed) = base.integer().ok_or_else(|| {
                Error::description(format_args!("the enum `{name}` is not stored as an integer"))
            })?;
            let checked = |(name, value): (N, i64)| {
                let (name, spare) = (checked_name(name.into())?, 64 - bits);
                let kept = if is_signed {
                    value << spare >> spare
                } else {
                    (value.cast_unsigned() << spare >> spare).cast_signed()
                };
                if kept == value {
                    return Ok((name, value));
                }
                Err(Error::description(format_args!(
                    "`{name}` is {value}, which {base:?} cannot hold"
                )))
            };
            let values = values.into_iter().map(checked).collect::<Result<_, _>>()?;
            Ok((Shape::Enum { name, base, values }, function.types.size(base.into())?))
        })
    }

    /// Defines an array of `count` elements.
    pub fn array(&mut self, of: impl Into<TypeId>, count: usize) -> TypeId {
        self.define(|function| {
            let (of, count) = (of.into(), count as u64);
            let size = function.types.size(of)?.checked_mul(count).ok_or_else(|| {
                Error::description(format_args!("an array of {count} is larger than memory"))
            })?;
            Ok((Shape::Array { of, count }, size))
        })
    }

    /// Defines a pointer that debuggers can follow.
    pub fn pointer_to(&mut self, target: impl Into<TypeId>) -> TypeId {
        self.define(|function| {
            let target = target.into();
            function.types.size(target)?;
            Ok((Shape::Pointer(target), POINTER_SIZE.into()))
        })
    }

    /// Gives a type another name, as C's `typedef` does. Pretty-printers go by that name.
    pub fn alias(&mut self, name: impl Into<String>, of: impl Into<TypeId>) -> TypeId {
        self.define(|function| {
            let of = of.into();
            Ok((Shape::Alias(checked_name(name.into())?, of), function.types.size(of)?))
        })
    }

    fn record(&mut self, name: String, size: usize, is_union: bool) -> TypeId {
        self.define(|_| {
            let name = checked_name(name)?;
            Ok((Shape::Record { name, is_union, fields: Vec::new() }, size as u64))
        })
    }

    /// After a mistake nothing is written, so any type will do as the result.
    fn define(&mut self, make: impl FnOnce(&mut Self) -> Result<(Shape, u64), Error>) -> TypeId {
        self.attempt(make).map_or(Type::U8.into(), |(shape, size)| self.types.define(shape, size))
    }
}
