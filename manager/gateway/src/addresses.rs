//! The addresses that a guest sees. Their range is reserved for documentation, so it collides with
//! no real network.

use std::net::Ipv4Addr;

pub const ROUTER_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
/// What the guest is told that the one host's address is.
pub const HOST_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);
pub const GUEST_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 15);
