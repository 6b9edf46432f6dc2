//! Saying where a variable is in terms of the debugger's own CPU and the [map](super::map).

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use gimli::{DwOp, constants as dw};
use jitscope_debug_object::Address;

use super::map::{
    Area, CELL_SIZE, CELLS_OF_A_FRAME, FRAME_SIZE, RETURN_ADDRESS_SIZE, STACK_SIZE, THREAD_MASK,
};
use crate::cuda::cubin::{
    Base, Cubin, Die, LiveRange, Piece, Place, Sum, Virtual, pieces, size_of_type,
};
use crate::input::{Budget, ReadError};

/// A number in five bytes, which read the same as signed and as unsigned LEB128.
pub(super) fn leb128(value: u32) -> [u8; 5] {
    padded(value)
}

pub(super) fn padded<const N: usize>(value: u32) -> [u8; N] {
    std::array::from_fn(|index| (value >> (7 * index)) as u8 & 0x7f | u8::from(index + 1 < N) << 7)
}

#[derive(Default)]
struct Expression(Vec<u8>);

impl Expression {
    fn with(mut self, operation: DwOp, operands: &[u8]) -> Self {
        self.0.push(operation.0);
        self.0.extend(operands);
        self
    }

    /// Combines the top of the stack with a constant.
    fn apply(self, operation: DwOp, constant: u64) -> Self {
        self.with(dw::DW_OP_const8u, &constant.to_le_bytes()).with(operation, &[])
    }
}

pub(super) enum Location {
    Everywhere(Vec<u8>),
    ByCode(Vec<(Range<u64>, Vec<u8>)>),
}

pub(super) struct Translator {
    /// Its DWARF number.
    stack_pointer: u32,
    /// What each cell of a frame holds.
    pub(super) cells: Vec<Base>,
    cell_numbers: HashMap<Virtual, u64>,
}

impl Translator {
    pub(super) fn new(stack_pointer: usize) -> Self {
        Self {
            stack_pointer: stack_pointer as u32,
            cells: vec![Base::Frame],
            cell_numbers: HashMap::new(),
        }
    }

    fn stack_pointer(&self, before: Expression) -> Expression {
        before.with(dw::DW_OP_bregx, &[&leb128(self.stack_pointer)[..], &[0]].concat())
    }

    /// Adds the start of the thread's `area` to the top of the stack.
    fn within(&self, offset: Expression, area: Area) -> Expression {
        let thread = self.stack_pointer(offset).apply(dw::DW_OP_and, THREAD_MASK);
        thread.apply(dw::DW_OP_or, area.start(0).0).with(dw::DW_OP_plus, &[])
    }

    pub(super) fn address_in(&self, area: Area, offset: u64) -> Vec<u8> {
        self.within(Expression::default().with(dw::DW_OP_const8u, &offset.to_le_bytes()), area).0
    }

    /// The address of the frame's first cell.
    pub(super) fn frame_base(&self) -> Vec<u8> {
        let depth = self.stack_pointer(Expression::default()).apply(dw::DW_OP_and, STACK_SIZE - 1);
        self.within(depth.apply(dw::DW_OP_mul, FRAME_SIZE / RETURN_ADDRESS_SIZE), Area::Cells).0
    }

    /// `function` is the code of the function that the variable is in, if any.
    pub(super) fn location(
        &mut self,
        cubin: &Cubin,
        variable: &Die,
        function: &[Range<u64>],
        budget: &mut Budget,
    ) -> Result<Location, ReadError> {
        let size = variable.plain_type().and_then(|of| size_of_type(&of)).unwrap_or(0);
        let mut list = Vec::new();
        for (code, expression) in variable.locations() {
            let Some(pieces) = pieces(variable, expression) else { continue };
            let registers: Vec<_> =
                pieces.iter().flat_map(|piece| piece.place.registers()).collect();
            if code.is_none() && registers.is_empty() {
                return Ok(Location::Everywhere(self.whole(&pieces, size, &|_, _| false)));
            }
            for code in code.as_ref().map_or(function, std::slice::from_ref) {
                let live_ranges = |register| cubin.live_ranges(Address(code.start), register);
                // What is known of the variable changes only where a register's life starts or ends.
                let lives = registers.iter().flat_map(|&register| live_ranges(register));
                let count = lives.clone().count() as u64;
                let changes =
                    lives.flat_map(|live_range| [live_range.code.start.0, live_range.code.end.0]);
                let starts: BTreeSet<_> =
                    changes.filter(|at| code.contains(at)).chain([code.start]).collect();
                for (&start, &end) in starts.iter().zip(starts.iter().skip(1).chain([&code.end])) {
                    let is_live = |register, word| {
                        let holds =
                            |it: &LiveRange| it.word == word && it.code.contains(&Address(start));
                        live_ranges(register).iter().any(holds)
                    };
                    let expression = self.whole(&pieces, size, &is_live);
                    budget.spend(16 + count + (pieces.len() + expression.len()) as u64)?;
                    list.extend(
                        (start < end && !expression.is_empty()).then_some((start..end, expression)),
                    );
                }
            }
        }
        Ok(Location::ByCode(list))
    }

