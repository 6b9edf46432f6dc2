//! How a connection gets past a listener. This is the same in every protocol version.
//!
//! A session has two connections to the one port, so that requests go straight to the process that
//! runs the code while output and debugging go on even when that process is stopped or dead. Each
//! shows a [`Ticket`], by which the listener pairs them.
//!
//! Over TCP the ticket is the first encrypted message after a Noise handshake:
//!
//! ```text
//! controller                       listener
//!   MAGIC, psk, e            ->                 could be a recording
//!                            <-    e, ee        only if the key is right
//!   ticket, under new keys   ->                 cannot be: `e` is fresh
//! ```
//!
//! Over a Unix socket the kernel vouches for the user, and `MAGIC` and the ticket go in clear.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use jitscope_rpc_schema::Error;
use jitscope_rpc_schema::handshake::{MAGIC, Role};
use rustix::io::Errno;
use rustix::net::RecvFlags;
use snow::{HandshakeState, StatelessTransportState};

use crate::cipher::{self, TAG};
use crate::{Connection, Key, Socket, key};

const NOISE: &str = "Noise_NNpsk0_25519_AESGCM_BLAKE2s";

/// Either Noise message: a public key and a tag.
const NOISE_MESSAGE: usize = 32 + TAG;
const TICKET: usize = 17;

/// What a connection is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// It carries a [`Relay`](crate::relay::Relay).
    Control,
    /// It carries a [`Peer`](crate::Peer).
    Requests,
}

/// Says which session a connection belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    session: [u8; 16],
    /// Which of the session's connections this is.
    pub lane: Lane,
}

impl Ticket {
    /// For the control connection of a new session.
    pub fn new() -> io::Result<Self> {
        Ok(Self { session: key::random()?, lane: Lane::Control })
    }

    /// For the same session's other connection.
    #[must_use]
    pub fn partner(self) -> Self {
        let lane = if self.lane == Lane::Control { Lane::Requests } else { Lane::Control };
        Self { lane, ..self }
    }

    fn encode(self) -> Vec<u8> {
        [&self.session[..], &[self.lane as u8]].concat()
    }

    fn decode(bytes: &[u8]) -> Result<Self, Error> {
        match bytes.split_first_chunk() {
            Some((&session, [0])) => Ok(Self { session, lane: Lane::Control }),
            Some((&session, [1])) => Ok(Self { session, lane: Lane::Requests }),
            _ => Err(Error::Malformed("not a ticket".into())),
        }
    }
}

/// The controller's side. TCP needs a `key`, and a Unix socket takes none.
pub fn apply(mut socket: Socket, key: Option<&Key>, ticket: Ticket) -> Result<Connection, Error> {
    let Some(key) = key else {
        socket.write_all(&[&MAGIC[..], &ticket.encode()].concat())?;
        return Ok(socket.into());
    };
    let mut noise = noise(key, snow::Builder::build_initiator)?;
    let mut message = [0; NOISE_MESSAGE];
    noise.write_message(&[], &mut message).map_err(refused)?;
    socket.write_all(&[&MAGIC[..], &message].concat())?;

    let mut answer = Vec::new();
    let read = (&mut socket).take(NOISE_MESSAGE as u64).read_to_end(&mut answer);
    if noise.read_message(&answer, &mut []).is_err() {
        return Err(match (answer.first_chunk(), read.map_err(Error::from)) {
            (Some(&began), _) => Error::WrongMagic { expected: Role::Executor, began },
            (None, Ok(_) | Err(Error::Closed)) => Error::Unauthenticated,
            (None, Err(error)) => error,
        });
    }
    let keys = noise.into_stateless_transport_mode().map_err(refused)?;
    let mut sealed = [0; TICKET + TAG];
    keys.write_message(0, &ticket.encode(), &mut sealed).map_err(refused)?;
    socket.write_all(&sealed)?;
    Ok(cipher::encrypt(socket, keys))
}

/// The listener's side. It never blocks, and its size does not depend on what arrives.
pub struct PendingConnection {
    socket: Socket,
    stage: Stage,
    /// The part of this stage's message that is here.
    received: Vec<u8>,
    keys: Option<StatelessTransportState>,
}

