//! Taking an `.eh_frame` section apart, into rules that can describe one function each.

use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, Pointer, UnwindSection, constants};

use super::unwind::{self, Unwind};
use crate::{Address, frame};

const NOP: u8 = constants::DW_CFA_nop.0;

/// Each function gets a copy of its CIE. Real ones have under ten bytes of instructions.
const MAX_CIE: usize = 256;

/// What an `.eh_frame` section says of one function.
#[derive(Debug)]
pub struct Fde {
    /// Never empty.
    pub code: Range<Address>,
    /// `None` if it has no instructions, even in its CIE.
    pub rules: Option<Unwind>,
    /// The routine that handles its exceptions, if the CIE points straight at it.
    pub personality: Option<Address>,
}

impl Fde {
    /// Those of the section at `address` that can be read.
    pub fn all_in(bytes: &[u8], address: Address) -> Vec<Self> {
        let readable = frame::readable(bytes);
        let mut section = EhFrame::new(&readable, LittleEndian);
        section.set_address_size(8);
        let bases = BaseAddresses::default().set_eh_frame(address.0);
        let (mut entries, mut found, mut last_cie) = (section.entries(&bases), Vec::new(), None);
        while let Ok(Some(entry)) = entries.next() {
            let CieOrFde::Fde(fde) = entry else { continue };
            let Ok(fde) = frame::parse_fde(&fde, &mut last_cie) else { continue };
            let Ok((cie, instructions)) = frame::split_fde(bytes, &fde) else { continue };
            let code = Address(fde.initial_address())..Address(fde.end_address());
            // Linkers leave the FDEs of discarded functions at zero.
            if code.start == Address::NULL
                || code.is_empty()
                || cie.factors.len() + cie.instructions.len() > MAX_CIE
            {
                continue;
            }
            let has_rules = cie.instructions.iter().chain(instructions).any(|&it| it != NOP);
            let alone = || unwind::eh_frame(&cie, [(code.clone(), instructions.into())]);
            let personality = match fde.personality() {
                Some(Pointer::Direct(routine)) => Some(Address(routine)),
                _ => None,
            };
            let rules = has_rules.then(|| Unwind::EhFrame(alone()));
            found.push(Self { code, rules, personality });
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::described::Function;

    #[test]
    fn relative_rules_describe_their_function_from_anywhere() {
        let cie = [16, 0, 0, 0, 0, 0, 0, 0, 1, b'z', b'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8];
        let fde = [16, 0, 0, 0, 24, 0, 0, 0, 100, 0, 0, 0, 6, 0, 0, 0, 0, 0x44, 0x0e, 48];
        let [found] = &Fde::all_in(&[cie, fde].concat(), Address(0x1000))[..] else { panic!() };
        assert_eq!(found.code, Address(0x1080)..Address(0x1086));

        let mut function = Function::new("f", found.code.start, 6);
        function.machine(crate::Machine::X86_64).unwind(found.rules.clone().unwrap());
        function.to_debug_object().unwrap();
        let [moved] = &Fde::all_in(&function.to_eh_frame().unwrap(), Address(8))[..] else {
            panic!()
        };
        assert_eq!((&moved.code, &moved.rules), (&found.code, &found.rules));
    }
}
