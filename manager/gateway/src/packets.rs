//! What becomes of each frame from the guest. Plain functions, without I/O.

use std::net::{Ipv4Addr, SocketAddrV4};

use deskgate_gate::profile::{Egress, Port};
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::*;

use crate::{GUEST_ADDRESS, HOST_ADDRESS, ROUTER_ADDRESS, services};

pub const GATEWAY_MAC: EthernetAddress = EthernetAddress([0x02, 0xd6, 0, 0, 0, 1]);
const DNS_PORT: u16 = 53;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Denial {
    pub protocol: &'static str,
    pub destination: String,
}

#[derive(Debug)]
pub enum Handling {
    /// ARP, or part of a connection to the one host: for the TCP stack.
    Stack,
    /// The first packet of such a connection.
    Connect { guest_port: u16, port: Port },
    /// Answered here.
    Reply(Vec<u8>),
    /// A refusal is answered where the protocol allows, so that applications do not hang.
    Refuse(Denial, Option<Vec<u8>>),
}

fn refuse(protocol: &'static str, destination: impl ToString, answer: Option<Vec<u8>>) -> Handling {
    Handling::Refuse(Denial { protocol, destination: destination.to_string() }, answer)
}

pub fn handling_of(frame: &[u8], egress: Option<&Egress>) -> Handling {
    let handling = || -> Result<Handling> {
        let frame = EthernetFrame::new_checked(frame)?;
        Ok(match frame.ethertype() {
            EthernetProtocol::Arp => arp(frame.payload())?,
            EthernetProtocol::Ipv4 => {
                Datagram { guest_mac: frame.src_addr(), ip: Ipv4Packet::new_checked(frame.payload())? }
                    .handling(egress)?
            }
            EthernetProtocol::Ipv6 => refuse("ipv6", "any address", None),
            other => refuse("ethernet", format!("type {other}"), None),
        })
    };
    handling().unwrap_or_else(|_| refuse("malformed", "nowhere", None))
}

/// Answers for every address, so that whatever the guest then sends is seen and refused at once.
fn arp(payload: &[u8]) -> Result<Handling> {
    let ArpRepr::EthernetIpv4 {
        operation,
        source_hardware_addr,
        source_protocol_addr,
        target_protocol_addr,
        ..
    } = ArpRepr::parse(&ArpPacket::new_checked(payload)?)?
    else {
        return Err(Error);
    };
    if operation != ArpOperation::Request || [HOST_ADDRESS, GUEST_ADDRESS].contains(&target_protocol_addr) {
        return Ok(Handling::Stack);
    }
    let reply = ArpRepr::EthernetIpv4 {
        operation: ArpOperation::Reply,
        source_hardware_addr: GATEWAY_MAC,
        source_protocol_addr: target_protocol_addr,
        target_hardware_addr: source_hardware_addr,
        target_protocol_addr: source_protocol_addr,
    };
    let fill = |bytes: &mut [u8]| reply.emit(&mut ArpPacket::new_unchecked(bytes));
    Ok(Handling::Reply(ethernet(source_hardware_addr, EthernetProtocol::Arp, reply.buffer_len(), fill)))
}

fn ethernet(
    to: EthernetAddress,
    ethertype: EthernetProtocol,
    length: usize,
    fill: impl FnOnce(&mut [u8]),
) -> Vec<u8> {
    let mut frame = EthernetFrame::new_unchecked(vec![0; ETHERNET_HEADER_LEN + length]);
    EthernetRepr { src_addr: GATEWAY_MAC, dst_addr: to, ethertype }.emit(&mut frame);
    fill(frame.payload_mut());
    frame.into_inner()
}

struct Datagram<'a> {
    guest_mac: EthernetAddress,
    ip: Ipv4Packet<&'a [u8]>,
}

