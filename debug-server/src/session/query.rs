//! Questions about the inferiors and their threads.

use super::{Client, Session};
use crate::host::Process;
use crate::protocol::{Query, Reply};
use crate::target::{Error, Result, Stop};
use crate::x86_64::SLOT_COUNT;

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
                match (names.is_empty(), self.client) {
                    // lldb takes an empty list for a stub with one nameless thread.
                    (true, Client::Lldb) => Reply::ok(),
                    (true, Client::Gdb) => Reply::new('l'),
                    (false, _) => Reply::new('m').text(names.join(",")),
                }
            }
            Query::MoreThreads => Reply::new('l'),
            Query::IsAlive(which) => self.target.find(which).map(|_| Reply::ok())?,
            Query::ThreadStop(which) => {
                let (inferior, thread) = self.thread(Some(which))?;
                let reason = inferior.stop_reason(thread.tid).ok_or(Error::Running(thread.tid))?;
                self.stop_reply(&Stop { thread, reason })
            }
            Query::AllThreadStops => self.all_thread_stops()?,
            Query::Attached(pid) => {
                let inferior = match pid {
                    Some(pid) => self.target.inferior(pid),
                    None => self.inferior(),
                };
                Reply::new(u8::from(inferior?.attached))
            }
            Query::Process => {
                Process::read(self.inferior()?.pid()).ok_or(Error::NoProcess)?.describe_inferior()
            }
            Query::ThreadLocal { thread, offset, link_map } => {
                let (inferior, thread) = self.thread(Some(thread))?;
                Reply::new(format_args!(
                    "{:x}",
                    (inferior.thread_storage(thread.tid, link_map)? + offset).0
                ))
            }
            Query::DebugPointer => {
                Reply::new(format_args!("{:x}", self.inferior()?.debug_pointer()?.0))
            }
            Query::WatchpointCount => Reply::new(format_args!("num:{SLOT_COUNT};")),
            Query::Read { object, annex, offset, length } => {
                self.read_document(object, annex, offset, length)?
            }
            Query::WriteSignalInfo { offset, bytes } => {
                let (inferior, thread) = self.thread(None)?;
                let mut info = inferior.signal_info(thread.tid)?;
                let place = info.0.get_mut(offset..).and_then(|rest| rest.get_mut(..bytes.len()));
                place
                    .ok_or(Error::Refused("that is beyond the end of siginfo_t"))?
                    .copy_from_slice(&bytes);
                inferior.set_signal_info(thread.tid, &info)?;
                Reply::new(format_args!("{:x}", bytes.len()))
            }
        })
    }
}
