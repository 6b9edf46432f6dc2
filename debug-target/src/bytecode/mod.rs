//! gdb's *agent expressions*: the stack bytecode in which it sends breakpoint conditions.
//!
//! Evaluating a condition here saves the dozen packets that a stop would cost. The opcodes for
//! tracepoints and floating point are left out; an expression that uses one fails, as does one
//! that runs too long, and gdb then evaluates the condition itself.

mod printf;

use crate::ids::Address;

const STEP_LIMIT: usize = 100_000;
const STACK_LIMIT: usize = 1024;

/// The stopped thread that an expression is about.
pub trait Context {
    fn register(&mut self, number: usize) -> Option<Vec<u8>>;
    /// Returns how many bytes were readable.
    fn read(&mut self, address: Address, into: &mut [u8]) -> usize;
    fn print(&mut self, text: &[u8]);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bytecode(pub Vec<u8>);

impl Bytecode {
    /// The value on top of the stack at the end, or zero if there is none. `None` on any fault.
    pub fn evaluate(&self, context: &mut dyn Context) -> Option<u64> {
        let mut run = Run { code: &self.0, next: 0, stack: Vec::new() };
        for _ in 0..STEP_LIMIT {
            match run.operand(1)? as u8 {
                0x27 => return Some(run.stack.pop().unwrap_or(0)),
                _ if run.stack.len() > STACK_LIMIT => break,
                opcode => run.execute(opcode, context)?,
            }
        }
        None
    }
}

struct Run<'a> {
    code: &'a [u8],
    next: usize,
    stack: Vec<u64>,
}

impl<'a> Run<'a> {
    fn execute(&mut self, opcode: u8, context: &mut dyn Context) -> Option<()> {
        let value = match opcode {
            0x0e => u64::from(self.stack.pop()? == 0), // log_not
            0x12 => !self.stack.pop()?,                // bit_not
            // ext, zero_ext
            0x16 | 0x2a => {
                let spare = 64 - self.operand(1)?.clamp(1, 64);
                let high = self.stack.pop()? << spare;
                if opcode == 0x16 {
                    (high.cast_signed() >> spare).cast_unsigned()
                } else {
                    high >> spare
                }
            }
            // ref8 to ref64
            0x17..=0x1a => {
                let (mut bytes, size) = ([0; 8], 1 << (opcode - 0x17));
                let length = context.read(Address(self.stack.pop()?), &mut bytes[..size]);
                (length == size).then_some(u64::from_le_bytes(bytes))?
            }
            // if_goto, goto
            0x20 | 0x21 => {
                let target = self.operand(2)? as usize;
                if opcode == 0x21 || self.stack.pop()? != 0 {
                    self.next = target;
                }
                return Some(());
            }
            0x22..=0x25 => self.operand(1 << (opcode - 0x22))?, // const8 to const64
            // reg
            0x26 => {
                let bytes =
                    context.register(self.operand(2)? as usize).filter(|it| it.len() <= 8)?;
                bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
            }
            0x28 => *self.stack.last()?,               // dup
            0x29 => return self.stack.pop().map(drop), // pop
            // swap, rot
            0x2b | 0x33 => {
                let start = self.stack.len().checked_sub(if opcode == 0x2b { 2 } else { 3 })?;
                self.stack[start..].rotate_right(1);
                return Some(());
            }
            // pick
            0x32 => {
                let depth = self.operand(1)? as usize;
                *self.stack.iter().rev().nth(depth)?
            }
            0x34 => return self.printf(context),
            _ => {
                let (right, left) = (self.stack.pop()?, self.stack.pop()?);
                binary(opcode, left, right)?
            }
        };
        self.stack.push(value);
        Some(())
    }

    fn printf(&mut self, context: &mut dyn Context) -> Option<()> {
        let count = self.operand(1)? as usize;
        let length = self.operand(2)? as usize;
        let format = self.bytes(length)?.strip_suffix(&[0])?;
        // Above the arguments lie a function and a channel, which gdb leaves zero.
        let start = self.stack.len().checked_sub(count + 2)?;
        let arguments: Vec<_> = self.stack.drain(start..).take(count).rev().collect();
        let text = printf::format(format, &arguments, context)?;
        context.print(&text);
        Some(())
    }

