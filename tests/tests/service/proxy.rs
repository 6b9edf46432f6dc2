//! A relay on loopback that shows the test what passes between a controller and a listener.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

/// Some bytes on their way, which wait for the observer to return.
pub struct Passing<'a> {
    /// Counted in the order of connecting.
    pub connection: usize,
    pub from_controller: bool,
    pub bytes: &'a [u8],
}

/// Passes one session's two connections on to `url`, and returns the URL to use instead.
pub fn start(url: &str, observe: impl Fn(Passing<'_>) + Send + Sync + 'static) -> String {
    let target = url.strip_prefix("tcp://").unwrap().to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("tcp://{}", listener.local_addr().unwrap());
    let observe = Arc::new(observe);
    let mut real: Vec<_> = (0..2).map(|_| TcpStream::connect(&target).unwrap()).collect();
    thread::spawn(move || {
        for (connection, near) in listener.incoming().take(2).enumerate() {
            let (near, far) = (near.unwrap(), real.remove(0));
            for (from_controller, from, to) in [(true, &near, &far), (false, &far, &near)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                let observe = Arc::clone(&observe);
                thread::spawn(move || {
                    let mut buffer = [0; 2048];
                    while let Ok(length @ 1..) = from.read(&mut buffer) {
                        observe(Passing { connection, from_controller, bytes: &buffer[..length] });
                        if to.write_all(&buffer[..length]).is_err() {
                            break;
                        }
                    }
                    to.shutdown(Shutdown::Write)
                });
            }
        }
    });
    url
}
