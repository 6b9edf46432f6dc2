//! One connection, and the part that it plays.
//!
//! All kinds arrive on the same port, and show what they are by their first request. lldb's
//! platform opens with `qHostInfo`; a debugger opens with `qSupported`.

use std::os::fd::BorrowedFd;

use jitscope_debug_target::{Client, Target};

use super::fallback::Fallback;
use crate::host;
use crate::platform::{Invitation, Platform};
use crate::protocol::{Link, identify_client};
use crate::session::Session;

pub(super) enum Role {
    /// It has asked for nothing yet, or only about the machine.
    Undecided {
        asked_about_host: bool,
    },
    Debugger(Box<Session>),
    Platform(Box<Platform>),
}

/// What an undecided connection has turned out to be.
pub(super) enum Kind {
    Debugger(Client),
    Platform,
    /// The line to a script in the debugger that is about to connect.
    Script,
}

pub(super) struct Connection {
    pub(super) link: Link,
    pub(super) role: Role,
}

impl Connection {
    pub(super) fn new(link: Link) -> Self {
        Self { link, role: Role::Undecided { asked_about_host: false } }
    }

    /// Serves the requests that have arrived, as far as it can without waiting.
    pub(super) fn serve(&mut self, invitation: &mut Option<Invitation>, fallback: &mut Fallback) {
        let link = &mut self.link;
        loop {
            let is_busy = match &mut self.role {
                Role::Undecided { .. } => true,
                Role::Debugger(session) => {
                    session.advance(link);
                    session.is_busy()
                }
                Role::Platform(platform) => {
                    platform.advance(link, invitation);
                    platform.is_busy()
                }
            };
            match (if is_busy { None } else { link.next() }, &mut self.role) {
                (Some(packet), Role::Debugger(_)) if fallback.takes(&packet) => return,
                (Some(packet), Role::Debugger(session)) => session.handle(&packet, link),
                (Some(packet), Role::Platform(platform)) => platform.handle(&packet, link),
                _ => return,
            }
        }
    }

    /// Reads an undecided connection up to the request that decides it, and leaves that unread.
    pub(super) fn identify(&mut self, is_platform_server: bool) -> Option<Kind> {
        let Role::Undecided { asked_about_host } = &mut self.role else { return None };
        let packet = loop {
            match self.link.next()? {
                packet if packet == b"qHostInfo" => self.link.send(&host::info()),
                packet => break packet,
            }
            *asked_about_host = true;
        };
        if packet == b"QJitScript" {
            return Some(Kind::Script);
        }
        let opens_with =
            |names: &[&str]| names.iter().any(|name| packet.starts_with(name.as_bytes()));
        let is_platform = if is_platform_server {
            !opens_with(&["qSupported", "QThreadSuffixSupported"])
        } else {
            *asked_about_host
                && opens_with(&["qGetWorkingDir", "QSetWorkingDir", "qQueryGDBServer"])
        };
        let client = identify_client(&packet);
        self.link.put_back(packet);
        Some(if is_platform { Kind::Platform } else { Kind::Debugger(client) })
    }

    pub(super) fn session(&mut self) -> Option<&mut Session> {
        if let Role::Debugger(session) = &mut self.role { Some(session) } else { None }
    }

    pub(super) fn is_over(&self) -> bool {
        self.link.is_closed()
            || matches!(&self.role, Role::Debugger(session) if session.is_dismissed())
    }

    /// What its target is waiting for.
    pub(super) fn wakers(&self) -> Vec<BorrowedFd<'_>> {
        if let Role::Debugger(session) = &self.role { session.target.wakers() } else { Vec::new() }
    }

    /// Output that is waiting to be forwarded.
    pub(super) fn other_interest(&self) -> Option<BorrowedFd<'_>> {
        match &self.role {
            Role::Debugger(session) if !self.link.is_congested() => session.interest(),
            Role::Platform(platform) => platform.interest(),
            _ => None,
        }
    }
}
