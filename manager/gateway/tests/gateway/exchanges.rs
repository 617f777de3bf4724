//! What old clients send and old hosts answer.

use std::io::{BufReader, Read, Write};
use std::sync::{Mutex, mpsc};

use tokio_tungstenite::tungstenite;

use crate::rig::{HOLDS_POST, Rig, SECRET, curl};
use crate::transcript::{Host, Message, answer, listen};

const BROKER: &str = "\n[[broker.put]]\nname = 'key'\nrequest.path = '/*'\nat.header = 'X-Key'";
const WITH_KEY: &str = "X-Key: deskgate-key-placeholder\r\n";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(bytes, Default::default()).read_to_end(&mut packed).unwrap();
    packed
}

#[test]
fn a_request_arrives_as_it_was_spelled_but_for_its_offers_to_upgrade() {
    let host = Host::saying(answer("200 OK", "", ""));
    let rig = Rig::http(host.port);
    let own = "X-ERP-ClientID: 100\r\nSM_USER: ann\r\nx-last: 1\r\n";
    for (line, offer) in [
        ("POST /app/list", ""),
        ("PUT /app/list;jsessionid=5F2A", "Upgrade: TLS/1.2\r\n"),
        ("GET /app/list", "Upgrade: h2c\r\nHTTP2-Settings: AAA\r\n"),
    ] {
        assert!(rig.send(line, &format!("{offer}{own}"), "").starts_with("HTTP/1.1 200"));
        let expected =
            format!("{line} HTTP/1.1\r\nHost: localhost\r\n{own}Content-Length: 0\r\nConnection: close");
        assert_eq!(host.received().pop().unwrap().lines.join("\r\n"), expected);
    }
    let (packed, json) = (gzip(b"{}"), "Content-Type: application/json\r\nContent-Encoding: gzip\r\n");
    rig.send("POST /app/list", json, &packed);
    assert_eq!(host.received().pop().unwrap().body, packed);
    rig.send("POST /app/list", json, [gzip(b"{"), gzip(b"}")].concat());
    let unpacked = host.received().pop().unwrap();
    assert_eq!((unpacked.header("content-encoding"), &unpacked.body[..]), (None, &b"{}"[..]));

    rig.connect(b"GET /app/list HTTP/1.0\r\nConnection: X-Key\r\nX-Key: 1\r\n\r\n")
        .read_to_end(&mut Vec::new())
        .unwrap();
    assert_eq!(
        host.received().pop().unwrap().lines,
        ["GET /app/list HTTP/1.0", "X-Key: 1", "Host: localhost"]
    );
    assert!(rig.seen().held.is_empty() && rig.has_no_denial());
    rig.send("GET /app/..;jsessionid=5F2A/admin", "", "");
    assert_eq!(rig.seen().held.len(), 1);
}

#[test]
fn old_but_legal_answers_are_passed_on() {
    for (said, expected) in [
        (
            "HTTP/1.1 200 Gut\r\nX-ERP-DocNo: 7\r\nContent-Length: 2\r\n\r\nok",
            "HTTP/1.1 200 Gut\r\nX-ERP-DocNo: 7\r\nContent-Length: 2\r\n",
        ),
        ("HTTP/1.1 200 OK\r\nX-Note: a\r\n\tb\r\nContent-Length: 2\r\n\r\nok", "X-Note: a b\r\n"),
        ("HTTP/1.1 200 OK\nX-Note : a\nno header\nContent-Length: 2\n\nok", "X-Note: a\r\n"),
        ("HTTP/1.0 200\r\n\r\nok", "HTTP/1.0 200"),
        (
            "HTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nok",
            "200 OK",
        ),
        (
            "HTTP/1.1 200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
            "chunked",
        ),
        ("ok", "HTTP/1.0 200"),
    ] {
        let rig = Rig::http(Host::saying(said).port);
        for line in ["GET /app/list", "POST /post"] {
            let got = rig.send(line, "", "");
            let body = Message::read(&mut got.as_bytes(), false).unwrap().body;
            assert!(
                got.contains(expected) && body == b"ok" && !got.contains("Date"),
                "{said:?} became {got:?}"
            );
        }
    }
}

