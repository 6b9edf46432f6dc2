//! Entry points for the fuzz targets. Not a stable interface.

use crate::protocol::{Decoder, Frame, Memory, Reply, Request, unescape};
use jitscope_debug_target::bytecode::{Bytecode, Toy};

/// Reads `bytes` as a stream of packets and as one packet, and evaluates any bytecode in them.
pub fn packets(bytes: &[u8]) {
    let whole = frames(bytes, bytes.len().max(1));
    assert_eq!(whole, frames(bytes, 3), "the frames depend on how the stream is divided");
    assert_eq!(unescape(Reply::default().binary(bytes).bytes()).as_deref(), Some(bytes));

    let framed = whole.iter().filter_map(|frame| match frame {
        Frame::Packet(packet) => Some(&packet[..]),
        _ => None,
    });
    for packet in framed.chain([bytes]) {
        if let Some(Request::Memory(Memory::Insert(_, actions))) = Request::parse(packet) {
            for expression in actions.conditions.iter().chain(&*actions.commands) {
                expression.evaluate(&mut Toy::default());
            }
        }
    }
    Bytecode(bytes.to_vec()).evaluate(&mut Toy::default());
}

fn frames(stream: &[u8], piece: usize) -> Vec<Frame> {
    let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
    for piece in stream.chunks(piece) {
        decoder.push(piece);
        frames.extend(std::iter::from_fn(|| decoder.next()));
    }
    frames
}

/// Reads `bytes` as what a debugger's script says of its breakpoints.
pub fn script(bytes: &[u8]) {
    jitscope_jit_proxy::script::fuzz(bytes);
}

/// Reads `row` as one of the kernel's table of sockets.
pub fn socket_row(row: &str) {
    let end = std::net::SocketAddr::from(([127, 0, 0, 1], 1));
    crate::server::peer::owner(row, [end; 2]);
}
