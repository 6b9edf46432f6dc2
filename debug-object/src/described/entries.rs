//! Writing entries, and the types that they refer to.
//!
//! Types can refer to each other in circles, so a reference is left blank at first. All types are
//! written at the end of the unit, and the references filled in.

use foldhash::HashMap;

use super::abbreviations::{DieKind, Used};
use super::types::{Definition, POINTER_SIZE, Shape, Type, TypeId, Types};
use super::write;
use crate::debug_object::ObjectWriter;

pub(super) struct Writer<'a> {
    pub(super) object: &'a mut ObjectWriter,
    pub(super) used: Used,
    /// The place in the buffer of each such reference, and the type that it is for.
    unresolved: Vec<(usize, TypeId)>,
}

impl<'a> Writer<'a> {
    /// `object` is at the start of `.debug_info`, so its positions are offsets in the unit.
    pub(super) fn new(object: &'a mut ObjectWriter) -> Self {
        Self { object, used: Used::default(), unresolved: Vec::new() }
    }

    pub(super) fn begin(&mut self, entry: DieKind) -> &mut Self {
        let number = self.used.number(entry);
        self.bytes(&[number])
    }

    /// Ends a list of children.
    pub(super) fn end(&mut self) -> &mut Self {
        self.bytes(&[0])
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.object.buffer.extend_from_slice(bytes);
        self
    }

    pub(super) fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        write::text(&mut self.object.buffer, text.as_ref());
        self
    }

    pub(super) fn number(&mut self, number: impl Into<u64>) -> &mut Self {
        write::unsigned(&mut self.object.buffer, number.into());
        self
    }

    pub(super) fn type_of(&mut self, of: impl Into<TypeId>) -> &mut Self {
        self.unresolved.push((self.object.buffer.len(), of.into()));
        self.bytes(&[0; 4])
    }

    /// Writes every defined type, since users cast to them, and the built-in ones that are used.
    pub(super) fn types(&mut self, types: &Types) {
        let (mut defined, mut built_in) = (Vec::new(), HashMap::default());
        for definition in &types.0 {
            defined.push(self.object.position());
            self.defined(definition);
        }
        while let Some((place, of)) = self.unresolved.pop() {
            let offset = match of {
                TypeId::Defined(index) => defined[index as usize],
                TypeId::BuiltIn(of) => *built_in.entry(of).or_insert_with(|| self.built_in(of)),
            };
            self.object.buffer[place..][..4].copy_from_slice(&offset.to_le_bytes());
        }
    }

    fn built_in(&mut self, of: Type) -> u32 {
        let offset = self.object.position();
        match of.base() {
            Some((name, encoding, size)) => {
                self.begin(DieKind::BaseType).text(name).bytes(&[encoding.0]).number(size)
            }
            None if of == Type::String => {
                self.begin(DieKind::Pointer).number(POINTER_SIZE).type_of(Type::Char)
            }
            None => self.begin(DieKind::VoidPointer).number(POINTER_SIZE),
        };
        offset
    }

    fn defined(&mut self, Definition { shape, size }: &Definition) -> &mut Self {
        match shape {
            Shape::Pointer(target) => self.begin(DieKind::Pointer).number(*size).type_of(*target),
            Shape::Alias(name, of) => self.begin(DieKind::Alias).text(name).type_of(*of),
            Shape::Array { of, count } => self
                .begin(DieKind::Array)
                .type_of(*of)
                .begin(DieKind::Dimension)
                .number(*count)
                .end(),
            Shape::Record { name, is_union, fields } => {
                let entry = if *is_union { DieKind::Union } else { DieKind::Struct };
                self.begin(entry).text(name).number(*size);
                for field in fields {
                    self.begin(DieKind::Field)
                        .text(&field.name)
                        .type_of(field.of)
                        .number(field.offset);
                }
                self.end()
            }
            Shape::Enum { name, base, values } => {
                self.begin(DieKind::Enum).text(name).number(*size).type_of(*base);
                for (name, value) in values {
                    if base.integer().is_some_and(|(_, is_signed)| is_signed) {
                        self.begin(DieKind::SignedValue).text(name);
                        write::signed(&mut self.object.buffer, *value);
                    } else {
                        self.begin(DieKind::UnsignedValue).text(name).number(value.cast_unsigned());
                    }
                }
                self.end()
            }
        }
    }
}
