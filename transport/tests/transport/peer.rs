//! Requests that overlap, block, nest and outlive their connection.

use std::io::Write;
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread::{self, JoinHandle};

use jitscope_rpc_schema::*;
use jitscope_transport::{Peer, frame};

use crate::{TIMEOUT, pattern, sockets};

type Either = Peer<Request, Request>;

const VERSION: u32 = handshake::SUPPORTED.newest;

struct Handler<F>(F);

impl<F: Fn(Request) -> Result<Reply, Error> + Send + Sync> Service<Request> for Handler<F> {
    fn request(&self, request: Request) -> Result<Reply, Error> {
        self.0(request)
    }
}

fn pair() -> [Arc<Either>; 2] {
    sockets().map(|socket| Arc::new(Peer::new(socket.into(), VERSION).unwrap()))
}

fn serve(
    peer: &Arc<Either>,
    handler: impl Fn(Request) -> Result<Reply, Error> + Send + Sync + 'static,
) -> JoinHandle<Error> {
    let (peer, handler): (_, Arc<dyn Service<Request>>) =
        (Arc::clone(peer), Arc::new(Handler(handler)));
    peer.set_handler(Arc::downgrade(&handler));
    thread::spawn(move || peer.serve(&handler))
}

fn number(value: u64) -> Request {
    Request::Abandon(AllocationId(value))
}

fn number_in(request: Request) -> u64 {
    let Request::Abandon(AllocationId(value)) = request else { panic!("{request:?}") };
    value
}

fn ask(peer: &Either, value: u64) -> u64 {
    let Ok(Reply::Value(answer)) = peer.request(number(value)) else { panic!("no answer") };
    answer
}

fn double(request: Request) -> Result<Reply, Error> {
    Ok(Reply::Value(2 * number_in(request)))
}

#[test]
fn calls_overlap_in_both_directions_and_get_their_own_answers() {
    let peers = pair();
    let _servers = peers.each_ref().map(|peer| serve(peer, double));
    thread::scope(|scope| {
        for caller in 0..8 {
            let peer = &peers[caller as usize % 2];
            let values = (0..200).map(move |call| 1000 * caller + call);
            scope.spawn(move || values.for_each(|value| assert_eq!(ask(peer, value), 2 * value)));
        }
    });
}

#[test]
fn a_call_that_blocks_holds_up_no_other() {
    let [client, server] = pair();
    // No call can return until all eight are being handled.
    let all_here = Barrier::new(8);
    serve(&server, move |request| {
        all_here.wait();
        double(request)
    });
    thread::scope(|scope| {
        for value in 0..8 {
            let client = &client;
            scope.spawn(move || assert_eq!(ask(client, value), 2 * value));
        }
    });
}

#[test]
fn a_handler_can_call_back_to_any_depth() {
    let peers = pair();
    for peer in &peers {
        let back = Arc::clone(peer);
        serve(peer, move |request| match number_in(request) {
            0 => Ok(Reply::Value(0)),
            depth => Ok(Reply::Value(depth + ask(&back, depth - 1))),
        });
    }
    assert_eq!(ask(&peers[0], 20), 210);
}

#[test]
fn consecutive_calls_run_on_the_serving_thread() {
    let [client, server] = pair();
    let (ran_on, threads) = mpsc::channel();
    let serving = serve(&server, move |request| {
        ran_on.send(thread::current().id()).unwrap();
        double(request)
    });
    for value in 0..1000 {
        ask(&client, value);
        assert_eq!(threads.recv().unwrap(), serving.thread().id());
    }
}

#[test]
fn big_frames_cross_without_deadlock() {
    let peers = pair();
    for peer in &peers {
        serve(peer, |request| match request {
            Request::Lookup(bytes) => Ok(Reply::Bytes(bytes)),
            other => panic!("{other:?}"),
        });
    }
    let big = ByteBuf::from(pattern(8 << 20));
    thread::scope(|scope| {
        for peer in peers.iter().chain(&peers) {
            let echo = || peer.request(Request::Lookup(big.clone())).unwrap();
            let expected = Reply::Bytes(big.clone());
            scope.spawn(move || assert!(echo() == expected));
        }
    });
}

#[test]
fn a_fault_leaves_the_connection_usable() {
    let [client, server] = pair();
    serve(&server, |request| match number_in(request) {
        0 => Err(Fault("not zero".into()).into()),
        value => Ok(Reply::Value(value)),
    });
    assert_eq!(client.request(number(0)).unwrap_err().to_string(), "not zero");
    assert_eq!(ask(&client, 1), 1);
}

#[test]
fn dropping_one_side_ends_the_other() {
    let [client, server] = pair();
    let serving = serve(&server, double);
    assert_eq!(ask(&client, 1), 2);
    drop(client);
    assert!(matches!(serving.join().unwrap(), Error::Closed));
}

#[test]
fn closing_fails_every_waiting_call_and_every_later_one() {
    let [ours, theirs] = sockets();
    let client = Either::new(ours.into(), VERSION).unwrap();
    let server = Arc::new(Either::new(theirs.clone().into(), VERSION).unwrap());
    let (arrived, arrivals) = mpsc::channel();
    let gate = Arc::new(Mutex::new(()));
    let _held = gate.lock();
    let waiting = Arc::clone(&gate);
    serve(&server, move |request| {
        arrived.send(()).unwrap();
        drop(waiting.lock());
        double(request)
    });
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert!(matches!(client.request(number(1)), Err(Error::Closed))));
            arrivals.recv_timeout(TIMEOUT).unwrap();
        }
        theirs.hang_up();
    });
    assert!(matches!(client.request(number(1)), Err(Error::Closed)));
}

#[test]
fn a_reply_to_no_request_ends_the_connection() {
    let [ours, mut theirs] = sockets();
    let stray = Message::<Request>::Reply(RequestId(9), Ok(Reply::Done));
    theirs.write_all(&frame::encode(&stray).unwrap()).unwrap();
    let error = Either::new(ours.into(), VERSION).unwrap().request(number(1)).unwrap_err();
    assert_eq!(error.to_string(), "malformed message: a reply to no request (id 9)");
}
