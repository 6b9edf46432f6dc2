//! The core of a CUDA kernel: a process that is stopped for good, whose threads are the GPU's
//! lanes. [`View`] does the work of making it look like one.

mod cpu;
mod target;

use std::collections::VecDeque;
use std::fs::File;
use std::path::{Path, PathBuf};

use jitscope_gpu::cuda::View;
use tempfile::TempDir;

use self::cpu::HostView;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::event::Reason;
use crate::gpu::monitor::{INDICES_USAGE, indices};
use crate::ids::{NO_PROCESS, ThreadId, Tid};
use crate::signal::Signal;
use crate::symbol_file;

const READ_ONLY: Error = Error::Refused("a core can only be looked at");

const HELP: &str = "  cuda report
    Show the exception, and the threads grouped by where they are
  cuda thread BLOCK THREAD
    List the thread with these indices, each X[,Y[,Z]], and go to it at the next continue
";

pub struct CudaCore {
    view: View<'static>,
    /// Holds the symbol file.
    folder: TempDir,
    for_gdb: HostView,
    for_lldb: HostView,
    client: Client,
    /// False once the client has detached from it or killed it.
    is_attached: bool,
    /// The thread that every resume ends in.
    current: Tid,
    /// Each stops again at once, where it is.
    resumed: VecDeque<ThreadId>,
}

impl CudaCore {
    pub fn open(path: &Path) -> Result<Self> {
        let view = View::open(path).map_err(|source| Error::Core { path: path.into(), source })?;
        let core = Self {
            folder: symbol_file::private_folder()?,
            for_gdb: HostView::new(&view, Client::Gdb),
            for_lldb: HostView::new(&view, Client::Lldb),
            view,
            client: Client::Gdb,
            is_attached: true,
            current: thread_at(0).tid,
            resumed: VecDeque::new(),
        };
        symbol_file::write_as_library(&File::create(core.symbol_file())?, core.view.symbol_file())?;
        Ok(core)
    }

    /// For the user, to whom the debugger can say no more than a signal.
    pub fn greeting(&self) -> String {
        let (headline, (listed, total)) = (self.view.headline(), self.view.counts());
        if listed as u64 == total {
            return headline;
        }
        format!(
            "{headline}\n{listed} of its {total} threads are listed; `monitor cuda thread` adds any other"
        )
    }

    fn symbol_file(&self) -> PathBuf {
        self.folder.path().join("kernels")
    }

    fn host_view(&self) -> &HostView {
        if self.client == Client::Gdb { &self.for_gdb } else { &self.for_lldb }
    }

    fn all_threads(&self) -> impl Iterator<Item = ThreadId> + use<> {
        (0..if self.is_attached { self.view.counts().0 } else { 0 }).map(thread_at)
    }

    fn fault(&self, tid: Tid) -> Option<Reason> {
        self.view.exception(place_of(tid)).map(|(signal, _)| Reason::Signal(Signal(signal)))
    }

    fn reason(&self, tid: Tid) -> Reason {
        self.fault(tid).unwrap_or(if tid == self.current {
            Reason::Started
        } else {
            Reason::Paused
        })
    }

    fn choose(&mut self, words: &[&str]) -> String {
        let Some([block, thread]) = indices(words) else { return INDICES_USAGE.into() };
        let found = self.view.add(block, thread);
        let Some(&first) = found.first() else { return "The core has no such thread.\n".into() };
        self.current = thread_at(first).tid;
        let line = |&place| {
            Some(format!("Thread {} is {}\n", thread_at(place).tid, self.view.name(place)?.0))
        };
        found.iter().filter_map(line).collect()
    }
}

/// Threads are numbered as the debuggers number them.
fn thread_at(place: usize) -> ThreadId {
    ThreadId { pid: NO_PROCESS, tid: Tid(place as i32 + 1) }
}

fn place_of(tid: Tid) -> usize {
    (tid.0 as usize).wrapping_sub(1)
}
