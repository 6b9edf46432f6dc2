//! The process that has NVIDIA's debugger library, which serves one program and may crash or hang.
//!
//! Its standard input is the line to the server. A byte on its standard output wakes the server.
//! The program's driver waits for the agent at each event. So when the server hangs up, the agent
//! takes the breakpoints out and answers for it, until the program ends.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use jitscope_gpu::cuda::Space;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::SendFlags;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use serde::Serialize;
use serde_bytes::ByteBuf;

use super::api::{Api, Failure, Image, RawEvent};
use super::protocol::{
    Answer, Event, Events, Lane, Request, Selection, Started, Warp, WarpState, receive, send,
};
use crate::sys::firewall;

/// How often events are answered once the server has gone.
const TICK: Duration = Duration::from_millis(5);
/// How long the library may take to finish once the program has ended.
const GRACE: Duration = Duration::from_secs(2);

/// Returns when there is no more to do. The library may still have threads, and may be stuck.
pub fn serve(program: i32, library: PathBuf) -> io::Result<()> {
    let line = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let program = pidfd_open(
        Pid::from_raw(program).ok_or(io::ErrorKind::InvalidInput)?,
        PidfdFlags::empty(),
    )?;
    let (finished, finish) = mpsc::channel();
    let (exited, exit) = mpsc::channel();
    let given_up = finished.clone();
    thread::Builder::new().spawn(move || {
        let _ =
            rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&program, PollFlags::IN)], None));
        let _ = exited.send(());
        thread::sleep(GRACE);
        given_up.send(Ok(()))
    })?;
    thread::Builder::new().spawn(move || finished.send(work(&line, &library, &exit)))?;
    finish.recv().unwrap_or(Ok(()))
}

