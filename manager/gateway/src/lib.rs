//! The userspace network that a guest's only wire ends in. It hands out an address, answers DNS
//! for one name, and carries TCP to that host's listed ports. Everything else is refused and
//! reported. No packet is ever forwarded: the only sockets it opens go to the pinned address.

mod authority;
mod denials;
mod http;
mod packets;
mod relay;
mod services;
mod stack;
mod traffic;

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use anyhow::{Context, Result};
pub use authority::Authority;
use deskgate_api::{EventKind, Outcome};
use deskgate_gate::profile::{Egress, Protocol};
use deskgate_gate::wire::Decoded;
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};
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
    /// Nothing is sent to the host until `recorded` is answered.
    Connecting {
        event: EventKind,
        recorded: oneshot::Sender<()>,
    },
    Request(Box<Inspection>),
    /// The host's answer to a request that was forwarded with `learn`. It is sent before the guest sees it.
    Answer {
        method: String,
        body: Vec<u8>,
    },
}

/// A request that waits in the gateway.
pub struct Inspection {
    pub request: Decoded,
    pub ruling: oneshot::Sender<Ruling>,
    /// Cancelled when the guest's client hangs up.
    pub client_gone: CancellationToken,
    pub flight: Flight,
}

pub enum Ruling {
    Forward {
        body: Vec<u8>,
        learn: Option<String>,
        outcome: Option<oneshot::Sender<Outcome>>,
    },
    /// Answered with 403 and this reason.
    Refuse(String),
}

/// The one host, pinned to one address for a session.
pub struct Route {
    egress: Egress,
    address: IpAddr,
    tls: Option<authority::Tls>,
    traffic: Traffic,
}

impl Route {
    pub async fn pin(egress: &Egress, authority: &Authority) -> Result<Self> {
        let address = match egress.address {
            Some(address) => address.0,
            None => {
                let found = tokio::net::lookup_host((egress.host.as_str(), 0))
                    .await
                    .ok()
                    .and_then(|mut found| found.next());
                let address = found.with_context(|| format!("cannot resolve {}", egress.host))?.ip();
                anyhow::ensure!(
                    !is_host_internal(address),
                    "{} resolves to {address}; if that is meant, give it as `address`",
                    egress.host
                );
                address
            }
        };
        let reads_tls = egress.ports.iter().any(|port| port.protocol == Protocol::Https);
        Ok(Self {
            tls: reads_tls.then(|| authority.tls_for(egress)).transpose()?,
            egress: egress.clone(),
            address,
            traffic: Traffic::default(),
        })
    }

    pub fn traffic(&self) -> Traffic {
        self.traffic.clone()
    }

    /// Whether the guest has to trust the installation's authority.
    pub fn reads_tls(&self) -> bool {
        self.tls.is_some()
    }
}

/// Addresses that lead to the manager's own machine or to its cloud's metadata service.
fn is_host_internal(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            v4.is_loopback()
                || v4.is_link_local()
                || v4.is_unspecified()
                || v4.octets() == [100, 100, 100, 200]
        }
        IpAddr::V6(v6) => {
            v6.is_loopback()
                || v6.is_unicast_link_local()
                || v6.is_unspecified()
                || v6.segments()[..2] == [0xfd00, 0xec2]
        }
    }
}

/// Dropping it cuts the wire. The report channel closes once every connection has been accounted for.
pub struct Gateway {
    _stop: DropGuard,
}

impl Gateway {
    /// Without a route the guest gets an address and nothing else.
    pub fn attach(wire: UnixStream, route: Option<Route>) -> (Self, mpsc::Receiver<Report>) {
        let (reports, receiver) = mpsc::channel(64);
        let stop = CancellationToken::new();
        tokio::spawn(stack::run(wire, route.map(Arc::new), reports, stop.clone()));
        (Self { _stop: stop.drop_guard() }, receiver)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_may_not_lead_back_to_this_machine() {
        let is_internal = |address: &str| super::is_host_internal(address.parse().unwrap());
        for address in
            ["127.0.0.1", "0.0.0.0", "169.254.169.254", "::1", "::ffff:127.0.0.1", "fe80::1", "fd00:ec2::254"]
        {
            assert!(is_internal(address), "{address}");
        }
        assert!(!is_internal("198.51.100.7") && !is_internal("2001:db8::7"));
    }
}
