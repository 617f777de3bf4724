//! Gives bytes to each parser of guest data, and checks what must hold whatever they are.
//! `make fuzz` searches; the files in `inputs` are its seeds and its findings, and run as a test.

// Taken as source, so that the fuzzer need not build the gateway's TLS.
#[path = "../../../manager/gateway/src/addresses.rs"]
mod addresses;
#[expect(dead_code, reason = "only its parsing is used")]
#[path = "../../../manager/gateway/src/packets.rs"]
mod packets;
#[path = "../../../manager/gateway/src/services.rs"]
mod services;

pub mod recording;

use std::sync::LazyLock;

use addresses::{GUEST_ADDRESS, HOST_ADDRESS, ROUTER_ADDRESS};
use deskgate_gate::broker::{Broker, Message};
use deskgate_gate::profile::Profile;
use deskgate_gate::wire::{self, RawRequest, Records, Redactor};
use deskgate_helper_protocol::Form;
use packets::Handling;

/// Not text that a fuzzer comes upon: it is never compared with the input.
const SECRET: &str = "\u{e000}\u{e9f1}\u{f3a7}\u{e555}";

static PROFILE: LazyLock<Profile> = LazyLock::new(|| {
    Profile::parse(include_bytes!("../../../golden-images/goods-receipt/profiles/goods-receipt.toml"))
        .unwrap()
});

/// The first byte picks the parser.
pub fn read(input: &[u8]) {
    match input {
        [b'F', frame @ ..] => read_frame(frame),
        [b'R', request @ ..] => _ = read_request(request),
        [b'H', forms @ ..] => read_forms(forms),
        _ => {}
    }
}

fn read_frame(frame: &[u8]) {
    let is_to_the_host = frame.get(30..34) == Some(&HOST_ADDRESS.octets());
    match packets::handling_of(frame, PROFILE.egress()) {
        Handling::Connect { port, .. } => assert!(is_to_the_host && port.port.get() == 8000),
        Handling::Stack => {
            assert!(is_to_the_host || frame[12..14] == [8, 6], "only ARP is for another address")
        }
        Handling::Reply(_) | Handling::Refuse(..) => {}
    }
}

/// A target, headers and a body, on lines as in HTTP.
fn read_request(request: &[u8]) -> Option<()> {
    let end = request.windows(2).position(|pair| pair == b"\n\n")?;
    let (mut head, body) = (str::from_utf8(&request[..end]).ok()?.lines(), request[end + 2..].to_vec());
    let target = head.next()?;
    let headers: Vec<_> =
        head.filter_map(|line| line.split_once(':')).map(|(name, value)| (name, value.as_bytes())).collect();
    let owned = headers.iter().map(|(name, value)| (name.to_string(), value.to_vec())).collect();
    let request = wire::decode(RawRequest { method: "POST", target, headers, body });
    let rules = PROFILE.wire.as_ref()?;
    let judgement = wire::judge(Some(rules), &request);
    assert!(request.doubt.is_none() || judgement.verdict.as_str() != "allow", "doubt means hold");
    let answer = wire::Answer { status: 200, body: &request.body };
    Records::default().learn(rules, "model.stock.shipment.in.read", &answer, Default::default());
    answer.outcome(request.shown.calls.len());

    let secrets = [("erp-password".to_owned(), SECRET.to_owned())].into();
    let (mut broker, mut message) = (
        Broker::new(PROFILE.broker.clone(), &secrets),
        Message { headers: owned, body: request.body.clone() },
    );
    let exchange = broker.put(8000, &request, &mut message).ok()?;
    if !exchange.secrets.is_empty() {
        let sent: serde_json::Value = serde_json::from_slice(&message.body).unwrap();
        assert!(sent["method"] == "common.db.login" && sent["params"][1]["password"] == SECRET);
        // A host that echoes the request.
        let is_passed_on = broker.take(exchange, true, &mut message).is_ok();
        assert!(!is_passed_on || !String::from_utf8_lossy(&message.body).contains(SECRET));
    }
    Redactor::new(["hunter2".to_owned()].iter()).request(request.shown);
    Some(())
}

/// Two of the helper's reports.
fn read_forms(json: &[u8]) {
    if let Ok([before, after]) = serde_json::from_slice::<[Form; 2]>(json) {
        assert!(deskgate_gate::diff::diff(&before, &before).iter().all(|field| !field.is_changed()));
        for field in deskgate_gate::diff::diff(&before, &after) {
            field.after.iter().for_each(|value| _ = deskgate_gate::diff::number::readings(value));
        }
    }
}

#[test]
fn every_seed_and_finding_is_read_safely() {
    let inputs = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/inputs")).unwrap();
    let inputs: Vec<_> = inputs.map(|input| std::fs::read(input.unwrap().path()).unwrap()).collect();
    for input in &inputs {
        read(input);
        recording::read(input);
    }
    assert!(inputs.len() >= 10);
}
