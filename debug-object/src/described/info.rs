//! A DWARF 4 compilation unit for one function.
//!
//! ```text
//! compile_unit
//!   subprogram ...                          one for each name that was inlined
//!   subprogram
//!     formal_parameter | variable ...
//!     lexical_block | inlined_subroutine ...    with the same inside
//!   base_type | structure_type ...
//! ```

use foldhash::HashMap;
use gimli::constants::{DW_INL_inlined, DW_LANG_C99};

use super::abbreviations::{DieKind, Used};
use super::body::{Item, Variable};
use super::code::{Code, Offsets};
use super::entries::Writer;
use super::lists::Lists;
use super::types::{POINTER_SIZE, TypeId, Types};
use crate::debug_object::ObjectWriter;
use crate::record::{begin_record, set_length};
use crate::section::DwarfSection;

/// What goes into the unit, all of it checked.
pub(super) struct Unit<'a> {
    pub(super) name: &'a str,
    pub(super) file: &'a [u8],
    pub(super) code: &'a Code,
    pub(super) types: &'a Types,
    pub(super) result: Option<TypeId>,
    pub(super) body: &'a [Item],
}

impl<'a> Unit<'a> {
    pub(super) fn has_types(&self) -> bool {
        self.result.is_some() || !self.body.is_empty() || !self.types.0.is_empty()
    }

    /// Writes `.debug_info`, and returns what it needs in other sections.
    pub(super) fn write(&self, object: &mut ObjectWriter) -> (Used, Lists<'a>) {
        let start = begin_record(&mut object.buffer);
        let (mut out, mut lists) = (Writer::new(object), Lists::new(self.code));
        out.bytes(&4_u16.to_le_bytes()).object.refer(DwarfSection::Abbrev, 0);
        out.bytes(&[POINTER_SIZE]);

        self.begin_code(&mut out, &mut lists, [DieKind::Unit, DieKind::SplitUnit], self.file);
        if self.code.is_split() {
            out.bytes(&lists.base().0.to_le_bytes());
        }
        // As C, a debugger lets the user write expressions over the variables.
        out.bytes(&[DW_LANG_C99.0 as u8]).object.refer(DwarfSection::Line, 0);

        let name = self.name.as_bytes();
        if self.has_types() {
            let callees = self.write_callees(&mut out);
            let entries = match self.result {
                Some(_) => [DieKind::Function, DieKind::SplitFunction],
                None => [DieKind::VoidFunction, DieKind::SplitVoidFunction],
            };
            self.begin_code(&mut out, &mut lists, entries, name);
            if let Some(result) = self.result {
                out.type_of(result);
            }
            self.write_body(&mut out, &mut lists, &callees);
            out.end().types(self.types);
        } else {
            let entries = [DieKind::UntypedFunction, DieKind::SplitUntypedFunction];
            self.begin_code(&mut out, &mut lists, entries, name);
        }
        set_length(&mut out.end().object.buffer, start);
        (out.used, lists)
    }

    /// Starts an entry with a name and all of the code, in the form for one part or for several.
    fn begin_code(
        &self,
        out: &mut Writer<'_>,
        lists: &mut Lists<'_>,
        [whole, split]: [DieKind; 2],
        name: &[u8],
    ) {
        if self.code.is_split() {
            let ranges = lists.ranges(&[Offsets { start: 0, end: self.code.size() }]);
            out.begin(split).text(name).object.refer(DwarfSection::Ranges, ranges);
        } else {
            let start = self.code.first.start.0.to_le_bytes();
            out.begin(whole).text(name).bytes(&start).number(self.code.size());
        }
    }

    /// Writes what inlined calls refer to for their name, and returns where each is.
    fn write_callees(&self, out: &mut Writer<'_>) -> HashMap<&'a str, u32> {
        let mut callees = HashMap::default();
        for item in self.body {
            if let Item::Begin(scope) = item
                && let Some(call) = &scope.call
            {
                callees.entry(call.callee.as_str()).or_insert_with(|| {
                    let offset = out.object.position();
                    out.begin(DieKind::Callee).text(&call.callee).bytes(&[DW_INL_inlined.0]);
                    offset
                });
            }
        }
        callees
    }

    fn write_body(
        &self,
        out: &mut Writer<'_>,
        lists: &mut Lists<'_>,
        callees: &HashMap<&str, u32>,
    ) {
        // How deep this is in scopes that have no code. All inside such a scope have none either.
        let mut left_out = 0_usize;
        for item in self.body {
            match item {
                Item::Begin(scope) if scope.ranges.is_empty() => left_out += 1,
                Item::End if left_out > 0 => left_out -= 1,
                Item::Variable(_) if left_out > 0 => {}
                Item::Variable(variable) => self.write_variable(out, lists, variable),
                Item::End => _ = out.end(),
                Item::Begin(scope) => {
                    if let Some(call) = &scope.call {
                        out.begin(DieKind::InlinedCall)
                            .bytes(&callees[&*call.callee].to_le_bytes());
                        out.number(call.file).number(call.line).number(call.column);
                    } else {
                        out.begin(DieKind::Block);
                    }
                    out.object.refer(DwarfSection::Ranges, lists.ranges(&scope.ranges));
                }
            }
        }
    }

    fn write_variable(&self, out: &mut Writer<'_>, lists: &mut Lists<'_>, variable: &Variable) {
        let moves = !variable.moves.is_empty();
        let entry = match (variable.is_parameter, moves) {
            (true, false) => DieKind::Parameter,
            (true, true) => DieKind::MovingParameter,
            (false, false) => DieKind::Local,
            (false, true) => DieKind::MovingLocal,
        };
        out.begin(entry).text(&variable.name).type_of(variable.of);
        if moves {
            out.object.refer(DwarfSection::Loc, lists.locations(variable.stays(self.code.size())));
        } else {
            variable.at.write_counted(&mut out.object.buffer, 1);
        }
    }
}