#[test]
fn a_postings_answer_is_read_in_every_usual_encoding_and_passed_on_as_it_is() {
    let plain = br#"{"number":"GR-7"}"#;
    let (mut zlib, mut bare) = (Vec::new(), Vec::new());
    flate2::read::ZlibEncoder::new(&plain[..], Default::default()).read_to_end(&mut zlib).unwrap();
    flate2::read::DeflateEncoder::new(&plain[..], Default::default()).read_to_end(&mut bare).unwrap();
    // One uncompressed block of 17 bytes, and an empty last one.
    let brotli = [&[0x0b, 0x08, 0x80], &plain[..], &[0x03]].concat();
    let zstd = zstd::encode_all(&plain[..], 1).unwrap();
    for (encoding, packed) in [
        ("br, GZIP", gzip(&brotli)),
        ("x-gzip", gzip(plain)),
        ("deflate", zlib),
        ("deflate", bare),
        ("br", brotli),
        ("zstd", zstd),
    ] {
        let rig = Rig::http(
            Host::saying(answer("200 OK", &format!("Content-Encoding: {encoding}\r\n"), &packed)).port,
        );
        assert!(rig.send("POST /post", "", "").ends_with(&*String::from_utf8_lossy(&packed)));
        rig.until(|seen| !seen.answers.is_empty());
        assert_eq!(rig.seen().answers[0].1.as_bytes(), plain, "{encoding}");
    }
}

#[test]
fn a_stream_arrives_event_by_event_with_its_secrets_hidden() {
    let (say, pieces) = mpsc::channel::<&str>();
    let pieces = Mutex::new(pieces);
    let host = Host::start(move |_, stream| {
        stream
            .write_all(
                b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n",
            )
            .unwrap();
        pieces
            .lock()
            .unwrap()
            .iter()
            .for_each(|piece| write!(stream, "{:x}\r\n{piece}\r\n", piece.len()).unwrap());
    });
    let rig = Rig::start("http", host.port, &format!("{HOLDS_POST}{BROKER}"));
    let mut stream =
        rig.connect(format!("GET /app/news HTTP/1.1\r\nHost: localhost\r\n{WITH_KEY}\r\n").as_bytes());
    let mut all = Vec::new();
    for (piece, expected) in [
        ("data: one\n\n", "data: one\n\n"),
        ("data: hunter2-", "data: "),
        ("hunter2\n\n", "deskgate-key-placeholder\n\n"),
        ("hunt", ""),
        ("", "hunt\r\n0\r\n"),
    ] {
        say.send(piece).unwrap();
        let start = all.len();
        while !String::from_utf8_lossy(&all[start..]).contains(expected) {
            let mut byte = [0];
            stream.read_exact(&mut byte).unwrap();
            all.extend(byte);
        }
    }
    assert_eq!(host.received()[0].header("x-key"), Some(SECRET));
    assert!(!String::from_utf8_lossy(&all).contains("hunter2"));
}

#[test]
fn a_logout_says_its_length() {
    let host = Host::saying(answer("200 OK", "X-Session: 0123456789\r\n", ""));
    let credential = "\n[broker.credentials.session]\nrequest.path = '/app/in'\nat.header = 'X-Session'\nlogout.path = '/out'";
    let rig = Rig::start("http", host.port, &format!("{HOLDS_POST}{credential}"));
    assert!(rig.send("POST /app/in", "", "").contains("X-Session: deskgate-session-1-placeholder"));
    assert_eq!(rig.runtime.block_on(rig.route.log_out())[0].describe(), "Logged session out");
    assert_eq!(host.received()[1].header("content-length"), Some("0"));
}

