//! A cubin's `.debug_frame`: where a function's frame is, and where it keeps its caller's registers.

use std::collections::HashMap;

use gimli::{DwCfa, EndianSlice, LittleEndian, Reader, constants as dw};

use super::die::Slice;
use super::register_map::{Physical, Slot};

/// Where the caller's value of a register is. One that is not listed is unchanged.
#[derive(Clone, Copy)]
pub(crate) enum Saved {
    Lost,
    /// In local memory, at this distance from the frame address.
    At(i64),
    In(Physical),
}

#[derive(Clone, Default)]
pub(crate) struct Rules {
    /// The frame address is this register plus the offset, and is that register in the caller.
    pub(crate) base: Option<Physical>,
    pub(crate) offset: i64,
    pub(crate) saved: HashMap<Physical, Saved>,
}

/// A CIE or an FDE.
struct Record<'a> {
    /// Of its CIE. `None` for a CIE.
    parent: Option<u64>,
    body: Slice<'a>,
}

fn record<'a>(section: &mut Slice<'a>) -> Option<Record<'a>> {
    let (length, format) = section.read_initial_length().ok()?;
    let mut body = section.split(length).ok()?;
    let id = body.read_word(format).ok()? as u64;
    let is_cie = id == u64::MAX >> (64 - 8 * format.word_size());
    Some(Record { parent: (!is_cie).then_some(id), body })
}

impl Rules {
    pub(super) fn at(section: &[u8], address: u64) -> Option<Self> {
        let mut rest = EndianSlice::new(section, LittleEndian);
        let mut cies = Vec::new();
        let (parent, offset, program) = loop {
            let position = (section.len() - rest.len()) as u64;
            let Record { parent, mut body } = record(&mut rest)?;
            let Some(parent) = parent else {
                cies.push((position, body));
                continue;
            };
            let (start, size) = (body.read_u64().ok()?, body.read_u64().ok()?);
            if let Some(offset) = address.checked_sub(start).filter(|&offset| offset < size) {
                break (parent, offset, body);
            }
        };
        // With -rdc, nvlink's pointers fall a little way into their CIEs.
        let (_, mut cie) = *cies.iter().rfind(|(position, _)| *position <= parent)?;
        let (_version, _augmentation) =
            (cie.read_u8().ok()?, cie.read_null_terminated_slice().ok()?);
        let factors = (cie.read_uleb128().ok()?, cie.read_sleb128().ok()?);
        let _return_address = cie.read_uleb128().ok()?;
        let initial = Self::default().run(cie, factors, &Self::default(), u64::MAX)?;
        initial.clone().run(program, factors, &initial, offset)
    }

    /// Follows `program` up to the offset `until`. `None` at an instruction that ptxas does not write.
    fn run(
        mut self,
        mut program: Slice,
        factors: (u64, i64),
        initial: &Self,
        until: u64,
    ) -> Option<Self> {
        // ptxas goes backwards by letting 32 bits wrap.
        let mut offset = 0_u32;
        while let Ok(opcode) = program.read_u8() {
            let delta = match DwCfa(opcode) {
                dw::DW_CFA_advance_loc1 => program.read_u8().ok()?.into(),
                dw::DW_CFA_advance_loc2 => program.read_u16().ok()?.into(),
                dw::DW_CFA_advance_loc4 => program.read_u32().ok()?,
                _ if opcode >> 6 == 1 => u32::from(opcode & 0x3f),
                opcode => self.apply(opcode, &mut program, factors.1, initial).map(|()| 0)?,
            };
            offset = offset.wrapping_add(delta.wrapping_mul(factors.0 as u32));
            if u64::from(offset) > until {
                break;
            }
        }
        Some(self)
    }

    fn apply(
        &mut self,
        opcode: DwCfa,
        program: &mut Slice,
        factor: i64,
        initial: &Self,
    ) -> Option<()> {
        let unsigned = |program: &mut Slice| program.read_uleb128().ok().map(u64::cast_signed);
        let register = |program: &mut Slice| match Slot::decode(program.read_uleb128().ok()?) {
            Some(Slot::Register(register)) => Some(Some(register)),
            _ => Some(None),
        };
        let (register, saved) = match opcode {
            dw::DW_CFA_nop => return Some(()),
            dw::DW_CFA_def_cfa | dw::DW_CFA_def_cfa_register | dw::DW_CFA_def_cfa_offset => {
                if opcode != dw::DW_CFA_def_cfa_offset {
                    self.base = register(program)?;
                }
                if opcode != dw::DW_CFA_def_cfa_register {
                    self.offset = unsigned(program)?;
                }
                return Some(());
            }
            dw::DW_CFA_same_value => (register(program)?, None),
            dw::DW_CFA_undefined => (register(program)?, Some(Saved::Lost)),
            dw::DW_CFA_register => {
                (register(program)?, Some(register(program)?.map_or(Saved::Lost, Saved::In)))
            }
            dw::DW_CFA_offset_extended => {
                (register(program)?, Some(Saved::At(unsigned(program)?.wrapping_mul(factor))))
            }
            dw::DW_CFA_offset_extended_sf => (
                register(program)?,
                Some(Saved::At(program.read_sleb128().ok()?.wrapping_mul(factor))),
            ),
            dw::DW_CFA_restore_extended => {
                let register = register(program)?;
                (register, register.and_then(|it| initial.saved.get(&it).copied()))
            }
            _ => return None,
        };
        match (register, saved) {
            (Some(register), Some(saved)) => _ = self.saved.insert(register, saved),
            (Some(register), None) => _ = self.saved.remove(&register),
            (None, _) => {}
        }
        Some(())
    }
}
