//! The task that owns one guest's wire: it ends the guest's TCP connections in smoltcp, and joins
//! each to a task of its own through a bounded pipe.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use deskgate_gate::profile::{Pattern, Port};
use futures_util::{FutureExt, SinkExt, StreamExt};
use smoltcp::iface::{Config, Interface, SocketHandle, SocketSet};
use smoltcp::phy::{self, DeviceCapabilities, Medium};
use smoltcp::socket::tcp::{Socket, SocketBuffer, State};
use smoltcp::time::Instant;
use smoltcp::wire::IpCidr;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream, ReadBuf};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, watch};
use tokio_util::codec::{Framed, LengthDelimitedCodec};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::allowance::Allowance;
use crate::challenges::Challenges;
use crate::denials::{self, Denials};
use crate::packets::{self, Denial, GATEWAY_MAC, Handling};
use crate::upstream::Upstream;
use crate::{HOST_ADDRESS, Report, Route, relay};

/// An emulated card or its driver may drop a shorter one, as real cards do.
const MIN_FRAME_BYTES: usize = 60;
const MAX_FRAME_BYTES: usize = 1 << 16;
const MAX_CONNECTIONS: usize = 64;
const BUFFER_BYTES: usize = 128 << 10;
/// Finds connections that the guest has forgotten. There is no time-out: a frozen guest answers nothing.
const KEEP_ALIVE: smoltcp::time::Duration = smoltcp::time::Duration::from_secs(45);

/// How one guest's wire is watched.
#[derive(Default)]
pub struct Watch {
    /// Patterns for `PROTOCOL DESTINATION`: what the image is known to try by itself.
    pub noise: Vec<Pattern>,
    pub max_sent_bytes: Option<u64>,
    /// While this is true, nothing from the guest goes on to the host.
    pub is_cut: watch::Sender<bool>,
}

pub async fn run(
    wire: UnixStream,
    route: Option<Arc<Route>>,
    watch: Watch,
    reports: mpsc::Sender<Report>,
    stop: CancellationToken,
) {
    let mut wire =
        Framed::new(wire, LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_codec());
    let mut stack = Stack::new(route, watch, reports.clone());
    stop.run_until_cancelled(stack.serve(&mut wire)).await;
    let late: Vec<_> = std::iter::from_fn(|| stack.relay_denials.1.try_recv().ok()).collect();
    let mut unreported: Vec<_> = late.into_iter().filter_map(|denial| stack.denials.note(denial)).collect();
    unreported.extend(stack.denials.end_window());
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
    relay_denials: (mpsc::Sender<Denial>, mpsc::Receiver<Denial>),
    allowance: Arc<Allowance>,
    challenges: Arc<Challenges>,
    is_overdrawn: bool,
    /// Ends every connection's task when the wire goes.
    tasks: DropGuard,
    is_cut: watch::Sender<bool>,
    reports: mpsc::Sender<Report>,
}

impl Stack {
    fn new(route: Option<Arc<Route>>, watch: Watch, reports: mpsc::Sender<Report>) -> Self {
        let mut queues = Queues::default();
        let mut interface = Interface::new(Config::new(GATEWAY_MAC.into()), &mut queues, now());
        interface.update_ip_addrs(|addresses| addresses.extend([IpCidr::new(HOST_ADDRESS.into(), 24)]));
        Self {
            interface,
            queues,
            sockets: SocketSet::new(Vec::new()),
            connections: Vec::new(),
            route,
            denials: Denials::new(watch.noise),
            relay_denials: mpsc::channel(MAX_CONNECTIONS),
            allowance: Allowance::new(watch.max_sent_bytes).into(),
            challenges: Arc::default(),
            is_overdrawn: false,
            tasks: CancellationToken::new().drop_guard(),
            is_cut: watch.is_cut,
            reports,
        }
    }

