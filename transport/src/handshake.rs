//! The exchange of [`Hello`]s that opens a connection.
//!
//! Both sides speak first and judge afterwards, so both can give the reason for a refusal.

use std::io::{Read, Write};

use jitscope_rpc_schema::Error;
use jitscope_rpc_schema::handshake::{Hello, MAGIC, Role};

use crate::{Connection, frame};

const HELLO_LIMIT: usize = 256;

/// This side's half of an [`exchange`], for a side that will not stay for the answer.
pub fn introduce(connection: &mut Connection, ours: &Hello) -> Result<(), Error> {
    connection.outgoing.write_all(&[&MAGIC[..], &frame::encode(ours)?].concat())?;
    Ok(connection.outgoing.flush()?)
}

/// Introduces this side as `ours`, and returns the other side's [`Hello`] if the two can talk.
pub fn exchange(connection: &mut Connection, us: Role, ours: &Hello) -> Result<Hello, Error> {
    // A side that refused us may be gone already, and what it said is the better explanation.
    let sent = introduce(connection, ours);
    let mut began = [0; MAGIC.len()];
    connection.incoming.read_exact(&mut began)?;
    if began != MAGIC {
        return Err(Error::WrongMagic { expected: us.other(), began });
    }
    let theirs: Hello = frame::read(&mut connection.incoming, HELLO_LIMIT)?;
    let (a, b) = (ours.versions, theirs.versions);
    if a.oldest.max(b.oldest) > a.newest.min(b.newest) {
        return Err(Error::Version { us, ours: a, theirs: b });
    }
    sent?;
    Ok(theirs)
}
