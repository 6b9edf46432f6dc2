//! Joining a connection, encrypted or not, to a plain socket.

use std::io::{self, BufRead, BufReader, Write};
use std::thread::{self, JoinHandle};

use crate::{Connection, Socket};

impl Connection {
    /// Copies between this and `socket` in both directions. Returns the thread that sends.
    pub fn splice(self, socket: Socket) -> io::Result<JoinHandle<()>> {
        let (Self { mut incoming, mut outgoing }, mut to) = (self, socket.clone());
        thread::Builder::new().spawn(move || {
            let _ = io::copy(&mut incoming, &mut to);
            to.finish_writing();
        })?;
        thread::Builder::new().spawn(move || {
            let mut from = BufReader::new(socket);
            while let Ok(bytes @ [_, ..]) = from.fill_buf()
                && outgoing.write_all(bytes).and_then(|()| outgoing.flush()).is_ok()
            {
                let count = bytes.len();
                from.consume(count);
            }
        })
    }
}
