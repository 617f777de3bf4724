//! The userspace network that a guest's only wire ends in. It hands out an address, answers DNS
//! for one name, and carries TCP to that host's listed ports. Everything else is refused and
//! reported. No packet is ever forwarded: the only sockets it opens go to the pinned address.

mod allowance;
mod authority;
mod brokering;
mod denials;
mod http;
mod packets;
mod relay;
mod route;
mod services;
mod stack;
mod ticket;
mod traffic;

use std::net::Ipv4Addr;
use std::sync::Arc;

pub use authority::Authority;
use deskgate_api::EventKind;
use deskgate_gate::profile::Pattern;
use deskgate_gate::wire::Decoded;
pub use route::Route;
pub use ticket::{ANSWER_LIMIT, Ticket};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
pub use traffic::{Flight, Traffic};

// A range reserved for documentation, so it collides with no real network.
pub const ROUTER_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
/// What the guest is told that the one host's address is.
pub const HOST_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);
pub const GUEST_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 15);

/// What the gateway tells its session. A sender that is dropped means no.
pub enum Report {
    Event(EventKind),
    /// What it tells of does not happen until `recorded` is answered.
    Intent {
        event: EventKind,
        recorded: oneshot::Sender<()>,
    },
    Request(Box<Inspection>),
    /// The guest wants to send more than it may. None of that is passed on.
    SentTooMuch,
    /// Comes once for each request that was forwarded with a ticket, before the guest sees the answer.
    Answer {
        ticket: u64,
        /// The status and the unpacked body, without the broker's secrets. `None` if none came in time.
        answer: Option<(u16, bytes::Bytes)>,
    },
}

/// A request that waits in the gateway.
pub struct Inspection {
    pub request: Decoded,
    pub ruling: oneshot::Sender<Ruling>,
    /// Cancelled when the guest's client hangs up.
    pub client_gone: CancellationToken,
    pub flight: Flight,
    reports: mpsc::Sender<Report>,
}

impl Inspection {
    pub fn ticket(&self, number: u64) -> Ticket {
        Ticket::new(number, self.reports.clone())
    }
}

pub enum Ruling {
    /// With a ticket, the host's answer is reported under it.
    Forward { ticket: Option<Ticket> },
    /// Answered with 403 and this reason.
    Refuse(String),
}

/// How one guest's wire is watched.
#[derive(Default)]
pub struct Watch {
    /// Patterns for `PROTOCOL DESTINATION`: what the image is known to try by itself.
    pub noise: Vec<Pattern>,
    pub max_sent_bytes: Option<u64>,
    /// While this is true, nothing from the guest goes on to the host.
    pub is_cut: watch::Sender<bool>,
}

/// Dropping it cuts the wire. The report channel closes once every connection has been accounted for.
pub struct Gateway {
    _stop: DropGuard,
}

impl Gateway {
    /// Without a route the guest gets an address and nothing else.
    pub fn attach(
        wire: UnixStream,
        route: Option<Arc<Route>>,
        watch: Watch,
    ) -> (Self, mpsc::Receiver<Report>) {
        let (reports, receiver) = mpsc::channel(64);
        let stop = CancellationToken::new();
        tokio::spawn(stack::run(wire, route, watch, reports, stop.clone()));
        (Self { _stop: stop.drop_guard() }, receiver)
    }
}
