//! More that release 0.1.0 (commit d9c1bd9) promised: enums with no fields can be cast to numbers,
//! and the methods that take a `Type` fix what a conversion gives.

use jitscope_debug_object::described::{Function, Location, Register, Type};

#[test]
fn a_type_is_still_its_number() {
    use Type::*;
    let all = [I8, I16, I32, I64, U8, U16, U32, U64, F32, F64, Bool, Pointer];
    assert_eq!(Vec::from(all.map(|it| it as u8)), Vec::from_iter(0..12));
}

#[test]
fn an_engines_own_type_still_converts_where_a_type_is_wanted() {
    struct Word;
    impl From<Word> for Type {
        fn from(_: Word) -> Self {
            Self::U64
        }
    }
    let at = Location::Register(Register::RDI);
    let [mut converted, mut plain] = [(); 2].map(|()| Function::new("f", 0x1000_u64, 4));
    converted.parameter("a", Word.into(), at).local("b", Word.into(), at).returns(Word.into());
    plain.parameter("a", Type::U64, at).local("b", Type::U64, at).returns(Type::U64);
    assert_eq!(converted.to_debug_object().unwrap(), plain.to_debug_object().unwrap());
}