impl Datagram<'_> {
    fn handling(&self, egress: Option<&Egress>) -> Result<Handling> {
        let to = self.ip.dst_addr();
        if self.ip.version() != 4 || usize::from(self.ip.header_len()) < IPV4_HEADER_LEN {
            return Err(Error);
        } else if self.ip.more_frags() || self.ip.frag_offset() != 0 {
            return Ok(refuse("fragment", to, (self.ip.frag_offset() == 0).then(|| self.prohibited())));
        }
        Ok(match self.ip.next_header() {
            IpProtocol::Tcp => self.tcp(&TcpPacket::new_checked(self.ip.payload())?, egress),
            IpProtocol::Udp => self.udp(&UdpPacket::new_checked(self.ip.payload())?, egress)?,
            IpProtocol::Icmp => {
                let is_ping =
                    Icmpv4Packet::new_checked(self.ip.payload())?.msg_type() == Icmpv4Message::EchoRequest;
                refuse("icmp", to, is_ping.then(|| self.prohibited()))
            }
            _ => refuse("ip", to, Some(self.prohibited())),
        })
    }

    fn tcp(&self, tcp: &TcpPacket<&[u8]>, egress: Option<&Egress>) -> Handling {
        let to = SocketAddrV4::new(self.ip.dst_addr(), tcp.dst_port());
        let egress = egress.filter(|_| *to.ip() == HOST_ADDRESS);
        let listed = egress.and_then(|egress| egress.ports.iter().find(|port| port.port.get() == to.port()));
        match listed.filter(|_| self.ip.src_addr() == GUEST_ADDRESS) {
            Some(port) if tcp.syn() && !tcp.ack() => {
                Handling::Connect { guest_port: tcp.src_port(), port: *port }
            }
            Some(_) => Handling::Stack,
            None => {
                let destination =
                    egress.map_or(to.to_string(), |egress| format!("{}:{}", egress.host, to.port()));
                refuse("tcp", destination, (!tcp.rst()).then(|| self.reset(tcp)))
            }
        }
    }

    fn udp(&self, udp: &UdpPacket<&[u8]>, egress: Option<&Egress>) -> Result<Handling> {
        let to = SocketAddrV4::new(self.ip.dst_addr(), udp.dst_port());
        if to.port() == DHCP_SERVER_PORT && (to.ip().is_broadcast() || *to.ip() == ROUTER_ADDRESS) {
            let (from, to) = (
                SocketAddrV4::new(ROUTER_ADDRESS, DHCP_SERVER_PORT),
                SocketAddrV4::new(Ipv4Addr::BROADCAST, DHCP_CLIENT_PORT),
            );
            return Ok(Handling::Reply(self.udp_answer(
                from,
                to,
                &services::dhcp(udp.payload()).ok_or(Error)?,
            )));
        }
        if to == SocketAddrV4::new(ROUTER_ADDRESS, DNS_PORT) {
            let (answer, refused_name) =
                services::dns(udp.payload(), egress.map(|egress| egress.host.as_str())).ok_or(Error)?;
            let answer = self.udp_answer(to, SocketAddrV4::new(self.ip.src_addr(), udp.src_port()), &answer);
            return Ok(match refused_name {
                Some(name) => refuse("dns", name, Some(answer)),
                None => Handling::Reply(answer),
            });
        }
        Ok(refuse("udp", to, Some(self.prohibited())))
    }

    fn answer(
        &self,
        [src_addr, dst_addr]: [Ipv4Addr; 2],
        next_header: IpProtocol,
        payload_len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Vec<u8> {
        ethernet(self.guest_mac, EthernetProtocol::Ipv4, IPV4_HEADER_LEN + payload_len, |bytes| {
            let mut packet = Ipv4Packet::new_unchecked(bytes);
            Ipv4Repr { src_addr, dst_addr, next_header, payload_len, hop_limit: 64 }
                .emit(&mut packet, &ChecksumCapabilities::default());
            fill(packet.payload_mut());
        })
    }

    fn udp_answer(&self, from: SocketAddrV4, to: SocketAddrV4, payload: &[u8]) -> Vec<u8> {
        self.answer([*from.ip(), *to.ip()], IpProtocol::Udp, UDP_HEADER_LEN + payload.len(), |bytes| {
            UdpRepr { src_port: from.port(), dst_port: to.port() }.emit(
                &mut UdpPacket::new_unchecked(bytes),
                &(*from.ip()).into(),
                &(*to.ip()).into(),
                payload.len(),
                |bytes| bytes.copy_from_slice(payload),
                &ChecksumCapabilities::default(),
            );
        })
    }

    fn reset(&self, tcp: &TcpPacket<&[u8]>) -> Vec<u8> {
        let (from, to) = (self.ip.dst_addr(), self.ip.src_addr());
        let reset = TcpRepr {
            src_port: tcp.dst_port(),
            dst_port: tcp.src_port(),
            control: TcpControl::Rst,
            seq_number: if tcp.ack() { tcp.ack_number() } else { TcpSeqNumber(0) },
            ack_number: Some(tcp.seq_number() + tcp.segment_len()),
            window_len: 0,
            window_scale: None,
            max_seg_size: None,
            sack_permitted: false,
            sack_ranges: [None; 3],
            timestamp: None,
            payload: &[],
        };
        self.answer([from, to], IpProtocol::Tcp, reset.buffer_len(), |bytes| {
            reset.emit(
                &mut TcpPacket::new_unchecked(bytes),
                &from.into(),
                &to.into(),
                &ChecksumCapabilities::default(),
            );
        })
    }

    /// ICMP "communication administratively prohibited", quoting the start of the datagram.
    fn prohibited(&self) -> Vec<u8> {
        let datagram = self.ip.as_ref();
        let quoted = &datagram[..datagram.len().min(usize::from(self.ip.header_len()) + 8)];
        self.answer([ROUTER_ADDRESS, self.ip.src_addr()], IpProtocol::Icmp, 8 + quoted.len(), |bytes| {
            bytes[8..].copy_from_slice(quoted);
            let mut icmp = Icmpv4Packet::new_unchecked(bytes);
            icmp.set_msg_type(Icmpv4Message::DstUnreachable);
            icmp.set_msg_code(Icmpv4DstUnreachable::CommProhibited.into());
            icmp.fill_checksum();
        })
    }
}

