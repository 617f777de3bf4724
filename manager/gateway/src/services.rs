//! DHCP and DNS, answered here and never forwarded.

use std::net::Ipv4Addr;

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};
use smoltcp::wire::{DhcpMessageType, DhcpPacket, DhcpRepr};

use crate::{GUEST_ADDRESS, HOST_ADDRESS, ROUTER_ADDRESS};

const DNS_TTL_SECONDS: u32 = 3600;

/// The lease never ends, because clones of a template wake at any later time.
pub fn dhcp(request: &[u8]) -> Option<Vec<u8>> {
    let packet = DhcpPacket::new_checked(request).ok()?;
    let request = DhcpRepr::parse(&packet).ok()?;
    let answer = DhcpRepr {
        message_type: if request.message_type == DhcpMessageType::Discover {
            DhcpMessageType::Offer
        } else {
            DhcpMessageType::Ack
        },
        your_ip: GUEST_ADDRESS,
        router: Some(ROUTER_ADDRESS),
        subnet_mask: Some(Ipv4Addr::new(255, 255, 255, 0)),
        server_identifier: Some(ROUTER_ADDRESS),
        dns_servers: Some([ROUTER_ADDRESS].into_iter().collect()),
        lease_duration: Some(u32::MAX),
        requested_ip: None,
        client_identifier: None,
        parameter_request_list: None,
        max_size: None,
        ..request
    };
    let mut bytes = vec![0; answer.buffer_len()];
    answer.emit(&mut DhcpPacket::new_unchecked(&mut bytes)).ok()?;
    Some(bytes)
}

/// The answer, and the name that was asked for if it is not `host`.
pub fn dns(request: &[u8], host: Option<&str>) -> Option<(Vec<u8>, Option<String>)> {
    let request = Message::from_vec(request).ok()?;
    let [query] = request.queries.as_slice() else { return None };
    let name = query.name().to_ascii().trim_end_matches('.').to_lowercase();
    let is_host = Some(name.as_str()) == host;

    let mut answer = Message::response(request.metadata.id, request.metadata.op_code);
    answer.metadata.authoritative = true;
    answer.metadata.recursion_available = true;
    answer.metadata.recursion_desired = request.metadata.recursion_desired;
    answer.add_query(query.clone());
    if !is_host {
        answer.metadata.response_code = ResponseCode::NXDomain;
    } else if query.query_type() == RecordType::A {
        answer.add_answer(Record::from_rdata(
            query.name().clone(),
            DNS_TTL_SECONDS,
            RData::A(HOST_ADDRESS.into()),
        ));
    }
    Some((answer.to_vec().ok()?, (!is_host).then_some(name)))
}
