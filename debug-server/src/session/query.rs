//! Questions about the inferiors and their threads.

use super::Session;
use crate::backend::{Error, Result};
use crate::event::Stop;
use crate::host::Process;
use crate::protocol::{Client, Query, Reply};

impl Session {
    pub(super) fn query(&mut self, query: Query<'_>) -> Result<Reply> {
        Ok(match query {
            Query::CurrentThread => {
                let thread = self
                    .backend
                    .find(self.selected)
                    .or_else(|_| self.backend.find(Default::default()))?;
                self.selected = thread.into();
                Reply::new("QC").text(self.name_of(thread))
            }
            Query::FirstThreads => {
                let threads = self.backend.threads();
                let names: Vec<_> =
                    threads.into_iter().map(|thread| self.name_of(thread)).collect();
                match (names.is_empty(), self.client) {
                    // lldb takes an empty list for a stub with one nameless thread.
                    (true, Client::Lldb) => Reply::ok(),
                    (true, Client::Gdb) => Reply::new('l'),
                    (false, _) => Reply::new('m').text(names.join(",")),
                }
            }
            Query::MoreThreads => Reply::new('l'),
            Query::IsAlive(which) => self.backend.find(which).map(|_| Reply::ok())?,
            Query::ThreadStop(which) => {
                let thread = self.thread(Some(which))?;
                let reason = self.backend.stop_reason(thread).ok_or(Error::Running(thread.tid))?;
                self.stop_reply(&Stop { thread, reason })
            }
            Query::AllThreadStops => self.all_thread_stops()?,
            Query::Attached(pid) => {
                let pid = pid.map_or_else(|| self.process(), Ok)?;
                Reply::new(u8::from(self.backend.was_attached(pid)?))
            }
            Query::Process => {
                Process::read(self.process()?).ok_or(Error::NoProcess)?.describe_inferior()
            }
            Query::ThreadLocal { thread, offset, link_map } => {
                let thread = self.thread(Some(thread))?;
                Reply::new(format_args!(
                    "{:x}",
                    (self.backend.thread_storage(thread, link_map)? + offset).0
                ))
            }
            Query::DebugPointer => {
                let pid = self.process()?;
                Reply::new(format_args!("{:x}", self.backend.debug_pointer(pid)?.0))
            }
            Query::WatchpointCount => {
                Reply::new(format_args!("num:{};", self.backend.cpu().watchpoints))
            }
            Query::Read { object, annex, offset, length } => {
                self.read_document(object, annex, offset, length)?
            }
            Query::WriteSignalInfo { offset, bytes } => {
                let thread = self.thread(None)?;
                let mut info = self.backend.signal_info(thread)?;
                let place = info.0.get_mut(offset..).and_then(|rest| rest.get_mut(..bytes.len()));
                place
                    .ok_or(Error::Refused("that is beyond the end of siginfo_t"))?
                    .copy_from_slice(&bytes);
                self.backend.set_signal_info(thread, &info)?;
                Reply::new(format_args!("{:x}", bytes.len()))
            }
        })
    }
}
