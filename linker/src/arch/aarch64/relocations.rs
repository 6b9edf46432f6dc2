//! AArch64's static relocations, in the order of their uses.

use jitscope_rpc_schema::TlsAccess::{Descriptor, Dynamic, Static};
use object::elf;

use super::fields::*;
use crate::relocation::Operand::{self, *};
use crate::relocation::Origin::{GotPage, GotStart, Here, ThisPage, Zero};
use crate::relocation::{Field, Formula, Howto};

const ENTRY: Operand = GotEntry { relaxable: false };

pub(super) fn howto(kind: elf::RelocationType) -> Option<Howto> {
    let (operand, origin, field) = match kind {
        elf::R_AARCH64_NONE => (Nothing, Zero, Field::NONE),

        // Data.
        elf::R_AARCH64_ABS64 => (Symbol, Zero, Field::WORD_64),
        elf::R_AARCH64_ABS32 => (Symbol, Zero, Field::EITHER_32),
        elf::R_AARCH64_ABS16 => (Symbol, Zero, Field::EITHER_16),
        elf::R_AARCH64_PREL64 => (Symbol, Here, Field::WORD_64),
        elf::R_AARCH64_PREL32 => (Symbol, Here, Field::SIGNED_32),
        elf::R_AARCH64_PREL16 => (Symbol, Here, Field::SIGNED_16),
        elf::R_AARCH64_PLT32 => (Callee, Here, Field::SIGNED_32),
        elf::R_AARCH64_GOTPCREL32 => (ENTRY, Here, Field::SIGNED_32),
        elf::R_AARCH64_GOTREL64 => (Symbol, GotStart, Field::WORD_64),
        elf::R_AARCH64_GOTREL32 => (Symbol, GotStart, Field::SIGNED_32),

        // Branches.
        elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => (Callee, Here, BRANCH),
        elf::R_AARCH64_CONDBR19 => (Callee, Here, NEARBY),
        elf::R_AARCH64_TSTBR14 => (Callee, Here, TEST),

        // Addresses.
        elf::R_AARCH64_LD_PREL_LO19 => (Symbol, Here, NEARBY),
        elf::R_AARCH64_ADR_PREL_LO21 => (Symbol, Here, ADR),
        elf::R_AARCH64_ADR_PREL_PG_HI21 => (Symbol, ThisPage, ADRP),
        elf::R_AARCH64_ADR_PREL_PG_HI21_NC => (Symbol, ThisPage, ADRP_UNCHECKED),
        elf::R_AARCH64_ADD_ABS_LO12_NC => (Symbol, Zero, &LOW_12[0]),
        elf::R_AARCH64_LDST8_ABS_LO12_NC => (Symbol, Zero, &LOW_12[0]),
        elf::R_AARCH64_LDST16_ABS_LO12_NC => (Symbol, Zero, &LOW_12[1]),
        elf::R_AARCH64_LDST32_ABS_LO12_NC => (Symbol, Zero, &LOW_12[2]),
        elf::R_AARCH64_LDST64_ABS_LO12_NC => (Symbol, Zero, &LOW_12[3]),
        elf::R_AARCH64_LDST128_ABS_LO12_NC => (Symbol, Zero, &LOW_12[4]),
        elf::R_AARCH64_MOVW_UABS_G0 => (Symbol, Zero, &MOVE_UNSIGNED[0]),
        elf::R_AARCH64_MOVW_UABS_G0_NC => (Symbol, Zero, &MOVE[0]),
        elf::R_AARCH64_MOVW_UABS_G1 => (Symbol, Zero, &MOVE_UNSIGNED[1]),
        elf::R_AARCH64_MOVW_UABS_G1_NC => (Symbol, Zero, &MOVE[1]),
        elf::R_AARCH64_MOVW_UABS_G2 => (Symbol, Zero, &MOVE_UNSIGNED[2]),
        elf::R_AARCH64_MOVW_UABS_G2_NC => (Symbol, Zero, &MOVE[2]),
        elf::R_AARCH64_MOVW_UABS_G3 => (Symbol, Zero, &MOVE[3]),
        elf::R_AARCH64_MOVW_SABS_G0 => (Symbol, Zero, &MOVE_SIGNED[0]),
        elf::R_AARCH64_MOVW_SABS_G1 => (Symbol, Zero, &MOVE_SIGNED[1]),
        elf::R_AARCH64_MOVW_SABS_G2 => (Symbol, Zero, &MOVE_SIGNED[2]),
        elf::R_AARCH64_MOVW_PREL_G0 => (Symbol, Here, &MOVE_SIGNED[0]),
        elf::R_AARCH64_MOVW_PREL_G0_NC => (Symbol, Here, &MOVE[0]),
        elf::R_AARCH64_MOVW_PREL_G1 => (Symbol, Here, &MOVE_SIGNED[1]),
        elf::R_AARCH64_MOVW_PREL_G1_NC => (Symbol, Here, &MOVE[1]),
        elf::R_AARCH64_MOVW_PREL_G2 => (Symbol, Here, &MOVE_SIGNED[2]),
        elf::R_AARCH64_MOVW_PREL_G2_NC => (Symbol, Here, &MOVE[2]),
        elf::R_AARCH64_MOVW_PREL_G3 => (Symbol, Here, &MOVE_SIGNED[3]),

        // The GOT.
        elf::R_AARCH64_ADR_GOT_PAGE => (ENTRY, ThisPage, ADRP),
        elf::R_AARCH64_LD64_GOT_LO12_NC => (ENTRY, Zero, &LOW_12[3]),
        elf::R_AARCH64_GOT_LD_PREL19 => (ENTRY, Here, NEARBY),
        elf::R_AARCH64_LD64_GOTOFF_LO15 => (ENTRY, GotStart, LOAD_15),
        elf::R_AARCH64_LD64_GOTPAGE_LO15 => (ENTRY, GotPage, LOAD_15),
        elf::R_AARCH64_MOVW_GOTOFF_G0 => (ENTRY, GotStart, &MOVE_SIGNED[0]),
        elf::R_AARCH64_MOVW_GOTOFF_G0_NC => (ENTRY, GotStart, &MOVE[0]),
        elf::R_AARCH64_MOVW_GOTOFF_G1 => (ENTRY, GotStart, &MOVE_SIGNED[1]),
        elf::R_AARCH64_MOVW_GOTOFF_G1_NC => (ENTRY, GotStart, &MOVE[1]),
        elf::R_AARCH64_MOVW_GOTOFF_G2 => (ENTRY, GotStart, &MOVE_SIGNED[2]),
        elf::R_AARCH64_MOVW_GOTOFF_G2_NC => (ENTRY, GotStart, &MOVE[2]),
        elf::R_AARCH64_MOVW_GOTOFF_G3 => (ENTRY, GotStart, &MOVE_SIGNED[3]),

        // General dynamic.
        elf::R_AARCH64_TLSGD_ADR_PREL21 => (TlsEntry(Dynamic), Here, ADR),
        elf::R_AARCH64_TLSGD_ADR_PAGE21 => (TlsEntry(Dynamic), ThisPage, ADRP),
        elf::R_AARCH64_TLSGD_ADD_LO12_NC => (TlsEntry(Dynamic), Zero, &LOW_12[0]),
        elf::R_AARCH64_TLSGD_MOVW_G1 => (TlsEntry(Dynamic), GotStart, &MOVE_SIGNED[1]),
        elf::R_AARCH64_TLSGD_MOVW_G0_NC => (TlsEntry(Dynamic), GotStart, &MOVE[0]),

        // Local dynamic.
        elf::R_AARCH64_TLSLD_ADR_PREL21 => (TlsBlockEntry, Here, ADR),
        elf::R_AARCH64_TLSLD_ADR_PAGE21 => (TlsBlockEntry, ThisPage, ADRP),
        elf::R_AARCH64_TLSLD_ADD_LO12_NC => (TlsBlockEntry, Zero, &LOW_12[0]),
        elf::R_AARCH64_TLSLD_MOVW_G1 => (TlsBlockEntry, GotStart, &MOVE_SIGNED[1]),
        elf::R_AARCH64_TLSLD_MOVW_G0_NC => (TlsBlockEntry, GotStart, &MOVE[0]),
        elf::R_AARCH64_TLSLD_LD_PREL19 => (TlsBlockEntry, Here, NEARBY),
        elf::R_AARCH64_TLSLD_MOVW_DTPREL_G0 => (TlsBlockOffset, Zero, &MOVE_SIGNED[0]),
        elf::R_AARCH64_TLSLD_MOVW_DTPREL_G0_NC => (TlsBlockOffset, Zero, &MOVE[0]),
        elf::R_AARCH64_TLSLD_MOVW_DTPREL_G1 => (TlsBlockOffset, Zero, &MOVE_SIGNED[1]),
        elf::R_AARCH64_TLSLD_MOVW_DTPREL_G1_NC => (TlsBlockOffset, Zero, &MOVE[1]),
        elf::R_AARCH64_TLSLD_MOVW_DTPREL_G2 => (TlsBlockOffset, Zero, &MOVE_SIGNED[2]),
        elf::R_AARCH64_TLSLD_ADD_DTPREL_HI12 => (TlsBlockOffset, Zero, HIGH_12),
        elf::R_AARCH64_TLSLD_ADD_DTPREL_LO12 => (TlsBlockOffset, Zero, &ONLY_12[0]),
        elf::R_AARCH64_TLSLD_ADD_DTPREL_LO12_NC => (TlsBlockOffset, Zero, &LOW_12[0]),
        elf::R_AARCH64_TLSLD_LDST8_DTPREL_LO12 => (TlsBlockOffset, Zero, &ONLY_12[0]),
        elf::R_AARCH64_TLSLD_LDST8_DTPREL_LO12_NC => (TlsBlockOffset, Zero, &LOW_12[0]),
        elf::R_AARCH64_TLSLD_LDST16_DTPREL_LO12 => (TlsBlockOffset, Zero, &ONLY_12[1]),
        elf::R_AARCH64_TLSLD_LDST16_DTPREL_LO12_NC => (TlsBlockOffset, Zero, &LOW_12[1]),
        elf::R_AARCH64_TLSLD_LDST32_DTPREL_LO12 => (TlsBlockOffset, Zero, &ONLY_12[2]),
        elf::R_AARCH64_TLSLD_LDST32_DTPREL_LO12_NC => (TlsBlockOffset, Zero, &LOW_12[2]),
        elf::R_AARCH64_TLSLD_LDST64_DTPREL_LO12 => (TlsBlockOffset, Zero, &ONLY_12[3]),
        elf::R_AARCH64_TLSLD_LDST64_DTPREL_LO12_NC => (TlsBlockOffset, Zero, &LOW_12[3]),
        elf::R_AARCH64_TLSLD_LDST128_DTPREL_LO12 => (TlsBlockOffset, Zero, &ONLY_12[4]),
        elf::R_AARCH64_TLSLD_LDST128_DTPREL_LO12_NC => (TlsBlockOffset, Zero, &LOW_12[4]),
        elf::R_AARCH64_TLS_DTPREL => (TlsBlockOffset, Zero, Field::WORD_64),

        // Initial exec.
        elf::R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21 => (TlsEntry(Static), ThisPage, ADRP),
        elf::R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC => (TlsEntry(Static), Zero, &LOW_12[3]),
        elf::R_AARCH64_TLSIE_LD_GOTTPREL_PREL19 => (TlsEntry(Static), Here, NEARBY),
        elf::R_AARCH64_TLSIE_MOVW_GOTTPREL_G1 => (TlsEntry(Static), GotStart, &MOVE_SIGNED[1]),
        elf::R_AARCH64_TLSIE_MOVW_GOTTPREL_G0_NC => (TlsEntry(Static), GotStart, &MOVE[0]),

        // Local exec.
        elf::R_AARCH64_TLSLE_MOVW_TPREL_G0 => (ThreadOffset, Zero, &MOVE_SIGNED[0]),
        elf::R_AARCH64_TLSLE_MOVW_TPREL_G0_NC => (ThreadOffset, Zero, &MOVE[0]),
        elf::R_AARCH64_TLSLE_MOVW_TPREL_G1 => (ThreadOffset, Zero, &MOVE_SIGNED[1]),
        elf::R_AARCH64_TLSLE_MOVW_TPREL_G1_NC => (ThreadOffset, Zero, &MOVE[1]),
        elf::R_AARCH64_TLSLE_MOVW_TPREL_G2 => (ThreadOffset, Zero, &MOVE_SIGNED[2]),
        elf::R_AARCH64_TLSLE_ADD_TPREL_HI12 => (ThreadOffset, Zero, HIGH_12),
        elf::R_AARCH64_TLSLE_ADD_TPREL_LO12 => (ThreadOffset, Zero, &ONLY_12[0]),
        elf::R_AARCH64_TLSLE_ADD_TPREL_LO12_NC => (ThreadOffset, Zero, &LOW_12[0]),
        elf::R_AARCH64_TLSLE_LDST8_TPREL_LO12 => (ThreadOffset, Zero, &ONLY_12[0]),
        elf::R_AARCH64_TLSLE_LDST8_TPREL_LO12_NC => (ThreadOffset, Zero, &LOW_12[0]),
        elf::R_AARCH64_TLSLE_LDST16_TPREL_LO12 => (ThreadOffset, Zero, &ONLY_12[1]),
        elf::R_AARCH64_TLSLE_LDST16_TPREL_LO12_NC => (ThreadOffset, Zero, &LOW_12[1]),
        elf::R_AARCH64_TLSLE_LDST32_TPREL_LO12 => (ThreadOffset, Zero, &ONLY_12[2]),
        elf::R_AARCH64_TLSLE_LDST32_TPREL_LO12_NC => (ThreadOffset, Zero, &LOW_12[2]),
        elf::R_AARCH64_TLSLE_LDST64_TPREL_LO12 => (ThreadOffset, Zero, &ONLY_12[3]),
        elf::R_AARCH64_TLSLE_LDST64_TPREL_LO12_NC => (ThreadOffset, Zero, &LOW_12[3]),
        elf::R_AARCH64_TLSLE_LDST128_TPREL_LO12 => (ThreadOffset, Zero, &ONLY_12[4]),
        elf::R_AARCH64_TLSLE_LDST128_TPREL_LO12_NC => (ThreadOffset, Zero, &LOW_12[4]),

        // Descriptors.
        elf::R_AARCH64_TLSDESC_ADR_PAGE21 => (TlsEntry(Descriptor), ThisPage, ADRP),
        elf::R_AARCH64_TLSDESC_LD64_LO12 => (TlsEntry(Descriptor), Zero, &LOW_12[3]),
        elf::R_AARCH64_TLSDESC_ADD_LO12 => (TlsEntry(Descriptor), Zero, &LOW_12[0]),
        elf::R_AARCH64_TLSDESC_ADR_PREL21 => (TlsEntry(Descriptor), Here, ADR),
        elf::R_AARCH64_TLSDESC_LD_PREL19 => (TlsEntry(Descriptor), Here, NEARBY),
        elf::R_AARCH64_TLSDESC_OFF_G1 => (TlsEntry(Descriptor), GotStart, &MOVE_SIGNED[1]),
        elf::R_AARCH64_TLSDESC_OFF_G0_NC => (TlsEntry(Descriptor), GotStart, &MOVE[0]),
        elf::R_AARCH64_TLSDESC_LDR | elf::R_AARCH64_TLSDESC_ADD | elf::R_AARCH64_TLSDESC_CALL => {
            (Nothing, Zero, Field::NONE)
        }
        _ => return None,
    };
    Some(Howto { formula: Formula(operand, origin), field })
}
