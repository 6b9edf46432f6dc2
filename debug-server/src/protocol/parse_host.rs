//! The packets about the machine and not about an inferior: files, launching, and lldb's platform.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use jitscope_debug_target::Pid;

use super::request::*;
use super::scan::Scanner;

/// `scan` is past the name and its separator.
pub(super) fn named<'a>(name: &str, scan: &mut Scanner<'a>) -> Option<Request<'a>> {
    use {LaunchSetting as L, Request as R};
    Some(match name {
        "QEnvironment" => R::Launch(assignment(scan.rest())?),
        "QEnvironmentHexEncoded" => R::Launch(assignment(&scan.hex()?)?),
        "QEnvironmentUnset" => R::Launch(L::UnsetVariable(scan.hex_string()?)),
        "QEnvironmentReset" => R::Launch(L::ResetVariables),
        "QSetWorkingDir" => R::Launch(L::Directory(scan.path()?)),
        "QStartupWithShell" => R::Launch(L::Shell(scan.flag()?)),
        "QDisableRandomization" | "QSetDisableASLR" => R::Launch(L::FixedAddresses(scan.flag()?)),
        "QSetSTDIN" => R::Launch(L::Stream(0, scan.path()?)),
        "QSetSTDOUT" => R::Launch(L::Stream(1, scan.path()?)),
        "QSetSTDERR" => R::Launch(L::Stream(2, scan.path()?)),
        "QSetSTDIOWindowSize" => R::Launch(L::TerminalSize {
            columns: scan.expect("cols=")?.decimal()?,
            rows: scan.expect(";rows=")?.decimal()?,
        }),

        "vFile" => file(scan)?,
        "qPlatform_mkdir" | "qPlatform_chmod" => {
            let (mode, path) = (scan.number()?, scan.expect(",")?.path()?);
            R::File(if name.ends_with("mkdir") { File::MakeDirectory } else { File::SetMode }(
                path, mode,
            ))
        }

        "qHostInfo" => R::Host(HostQuery::Info),
        "qEcho" => R::Host(HostQuery::Echo(scan.decimal()?)),
        "qGetWorkingDir" => R::Host(HostQuery::Directory),
        "qProcessInfoPID" => R::Host(HostQuery::Process(Pid(scan.decimal()?))),
        "qfProcessInfo" => R::Host(HostQuery::FirstProcess(scan.list(filter)?)),
        "qsProcessInfo" => R::Host(HostQuery::NextProcess),
        "qUserName" => R::Host(HostQuery::UserName(scan.decimal()?)),
        "qGroupName" => R::Host(HostQuery::GroupName(scan.decimal()?)),
        "qModuleInfo" => {
            let (path, _triple) = (scan.path()?, scan.expect(";")?.hex()?);
            R::Host(HostQuery::Module(path))
        }
        "qPathComplete" => {
            let (only_directories, start) = (scan.flag()?, scan.expect(",")?.path()?);
            R::Host(HostQuery::Complete { start, only_directories })
        }

        "qLaunchGDBServer" => {
            scan.rest();
            R::Platform(Platform::OpenSession)
        }
        "qQueryGDBServer" => R::Platform(Platform::WaitingSessions),
        "qKillSpawnedProcess" => R::Platform(Platform::Kill(Pid(scan.decimal()?))),
        "qPlatform_shell" => R::Platform(Platform::Shell {
            command: scan.hex_string()?,
            seconds: scan.expect(",")?.number()?,
            directory: if scan.skip(",") { scan.path()? } else { PathBuf::new() },
        }),
        _ => R::Unknown,
    })
}

/// The `A` packet: `LENGTH,INDEX,HEX` for each argument, in order.
pub(super) fn arguments(scan: &mut Scanner<'_>) -> Option<Vec<OsString>> {
    let mut words = Vec::new();
    while words.is_empty() || scan.skip(",") {
        // Clients disagree on whether these are decimal, and neither is needed.
        let _: (u64, u64) = (scan.number()?, scan.expect(",")?.number()?);
        words.push(scan.expect(",")?.hex_string()?);
    }
    Some(words)
}

fn assignment(text: &[u8]) -> Option<LaunchSetting> {
    let mut parts = text.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    Some(LaunchSetting::SetVariable(parts.next()?.into(), parts.next()?.into()))
}

fn filter(scan: &mut Scanner<'_>) -> Option<(String, String)> {
    let key = scan.until(":;")?.to_owned();
    scan.expect(":")?;
    let value =
        if key == "name" { String::from_utf8(scan.hex()?).ok()? } else { scan.until(";")?.into() };
    Some((key, value))
}

fn file<'a>(scan: &mut Scanner<'a>) -> Option<Request<'a>> {
    let operation = scan.until(":")?;
    scan.skip(":");
    Some(Request::File(match operation {
        "setfs" => File::ViewOf(Some(scan.pid()?).filter(|pid| pid.0 != 0)),
        "open" => File::Open {
            path: scan.path()?,
            flags: scan.expect(",")?.number()?,
            mode: scan.expect(",")?.number()?,
        },
        "close" => File::Close(scan.number()?),
        "pread" => File::Read {
            file: scan.number()?,
            length: scan.expect(",")?.number()?,
            offset: scan.expect(",")?.number()?,
        },
        "pwrite" => File::Write {
            file: scan.number()?,
            offset: scan.expect(",")?.number()?,
            bytes: scan.expect(",")?.binary()?,
        },
        "fstat" => File::StatusOfOpen(scan.number()?),
        "stat" | "lstat" => File::Status { path: scan.path()?, follow_links: operation == "stat" },
        "size" => File::Size(scan.path()?),
        "mode" => File::Mode(scan.path()?),
        "exists" => File::Exists(scan.path()?),
        "readlink" => File::ReadLink(scan.path()?),
        "symlink" => File::Symlink { target: scan.path()?, link: scan.expect(",")?.path()? },
        "unlink" => File::Unlink(scan.path()?),
        _ => return Some(Request::Unknown),
    }))
}
