//! The one host, pinned to one address for a session. This is the only place that opens a socket.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use deskgate_gate::profile::{Egress, Port, Protocol};
use tokio::net::TcpStream;

use crate::Authority;
use crate::stream::Stream;
use crate::tls::Tls;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// The metadata services of Alibaba, Oracle and Azure, which lie outside the link-local range.
const METADATA: [[u8; 4]; 3] = [[100, 100, 100, 200], [192, 0, 0, 192], [168, 63, 129, 16]];
/// The IPv6 metadata services of AWS, Google and Oracle.
const METADATA_PREFIXES: [[u16; 2]; 3] = [[0xfd00, 0xec2], [0xfd20, 0xce], [0xfd00, 0xc1]];

pub struct Host {
    pub egress: Egress,
    tls: Option<Tls>,
    address: IpAddr,
}

impl Host {
    pub async fn pin(egress: &Egress, authority: &Authority) -> Result<Self> {
        let address = match egress.address {
            Some(address) => address.0,
            None => {
                let found =
                    tokio::time::timeout(CONNECT_LIMIT, tokio::net::lookup_host((egress.host.as_str(), 0)))
                        .await;
                let found = found.ok().and_then(Result::ok).into_iter().flatten().map(|found| found.ip());
                choose(&egress.host, &found.collect::<Vec<_>>())?
            }
        };
        let needs_tls =
            egress.ports.iter().any(|port| port.upstream_tls || port.protocol.has_own_certificate());
        Ok(Self {
            tls: needs_tls.then(|| Tls::new(egress, authority)).transpose()?,
            egress: egress.clone(),
            address,
        })
    }

    pub fn address_of(&self, port: Port) -> SocketAddr {
        (self.address, port.upstream_port.unwrap_or(port.port).get()).into()
    }

    pub fn postgres_port(&self) -> Result<Port> {
        self.egress
            .ports
            .iter()
            .copied()
            .find(|port| port.protocol == Protocol::Postgres)
            .context("no `postgres` port")
    }

    pub async fn connect(&self, port: Port) -> Result<Box<dyn Stream>> {
        let stream = self.connect_plainly(port).await?;
        // PostgreSQL begins in the clear, and is then asked for TLS.
        let is_encrypted = port.gateway_speaks_tls() && port.protocol != Protocol::Postgres;
        if is_encrypted { self.secure(stream).await } else { Ok(Box::new(stream)) }
    }

    pub async fn connect_plainly(&self, port: Port) -> Result<TcpStream> {
        let stream = in_time(async { Ok(TcpStream::connect(self.address_of(port)).await?) }).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    pub async fn secure(&self, stream: TcpStream) -> Result<Box<dyn Stream>> {
        Ok(Box::new(in_time(self.tls()?.connect(&self.egress, stream)).await?))
    }

    pub async fn accept_tls(&self, guest: impl Stream + 'static) -> Result<Box<dyn Stream>> {
        Ok(Box::new(self.tls()?.accept(guest).await?))
    }

    fn tls(&self) -> Result<&Tls> {
        self.tls.as_ref().context("no certificate for the host")
    }
}

async fn in_time<T>(connect: impl Future<Output = Result<T>>) -> Result<T> {
    let connected = tokio::time::timeout(CONNECT_LIMIT, connect).await;
    connected.context("the host does not answer")?.context("cannot connect to the host")
}

/// The first of a name's addresses, unless any of them leads back here.
fn choose(host: &str, addresses: &[IpAddr]) -> Result<IpAddr> {
    for address in addresses {
        ensure!(
            !is_host_internal(*address),
            "{host} resolves to {address}; if that is meant, give it as `address`"
        );
    }
    addresses.first().copied().with_context(|| format!("cannot resolve {host}"))
}

/// Addresses that lead to the manager's own machine or to its cloud's metadata service.
fn is_host_internal(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            v4.is_loopback() || v4.is_link_local() || v4.octets()[0] == 0 || METADATA.contains(&v4.octets())
        }
        IpAddr::V6(v6) => match v6.segments() {
            // An IPv4 address inside: by NAT64, or in the old form, which covers :: and ::1 too.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] | [0, 0, 0, 0, 0, 0, ..] => {
                is_host_internal(Ipv4Addr::from(v6.to_bits() as u32).into())
            }
            [first, second, ..] => v6.is_unicast_link_local() || METADATA_PREFIXES.contains(&[first, second]),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::choose;

    #[test]
    fn a_name_may_not_lead_back_to_this_machine() {
        let pin = |addresses: &str| {
            choose("erp.test", &addresses.split(' ').map(|text| text.parse().unwrap()).collect::<Vec<_>>())
        };
        let internal = "127.0.0.1 127.9.9.9 0.0.0.0 169.254.169.254 100.100.100.200 168.63.129.16 :: ::1 \
            ::ffff:127.0.0.1 64:ff9b::169.254.169.254 fe80::1 fd00:ec2::254";
        for address in internal.split(' ') {
            assert!(pin(address).is_err() && pin(&format!("198.51.100.7 {address}")).is_err(), "{address}");
        }
        // An ERP is usually in a private range.
        for address in ["10.0.0.5", "192.168.1.9", "198.51.100.7", "2001:db8::7", "fd12::1"] {
            assert_eq!(pin(&format!("{address} 203.0.113.1")).unwrap().to_string(), address);
        }
    }
}
