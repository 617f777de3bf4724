//! The task that owns one guest's wire: it ends the guest's TCP connections in smoltcp, and joins
//! each to a task of its own through a bounded pipe.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use deskgate_gate::profile::Port;
use futures_util::{FutureExt, SinkExt, StreamExt};
use smoltcp::iface::{Config, Interface, SocketHandle, SocketSet};
use smoltcp::phy::{self, DeviceCapabilities, Medium};
use smoltcp::socket::tcp::{Socket, SocketBuffer, State};
use smoltcp::time::Instant;
use smoltcp::wire::IpCidr;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio_util::codec::{Framed, LengthDelimitedCodec};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::denials::{self, Denials};
use crate::packets::{self, Denial, Fate, GATEWAY_MAC};
use crate::{HOST_ADDRESS, Report, Route, relay};

const MAX_FRAME_BYTES: usize = 1 << 16;
const MAX_CONNECTIONS: usize = 64;
const BUFFER_BYTES: usize = 128 << 10;
/// How long the guest may leave data or a handshake unanswered.
const GUEST_TIMEOUT: smoltcp::time::Duration = smoltcp::time::Duration::from_secs(120);
const KEEP_ALIVE: smoltcp::time::Duration = smoltcp::time::Duration::from_secs(45);

pub async fn run(
    wire: UnixStream,
    route: Option<Arc<Route>>,
    reports: mpsc::Sender<Report>,
    stop: CancellationToken,
) {
    let mut wire =
        Framed::new(wire, LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_codec());
    let mut stack = Stack::new(route, reports.clone());
    stop.run_until_cancelled(stack.serve(&mut wire)).await;
    let unreported = stack.denials.end_window();
    drop((stack, wire));
    for event in unreported {
        let _ = reports.send(Report::Event(event)).await;
    }
}

struct Stack {
    interface: Interface,
    queues: Queues,
    sockets: SocketSet<'static>,
    connections: Vec<Connection>,
    route: Option<Arc<Route>>,
    denials: Denials,
    reports: mpsc::Sender<Report>,
}

impl Stack {
    fn new(route: Option<Arc<Route>>, reports: mpsc::Sender<Report>) -> Self {
        let mut queues = Queues::default();
        let mut interface = Interface::new(Config::new(GATEWAY_MAC.into()), &mut queues, now());
        interface.update_ip_addrs(|addresses| addresses.extend([IpCidr::new(HOST_ADDRESS.into(), 24)]));
        Self {
            interface,
            queues,
            sockets: SocketSet::new(Vec::new()),
            connections: Vec::new(),
            route,
            denials: Denials::default(),
            reports,
        }
    }

    /// Returns when the VM or the session has gone.
    async fn serve(&mut self, wire: &mut Framed<UnixStream, LengthDelimitedCodec>) -> Option<()> {
        let mut windows = tokio::time::interval(denials::WINDOW);
        loop {
            let timer =
                self.interface.poll_delay(now(), &self.sockets).map_or(denials::WINDOW, Duration::from);
            tokio::select! {
                frame = wire.next() => {
                    self.receive(frame?.ok()?.freeze()).await?;
                    for _ in 0..64 {
                        let Some(frame) = wire.next().now_or_never() else { break };
                        self.receive(frame?.ok()?.freeze()).await?;
                    }
                }
                () = poll_fn(|context| self.pump(context)) => {}
                () = tokio::time::sleep(timer) => {}
                _ = windows.tick() => {
                    for event in self.denials.end_window() {
                        self.reports.send(Report::Event(event)).await.ok()?;
                    }
                }
            }
            self.poll();
            while let Some(frame) = self.queues.to_guest.pop_front() {
                wire.feed(Bytes::from(frame)).await.ok()?;
            }
            SinkExt::<Bytes>::flush(wire).await.ok()?;
        }
    }

    async fn receive(&mut self, frame: Bytes) -> Option<()> {
        let mut denial = None;
        match packets::fate_of(&frame, self.route.as_ref().map(|route| &route.egress)) {
            Fate::Stack => self.queues.from_guest.push_back(frame),
            Fate::Connect { guest_port, port } => denial = self.connect(frame, guest_port, port),
            Fate::Reply(answer) => self.queues.to_guest.push_back(answer),
            Fate::Refuse(refused, answer) => {
                self.queues.to_guest.extend(answer);
                denial = Some(refused);
            }
        }
        match denial.and_then(|denial| self.denials.note(denial)) {
            Some(event) => self.reports.send(Report::Event(event)).await.ok(),
            None => Some(()),
        }
    }

