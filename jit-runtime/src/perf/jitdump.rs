//! The jitdump file: a header, then timestamped records of line tables and code.
//!
//! `perf record` learns the file's path from seeing it mapped as executable. `perf inject --jit`
//! then turns each function into a small shared library next to it. The format is in Linux's
//! `tools/perf/Documentation/jitdump-specification.txt`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jitscope_debug_object::{FunctionSymbol, LineRow, Symbolizer};

use super::system;
use crate::{Error, arch};

const MAGIC: u32 = 0x4a69_5444;
const VERSION: u32 = 1;
const HEADER_SIZE: u32 = 40;
const CODE_LOAD: u32 = 0;
const CODE_DEBUG_INFO: u32 = 2;

const MEMORY: &str = "/proc/self/mem";

pub(super) struct Jitdump {
    file: File,
    /// Reading code through this cannot crash, whatever address a caller gave.
    memory: File,
    process: u32,
    functions: u64,
}

impl Jitdump {
    pub(super) fn create(process: u32) -> Result<Self, Error> {
        let memory = File::open(MEMORY).map_err(Error::file(MEMORY))?;
        let folder = std::env::var_os("JITDUMPDIR").map_or_else(|| ".".into(), PathBuf::from);
        let (mut file, path) = create_unused(&folder, &format!("jit-{process}.dump"))?;
        let mut header = Vec::new();
        put32(&mut header, &[MAGIC, VERSION, HEADER_SIZE, arch::ELF_MACHINE.into(), 0, process]);
        put64(&mut header, &[system::timestamp(), 0]);
        let started = file.write_all(&header).and_then(|()| system::announce(&file));
        started.map_err(Error::file(path))?;
        Ok(Self { file, memory, process, functions: 0 })
    }

    pub(super) fn report(&mut self, code: &Symbolizer) -> io::Result<()> {
        let mut records = Vec::new();
        for function in code.functions() {
            let Some(instructions) = self.read(&function) else { continue };
            let lines = code.lines(function.range.clone());
            // perf wants a function's lines before its code.
            if !lines.is_empty() {
                record(&mut records, CODE_DEBUG_INFO, |body| debug_info(body, &function, lines));
            }
            record(&mut records, CODE_LOAD, |body| {
                let (start, size) = (function.range.start.0, instructions.len() as u64);
                put32(body, &[self.process, system::thread()]);
                put64(body, &[start, start, size, self.functions]);
                put_text(body, &function.name);
                body.extend_from_slice(&instructions);
            });
            self.functions += 1;
        }
        self.file.write_all(&records)
    }

    /// The function's code, unless it is unmapped or too long for a record's 32-bit size.
    fn read(&self, function: &FunctionSymbol) -> Option<Vec<u8>> {
        let size = i32::try_from(function.range.end.0 - function.range.start.0).ok()?;
        let mut instructions = vec![0; size as usize];
        self.memory.read_exact_at(&mut instructions, function.range.start.0).ok()?;
        Some(instructions)
    }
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

fn record(output: &mut Vec<u8>, kind: u32, write_body: impl FnOnce(&mut Vec<u8>)) {
    let mut body = Vec::new();
    write_body(&mut body);
    put32(output, &[kind, 16 + body.len() as u32]);
    put64(output, &[system::timestamp()]);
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
