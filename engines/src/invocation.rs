//! A program with its arguments and environment, and the questions by which an engine is recognised.

use std::cell::OnceCell;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, iter};

use jitscope_inspect::process::{Pid, procfs};
use memchr::memmem;
use object::read::elf::{Dyn, FileHeader};
use object::{LittleEndian as LE, ReadCache, elf};

use crate::options::UserOptions;

pub(crate) struct Invocation {
    pub(crate) pid: Pid,
    executable: PathBuf,
    pub(crate) arguments: Vec<OsString>,
    environment: Vec<OsString>,
    dependencies: OnceCell<Dependencies>,
}

/// What a program's dynamic section says.
#[derive(Default)]
struct Dependencies {
    libraries: Vec<String>,
    run_path: String,
}

impl Invocation {
    pub(crate) fn of(pid: Pid) -> Option<Self> {
        Some(Self {
            pid,
            executable: procfs::executable(pid.leader()).ok()?,
            arguments: procfs::arguments(pid),
            environment: procfs::environment(pid),
            dependencies: OnceCell::new(),
        })
    }

    /// Our path to what the program calls `path`.
    pub(crate) fn resolve(&self, path: &Path) -> PathBuf {
        procfs::resolve(self.pid.leader(), path)
    }

    /// The first of `paths` that leads to the program's file, or else the file's own.
    pub(crate) fn path_among(&self, paths: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
        paths.into_iter().chain([self.executable.clone()]).find(|path| self.runs(path))
    }

    pub(crate) fn runs(&self, path: &Path) -> bool {
        is_same_file(&self.resolve(path), &self.file())
    }

    /// Whether a file of ours has the same name for the program.
    pub(crate) fn sees(&self, path: &Path) -> bool {
        is_same_file(&self.resolve(path), path)
    }

    /// Our path to it.
    pub(crate) fn temporary_folder(&self) -> PathBuf {
        self.resolve(self.variable("TMPDIR").unwrap_or(OsStr::new("/tmp")).as_ref())
    }

    fn file(&self) -> PathBuf {
        procfs::path(self.pid.leader(), "exe")
    }

    pub(crate) fn word(&self, index: usize) -> Option<&str> {
        self.arguments.get(index)?.to_str()
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&OsStr> {
        let value = |entry| <[u8]>::strip_prefix(entry, name.as_bytes())?.strip_prefix(b"=");
        self.environment.iter().find_map(|entry| value(entry.as_bytes())).map(OsStr::from_bytes)
    }

    /// Whether its file has one of these names, perhaps with a version after it.
    pub(crate) fn is_named(&self, names: &[&str]) -> bool {
        let file = self.executable.file_name().unwrap_or_default().to_string_lossy();
        names.iter().filter_map(|name| file.strip_prefix(name)).any(|rest| {
            rest.trim_start_matches('-').chars().next().is_none_or(|it| it.is_ascii_digit())
        })
    }

    pub(crate) fn has_beside(&self, suffix: &str) -> bool {
        let mut path = self.resolve(&self.executable);
        path.as_mut_os_string().push(suffix);
        path.exists()
    }

    pub(crate) fn has_any_variable(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.variable(name).is_some())
    }

    /// Those that are not its script's, and those in `variables`.
    pub(crate) fn options(&self, variables: &[&str]) -> UserOptions {
        let is_option = |word: &OsString| word.as_bytes().starts_with(b"-");
        let is_file = |word: &OsString| {
            word.as_bytes().contains(&b'.') || self.resolve(word.as_ref()).is_file()
        };
        // What follows an option may be its value.
        let is_script = |[before, word]: &[OsString; 2]| {
            let takes_value = is_option(before) && !before.as_bytes().contains(&b'=');
            !takes_value && !is_option(word) && is_file(word)
        };
        let own = self.arguments.array_windows().take_while(|pair| !is_script(pair));
        let own = own.map(|[_, word]| word.to_string_lossy().into_owned());
        let set =
            variables.iter().filter_map(|name| self.variable(name)).map(OsStr::to_string_lossy);
        let set = set.flat_map(|line| Vec::from_iter(line.split_whitespace().map(String::from)));
        UserOptions(own.chain(set).collect())
    }

    /// Whether it is linked with a library whose name starts so.
    pub(crate) fn needs(&self, library: &str) -> bool {
        self.dependencies().libraries.iter().any(|name| name.starts_with(library))
    }

