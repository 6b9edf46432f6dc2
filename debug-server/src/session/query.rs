//! Questions about the inferiors and their threads.

use std::path::PathBuf;

use jitscope_debug_target::{Error, Result, Stop, Target};

use super::Session;
use crate::host::{self, bytes};
use crate::protocol::{Query, Reply};

impl Session {
    pub(super) fn query(&mut self, query: Query<'_>) -> Result<Reply> {
        Ok(match query {
            Query::CurrentThread => {
                let thread = self
                    .target
                    .find(self.selected)
                    .or_else(|_| self.target.find(Default::default()))?;
                self.selected = thread.into();
                Reply::new("QC").text(self.name_of(thread))
            }
            Query::FirstThreads => {
                let threads = self.target.threads();
                let names: Vec<_> =
                    threads.into_iter().map(|thread| self.name_of(thread)).collect();
                if names.is_empty() {
                    Reply::new(self.dialect.no_threads)
                } else {
                    Reply::new('m').text(names.join(","))
                }
            }
            Query::MoreThreads => Reply::new('l'),
            Query::IsAlive(which) => self.target.find(which).map(|_| Reply::ok())?,
            Query::ThreadStop(which) => {
                let thread = self.thread(Some(which))?;
                let reason = self.target.stop_reason(thread).ok_or(Error::Running(thread.tid))?;
                self.stop_reply(&Stop { thread, reason })
            }
            Query::AllThreadStops => self.all_thread_stops()?,
            Query::Attached(pid) => {
                let pid = pid.map_or_else(|| self.process(), Ok)?;
                let was_attached =
                    self.target.lifecycle().map_or(Ok(true), |it| it.was_attached(pid))?;
                Reply::new(u8::from(was_attached))
            }
            Query::Process => host::describe_inferior(self.process()?),
            // The debugger that started the server knows better what to run.
            Query::Command if self.options.serves_parent => Reply::default(),
            Query::Command => match self.host.launcher.command.first() {
                Some(program) => (Reply::new("S;").hex(bytes(program.as_ref())).text(';'))
                    .hex(self.host.launcher.argument_line())
                    .text(';'),
                None => Reply::new('U'),
            },
            Query::SaveCore(hint) => Reply::new("core-path:").hex(bytes(&self.save_core(hint)?)),
            Query::ThreadLocal { .. } if !self.finds_thread_storage => {
                return Err(Error::Refused("libthread-db-search-path leads to no libthread_db"));
            }
            Query::ThreadLocal { thread, offset, link_map } => {
                let thread = self.thread(Some(thread))?;
                Reply::new(format_args!(
                    "{:x}",
                    (self.system()?.thread_storage(thread, link_map)? + offset).0
                ))
            }
            Query::DebugPointer => {
                let pid = self.process()?;
                Reply::new(format_args!("{:x}", self.system()?.debug_pointer(pid)?.0))
            }
            Query::WatchpointCount => {
                Reply::new(format_args!("num:{};", (self.cpu().watchpoints)()))
            }
            Query::Read { object, annex, offset, length } => {
                self.read_document(object, annex, offset, length)?
            }
            Query::WriteSignalInfo { offset, bytes } => {
                let thread = self.thread(None)?;
                let mut info = self.system()?.signal_info(thread)?;
                let place = info.0.get_mut(offset..).and_then(|rest| rest.get_mut(..bytes.len()));
                place
                    .ok_or(Error::Refused("that is beyond the end of siginfo_t"))?
                    .copy_from_slice(&bytes);
                self.system()?.set_signal_info(thread, &info)?;
                Reply::new(format_args!("{:x}", bytes.len()))
            }
        })
    }

    /// Returns where the core is. It appears there whole or not at all, and only its owner can read it.
    fn save_core(&mut self, hint: Option<PathBuf>) -> Result<PathBuf> {
        let thread = self.thread(None)?;
        // A platform copies the file to the hint and removes it, and they may be on one machine.
        let hint = hint
            .filter(|_| !self.options.has_platform)
            .map(|it| self.host.launcher.directory().join(it));
        let hint = hint.filter(|path| path.is_file() || !path.exists());
        let mut builder = tempfile::Builder::new();
        builder.prefix("jitscope-core-");
        let beside_hint =
            hint.and_then(|hint| Some((builder.tempfile_in(hint.parent()?).ok()?, hint)));
        let (file, hint) = match beside_hint {
            Some((file, hint)) => (file, Some(hint)),
            None => (builder.tempfile()?, None),
        };
        self.system()?.save_core(thread, file.as_file())?;
        let path = hint.unwrap_or_else(|| file.path().to_owned());
        file.persist(&path).map_err(|failure| failure.error)?;
        Ok(path)
    }
}
