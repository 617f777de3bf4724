use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_gate::broker::{Broker, Exchange, Message};
use deskgate_gate::profile::{Profile, Review};
use deskgate_gate::wire::{RawRequest, decode};

use crate::{DEMO_PROFILE, parse};

const SECRET: &str = "p&ss \"wörd\"";
const HELD: &str = "deskgate-erp-password-placeholder";
const HOST: &str = "image = 'x'\nungated = true\negress = { host = 'erp.test', ports = [{ port = 8000, protocol = 'http' }] }\nsecrets.erp-password.env = 'X'\n";

fn broker(profile: &str) -> Broker {
    Broker::new(parse(profile).broker, &BTreeMap::from([("erp-password".into(), SECRET.into())]))
}

fn message(headers: &[(&str, &str)], body: &str) -> Message {
    Message {
        headers: headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().into())).collect(),
        body: body.into(),
    }
}

fn text(message: &Message) -> String {
    let parts = message
        .headers
        .iter()
        .filter(|(name, _)| name != "content-type")
        .map(|(_, value)| value)
        .chain([&message.body]);
    parts.map(|part| String::from_utf8_lossy(part)).collect::<Vec<_>>().join("|")
}

/// Gives what the host gets.
fn send(broker: &Broker, target: &str, mut message: Message) -> (String, Exchange) {
    let headers = message.headers.iter().map(|(name, value)| (name.as_str(), value.as_slice())).collect();
    let request = decode(RawRequest { method: "POST", target, headers, body: message.body.clone() });
    let exchange = broker.put(8000, &request, &mut message).unwrap_or_default();
    (text(&message), exchange)
}

fn json(body: &str) -> Message {
    message(&[("content-type", "application/json")], body)
}