    /// A SYN that finds no listener is reset by the stack itself.
    fn connect(&mut self, syn: Bytes, guest_port: u16, port: Port) -> Option<Denial> {
        self.poll();
        self.queues.from_guest.push_back(syn);
        let route = self.route.clone()?;
        if self.connections.iter().any(|known| known.ports == (guest_port, port.port.get())) {
            return None;
        } else if self.connections.len() >= MAX_CONNECTIONS {
            return Some(Denial {
                protocol: "tcp",
                destination: format!(
                    "{}:{}, past {MAX_CONNECTIONS} connections",
                    route.egress.host, port.port
                ),
            });
        }
        let buffer = || SocketBuffer::new(vec![0; BUFFER_BYTES]);
        let mut socket = Socket::new(buffer(), buffer());
        socket.listen((HOST_ADDRESS, port.port.get())).ok()?;
        socket.set_nagle_enabled(false);
        socket.set_ack_delay(None);
        socket.set_timeout(Some(GUEST_TIMEOUT));
        socket.set_keep_alive(Some(KEEP_ALIVE));

        let (pipe, far_end) = tokio::io::duplex(BUFFER_BYTES);
        let (cut, guest_closed) = (CancellationToken::new(), CancellationToken::new());
        let upstream = relay::Upstream {
            route,
            port,
            reports: self.reports.clone(),
            guest_closed: guest_closed.clone(),
        };
        tokio::spawn(relay::serve(far_end, upstream, cut.clone()));
        let (socket, ports) = (self.sockets.add(socket), (guest_port, port.port.get()));
        self.connections.push(Connection {
            socket,
            ports,
            pipe,
            guest_finished: false,
            host_finished: false,
            guest_closed,
            cut: cut.drop_guard(),
        });
        self.poll();
        None
    }

    fn poll(&mut self) {
        self.interface.poll(now(), &mut self.queues, &mut self.sockets);
        let is_over = |connection: &mut Connection| {
            let socket = self.sockets.get::<Socket>(connection.socket);
            match socket.state() {
                // Back to listening means that the handshake failed.
                State::Listen | State::Closed => true,
                State::TimeWait => connection.guest_finished,
                _ => false,
            }
        };
        for connection in self.connections.extract_if(.., is_over).collect::<Vec<_>>() {
            self.sockets.remove(connection.socket);
            // After an orderly close, its task still has the guest's last bytes to pass on.
            if connection.guest_finished && connection.host_finished {
                connection.cut.disarm();
            }
        }
    }

    /// Ready when any bytes moved between a socket and its pipe.
    fn pump(&mut self, context: &mut Context) -> Poll<()> {
        let mut moved = false;
        for connection in &mut self.connections {
            let socket = self.sockets.get_mut::<Socket>(connection.socket);
            if socket.state() == State::CloseWait {
                connection.guest_closed.cancel();
            }
            if !matches!(socket.state(), State::Listen | State::SynReceived | State::Closed) {
                moved |=
                    connection.pass_from_guest(socket, context) | connection.pass_to_guest(socket, context);
            }
        }
        if moved { Poll::Ready(()) } else { Poll::Pending }
    }
}

/// smoltcp's own clock is the wall clock, which can jump.
fn now() -> Instant {
    std::time::Instant::now().into()
}

struct Connection {
    socket: SocketHandle,
    /// The guest's and the host's.
    ports: (u16, u16),
    pipe: DuplexStream,
    guest_finished: bool,
    host_finished: bool,
    /// Cancelled at the guest's FIN, even while bytes from before it are still unread.
    guest_closed: CancellationToken,
    /// Ends the connection's task when this is dropped.
    cut: DropGuard,
}

impl Connection {
    fn pass_from_guest(&mut self, socket: &mut Socket, context: &mut Context) -> bool {
        let pipe = Pin::new(&mut self.pipe);
        if !socket.can_recv() {
            let finishes = !self.guest_finished && !socket.may_recv();
            self.guest_finished |= finishes && pipe.poll_shutdown(context).is_ready();
            return finishes;
        }
        let taken = socket.recv(|bytes| match pipe.poll_write(context, bytes) {
            Poll::Ready(Ok(length)) => (length, true),
            // The task has finished. Its last words must still reach the guest, so no reset.
            Poll::Ready(Err(_)) => (bytes.len(), true),
            Poll::Pending => (0, false),
        });
        taken.unwrap_or(false)
    }

    fn pass_to_guest(&mut self, socket: &mut Socket, context: &mut Context) -> bool {
        if self.host_finished || !socket.can_send() {
            return false;
        }
        let read = socket.send(|space| {
            let mut space = ReadBuf::new(space);
            let is_ready = Pin::new(&mut self.pipe).poll_read(context, &mut space).is_ready();
            (space.filled().len(), is_ready.then(|| space.filled().len()))
        });
        if read == Ok(Some(0)) {
            self.host_finished = true;
            socket.close();
        }
        matches!(read, Ok(Some(_)))
    }
}

#[derive(Default)]
struct Queues {
    from_guest: VecDeque<Bytes>,
    to_guest: VecDeque<Vec<u8>>,
}

struct Received(Bytes);
struct Sending<'a>(&'a mut VecDeque<Vec<u8>>);

impl phy::Device for Queues {
    type RxToken<'a> = Received;
    type TxToken<'a> = Sending<'a>;

    fn receive(&mut self, _: Instant) -> Option<(Received, Sending<'_>)> {
        Some((Received(self.from_guest.pop_front()?), Sending(&mut self.to_guest)))
    }

    fn transmit(&mut self, _: Instant) -> Option<Sending<'_>> {
        Some(Sending(&mut self.to_guest))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.medium = Medium::Ethernet;
        capabilities.max_transmission_unit = 1514;
        capabilities
    }
}

impl phy::RxToken for Received {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(&self.0)
    }
}

impl phy::TxToken for Sending<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, fill: F) -> R {
        let mut frame = vec![0; length];
        let result = fill(&mut frame);
        self.0.push_back(frame);
        result
    }
}
