//! From an address to function, file and line.

use gimli::EndianSlice;
use object::LittleEndian as LE;
use object::read::elf::SectionHeader;

use super::super::fault::Fault;
use super::elf::Elf;

/// One level of source: the function itself, or a call that was inlined into it.
#[derive(Debug, Default, serde::Serialize)]
pub(crate) struct Frame {
    pub(crate) function: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
    pub(crate) column: Option<u32>,
}

/// Looks `address` up in the DWARF of a settled image.
pub(super) fn frames(settled: &[u8], address: u64) -> Result<Vec<Frame>, Fault> {
    let elf = Elf::parse(settled)?;
    let dwarf = gimli::Dwarf::load(|id| {
        let section = elf.sections.section_by_name(LE, id.name().as_bytes());
        let data = section.map_or(Ok(&[][..]), |(_, section)| section.data(LE, settled))?;
        Ok::<_, Fault>(EndianSlice::new(data, gimli::LittleEndian))
    })?;
    let context = addr2line::Context::from_dwarf(dwarf)?;
    let mut found = context.find_frames(address).skip_all_loads()?;
    let mut frames = Vec::new();
    while let Some(frame) = found.next()? {
        let function = frame.function.map(|name| demangle(&name.name.to_string_lossy()));
        let (file, line, column) =
            frame.location.map_or((None, None, None), |it| (it.file, it.line, it.column));
        let column = column.filter(|&column| column > 0);
        frames.push(Frame { function, file: file.map(str::to_owned), line, column });
    }
    Ok(frames)
}

pub(super) fn demangle(symbol: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return format!("{rust:#}");
    }
    // Without the prefix, a C function called `f` would be taken for the type `float`.
    let cpp =
        symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok());
    cpp.flatten().unwrap_or_else(|| symbol.to_owned())
}