fn login(user: &str, parameters: &str) -> String {
    format!(r#"{{"id": 1.50, "method": "common.db.login", "params": ["{user}", {parameters}]}}"#)
}

#[test]
fn a_secret_goes_into_its_one_place_and_nowhere_else() {
    let broker = broker(DEMO_PROFILE);
    let both = login("receiver", &format!(r#"{{"note": "{HELD}", "password": "{HELD}"}}"#));
    let expected = login("receiver", &format!(r#"{{"note": "{HELD}", "password": "p&ss \"wörd\""}}"#));
    assert_eq!(send(&broker, "/demo/", json(&both)).0, expected);

    let right = login("receiver", &format!(r#"{{"password": "{HELD}"}}"#));
    let disguised = format!(r#"{{"note": "{HELD}", "password": "\u0064{}"}}"#, &HELD[1..]);
    for (path, body) in [
        ("/other/", right.clone()),
        ("/demo/?log=1", right.clone()),
        ("/demo/../demo/", right.clone()),
        ("/demo/", right.replace("receiver", "admin")),
        ("/demo/", right.replace("common.db.login", "model.ir.note.create")),
        ("/demo/", right.replace("\"password\"", "\"note\"")),
        ("/demo/", right.replace(HELD, &format!("x{HELD}"))),
        ("/demo/", format!("[{right}]")),
        ("/demo/", login("receiver", &disguised)),
    ] {
        let (sent, exchange) = send(&broker, path, json(&body));
        assert!(sent == body && exchange.secrets.is_empty(), "{path} {sent}");
    }
}

#[test]
fn a_session_key_stays_in_the_gateway_is_put_back_and_is_logged_out() {
    let mut broker = broker(DEMO_PROFILE);
    let log_in = |broker: &Broker| {
        send(broker, "/demo/", json(&login("receiver", &format!(r#"{{"password": "{HELD}"}}"#)))).1
    };
    let (mut answer, exchange) = (
        message(&[("x-debug", "0123456789abcdef")], r#"{"result": [2, "0123456789abcdef"]}"#),
        log_in(&broker),
    );
    assert_eq!(broker.take(exchange, true, &mut answer).unwrap().0, ["session-key"]);
    let held = "deskgate-session-key-1-placeholder";
    assert_eq!(text(&answer), format!(r#"{held}|{{"result":[2,"{held}"]}}"#));

    let header = |key: &str| format!("Session {}", BASE64_STANDARD.encode(format!("receiver:2:{key}")));
    let (sent, exchange) = send(&broker, "/demo/bus", message(&[("authorization", &header(held))], ""));
    assert_eq!(sent, header("0123456789abcdef") + "|");
    let mut echo = message(&[], &sent);
    broker.take(exchange, true, &mut echo).unwrap();
    assert_eq!(text(&echo), header(held) + "|");

    let as_user = format!("Basic {}", BASE64_STANDARD.encode(format!("{held}:x")));
    assert_eq!(send(&broker, "/demo/", message(&[("authorization", &as_user)], "")).0, as_user + "|");
    let (mut listing, exchange) = (
        json(r#"{"result": [2, "fedcba9876543210"], "others": ["0123456789abcdef"]}"#),
        send(&broker, "/DEMO?x", json(&login("other", "{}"))).1,
    );
    broker.take(exchange, true, &mut listing).unwrap();
    assert!(!text(&listing).contains("6789") && !text(&listing).contains("9876"), "{}", text(&listing));
    let mut batch = json(&format!("[{}]", login("other", "{}")));
    let request = decode(RawRequest {
        method: "POST",
        target: "/demo/",
        headers: vec![("content-type", b"application/json")],
        body: batch.body.clone(),
    });
    assert!(broker.put(8000, &request, &mut batch).is_err());

    for unreadable in ["<methodResponse>0123456789abcdef", r#"{"result": [2, ["0123456789abcdef"]]}"#] {
        assert!(broker.take(log_in(&broker), true, &mut message(&[], unreadable)).is_err());
    }
    let logouts = broker.take_logouts();
    let body = r#"{"id": 1, "method": "common.db.logout", "params": []}"#;
    assert_eq!(
        (logouts.len(), text(&logouts[0].message)),
        (2, format!("{}|{body}", header("0123456789abcdef")))
    );
}

#[test]
fn forms_headers_and_cookies_are_brokered_and_a_quoted_secret_is_hidden() {
    let mut broker = broker(&format!(
        "{HOST}broker.credentials.sid = {{ request.path = '*', at.cookie = 'sid' }}
        broker.put = [
            {{ name = 'erp-password', request.path = '/login', at.form = 'pass word' }},
            {{ name = 'erp-password', request.path = '/api', at.header = 'X-Key' }},
            {{ name = 'sid', request.path = '/*', at.cookie = 'sid' }}]"
    ));
    let form = message(
        &[("content-type", "application/x-www-form-urlencoded"), ("x-key", HELD)],
        &format!("a={HELD}&pass+word={HELD}"),
    );
    let (sent, exchange) = send(&broker, "/login", form);
    assert_eq!(sent, format!("{HELD}|a={HELD}&pass+word=p%26ss%20%22w%C3%B6rd%22"));
    let quoted = format!(r#"{SECRET} p&ss \"w\u00f6rd\" p%26ss+%22w%C3%B6rd%22 p&amp;ss &quot;wörd&quot;"#);
    let mut answer =
        message(&[("set-cookie", "theme=dark"), ("set-cookie", "sid=abcdefgh12; HttpOnly")], &quoted);
    broker.take(exchange, true, &mut answer).unwrap();
    assert_eq!(
        text(&answer),
        format!("theme=dark|sid=deskgate-sid-1-placeholder; HttpOnly|{}", [HELD; 4].join(" "))
    );

    let cookies = "a=deskgate-sid-1-placeholder; sid=deskgate-sid-1-placeholder";
    let sent =
        send(&broker, "/api", message(&[("x-key", &format!("Key {HELD}")), ("cookie", cookies)], "")).0;
    assert_eq!(sent, format!("Key {SECRET}|a=deskgate-sid-1-placeholder; sid=abcdefgh12|"));
}

#[test]
fn a_stream_is_hidden_the_same_wherever_it_is_cut() {
    let swaps = [("abab".to_owned(), "1".to_owned()), ("ababcd".to_owned(), "2".to_owned())];
    let text = b"xabababcd abABcd ababc aba";
    for size in 1..text.len() {
        let mut hider = deskgate_gate::broker::Hider::new(&swaps);
        let (whole, mut pieces) = (
            hider.hide(text),
            text.chunks(size).flat_map(|piece| hider.hide_more(piece)).collect::<Vec<_>>(),
        );
        pieces.extend(hider.finish());
        assert_eq!(pieces, whole, "{size}");
    }
}

#[test]
fn a_broker_that_could_not_work_is_a_mistake() {
    let put = "broker.put = [{ name = 'erp-password', request.path = '/', at.json = '/a' }]";
    parse(&format!("{HOST}{put}"));
    for (from, to, expected) in [
        ("'http'", "'tls'", "cannot see into"),
        ("name = 'erp-password'", "name = 'other'", "is in neither"),
        ("'/a'", "'a'", "starts with /"),
        ("request.path = '/'", "request.method = 'login'", "missing field `path`"),
    ] {
        let mistakes = Profile::parse(format!("{HOST}{put}").replace(from, to).as_bytes()).unwrap_err();
        assert!(mistakes[0].message.contains(expected), "{mistakes:?}");
    }
}

#[test]
fn a_host_is_due_for_thirty_days_and_overdue_the_day_after_its_date() {
    for date in ["2027-03-31", "' 2027-03-31 '"] {
        let profile = parse(&HOST.replace("host =", &format!("owner = 'Ann', review_by = {date}, host =")));
        let review = |today: &str| profile.egress().unwrap().review(today.parse().unwrap());
        assert_eq!(
            ["2027-02-28", "2027-03-01", "2027-03-31", "2027-04-01"].map(review),
            [Review::Good, Review::Due, Review::Due, Review::Overdue]
        );
    }
    assert_eq!(parse(HOST).egress().unwrap().review(Default::default()), Review::Unowned);
}
