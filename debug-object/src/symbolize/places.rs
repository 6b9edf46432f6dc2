//! Where in a file a debugger could set a breakpoint: the names that it defines, and its lines.

use std::collections::HashMap;

use std::path::{Path, PathBuf};

use gimli::{AttributeValue, constants as dw};

use super::{Entry, Unit};

/// More links than this from a function to its declaration must be a loop.
const LONGEST_CHAIN: usize = 8;

/// What one compilation unit has of one source file, at or after some line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NearestLine {
    /// The file, with its folder.
    pub path: PathBuf,
    /// The first such line that has a row.
    pub line: u64,
    /// The first that starts a statement with code of its own, which no debugger passes over.
    pub statement: Option<u64>,
    /// The first line on which a function with code from `line` is declared. It is zero unless all
    /// of them are known to be declared in this file.
    pub declared: u64,
}

/// Whether a function or label with code has a name for which `is_wanted` holds.
pub(super) fn has_function(unit: Unit, is_wanted: &dyn Fn(&[u8]) -> bool) -> gimli::Result<bool> {
    let (mut declarations, mut completed) = (Vec::new(), Vec::new());
    let mut entries = unit.entries();
    while let Some(entry) = entries.next_dfs()? {
        if ![dw::DW_TAG_subprogram, dw::DW_TAG_label].contains(&entry.tag()) {
            continue;
        }
        completed.extend(entry.attr_value(dw::DW_AT_specification));
        for name in [dw::DW_AT_name, dw::DW_AT_linkage_name, dw::DW_AT_MIPS_linkage_name] {
            let Some(name) = entry.attr_value(name) else { continue };
            match (
                is_wanted(unit.attr_string(name)?.slice()),
                entry.has_attr(dw::DW_AT_declaration),
            ) {
                (true, false) => return Ok(true),
                (true, true) => declarations.push(entry.offset()),
                (false, _) => {}
            }
        }
    }
    // A method is named where it is declared, which may even be in another unit.
    Ok(completed.iter().any(|link| match link {
        AttributeValue::UnitRef(offset) => declarations.contains(offset),
        _ => true,
    }))
}

/// Adds what `unit` has of each file whose name is `name`, at or after the line `from`.
pub(super) fn add_nearest_lines(
    unit: Unit,
    name: &str,
    from: u64,
    found: &mut Vec<NearestLine>,
) -> gimli::Result<()> {
    let Some(program) = unit.line_program.clone() else { return Ok(()) };
    // By the number of a file: its nearest line, with the addresses of that, and its nearest statement.
    let mut files: HashMap<u64, (u64, Vec<u64>, Option<u64>)> = HashMap::new();
    let mut statement: Option<gimli::LineRow> = None;
    let mut rows = program.rows();
    while let Some((_, row)) = rows.next_row()? {
        if let Some(last) =
            statement.take().filter(|last| (1..row.address()).contains(&last.address()))
            && let Some((_, _, nearest)) = files.get_mut(&last.file_index())
        {
            *nearest = nearest.iter().copied().chain(last.line().map(u64::from)).min();
        }
        let Some(line) = row.line().map(u64::from).filter(|&it| it >= from && !row.end_sequence())
        else {
            continue;
        };
        let (nearest, addresses, _) =
            files.entry(row.file_index()).or_insert((line, Vec::new(), None));
        if line < *nearest {
            (*nearest, *addresses) = (line, Vec::new());
        }
        addresses.extend((line == *nearest).then_some(row.address()));
        statement = row.is_stmt().then_some(*row);
    }
    for (file, (line, addresses, statement)) in files {
        let path = path_of(unit, file)?;
        if path.file_name().is_some_and(|it| it == name) {
            let declared = first_declaration(unit, &addresses, &path)?;
            found.push(NearestLine { path, line, statement, declared });
        }
    }
    Ok(())
}

fn path_of(unit: Unit, file: u64) -> gimli::Result<PathBuf> {
    let header = unit.line_program.as_ref().map(|program| program.header());
    let Some((header, file)) = header.and_then(|it| Some((it, it.file(file)?))) else {
        return Ok(PathBuf::new());
    };
    let folder = file.directory(header).map(|it| unit.attr_string(it)).transpose()?;
    let parts = [unit.comp_dir, folder, Some(unit.attr_string(file.path_name())?)];
    Ok(parts.into_iter().flatten().map(|part| part.to_string_lossy().into_owned()).collect())
}

/// See [`NearestLine::declared`].
fn first_declaration(unit: Unit, addresses: &[u64], path: &Path) -> gimli::Result<u64> {
    // A function comes before those that are inlined in it, so the innermost is the last.
    let mut lines = vec![0; addresses.len()];
    let mut entries = unit.entries();
    while let Some(entry) = entries.next_dfs()? {
        if ![dw::DW_TAG_subprogram, dw::DW_TAG_inlined_subroutine].contains(&entry.tag()) {
            continue;
        }
        let mut ranges = unit.die_ranges(entry)?;
        while let Some(range) = ranges.next()? {
            for (address, line) in addresses.iter().zip(&mut lines) {
                if (range.begin..range.end).contains(address) {
                    *line = declaration(unit, entry, path)?.unwrap_or(0);
                }
            }
        }
    }
    Ok(lines.into_iter().min().unwrap_or(0))
}

/// The line on which a function is declared, if that is in the file at `path`.
fn declaration<'data>(
    unit: Unit<'_, 'data>,
    function: &Entry<'data>,
    path: &Path,
) -> gimli::Result<Option<u64>> {
    let (mut file, mut line, mut entry) = (None, None, function.clone());
    for _ in 0..LONGEST_CHAIN {
        file = file.or(entry.attr_value(dw::DW_AT_decl_file));
        line = line.or(entry.attr_value(dw::DW_AT_decl_line).and_then(|it| it.udata_value()));
        let links = [dw::DW_AT_abstract_origin, dw::DW_AT_specification];
        let Some(AttributeValue::UnitRef(next)) = links.iter().find_map(|&it| entry.attr_value(it))
        else {
            break;
        };
        entry = unit.entry(next)?;
    }
    let Some(AttributeValue::FileIndex(file)) = file else { return Ok(None) };
    Ok(if path_of(unit, file)? == path { line } else { None })
}
