//! The secret that a listener and its controllers share, and the file that holds it.
//!
//! The file is one line: `jitscope-key-1:` and 64 hexadecimal digits.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{env, fmt};

use rustix::rand::{GetRandomFlags, getrandom};

const FAMILY: &str = "jitscope-key-";
const VERSION: &str = "1";

/// Enough for any key file, and little enough that naming `/dev/zero` does no harm.
const FILE_LIMIT: u64 = 4096;

/// 256 random bits. Whoever has them can run code on the listener's machine.
#[derive(Clone, PartialEq, Eq)]
pub struct Key(pub(crate) [u8; 32]);

/// Why a key file could not be used.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    /// It could not be read.
    #[error("cannot read the key file {}: {}", .0.display(), .1)]
    Read(PathBuf, io::Error),
    /// It could not be made.
    #[error("cannot make the key file {}: {}", .0.display(), .1)]
    Create(PathBuf, io::Error),
    /// It holds something else.
    #[error("{} is not a key file: {}; make one with `jitscope keygen`", .0.display(), .1)]
    Contents(PathBuf, &'static str),
    /// There is nowhere to keep the default one.
    #[error("there is no default key file without XDG_CONFIG_HOME or HOME; name a key file")]
    NoHome,
}

impl Key {
    /// Reads `file`, or else the default key file, which is made if it is missing.
    pub fn load(file: Option<&Path>) -> Result<Self, KeyError> {
        if let Some(file) = file {
            return Self::read(file);
        }
        let configured = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
        let folder = configured.filter(|folder| folder.is_absolute());
        let folder = folder.or_else(|| Some(env::home_dir()?.join(".config")));
        let folder = folder.ok_or(KeyError::NoHome)?.join("jitscope");
        let file = folder.join("key");
        if !file.exists() {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
            match made.and_then(|()| write_new(&file)) {
                // Another process was first, and its key is as good.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                outcome => outcome.map_err(|error| KeyError::Create(file.clone(), error))?,
            }
        }
        Self::read(&file)
    }

    /// Writes a new key to `file`, which only its owner can read. It never replaces a file.
    pub fn create(file: &Path) -> Result<(), KeyError> {
        write_new(file).map_err(|error| KeyError::Create(file.into(), error))
    }

    fn read(file: &Path) -> Result<Self, KeyError> {
        let mut bytes = Vec::new();
        File::open(file)
            .and_then(|opened| opened.take(FILE_LIMIT + 1).read_to_end(&mut bytes))
            .map_err(|error| KeyError::Read(file.into(), error))?;
        Self::parse(&bytes).map_err(|why| KeyError::Contents(file.into(), why))
    }

    fn parse(bytes: &[u8]) -> Result<Self, &'static str> {
        if bytes.len() as u64 > FILE_LIMIT {
            return Err("it is over the limit of 4 KiB");
        }
        // Keeping only visible ASCII undoes byte order marks, UTF-16, and every kind of space.
        let visible = bytes.iter().filter(|byte| byte.is_ascii_graphic());
        let text: String = visible.map(|byte| char::from(byte.to_ascii_lowercase())).collect();
        if text.is_empty() {
            return Err("it is empty");
        }
        let parts = text.strip_prefix(FAMILY).and_then(|rest| rest.split_once(':'));
        let (version, digits) = parts.ok_or("it does not begin with `jitscope-key-1:`")?;
        if version != VERSION {
            return Err("its format is of a newer jitscope");
        }
        let digits: Option<Vec<u32>> = digits.chars().map(|digit| digit.to_digit(16)).collect();
        let digits = digits.filter(|digits| digits.len() == 64);
        let digits = digits.ok_or("exactly 64 hexadecimal digits must follow the colon")?;
        Ok(Self(std::array::from_fn(|index| {
            (digits[2 * index] << 4 | digits[2 * index + 1]) as u8
        })))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

/// The file appears whole or not at all, since other processes may be looking for it.
fn write_new(file: &Path) -> io::Result<()> {
    let draft = file.with_added_extension(hexadecimal(&random::<8>()?));
    let line = format!("{FAMILY}{VERSION}:{}\n", hexadecimal(&random::<32>()?));
    let mut opened = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    let published = opened.write_all(line.as_bytes()).and_then(|()| fs::hard_link(&draft, file));
    published.and(fs::remove_file(&draft))
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The kernel fills a request of up to 256 bytes whole.
pub(crate) fn random<const N: usize>() -> io::Result<[u8; N]> {
    const { assert!(N <= 256) };
    let mut bytes = [0; N];
    rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line() -> String {
        format!("jitscope-key-1:{}", "a7".repeat(32))
    }

    #[test]
    fn a_key_survives_editors_and_pasting() {
        let line = line();
        let utf16 =
            format!("\u{feff}{line}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts = [
            format!("{line}\n"),
            format!("{line}\r\n"),
            format!("\n \t{line}\u{a0} \n\n"),
            format!("\u{feff}{line}"),
            format!("{}\n{}", &line[..40], &line[40..]),
            line.to_uppercase(),
        ];
        for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
            assert_eq!(Key::parse(&bytes), Ok(Key([0xa7; 32])), "{}", bytes.escape_ascii());
        }
    }

    #[test]
    fn anything_else_is_refused_with_its_cause() {
        let line = line();
        for (text, cause) in [
            (" \n", "empty"),
            ("ssh-ed25519 AAAA", "does not begin"),
            (&line.replace("-1:", "-2:"), "newer"),
            (&line[..line.len() - 1], "exactly 64"),
            (&line.replace('7', "g"), "exactly 64"),
            (&line.repeat(2), "exactly 64"),
        ] {
            assert!(Key::parse(text.as_bytes()).unwrap_err().contains(cause), "{text}");
        }
    }
}
