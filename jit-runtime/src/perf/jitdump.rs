//! The jitdump file: a header, then timestamped records of line tables, unwind rules and code.
//!
//! `perf record` learns the file's path from seeing it mapped as executable. `perf inject --jit`
//! then turns each function into a small shared library next to it. The format is in Linux's
//! `tools/perf/Documentation/jitdump-specification.txt`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use jitscope_debug_object::{
    FrameRules, FunctionSymbol, LineRow, Machine, Symbolizer, eh_frame_and_header,
};

use super::format::IsFree;
use super::kept_file::KeptFile;
use crate::system::{OwnMemory, linux};
use crate::{Address, Error};

const MAGIC: u32 = 0x4a69_5444;
const VERSION: u32 = 1;
const HEADER_SIZE: u32 = 40;
const CODE_LOAD: u32 = 0;
const CODE_DEBUG_INFO: u32 = 2;
const CODE_UNWINDING_INFO: u32 = 4;

pub(super) struct Jitdump {
    file: KeptFile,
    process: u32,
    functions: u64,
}

impl Jitdump {
    pub(super) fn create(process: u32) -> Result<Self, Error> {
        let folder = std::env::var_os("JITDUMPDIR").map_or_else(|| ".".into(), PathBuf::from);
        let (mut file, path) = create_unused(&folder, &format!("jit-{process}.dump"))?;
        let (mut header, machine) = (Vec::new(), Machine::HOST.to_elf().into());
        put32(&mut header, &[MAGIC, VERSION, HEADER_SIZE, machine, 0, process]);
        put64(&mut header, &[linux::timestamp(), 0]);
        let started = file.write_all(&header).and_then(|()| linux::announce(&file));
        let file = started.and_then(|()| KeptFile::new(&file, &path)).map_err(Error::file(path))?;
        Ok(Self { file, process, functions: 0 })
    }

    pub(super) fn report(&mut self, code: &Symbolizer, is_free: IsFree<'_>) -> io::Result<()> {
        let (mut records, memory, rules) = (Vec::new(), OwnMemory::open(), code.frame_rules());
        for function in code.functions() {
            let Some(instructions) = read(&memory, &function.range) else { continue };
            let lines = code.lines(function.range.clone());
            // perf wants a function's lines and rules before its code.
            if !lines.is_empty() {
                record(&mut records, CODE_DEBUG_INFO, |body| debug_info(body, &function, lines));
            }
            let [first, end] = [function.range.start, function.range.end]
                .map(|address| rules.partition_point(|rules| rules.code.start < address));
            if first < end {
                let write =
                    |body: &mut _| unwinding(body, &function.range, &rules[first..end], is_free);
                record(&mut records, CODE_UNWINDING_INFO, write);
            }
            record(&mut records, CODE_LOAD, |body| {
                let (start, size) = (function.range.start.0, instructions.len() as u64);
                put32(body, &[self.process, linux::thread()]);
                put64(body, &[start, start, size, self.functions]);
                put_text(body, &function.name);
                body.extend_from_slice(&instructions);
            });
            self.functions += 1;
        }
        self.file.append(&records)
    }
}

/// The bytes of `code`, unless it is unmapped or too long for a record's 32-bit size.
fn read(memory: &OwnMemory, code: &Range<Address>) -> Option<Vec<u8>> {
    let size = i32::try_from(code.end.0 - code.start.0).ok()?;
    let mut instructions = vec![0; size as usize];
    (memory.read(code.start, &mut instructions) == instructions.len()).then_some(instructions)
}

/// Creates `name` in `folder`. perf insists on the name, so if another engine in this process or an
/// earlier process has taken it, the file goes in a new subfolder.
fn create_unused(folder: &Path, name: &str) -> Result<(File, PathBuf), Error> {
    let mut options = File::options();
    options.read(true).append(true).create_new(true).mode(0o600);
    let mut path = folder.join(name);
    let mut attempt = 0;
    loop {
        match options.open(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
            result => return Ok((result.map_err(Error::file(&path))?, path)),
        }
        let subfolder = folder.join(format!("jitdump-{attempt}"));
        fs::create_dir_all(&subfolder).map_err(Error::file(&subfolder))?;
        path = subfolder.join(name);
    }
}

fn debug_info(body: &mut Vec<u8>, function: &FunctionSymbol, mut lines: Vec<LineRow>) {
    // perf ends the line table at the last row, so the last line needs one more to have a length.
    if let Some(mut last) = lines.last().cloned() {
        last.address = function.range.end;
        lines.push(last);
    }
    put64(body, &[function.range.start.0, lines.len() as u64]);
    for row in lines {
        put64(body, &[row.address.0]);
        put32(body, &[row.line, 0]);
        put_text(body, &row.file);
    }
}

/// perf puts the rules behind the code in the library that it makes, and pretends that the process
/// had the code and the record's third size mapped. With libunwind it reads the rules only from
/// that mapping, but a mapping over a neighbour would hide the neighbour's name.
fn unwinding(
    body: &mut Vec<u8>,
    code: &Range<Address>,
    rules: &[FrameRules<'_>],
    is_free: IsFree<'_>,
) {
    let behind = code.start.0.saturating_add((code.end.0 - code.start.0).next_multiple_of(8));
    let [section, header] = eh_frame_and_header(rules, Address(behind));
    let size = (section.len() + header.len()) as u64;
    let tail = code.end..Address(behind.saturating_add(size));
    let mapped = if is_free(&tail) { tail.end.0 - tail.start.0 } else { 0 };
    put64(body, &[size, header.len() as u64, mapped]);
    body.extend(section.into_iter().chain(header));
    body.resize(body.len().next_multiple_of(8), 0);
}

fn record(output: &mut Vec<u8>, kind: u32, write_body: impl FnOnce(&mut Vec<u8>)) {
    let mut body = Vec::new();
    write_body(&mut body);
    put32(output, &[kind, 16 + body.len() as u32]);
    put64(output, &[linux::timestamp()]);
    output.extend_from_slice(&body);
}

fn put32(output: &mut Vec<u8>, values: &[u32]) {
    output.extend(values.iter().flat_map(|value| value.to_ne_bytes()));
}

fn put64(output: &mut Vec<u8>, values: &[u64]) {
    output.extend(values.iter().flat_map(|value| value.to_ne_bytes()));
}

fn put_text(output: &mut Vec<u8>, text: &str) {
    output.extend_from_slice(text.as_bytes());
    output.push(0);
}