extern "C" fn wake(_: *mut c_void) {
    // If the line is full, the server has enough to wake it.
    let _ = rustix::net::send(io::stdout(), &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
}

fn start(library: &Path) -> Answer<(Api, Started)> {
    firewall::drop_incoming_connections().map_err(|error| {
        format!("NVIDIA's debugger library opens a port to all, and this system cannot close it: {error}")
    })?;
    let api = Api::start(library, wake)?;
    let capabilities = api.capabilities().map_err(|failure| failure.to_string())?;
    let started = Started { agent: std::process::id(), revision: api.revision, capabilities };
    Ok((api, started))
}

fn work(line: &UnixStream, library: &Path, exit: &mpsc::Receiver<()>) -> io::Result<()> {
    let (api, started) = match start(library) {
        Ok(both) => both,
        Err(why) => return send(line, &Answer::<Started>::Err(why)),
    };
    send(line, &Answer::Ok(started))?;
    let mut agent = Agent::new(api);
    while receive(line).and_then(|request| agent.answer(request, line)).is_ok() {}
    if exit.try_recv().is_err() {
        agent.let_go();
        while exit.recv_timeout(TICK) == Err(mpsc::RecvTimeoutError::Timeout) {
            agent.answer_events();
        }
    }
    agent.api.finalize().map_err(io::Error::other)
}

struct Agent {
    api: Api,
    images: BTreeMap<u64, Image>,
    /// Those that have had code. The others cannot be suspended.
    devices: BTreeSet<u32>,
    is_suspended: bool,
    breakpoints: BTreeSet<(u32, u64)>,
}

impl Agent {
    fn new(api: Api) -> Self {
        let (images, devices, breakpoints) = Default::default();
        Self { api, images, devices, is_suspended: false, breakpoints }
    }

    fn answer(&mut self, request: Request, line: &UnixStream) -> io::Result<()> {
        fn reply<T: Serialize>(line: &UnixStream, outcome: Result<T, Failure>) -> io::Result<()> {
            send(line, &outcome.map_err(|failure| failure.to_string()))
        }
        let api = &self.api;
        match request {
            Request::Events => send(line, &self.events()),
            Request::Acknowledge => reply(line, api.acknowledge()),
            Request::Suspend => reply(line, self.suspend()),
            Request::Resume => reply(line, self.resume()),
            Request::Step(lane) => reply(line, api.step(lane)).map(|()| wake(std::ptr::null_mut())),
            Request::Breakpoint { device, address, is_set } => {
                reply(line, self.set_breakpoint(device, address, is_set))
            }
            Request::Warps(selection) => reply(line, self.warps(selection)),
            Request::Exception => reply(line, self.exception()),
            Request::Warp(warp) => reply(line, self.warp(warp)),
            Request::Grid { device, id } => reply(line, api.grid(device, id)),
            Request::Callers(lane) => reply(line, api.callers(lane)),
            Request::Register(lane, bank, number) => reply(line, api.register(lane, bank, number)),
            Request::SetRegister(lane, bank, number, value) => {
                reply(line, api.set_register(lane, bank, number, value))
            }
            Request::Read { lane, space, address, length } => reply(
                line,
                Ok(ByteBuf::from(self.read_some(lane, space, address, length as usize))),
            ),
            Request::Write { lane, space, address, bytes } => {
                reply(line, api.write(lane, space, address, &bytes))
            }
        }
    }

    fn events(&mut self) -> Answer<Events> {
        let mut all = Events::default();
        for synchronous in [true, false] {
            while let Some(event) = self.api.next_event(synchronous).map_err(|it| it.to_string())? {
                all.holds_program |= synchronous;
                if let RawEvent::InternalError(code) = event {
                    return Err(format!(
                        "NVIDIA's debugger library has had internal error {code:#x}"
                    ));
                }
                all.events.extend(self.take(event).map_err(|failure| failure.to_string())?);
            }
        }
        Ok(all)
    }

    fn take(&mut self, event: RawEvent) -> Result<Option<Event>, Failure> {
        let module = match event {
            RawEvent::Loaded { module, image } => {
                self.images.insert(module, image);
                if self.devices.insert(image.device) && self.is_suspended {
                    self.api.suspend(image.device)?;
                }
                module
            }
            RawEvent::FunctionsLoaded { module } => module,
            RawEvent::Unloaded { module } => {
                return Ok(self.images.remove(&module).map(|_| Event::Unloaded { module }));
            }
            RawEvent::Stopped => return Ok(Some(Event::Stopped)),
            RawEvent::InternalError(_) | RawEvent::Other => return Ok(None),
        };
        let Some(&image) = self.images.get(&module) else { return Ok(None) };
        Ok(Some(Event::Image {
            module,
            device: image.device,
            cubin: self.api.cubin(image)?.into(),
        }))
    }

    /// Those that have code now. A device whose last context has gone can no longer be asked.
    fn in_use(&self) -> impl Iterator<Item = u32> {
        self.devices
            .iter()
            .copied()
            .filter(|&device| self.images.values().any(|it| it.device == device))
    }

    fn suspend(&mut self) -> Result<(), Failure> {
        self.devices = self.in_use().collect();
        self.is_suspended = true;
        self.devices.iter().try_for_each(|&device| self.api.suspend(device))
    }

    fn resume(&mut self) -> Result<(), Failure> {
        self.is_suspended = false;
        self.devices.iter().try_for_each(|&device| self.api.resume(device))
    }

    fn set_breakpoint(&mut self, device: u32, address: u64, is_set: bool) -> Result<(), Failure> {
        if is_set {
            self.api.set_breakpoint(device, address)?;
            self.breakpoints.insert((device, address));
            return Ok(());
        }
        self.breakpoints.remove(&(device, address));
        self.api.unset_breakpoint(device, address)
    }

    fn warps(&self, selection: Selection) -> Result<Vec<Warp>, Failure> {
        let mut warps = Vec::new();
        for device in self.in_use() {
            let sms = match selection {
                Selection::NearException => self.api.sms_with_exceptions(device)?,
                _ => (0..self.api.sm_count(device)?).collect(),
            };
            for sm in sms {
                let mask = match selection {
                    Selection::Trapped => self.api.trapped_warps(device, sm)?,
                    _ => self.api.valid_warps(device, sm)?,
                };
                let indices = (0..u64::BITS).filter(|index| mask >> index & 1 != 0);
                warps.extend(indices.map(|index| Warp { device, sm, index }));
            }
        }
        Ok(warps)
    }

    fn warp(&self, warp: Warp) -> Result<Option<WarpState>, Failure> {
        let is_valid = self.in_use().any(|device| device == warp.device)
            && self.api.valid_warps(warp.device, warp.sm)? >> warp.index & 1 != 0;
        is_valid.then(|| self.api.warp(warp)).transpose()
    }

    fn exception(&self) -> Result<Option<(u32, Option<u64>)>, Failure> {
        for device in self.in_use() {
            if let Some(&sm) = self.api.sms_with_exceptions(device)?.first() {
                return self.api.sm_exception(device, sm).map(Some);
            }
        }
        Ok(None)
    }

    /// The library reads all or nothing, so the longest part is searched for.
    fn read_some(&self, lane: Lane, space: Space, address: u64, length: usize) -> Vec<u8> {
        let read = |length| {
            let mut bytes = vec![0; length];
            self.api.read(lane, space, address, &mut bytes).ok().map(|()| bytes)
        };
        if let Some(whole) = read(length) {
            return whole;
        }
        let (Some(mut longest), mut too_long) = (read(length.min(1)), length) else {
            return Vec::new();
        };
        while longest.len() + 1 < too_long {
            let middle = longest.len().midpoint(too_long);
            match read(middle) {
                Some(bytes) => longest = bytes,
                None => too_long = middle,
            }
        }
        longest
    }

    /// From here on nobody is left to tell of a failure.
    fn let_go(&mut self) {
        let _ = self.suspend();
        for (device, address) in std::mem::take(&mut self.breakpoints) {
            let _ = self.api.unset_breakpoint(device, address);
        }
        let _ = (self.resume(), self.api.acknowledge());
    }

    fn answer_events(&mut self) {
        let Ok(Events { events, holds_program }) = self.events() else { return };
        if holds_program {
            let _ = self.api.acknowledge();
        }
        if events.iter().any(|event| matches!(event, Event::Stopped)) {
            let _ = self.resume();
        }
    }
}