    /// Whether `text` is in the `library` that it is linked with, or else in its own file.
    pub(crate) fn contains(&self, library: &str, text: &str) -> bool {
        let Dependencies { libraries, run_path } = self.dependencies();
        let Some(name) = libraries.iter().find(|name| name.starts_with(library)) else {
            return file_contains(&self.file(), text);
        };
        let origin = self.executable.parent().unwrap_or(Path::new("/")).to_string_lossy();
        let own = self.variable("LD_LIBRARY_PATH").unwrap_or_default().to_string_lossy();
        let usual =
            format!("/usr/local/lib:/usr/lib/{}-linux-gnu:/usr/lib64:/usr/lib", env::consts::ARCH);
        let folders = [own.as_ref(), run_path, &usual]
            .join(":")
            .replace("${ORIGIN}", &origin)
            .replace("$ORIGIN", &origin);
        let mut paths = env::split_paths(&folders).map(|folder| self.resolve(&folder.join(name)));
        paths.find(|path| path.is_file()).is_some_and(|path| file_contains(&path, text))
    }

    /// Whether a Python has a package in any of the usual places.
    pub(crate) fn can_import(&self, package: &str) -> bool {
        let path_list = |name| env::split_paths(self.variable(name).unwrap_or_default());
        // A virtual environment shows only in the name by which it was started.
        let named = Path::new(self.arguments.first().map_or(OsStr::new(""), |it| it));
        let found = match named.components().count() {
            1 => path_list("PATH").map(|it| it.join(named)).find(|it| self.resolve(it).exists()),
            _ => Some(named.into()),
        };
        let prefix = |program: &Path| Some(program.parent()?.join(".."));
        let mut prefixes = Vec::from_iter(found.as_deref().and_then(prefix));
        let settings = prefixes
            .first()
            .and_then(|it| fs::read_to_string(self.resolve(it).join("pyvenv.cfg")).ok());
        if !settings.is_some_and(|it| it.contains("include-system-site-packages = false")) {
            let user = self.variable("HOME").map(|home| Path::new(home).join(".local"));
            let local = self.executable.starts_with("/usr/bin").then(|| "/usr/local".into());
            prefixes.extend([prefix(&self.executable), user, local].into_iter().flatten());
        }
        let libraries =
            prefixes.iter().flat_map(|it| ["lib", "lib64"].map(|lib| self.resolve(it).join(lib)));
        let pythons = libraries.flat_map(fs::read_dir).flatten().flatten();
        let pythons = pythons.filter(|entry| entry.file_name().as_bytes().starts_with(b"python3"));
        let sites = pythons
            .flat_map(|it| ["site-packages", "dist-packages"].map(|site| it.path().join(site)));
        let chosen =
            path_list("PYTHONPATH").chain(iter::once(".".into())).map(|it| self.resolve(&it));
        sites.chain(chosen).any(|folder| folder.join(package).join("__init__.py").exists())
    }

    fn dependencies(&self) -> &Dependencies {
        self.dependencies.get_or_init(|| Dependencies::read(&self.file()).unwrap_or_default())
    }

    /// Whether it is a 64-bit ELF file, as this process is.
    pub(crate) fn is_native(&self) -> bool {
        File::open(self.file())
            .is_ok_and(|file| elf::FileHeader64::<LE>::parse(&ReadCache::new(file)).is_ok())
    }
}

impl Dependencies {
    fn read(path: &Path) -> Option<Self> {
        let data = &ReadCache::new(File::open(path).ok()?);
        let sections = elf::FileHeader64::<LE>::parse(data).ok()?.sections(LE, data).ok()?;
        let (entries, names) = sections.dynamic(LE, data).ok()??;
        let names = sections.strings(LE, data, names).ok()?;
        let with_tag = |tag| {
            let found = entries.iter().filter(move |entry| entry.d_tag(LE) == tag);
            found.filter_map(|entry| {
                Some(String::from_utf8_lossy(entry.string(LE, names).ok()?).into_owned())
            })
        };
        let run_path = with_tag(elf::DT_RUNPATH).chain(with_tag(elf::DT_RPATH)).next();
        Some(Self {
            libraries: with_tag(elf::DT_NEEDED).collect(),
            run_path: run_path.unwrap_or_default(),
        })
    }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    identity(one).is_some_and(|it| Some(it) == identity(other))
}

/// Looks only in `.rodata`, and a block at a time, since an engine may have 100 MB.
fn file_contains(path: &Path, text: &str) -> bool {
    const BLOCK: usize = 256 << 10;
    let Ok(file) = File::open(path) else { return false };
    let data = &ReadCache::new(&file);
    let sections = elf::FileHeader64::<LE>::parse(data).and_then(|it| it.sections(LE, data));
    let constants = sections.ok().and_then(|it| Some(*it.section_by_name(LE, b".rodata")?.1));
    let Some((start, size)) = constants.map(|it| (it.sh_offset.get(LE), it.sh_size.get(LE))) else {
        return false;
    };
    let mut block = vec![0; BLOCK + text.len()];
    let mut blocks = (start..start.saturating_add(size)).step_by(BLOCK).map_while(|offset| {
        let length = file.read_at(&mut block, offset).ok().filter(|&length| length > 0)?;
        Some(memmem::find(&block[..length], text.as_bytes()).is_some())
    });
    blocks.any(|has_text| has_text)
}