#[test]
fn an_upload_passes_where_a_rule_allows_and_is_held_elsewhere_by_its_name_size_and_hash() {
    let (host, folder) = (Host::saying(answer("200 OK", "", "")), tempfile::tempdir().unwrap());
    let (rig, file, content) = (Rig::http(host.port), folder.path().join("scan.pdf"), vec![0xfe; 5 << 20]);
    std::fs::write(&file, &content).unwrap();
    for path in ["app/upload", "elsewhere"] {
        curl(
            &["-F", "amount=96", "-F", &format!("scan=@{}", file.display())],
            &format!("localhost:{}/{path}", rig.port),
        );
    }
    let file = serde_json::json!({"name": "scan.pdf", "bytes": 5 << 20, "blake3": blake3::hash(&content).to_string()});
    let shown: Vec<_> = rig
        .seen()
        .held
        .iter()
        .map(|held| held.body.as_ref().unwrap().parse::<serde_json::Value>().unwrap())
        .collect();
    assert_eq!(shown, [serde_json::json!({"amount": "96", "scan": file})]);
    assert!(host.received().iter().all(|request| request.body.len() > content.len()));
}

#[test]
fn a_websocket_passes_only_where_a_rule_says_so_and_its_messages_are_recorded() {
    let port = listen(|stream| {
        let Ok(mut socket) = tungstenite::accept(stream) else { return };
        while let Ok(tungstenite::Message::Text(text)) = socket.read() {
            socket.send(format!("{text}, {SECRET}").into()).unwrap();
        }
    });
    let rig = Rig::start("http", port, &format!("{HOLDS_POST}{BROKER}"));
    let open = |path: &str| {
        let mut request =
            tungstenite::client::IntoClientRequest::into_client_request(format!("ws://localhost{path}"))
                .unwrap();
        request.headers_mut().insert("x-key", "deskgate-key-placeholder".try_into().unwrap());
        tungstenite::client(request, rig.connect(b"")).map_err(|error| error.to_string())
    };
    let (mut socket, _) = open("/chat").unwrap();
    socket.send("hello".into()).unwrap();
    assert_eq!(socket.read().unwrap().to_string(), "hello, deskgate-key-placeholder");
    rig.has_event("WebSocket message to /chat: hello");
    rig.has_event("WebSocket message from /chat: hello, deskgate-key-placeholder");
    for path in ["/app/chat", "/post"] {
        assert!(open(path).unwrap_err().contains("403"));
    }
    assert!(rig.has_no_denial() && rig.seen().held.is_empty());
    rig.connect(b"POST /chat HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\n\r\n")
        .read_exact(&mut [0])
        .unwrap();
    assert_eq!(rig.seen().held.len(), 1);
}

#[test]
fn reading_the_record_back_tells_what_a_proxys_time_out_does_not() {
    let reads = Mutex::new(0);
    let host = Host::start(move |requests, stream| {
        let mut reads = reads.lock().unwrap();
        *reads +=
            requests.iter().last().map_or(0, |request| usize::from(request.lines[0].starts_with("GET")));
        let state = if *reads < 2 { "draft" } else { "posted" };
        let order = format!("<Order><No>PO/7</No><State>{state}</State></Order>");
        stream
            .write_all(&if *reads == 0 { answer("504 Timeout", "", "") } else { answer("200 OK", "", order) })
            .unwrap();
    });
    let wire = "[wire]\ndefault = 'deny'
        records.order = { read_by = 'Get', id = 'No', key = 'No', label = 'No', read_back = { http_method = 'GET', path = '/orders/${id}' } }
        [[wire.rules]]\nname = 'post'\nverdict = 'hold'\nelement = 'Post'\nrecord = 'order'
        outcome = { posted.at = '/Done', read_back = { at = '/Order/State', text = 'posted' } }";
    let (rig, body) = (Rig::start("http", host.port, wire), "<Post><No>PO/7</No></Post>");
    let request = format!(
        "POST / HTTP/1.1\r\nHost: localhost\r\nCookie: s=1\r\nContent-Type: text/xml\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    assert!(
        Message::read(&mut BufReader::new(rig.connect(request.as_bytes())), false).unwrap().lines[0]
            .contains("504")
    );
    rig.until(|seen| seen.answers == [(Some(504), String::new(), Some(true))]);
    assert_eq!(host.received()[2].lines, ["GET /orders/PO%2F7 HTTP/1.1", "Host: localhost", "Cookie: s=1"]);
}
