//! A challenge does not use up an approval.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::rig::{Rig, curl};
use crate::servers::Server;
use crate::transcript::{Host, Message, answer};

const JSON: &str = "Content-Type: application/json\r\n";

/// The number of the NTLM message that a request carries.
fn ntlm_step(request: &Message) -> Option<u8> {
    BASE64_STANDARD.decode(request.header("authorization")?.split_once(' ')?.1).ok()?.get(8).copied()
}

/// As IIS does, it wants the three messages on one connection. Only a request that is logged in gets 200.
fn ntlm_host() -> Host {
    Host::start(|requests, stream| {
        let second = [&b"NTLMSSP\0\x02\0\0\0"[..], &[0; 8], &[1, 2, 0, 0], b"12345678", &[0; 16]].concat();
        let challenge =
            |token: &str| answer("401 Unauthorized", &format!("WWW-Authenticate: NTLM{token}\r\n"), "log in");
        let said = match requests.iter().map(ntlm_step).collect::<Vec<_>>()[..] {
            [.., Some(1)] => challenge(&format!(" {}", BASE64_STANDARD.encode(second))),
            [.., Some(1), Some(3)] => answer("200 OK", "", "posted"),
            _ => challenge(""),
        };
        stream.write_all(&said).unwrap();
    })
}

#[test]
fn curl_logs_in_with_ntlm_on_one_approval() {
    for way in ["--ntlm", "--anyauth"] {
        let host = ntlm_host();
        let rig = Rig::http(host.port);
        let post =
            || curl(&[way, "-u", "ann:secret", "-d", "amount=96"], &format!("localhost:{}/post", rig.port));
        assert_eq!(post(), "posted");
        rig.until(|seen| seen.answers.len() == 1);
        assert_eq!(rig.seen().answers[0].0, Some(200));
        assert_eq!(
            rig.seen().held.iter().map(|held| held.body.as_deref()).collect::<Vec<_>>(),
            [Some("amount=96")],
            "{way}"
        );
        assert_eq!(post(), "posted");
        assert_eq!(rig.seen().held.len(), 2, "a repeat after success is held again");
    }
}

#[test]
#[ignore = "run by make test-full"]
fn curl_logs_in_to_apache_with_digest_on_one_approval() {
    let apache = Server::apache();
    let rules =
        "[wire]\ndefault = 'hold'\nrules = [{ name = 'reads', verdict = 'allow', http_method = 'GET' }]";
    let rig = Rig::start("http", apache.port, rules);
    let address = format!("localhost:{}/app/private/post", rig.port);
    assert_eq!(curl(&["--digest", "-u", "ann:secret", "-d", "amount=96"], &address), "posted");
    let held: Vec<_> = rig.seen().held.iter().map(|held| held.body.clone()).collect();
    assert_eq!(held, [Some("amount=96".to_owned())]);
}

#[test]
fn an_empty_request_that_opens_no_login_is_held() {
    let reads = "rules = [{ name = 'reads', verdict = 'allow', http_method = 'GET' }]";
    let writes = "rules = [{ name = 'w', verdict = 'allow', http_method = 'GET', only_sets.note = '' }]";
    let both = ["GET /post?note=1 HTTP/1.1", "POST /post?note=1 HTTP/1.1"];
    for (rules, expected) in [(reads, &both[..]), (writes, &both[1..]), ("", &both[1..])] {
        let host = Host::saying(answer("200 OK", "", ""));
        let rig = Rig::start("http", host.port, &format!("[wire]\ndefault = 'hold'\n{rules}"));
        assert!(rig.send("POST /post?note=1", JSON, "").starts_with("HTTP/1.1 200"));
        assert_eq!(rig.seen().held.len(), 1);
        assert_eq!(host.received().iter().map(|request| &request.lines[0]).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn another_body_after_a_challenge_is_held_again_and_repeats_are_limited() {
    let rig = Rig::http(Host::saying(answer("401 No", "WWW-Authenticate: Negotiate\r\n", "")).port);
    for (body, held) in
        [("1", 1), ("1", 1), ("2", 2), ("1", 3), ("1", 3), ("1", 3), ("1", 3), ("1", 3), ("1", 4)]
    {
        rig.send("POST /post", JSON, body);
        assert_eq!(rig.seen().held.len(), held);
    }
    // The last is reported once no repeat has come.
    rig.until(|seen| seen.answers.len() == 4);
    assert!(rig.seen().answers.iter().all(|answer| answer.0 == Some(401)));
}

#[test]
fn the_opening_of_a_login_takes_nothing_past_the_gate() {
    let opening =
        format!("Authorization: NTLM {}\r\nCookie: s=1\r\n", BASE64_STANDARD.encode(b"NTLMSSP\0\x01\0\0\0"));
    let allows_a_call =
        "default = 'deny'\nrules = [{ name = 'a', verdict = 'allow', path = '/soap', element = 'Get' }]";
    let denies_the_path = "default = 'hold'\nrules = [{ name = 'a', verdict = 'deny', path = '/soap' }]";
    for (rules, line, may_log_in) in [
        (allows_a_call, "POST /soap", true),
        (allows_a_call, "POST /orders/7/post", false),
        (denies_the_path, "POST /soap", false),
        ("default = 'deny'", "POST /soap", false),
    ] {
        let host = Host::saying(answer("200 OK", "", ""));
        let rig = Rig::start("http", host.port, &format!("[wire]\n{rules}"));
        assert!(rig.send(line, &opening, "").starts_with("HTTP/1.1 403"));
        let received = host.received();
        let seen: Vec<_> =
            received.iter().map(|request| (&*request.lines[0], request.header("cookie"))).collect();
        assert_eq!(
            seen,
            Vec::from_iter(may_log_in.then_some(("GET / HTTP/1.1", None))),
            "{line} under {rules}"
        );
    }
}
