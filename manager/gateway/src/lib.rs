//! The userspace network that a guest's only wire ends in. It hands out an address, answers DNS
//! for one name, and carries TCP to that host's listed ports. Everything else is refused and
//! reported. No packet is ever forwarded: the only sockets it opens go to the pinned address.

mod addresses;
mod allowance;
mod authority;
mod challenges;
mod denials;
mod host;
mod http;
mod packets;
mod postgres;
mod relay;
mod report;
mod route;
mod services;
mod stack;
mod stream;
mod tls;
mod traffic;
mod upstream;

use std::sync::Arc;

pub use addresses::{GUEST_ADDRESS, HOST_ADDRESS, ROUTER_ADDRESS};
pub use authority::Authority;
pub use postgres::capture::triggers as capture_triggers;
pub use postgres::database::Database;
pub use report::{ANSWER_LIMIT, Inspection, Report, Ruling, Ticket};
pub use route::Route;
pub use stack::Watch;
pub use tls::read_certificates;
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};
pub use traffic::{Flight, Traffic};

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
