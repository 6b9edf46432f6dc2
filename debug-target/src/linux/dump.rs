//! Writing a core file of a stopped process, as the kernel would but with no breakpoint in it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use jitscope_debug_object::Machine;
use jitscope_debug_object::records::{Segment, file_header};
use jitscope_inspect::PAGE_SIZE;
use object::elf::{self, ProgramHeader64};
use object::{LittleEndian as LE, pod};

use super::inferior::Inferior;
use crate::error::{Error, Result};
use crate::event::Reason;
use crate::ids::{Address, Tid};
use crate::procfs::{self, Mapping};
use crate::sys::ptrace;

/// The types of note that Linux has given to register sets, on any CPU, lie below this.
const REGISTER_SETS: u32 = 0x1000;
const LARGEST_REGISTER_SET: usize = 1 << 17;
const BLOCK: usize = 1 << 20;

/// A `PT_NOTE` segment.
#[derive(Default)]
struct Notes(Vec<u8>);

impl Notes {
    fn add(&mut self, owner: &[u8], kind: u32, contents: &[u8]) {
        let header = [owner.len() as u32 + 1, contents.len() as u32, kind].map(u32::to_le_bytes);
        for part in [&[header.as_flattened(), owner, &[0]].concat(), contents] {
            self.0.extend(part);
            self.0.resize(self.0.len().next_multiple_of(4), 0);
        }
    }
}

impl Inferior {
    /// Debuggers select the `first` thread.
    pub(super) fn dump(&mut self, first: Tid, file: &File) -> Result<()> {
        if let Some(running) = self.threads.values().find(|thread| !thread.is_stopped()) {
            return Err(Error::Running(running.id.tid));
        }
        let mappings = procfs::mappings(first)?;
        let notes = self.notes(first, &mappings)?;
        let count = u16::try_from(1 + mappings.len()).ok().filter(|&count| count < u16::MAX);
        let count = count.ok_or(Error::Refused("a core cannot list so many mappings"))?;
        let mut headers = pod::bytes_of(&file_header(Machine::HOST, elf::ET_CORE, count)).to_vec();
        let mut end =
            (headers.len() + usize::from(count) * size_of::<ProgramHeader64<LE>>()) as u64;
        headers.extend(pod::bytes_of(&segment(None, end, notes.0.len() as u64)));
        file.write_all_at(&notes.0, end)?;
        end += notes.0.len() as u64;

        let usage = Usage::read(first)?;
        for mapping in &mappings {
            let (offset, size) = (end.next_multiple_of(PAGE_SIZE), usage.size_to_dump(mapping));
            let size = self.copy_out(mapping.start, size, file, offset)?;
            headers.extend(pod::bytes_of(&segment(Some(mapping), offset, size)));
            end = offset + size;
        }
        file.set_len(end)?;
        Ok(file.write_all_at(&headers, 0)?)
    }

    /// Returns how much was readable. Zeros are left as holes.
    fn copy_out(&self, start: Address, size: u64, file: &File, offset: u64) -> Result<u64> {
        let mut block = vec![0; BLOCK.min(size as usize)];
        let (zeros, mut done) = (block.clone(), 0);
        while done < size {
            let length =
                self.read_some(start + done, &mut block[..BLOCK.min((size - done) as usize)]);
            if length == 0 {
                break;
            } else if block[..length] != zeros[..length] {
                file.write_all_at(&block[..length], offset + done)?;
            }
            done += length as u64;
        }
        Ok(done)
    }

    fn notes(&self, first: Tid, mappings: &[Mapping]) -> Result<Notes> {
        let mut notes = Notes::default();
        notes.add(elf::ELF_NOTE_CORE, elf::NT_PRPSINFO.0, &self.describe_process()?);
        notes.add(elf::ELF_NOTE_CORE, elf::NT_AUXV.0, &self.auxiliary_vector()?);
        notes.add(elf::ELF_NOTE_CORE, elf::NT_FILE.0, &mapped_files(mappings));
        let mut buffer = vec![0; LARGEST_REGISTER_SET];
        let mut read = |tid, kind: u32| {
            ptrace::read_registers(tid, kind as usize, &mut buffer)
                .map(|size| buffer[..size].to_vec())
        };
        // The kernel knows which sets this CPU has.
        let more_sets = elf::NT_PRSTATUS.0 + 1..REGISTER_SETS;
        let more_sets: Vec<_> = more_sets.filter(|&kind| read(first, kind).is_ok()).collect();
        let others = self.thread_ids().into_iter().map(|it| it.tid).filter(|&tid| tid != first);
        for tid in [first].into_iter().chain(others) {
            let signal = match self.stop_reason(tid) {
                Some(Reason::Signal(signal)) => signal.0,
                _ => 0,
            };
            let status = thread_status(tid, signal, &read(tid, elf::NT_PRSTATUS.0)?);
            notes.add(elf::ELF_NOTE_CORE, elf::NT_PRSTATUS.0, &status);
            if signal != 0 {
                notes.add(elf::ELF_NOTE_CORE, elf::NT_SIGINFO.0, &ptrace::signal_info(tid)?.0);
            }
            for &kind in &more_sets {
                let is_common = kind == elf::NT_PRFPREG.0;
                let owner = if is_common { elf::ELF_NOTE_CORE } else { elf::ELF_NOTE_LINUX };
                read(tid, kind).iter().for_each(|set| notes.add(owner, kind, set));
            }
        }
        Ok(notes)
    }

