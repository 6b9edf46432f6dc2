//! The stacks of this process's threads, read without stopping them.

use std::ops::Range;
use std::{fs, io};

use jitscope_debug_object::maps;

use super::Stacks;
use super::linux::{self, OwnMemory};
use crate::Address;

/// A stack that is part of a larger mapping is read this far.
const LONGEST: u64 = 16 << 20;

/// The calling thread's stack is read from `own` outwards.
pub(crate) fn stacks(memory: &OwnMemory, own: Address) -> Stacks {
    let mut stacks = Stacks::default();
    stacks.is_complete = read_into(&mut stacks.code_addresses, memory, own).unwrap_or(false);
    stacks
}

/// Returns whether every thread's could be read.
fn read_into(stacks: &mut Vec<Vec<Address>>, memory: &OwnMemory, own: Address) -> io::Result<bool> {
    let maps = fs::read("/proc/thread-self/maps")?;
    let code: Vec<Range<Address>> =
        maps::lines(&maps).filter(|it| it.permissions.contains('x')).map(|it| it.range).collect();
    let is_code = |address: &Address| {
        code.get(code.partition_point(|it| it.end <= *address))
            .is_some_and(|it| it.contains(address))
    };
    let mut is_complete = true;
    for thread in fs::read_dir("/proc/self/task")? {
        let thread = thread?;
        let registers = if thread.file_name() == *linux::thread().to_string() {
            Some((own, Address::NULL))
        } else {
            fs::read_to_string(thread.path().join("syscall")).ok().and_then(|it| registers(&it))
        };
        let Some((start, pc)) = registers else {
            is_complete = false;
            continue;
        };
        let mapping = maps::lines(&maps).find(|it| it.range.contains(&start));
        let mut bytes =
            vec![0; mapping.map_or(0, |it| LONGEST.min(it.range.end.0 - start.0)) as usize];
        memory.read(start, &mut bytes);
        let words = bytes.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word).into());
        stacks.push([pc].into_iter().chain(words).filter(is_code).collect());
    }
    Ok(is_complete)
}

/// The stack pointer and the program counter, which end the line unless it says `running`.
fn registers(line: &str) -> Option<(Address, Address)> {
    let number = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok().map(Address);
    let mut words = line.split_whitespace();
    let pc = number(words.next_back()?)?;
    Some((number(words.next_back()?)?, pc))
}