    /// A big-endian number from the code.
    fn operand(&mut self, size: usize) -> Option<u64> {
        Some(self.bytes(size)?.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        let bytes = self.code.get(self.next..self.next + length)?;
        self.next += length;
        Some(bytes)
    }
}

fn binary(opcode: u8, left: u64, right: u64) -> Option<u64> {
    let (signed_left, signed_right) = (left.cast_signed(), right.cast_signed());
    let shift = right.min(64) as u32;
    Some(match opcode {
        0x02 => left.wrapping_add(right),
        0x03 => left.wrapping_sub(right),
        0x04 => left.wrapping_mul(right),
        0x05 => signed_left.checked_div(signed_right)?.cast_unsigned(),
        0x06 => left.checked_div(right)?,
        0x07 => signed_left.checked_rem(signed_right)?.cast_unsigned(),
        0x08 => left.checked_rem(right)?,
        0x09 => left.unbounded_shl(shift),
        0x0a => signed_left.unbounded_shr(shift).cast_unsigned(),
        0x0b => left.unbounded_shr(shift),
        0x0f => left & right,
        0x10 => left | right,
        0x11 => left ^ right,
        0x13 => u64::from(left == right),
        0x14 => u64::from(signed_left < signed_right),
        0x15 => u64::from(left < right),
        _ => return None,
    })
}

/// A context whose register `n` holds `n`, and whose only page holds its addresses' low bytes.
#[cfg(any(test, feature = "fuzzing"))]
#[derive(Default)]
pub struct Toy {
    printed: Vec<u8>,
}

#[cfg(any(test, feature = "fuzzing"))]
impl Context for Toy {
    fn register(&mut self, number: usize) -> Option<Vec<u8>> {
        (number < 24).then(|| number.to_le_bytes().to_vec())
    }

    fn read(&mut self, address: Address, into: &mut [u8]) -> usize {
        into.iter_mut().zip(address.0..0x1000).map(|(byte, at)| *byte = at as u8).count()
    }

    fn print(&mut self, text: &[u8]) {
        self.printed = text.to_vec();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(code: &[u8]) -> Option<u64> {
        Bytecode([code, &[0x27]].concat()).evaluate(&mut Toy::default())
    }

    #[test]
    fn operators_take_their_operands_in_order_and_with_their_sign() {
        assert_eq!(value(&[0x22, 7, 0x22, 2, 0x03]), Some(5));
        assert_eq!(value(&[0x22, 0xf9, 0x16, 8, 0x22, 2, 0x05]), Some((-3i64).cast_unsigned()));
        assert_eq!(value(&[0x22, 0xff, 0x16, 8, 0x22, 0, 0x14]), Some(1));
        assert_eq!(value(&[0x22, 0xff, 0x16, 8, 0x22, 0, 0x15]), Some(0));
        assert_eq!(value(&[0x26, 0, 6, 0x18]), Some(0x0706));
        // 1 2 3 rot gives 3 1 2.
        assert_eq!(value(&[0x22, 1, 0x22, 2, 0x22, 3, 0x33, 0x32, 2]), Some(3));
        assert_eq!(value(&[0x22, 1, 0x22, 2, 0x22, 3, 0x33]), Some(2));
    }

    #[test]
    fn faults_and_endless_loops_give_no_value() {
        assert_eq!(value(&[0x22, 1, 0x22, 0, 0x06]), None);
        assert_eq!(value(&[0x23, 0x0f, 0xff, 0x18]), None);
        assert_eq!(value(&[0x02]), None);
        assert_eq!(value(&[0x21, 0, 0]), None);
        assert_eq!(value(&[0x22, 1, 0x21, 0, 0]), None);
    }

    #[test]
    fn printf_formats_as_c_does() {
        let format = br"%-4d|%#06x|%.3s|%c%%\n";
        let mut code = vec![0x22, b'z', 0x22, b'a', 0x22, 0xab, 0x22, 0xff, 0x16, 8];
        code.extend([0x22, 0, 0x22, 0, 0x34, 4, 0, format.len() as u8 + 1]);
        let mut toy = Toy::default();
        Bytecode([&code[..], format, &[0, 0x27]].concat()).evaluate(&mut toy).unwrap();
        assert_eq!(toy.printed, b"-1  |0x00ab|abc|z%\n");
    }
}
