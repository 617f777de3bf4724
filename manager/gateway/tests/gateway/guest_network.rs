//! Stands in for a guest's kernel: each connection to a loopback port goes down the gateway's wire as frames.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use deskgate_gateway::{GUEST_ADDRESS, HOST_ADDRESS};
use smoltcp::iface::{Config, Interface, SocketSet};
use smoltcp::phy::{self, DeviceCapabilities};
use smoltcp::socket::tcp::{Socket, SocketBuffer, State};
use smoltcp::time::Instant;
use smoltcp::wire::{EthernetAddress, IpCidr};

struct Card {
    wire: UnixStream,
    received: VecDeque<Vec<u8>>,
}

struct Frame(Vec<u8>);
struct Sending<'a>(&'a UnixStream);

impl phy::Device for Card {
    type RxToken<'a> = Frame;
    type TxToken<'a> = Sending<'a>;

    fn receive(&mut self, _: Instant) -> Option<(Frame, Sending<'_>)> {
        Some((Frame(self.received.pop_front()?), Sending(&self.wire)))
    }

    fn transmit(&mut self, _: Instant) -> Option<Sending<'_>> {
        Some(Sending(&self.wire))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.max_transmission_unit = 9014;
        capabilities
    }
}

impl phy::RxToken for Frame {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(&self.0)
    }
}

impl phy::TxToken for Sending<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(mut self, length: usize, fill: F) -> R {
        let mut frame = [(length as u32).to_be_bytes().to_vec(), vec![0; length]].concat();
        let result = fill(&mut frame[4..]);
        let _ = self.0.write_all(&frame);
        result
    }
}

fn read_frame(mut wire: &UnixStream) -> Option<Vec<u8>> {
    let mut length = [0; 4];
    wire.read_exact(&mut length).ok()?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    assert!(frame.len() >= 60, "a real card drops a shorter frame");
    wire.read_exact(&mut frame).ok().map(|()| frame)
}

fn pump(mut program: &TcpStream, socket: &mut Socket) {
    if socket.can_send() {
        let read = socket.send(|room| {
            let read = program.read(room);
            (*read.as_ref().unwrap_or(&0), read)
        });
        if read.unwrap().map_or_else(|error| error.kind() != ErrorKind::WouldBlock, |length| length == 0) {
            socket.close();
        }
    }
    if socket.can_recv() {
        let unless_full =
            |error: std::io::Error, all| if error.kind() == ErrorKind::WouldBlock { 0 } else { all };
        socket
            .recv(|bytes| (program.write(bytes).unwrap_or_else(|error| unless_full(error, bytes.len())), ()))
            .unwrap();
    } else if !socket.may_recv() && socket.state() != State::SynSent {
        let _ = program.shutdown(Shutdown::Write);
    }
}

/// Gives the loopback port that leads to the host's `port`. It runs until the gateway goes.
pub fn start(wire: UnixStream, port: u16) -> u16 {
    let (listener, (arrived, frames), reading) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel(), wire.try_clone().unwrap());
    listener.set_nonblocking(true).unwrap();
    let own_port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        std::iter::from_fn(|| read_frame(&reading)).try_for_each(|frame| arrived.send(frame))
    });
    std::thread::spawn(move || {
        let mut card = Card { wire, received: VecDeque::new() };
        let mut interface = Interface::new(
            Config::new(EthernetAddress([2, 0, 0, 0, 0, 9]).into()),
            &mut card,
            Instant::now(),
        );
        interface.update_ip_addrs(|addresses| addresses.extend([IpCidr::new(GUEST_ADDRESS.into(), 24)]));
        let (mut sockets, mut connections) = (SocketSet::new(Vec::new()), Vec::new());
        loop {
            match frames.recv_timeout(Duration::from_millis(2)) {
                Err(RecvTimeoutError::Disconnected) => return,
                first => card.received.extend(first.into_iter().chain(frames.try_iter())),
            }
            if let Ok((program, _)) = listener.accept() {
                program.set_nonblocking(true).unwrap();
                let buffer = || SocketBuffer::new(vec![0; 1 << 16]);
                let mut socket = Socket::new(buffer(), buffer());
                socket.set_nagle_enabled(false);
                socket.set_ack_delay(None);
                socket
                    .connect(interface.context(), (HOST_ADDRESS, port), 2000 + connections.len() as u16)
                    .unwrap();
                connections.push((program, sockets.add(socket)));
            }
            interface.poll(Instant::now(), &mut card, &mut sockets);
            connections.iter().for_each(|(program, socket)| pump(program, sockets.get_mut(*socket)));
            interface.poll(Instant::now(), &mut card, &mut sockets);
        }
    });
    own_port
}