#[cfg(test)]
mod tests {
    use deskgate_gate::profile::Profile;
    use proptest::prelude::*;

    use super::*;

    fn handling(frame: &[u8]) -> Handling {
        let profile = Profile::parse(
            b"image = 'x'\nungated = true\n[egress]\nhost = 'erp.test'\nports = [{ port = 8000, protocol = 'tcp' }]",
        )
        .unwrap();
        handling_of(frame, profile.egress())
    }

    fn packet(protocol: IpProtocol, to: [u8; 4], payload: &[u8]) -> Vec<u8> {
        let guest = Datagram { guest_mac: GATEWAY_MAC, ip: Ipv4Packet::new_unchecked(&[]) };
        guest.answer([GUEST_ADDRESS, to.into()], protocol, payload.len(), |bytes| {
            bytes.copy_from_slice(payload)
        })
    }

    fn syn(to: [u8; 4], port: u16) -> Vec<u8> {
        let mut tcp = TcpPacket::new_unchecked([0; 20]);
        tcp.set_dst_port(port);
        tcp.set_header_len(20);
        tcp.set_syn(true);
        packet(IpProtocol::Tcp, to, &tcp.into_inner())
    }

    fn denial(frame: &[u8]) -> String {
        match handling(frame) {
            Handling::Refuse(denial, _) => format!("{} {}", denial.protocol, denial.destination),
            other => panic!("not refused: {other:?}"),
        }
    }

    #[test]
    fn only_the_listed_port_of_the_one_host_connects() {
        let host = HOST_ADDRESS.octets();
        assert!(matches!(handling(&syn(host, 8000)), Handling::Connect { .. }));
        assert_eq!(denial(&syn(host, 8001)), "tcp erp.test:8001");
        for other in [ROUTER_ADDRESS.octets(), [127, 0, 0, 1], [10, 0, 0, 1], [169, 254, 169, 254]] {
            assert_eq!(denial(&syn(other, 8000)), format!("tcp {}:8000", Ipv4Addr::from(other)));
        }
        assert!(matches!(handling_of(&syn(host, 8000), None), Handling::Refuse(_, Some(_))));
    }

    #[test]
    fn other_protocols_and_fragments_are_refused_even_to_the_one_host() {
        let host = HOST_ADDRESS.octets();
        assert_eq!(
            denial(&packet(IpProtocol::Udp, host, &[0, 9, 0x1f, 0x40, 0, 8, 0, 0])),
            "udp 192.0.2.2:8000"
        );
        assert_eq!(denial(&packet(IpProtocol::Icmp, host, &[8, 0, 0, 0, 0, 0, 0, 0])), "icmp 192.0.2.2");
        let mut fragment = syn(host, 8000);
        Ipv4Packet::new_unchecked(&mut fragment[ETHERNET_HEADER_LEN..]).set_more_frags(true);
        assert_eq!(denial(&fragment), "fragment 192.0.2.2");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_damage_to_a_refused_packet_opens_a_connection(damage in prop::collection::vec((0..54usize, any::<u8>()), 1..4), length in 0..80usize) {
            let mut frame = syn([198, 51, 100, 7], 443);
            damage.into_iter().for_each(|(index, byte)| frame[index] = byte);
            frame.truncate(length);
            prop_assert!(matches!(handling(&frame), Handling::Refuse(..)));
        }
    }
}