#[derive(Clone, Copy)]
enum Stage {
    Magic,
    Noise,
    Ticket,
    Admitted(Ticket),
}

impl PendingConnection {
    /// Starts on a connection that was just accepted.
    pub fn new(socket: Socket) -> Self {
        Self { socket, stage: Stage::Magic, received: Vec::new(), keys: None }
    }

    /// What it showed, once it is admitted.
    pub fn ticket(&self) -> Option<Ticket> {
        match self.stage {
            Stage::Admitted(ticket) => Some(ticket),
            _ => None,
        }
    }

    /// Takes whatever has arrived, up to the end of the ticket. After an error, drop it.
    pub fn advance(&mut self, key: Option<&Key>) -> Result<(), Error> {
        loop {
            let wanted = match self.stage {
                Stage::Magic => MAGIC.len(),
                Stage::Noise => NOISE_MESSAGE,
                Stage::Ticket => TICKET + self.keys.as_ref().map_or(0, |_| TAG),
                Stage::Admitted(_) => return Ok(()),
            };
            let missing = &mut [0; NOISE_MESSAGE][self.received.len()..wanted];
            match rustix::net::recv(&self.socket, &mut *missing, RecvFlags::DONTWAIT) {
                Ok((0, _)) => return Err(Error::Closed),
                Ok((length, _)) => self.received.extend(&missing[..length]),
                Err(Errno::AGAIN | Errno::INTR) => return Ok(()),
                Err(error) => return Err(io::Error::from(error).into()),
            }
            if self.received.len() == wanted {
                let message = std::mem::take(&mut self.received);
                self.stage = self.next_stage(&message, key)?;
            }
        }
    }

    fn next_stage(&mut self, message: &[u8], key: Option<&Key>) -> Result<Stage, Error> {
        match (self.stage, key, &self.keys) {
            (Stage::Magic, ..) => match message.first_chunk() {
                Some(&began) if began != MAGIC => {
                    Err(Error::WrongMagic { expected: Role::Controller, began })
                }
                _ => Ok(if key.is_some() { Stage::Noise } else { Stage::Ticket }),
            },
            (Stage::Noise, Some(key), _) => {
                let mut noise = noise(key, snow::Builder::build_responder)?;
                noise.read_message(message, &mut []).map_err(refused)?;
                let mut answer = [0; NOISE_MESSAGE];
                noise.write_message(&[], &mut answer).map_err(refused)?;
                // These are the socket's first bytes, so there is room for them.
                self.socket.write_all(&answer)?;
                self.keys = Some(noise.into_stateless_transport_mode().map_err(refused)?);
                Ok(Stage::Ticket)
            }
            (_, _, Some(keys)) => {
                let mut ticket = [0; TICKET];
                keys.read_message(0, message, &mut ticket).map_err(refused)?;
                Ticket::decode(&ticket).map(Stage::Admitted)
            }
            (_, _, None) => Ticket::decode(message).map(Stage::Admitted),
        }
    }

    /// Goes on with the same connection under another descriptor.
    #[must_use]
    pub fn moved_to(self, descriptor: OwnedFd) -> Self {
        Self { socket: Socket::new(descriptor), ..self }
    }

    /// The stream that follows the ticket.
    pub fn into_connection(self) -> Connection {
        match self.keys {
            Some(keys) => cipher::encrypt(self.socket, keys),
            None => self.socket.into(),
        }
    }
}

impl AsFd for PendingConnection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn noise<'k>(
    key: &'k Key,
    build: fn(snow::Builder<'k>) -> Result<HandshakeState, snow::Error>,
) -> Result<HandshakeState, Error> {
    let builder = NOISE.parse().map(snow::Builder::new);
    builder.and_then(|builder| build(builder.prologue(&MAGIC)?.psk(0, &key.0)?)).map_err(refused)
}

fn refused(error: snow::Error) -> Error {
    match error {
        snow::Error::Decrypt => Error::Unauthenticated,
        other => io::Error::other(other).into(),
    }
}