    /// Returns when the VM or the session has gone.
    async fn serve(&mut self, wire: &mut Framed<UnixStream, LengthDelimitedCodec>) -> Option<()> {
        let (mut windows, mut is_cut) = (tokio::time::interval(denials::WINDOW), self.is_cut.subscribe());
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
                denial = poll_fn(|context| self.next_from_relays(context)) => self.report(denial).await?,
                () = tokio::time::sleep(timer) => {}
                _ = is_cut.changed() => {}
                _ = windows.tick() => self.report_repeats().await?,
            }
            if *self.is_cut.borrow() {
                // Or what was tried before a freeze would freeze the session again after it.
                self.report_repeats().await?;
            }
            if std::mem::take(&mut self.is_overdrawn) {
                self.reports.send(Report::SentTooMuch).await.ok()?;
            }
            self.poll();
            while let Some(mut frame) = self.queues.to_guest.pop_front() {
                frame.resize(frame.len().max(MIN_FRAME_BYTES), 0);
                wire.feed(Bytes::from(frame)).await.ok()?;
            }
            SinkExt::<Bytes>::flush(wire).await.ok()?;
        }
    }

    async fn receive(&mut self, frame: Bytes) -> Option<()> {
        let mut denial = None;
        match packets::handling_of(&frame, self.route.as_ref().map(|route| &route.host.egress)) {
            // TCP sends it again after the freeze.
            Handling::Stack | Handling::Connect { .. } if *self.is_cut.borrow() => {}
            Handling::Stack => self.queues.from_guest.push_back(frame),
            Handling::Connect { guest_port, port } => denial = self.connect(frame, guest_port, port),
            Handling::Reply(answer) => self.queues.to_guest.push_back(answer),
            Handling::Refuse(refused, answer) => {
                self.queues.to_guest.extend(answer);
                denial = Some(refused);
            }
        }
        self.report(denial).await
    }

    async fn report_repeats(&mut self) -> Option<()> {
        for event in self.denials.end_window() {
            self.reports.send(Report::Event(event)).await.ok()?;
        }
        Some(())
    }

    async fn report(&mut self, denial: Option<Denial>) -> Option<()> {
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
                    route.host.egress.host, port.port
                ),
            });
        }
        let buffer = || SocketBuffer::new(vec![0; BUFFER_BYTES]);
        let mut socket = Socket::new(buffer(), buffer());
        socket.listen((HOST_ADDRESS, port.port.get())).ok()?;
        socket.set_nagle_enabled(false);
        socket.set_ack_delay(None);
        socket.set_keep_alive(Some(KEEP_ALIVE));

        let (pipe, far_end) = tokio::io::duplex(BUFFER_BYTES);
        let (cut, guest_closed, broken) =
            (self.tasks.token().child_token(), CancellationToken::new(), CancellationToken::new());
        let upstream = Upstream {
            route,
            port,
            reports: self.reports.clone(),
            denials: self.relay_denials.0.clone(),
            allowance: self.allowance.clone(),
            challenges: self.challenges.clone(),
            guest_closed: guest_closed.clone(),
            wire_gone: self.tasks.token().clone(),
        };
        tokio::spawn(relay::serve(far_end, upstream, cut.clone(), broken.clone(), self.is_cut.subscribe()));
        let (socket, ports) = (self.sockets.add(socket), (guest_port, port.port.get()));
        self.connections.push(Connection {
            socket,
            ports,
            pipe,
            guest_finished: false,
            host_finished: false,
            guest_closed,
            broken,
            cut: cut.drop_guard(),
        });
        self.poll();
        None
    }

    fn poll(&mut self) {
        self.interface.poll(now(), &mut self.queues, &mut self.sockets);
        // Back to listening means that the handshake failed.
        let is_over = |connection: &mut Connection| {
            matches!(
                self.sockets.get::<Socket>(connection.socket).state(),
                State::Listen | State::Closed | State::TimeWait
            )
        };
        for mut connection in self.connections.extract_if(.., is_over).collect::<Vec<_>>() {
            let socket = self.sockets.get_mut::<Socket>(connection.socket);
            let was_orderly = socket.state() == State::TimeWait
                || (connection.host_finished && connection.guest_closed.is_cancelled());
            let mut last_bytes = vec![0; socket.recv_queue()];
            let _ = socket.recv_slice(&mut last_bytes);
            self.sockets.remove(connection.socket);
            if was_orderly && !self.allowance.spend(last_bytes.len()) {
                self.is_overdrawn = true;
            } else if was_orderly {
                // The guest was told that these arrived, and the host may be slow to take them.
                connection.cut.disarm();
                tokio::spawn(async move { connection.pipe.write_all(&last_bytes).await });
            }
        }
    }

    fn next_from_relays(&mut self, context: &mut Context) -> Poll<Option<Denial>> {
        match self.relay_denials.1.poll_recv(context) {
            Poll::Pending => self.pump(context).map(|()| None),
            denial => denial,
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
            if socket.can_recv() && self.allowance.sendable() == 0 && socket.state() != State::Closed {
                (self.is_overdrawn, moved) = (true, true);
                socket.abort();
            } else if !matches!(socket.state(), State::Listen | State::SynReceived | State::Closed) {
                moved |= connection.pass_from_guest(socket, &self.allowance, context)
                    | connection.pass_to_guest(socket, context);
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
    /// Cancelled by the task if the host's side failed.
    broken: CancellationToken,
    /// Ends the connection's task when this is dropped.
    cut: DropGuard,
}

impl Connection {
    fn pass_from_guest(&mut self, socket: &mut Socket, allowance: &Allowance, context: &mut Context) -> bool {
        let pipe = Pin::new(&mut self.pipe);
        if !socket.can_recv() {
            let finishes = !self.guest_finished && !socket.may_recv();
            self.guest_finished |= finishes && pipe.poll_shutdown(context).is_ready();
            return finishes;
        }
        let allowed = allowance.sendable();
        let taken = socket.recv(|bytes| match pipe.poll_write(context, &bytes[..bytes.len().min(allowed)]) {
            Poll::Ready(Ok(length)) => {
                allowance.spend(length);
                (length, true)
            }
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
        if read == Ok(Some(0)) && self.broken.is_cancelled() {
            // An orderly end would pass off half an answer as a whole one. What did come goes first.
            if socket.send_queue() > 0 {
                return false;
            }
            socket.abort();
        } else if read == Ok(Some(0)) {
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
        // A guest that takes smaller frames says so as it connects.
        capabilities.max_transmission_unit = 9014;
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