    /// Empty if nothing is known. `is_live` is asked about each word of a register.
    fn whole(
        &mut self,
        pieces: &[Piece],
        size: u64,
        is_live: &dyn Fn(Virtual, u32) -> bool,
    ) -> Vec<u8> {
        let (mut parts, mut left) = (Vec::new(), size);
        for Piece { place, size } in
            pieces.iter().filter(|it| it.size.is_some() || pieces.len() == 1)
        {
            let size = size.unwrap_or(left);
            left = left.saturating_sub(size);
            let Place::Register(register) = *place else {
                parts.push((self.computed(place, is_live), size));
                continue;
            };
            let words: Vec<_> = (0..size.div_ceil(4).clamp(1, 4) as u32).collect();
            for run in
                words.chunk_by(|&one, &next| is_live(register, one) == is_live(register, next))
            {
                let (offset, base) = (4 * run[0], Base::Register(register));
                let cell = is_live(register, run[0])
                    .then(|| self.cell(Expression::default(), base, offset));
                parts.push((cell.flatten(), (size - u64::from(offset)).min(4 * run.len() as u64)));
            }
        }
        if parts.iter().all(|(part, _)| part.is_none()) {
            return Vec::new();
        }
        let is_whole = parts.len() == 1 && left == 0;
        let ended = |(part, size): (Option<Expression>, u64)| match part.unwrap_or_default() {
            part if is_whole => part.0,
            part => part.with(dw::DW_OP_piece, &leb128(size as u32)).0,
        };
        parts.into_iter().chain((left > 0).then_some((None, left))).flat_map(ended).collect()
    }

    fn computed(
        &mut self,
        place: &Place,
        is_live: &dyn Fn(Virtual, u32) -> bool,
    ) -> Option<Expression> {
        let (Place::Value(sum) | Place::Memory(_, sum)) = place else { return None };
        let sum = self.add_up(sum, is_live)?;
        Some(match place {
            Place::Memory(space, _) => {
                Area::of(*space).into_iter().fold(sum, |it, area| self.within(it, area))
            }
            _ => sum.with(dw::DW_OP_stack_value, &[]),
        })
    }

    fn add_up(&mut self, sum: &Sum, is_live: &dyn Fn(Virtual, u32) -> bool) -> Option<Expression> {
        let mut total = Expression::default().with(dw::DW_OP_const8u, &sum.constant.to_le_bytes());
        for (bases, operation) in [(&sum.added, dw::DW_OP_plus), (&sum.subtracted, dw::DW_OP_minus)]
        {
            for &base in bases {
                let size = match base {
                    Base::Register(register) if !is_live(register, 0) => return None,
                    Base::Register(register) if !is_live(register, 1) => 4,
                    _ => 8,
                };
                total = self
                    .cell(total, base, 0)?
                    .with(dw::DW_OP_deref_size, &[size])
                    .with(operation, &[]);
            }
        }
        Some(total)
    }

    /// Pushes an address in the cell of `base`.
    fn cell(&mut self, before: Expression, base: Base, offset: u32) -> Option<Expression> {
        let number = match base {
            Base::Frame => 0,
            Base::Register(register) => *self.cell_numbers.entry(register).or_insert_with(|| {
                self.cells.push(base);
                self.cells.len() as u64 - 1
            }),
        };
        let offset = (number < CELLS_OF_A_FRAME).then(|| (number * CELL_SIZE) as u32 + offset)?;
        Some(before.with(dw::DW_OP_fbreg, &leb128(offset)))
    }
}