    /// A `struct elf_prpsinfo`.
    fn describe_process(&self) -> Result<Vec<u8>> {
        let status = procfs::Status::read(self.pid().leader())?;
        let ids = ["Uid", "Gid", "Tgid", "PPid", "NSpgid", "NSsid"];
        let mut info = vec![0; 16];
        info.extend(ids.iter().flat_map(|id| status.number(id, 0).unwrap_or(0).to_le_bytes()));
        let command = procfs::arguments(self.pid()).join(" ".as_ref());
        let name = status.text("Name").unwrap_or_default();
        for (text, room) in [(name.as_bytes(), 16), (command.as_bytes(), 80)] {
            let end = info.len() + room;
            info.extend(text.iter().take(room - 1));
            info.resize(end, 0);
        }
        Ok(info)
    }
}

/// A `struct elf_prstatus`, without its times and masks.
fn thread_status(tid: Tid, signal: i32, registers: &[u8]) -> Vec<u8> {
    let mut fields = [0; 28];
    (fields[0], fields[3], fields[8]) = (signal, signal, tid.0);
    let has_floating_point = 1_u64.to_le_bytes();
    [fields.map(i32::to_le_bytes).as_flattened(), registers, &has_floating_point].concat()
}

/// A count and a page size, then `{start, end, page}` for each mapping of a file, then their paths.
fn mapped_files(mappings: &[Mapping]) -> Vec<u8> {
    let files = mappings.iter().filter(|mapping| mapping.name.is_absolute());
    let places = files.clone().flat_map(|it| [it.start.0, it.end.0, it.offset / PAGE_SIZE]);
    let numbers = [files.clone().count() as u64, PAGE_SIZE].into_iter().chain(places);
    let paths = files.flat_map(|it| it.name.as_os_str().as_bytes().iter().copied().chain([0]));
    numbers.flat_map(u64::to_le_bytes).chain(paths).collect()
}

/// What `smaps` says of the mappings, by their starts.
#[derive(Default)]
struct Usage {
    /// Those with pages that are in no file.
    written: HashSet<Address>,
    /// Devices, and what the program has marked `MADV_DONTDUMP`.
    barred: HashSet<Address>,
}

impl Usage {
    fn read(tid: Tid) -> Result<Self> {
        let (mut usage, mut start) = (Self::default(), Address::NULL);
        for line in String::from_utf8_lossy(&fs::read(procfs::path(tid, "smaps"))?).lines() {
            let mut words = line.split_whitespace();
            match words.next().unwrap_or_default() {
                "Anonymous:" | "Swap:" if words.next() != Some("0") => {
                    _ = usage.written.insert(start)
                }
                "VmFlags:" if words.any(|it| ["dd", "io"].contains(&it)) => {
                    _ = usage.barred.insert(start)
                }
                first => {
                    let number = first.split_once('-').map(|(it, _)| u64::from_str_radix(it, 16));
                    start = number.and_then(|it| it.ok()).map_or(start, Address);
                }
            }
        }
        Ok(usage)
    }

    fn size_to_dump(&self, mapping: &Mapping) -> u64 {
        let is_file = mapping.name.is_absolute();
        // Shared memory is a file too, which nobody can open later.
        let is_fleeting = is_file && !mapping.name.is_file() || mapping.name == *"[vdso]";
        if self.barred.contains(&mapping.start) {
            0
        } else if self.written.contains(&mapping.start)
            || is_fleeting && !mapping.permissions.is_empty()
        {
            mapping.end.0 - mapping.start.0
        } else {
            // A file's first page has its build ID.
            if is_file && mapping.offset == 0 { PAGE_SIZE } else { 0 }
        }
    }
}

/// Of a mapping, or else of the notes.
fn segment(mapping: Option<&Mapping>, offset: u64, size: u64) -> ProgramHeader64<LE> {
    let has = |letter| mapping.is_some_and(|it| it.permissions.contains(letter));
    let flags = [('r', elf::PF_R), ('w', elf::PF_W), ('x', elf::PF_X)].into_iter();
    let flags = flags.filter(|&(letter, _)| has(letter)).map(|(_, flag)| flag.0).sum();
    let (kind, memory, align) = mapping
        .map_or((elf::PT_NOTE, 0..0, 4), |it| (elf::PT_LOAD, it.start.0..it.end.0, PAGE_SIZE));
    let (flags, file) = (elf::ProgramFlags(flags), offset..offset + size);
    Segment { kind, flags, memory, file, align }.header()
}
