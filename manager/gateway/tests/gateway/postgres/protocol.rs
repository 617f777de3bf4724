//! The gate answers each message as the server itself would. `Raw` is a client that sends exactly what it is told.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::BytesMut;
use deskgate_api::PostingState;
use deskgate_gate::sql::Backlog;
use postgres_protocol::message::frontend;

use super::server::{Server, psql};
use crate::rig::{PATIENCE, eventually};

pub struct Raw {
    stream: TcpStream,
    key: Vec<u8>,
}

impl Raw {
    pub fn connect(port: u16) -> Self {
        let (stream, mut out) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), BytesMut::new());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        frontend::startup_message([("user", "owner"), ("database", "books")], &mut out).unwrap();
        let mut raw = Self { stream, key: Vec::new() };
        raw.stream.write_all(&out).unwrap();
        assert!(raw.answer().ends_with("Z:I"));
        raw
    }

    /// Steps such as `parse NAME SQL`, `bind PORTAL NAME` or `sync`, with `|` between them. `-` is no name.
    pub fn send(&mut self, steps: &str) {
        let mut out = BytesMut::new();
        for step in steps.split('|').map(str::trim) {
            let (verb, rest) = step.split_once(' ').unwrap_or((step, ""));
            let (first, second) = rest.split_once(' ').unwrap_or((rest, ""));
            let (name, other) = (first.trim_matches('-'), second.trim_matches('-'));
            match verb {
                "query" => frontend::query(rest, &mut out).unwrap(),
                "parse" => frontend::parse(name, second, [], &mut out).unwrap(),
                "bind" => assert!(
                    frontend::bind(name, other, [], [(); 0], |_, _| unreachable!(), [], &mut out).is_ok()
                ),
                "describe" => frontend::describe(first.as_bytes()[0], other, &mut out).unwrap(),
                "close" => frontend::close(first.as_bytes()[0], other, &mut out).unwrap(),
                "execute" => frontend::execute(name, second.parse().unwrap_or(0), &mut out).unwrap(),
                "data" => frontend::CopyData::new(format!("{rest}\n").as_bytes()).unwrap().write(&mut out),
                "done" => frontend::copy_done(&mut out),
                "fail" => frontend::copy_fail(rest, &mut out).unwrap(),
                "flush" => frontend::flush(&mut out),
                "sync" => frontend::sync(&mut out),
                _ => panic!("{step}"),
            }
        }
        self.stream.write_all(&out).unwrap();
    }

    /// Each message up to the next `ReadyForQuery`: its type, and what matters of its content.
    pub fn answer(&mut self) -> String {
        let (mut header, mut messages) = ([0; 5], Vec::new());
        while header[0] != b'Z' && self.stream.read_exact(&mut header).is_ok() {
            let mut body = vec![0; u32::from_be_bytes(header[1..].try_into().unwrap()) as usize - 4];
            self.stream.read_exact(&mut body).unwrap();
            let text = String::from_utf8_lossy(&body).into_owned();
            let content = match header[0] {
                b'N' => continue,
                b'E' => text.split('\0').find(|field| field.starts_with('C')).unwrap().to_owned(),
                b'C' | b'D' | b'd' | b'Z' | b'S' => text.replace(char::is_control, ""),
                b'K' => String::from_utf8_lossy(&std::mem::replace(&mut self.key, body)).into(),
                _ => String::new(),
            };
            messages.push(format!("{}:{content}", header[0] as char));
        }
        // A parameter may be reported at any point, and servers differ.
        messages.sort_by_key(|message| !message.starts_with('S'));
        messages.join(" ")
    }

    pub fn query(&mut self, sql: &str) -> String {
        self.send(&format!("query {sql}"));
        self.answer()
    }
}

const EXCHANGES: &[&str] = &[
    "query ",
    "query ; -- nothing",
    "query SELECT 1; SELECT 2, 'a;b'",
    "query SELECT 1; SELECT 1 / 0; SELECT 3",
    "query SELECT 'open",
    "query BEGIN; SELECT 1 / 0",
    "query SELECT 1",
    "query COMMIT",
    "query BEGIN; SAVEPOINT a; SELECT nothing",
    "query ROLLBACK TO a; SELECT 1",
    "query COMMIT AND CHAIN",
    "query ROLLBACK",
    "query SET application_name = 'erp'; SHOW application_name",
    "query SET SESSION AUTHORIZATION DEFAULT",
    "query BEGIN; SAVEPOINT b; COMMIT; BEGIN; ROLLBACK TO b",
    "query ROLLBACK",
    "query BEGIN READ ONLY; INSERT INTO drafts VALUES (5)",
    "query ROLLBACK",
    "query INSERT INTO drafts VALUES (5); SELECT 1 / 0",
    "query SELECT count(*) FROM drafts WHERE id = 5",
    "query BEGIN; INSERT INTO ledger VALUES (5, 99)",
    "query COMMIT",
    "query BEGIN; INSERT INTO ledger VALUES (5, 99); INSERT INTO vendors VALUES (99); DELETE FROM ledger WHERE id = 5",
    "query ROLLBACK",
    "query BEGIN; DECLARE c CURSOR FOR SELECT 1; COMMIT; BEGIN; DECLARE c CURSOR FOR SELECT 2; FETCH c; COMMIT",
    "query DECLARE h CURSOR WITH HOLD FOR SELECT generate_series(1, 3)",
    "query FETCH 2 FROM h",
    "query FETCH 2 FROM h; CLOSE h",
    "query CREATE TEMP TABLE t (id serial PRIMARY KEY, note text DEFAULT 'x'); INSERT INTO t DEFAULT VALUES",
    "query SELECT * FROM t; DROP TABLE t",
    "query SELECT id FROM vendors WHERE id = 1 FOR UPDATE",
    "parse - SELECT 1 | describe S - | sync",
    "bind - - | describe P - | execute - | sync",
    "parse b BEGIN | parse c COMMIT | describe S b | bind - b | describe P - | execute - | sync",
    "parse s SELECT generate_series(1, 5) | bind p s | execute p 2 | sync",
    "execute p 2 | flush | execute p 2 | close P p | bind - c | execute - | close S b | sync",
    "parse - SELECT 1 / 0 | bind - - | execute - | bind - c | execute - | parse - SELECT 2 | sync",
    "parse - SELECT 1; COMMIT | sync",
    "parse -  | bind - - | describe P - | execute - | sync",
    "bind - missing | execute - | sync",
    "parse - INSERT INTO drafts VALUES (5) | bind - - | execute - | bind - - | execute - | sync",
    "parse - SELECT count(*) FROM drafts WHERE id = 5 | bind - - | execute - | sync",
    "query COPY drafts (id) FROM STDIN | data 5 | data x | data 6 | done",
    "query COPY drafts (id) FROM STDIN | data 5 | fail never mind",
    "query COPY nothing FROM STDIN",
    "query CREATE TEMP TABLE u (id int)",
    "parse - COPY u FROM STDIN | bind - - | execute - | sync | data 5 | done | sync",
    "query COPY u TO STDOUT; DROP TABLE u",
];

#[test]
fn each_exchange_is_answered_as_by_the_server_with_and_without_a_backlog() {
    let server = Server::start();
    let gate = server.gate_with("[sql]\ndefault = 'defer'");
    for has_backlog in [false, true] {
        let (mut direct, mut gated) = (Raw::connect(server.port), Raw::connect(gate.0.port));
        if has_backlog {
            gated.query("INSERT INTO drafts VALUES (1)");
            gate.until_backlog(Backlog::Deferred);
        }
        let [expected, got] = [&mut direct, &mut gated].map(|client| {
            let answer = |steps: &&str| {
                client.send(steps);
                client.answer()
            };
            EXCHANGES.iter().map(answer).collect::<Vec<_>>()
        });
        for ((steps, expected), got) in EXCHANGES.iter().zip(expected).zip(got) {
            assert_eq!(got, expected, "{steps}, with a backlog: {has_backlog}");
        }
    }
}

#[test]
fn a_commit_in_the_extended_protocol_reaches_no_server() {
    let server = Server::start();
    let (gate, untouched) = (server.gate_with("[sql]"), server.dump());
    let mut client = Raw::connect(gate.0.port);
    let long = "c".repeat(63);
    for steps in [
        "parse - SELECT post() | bind - - | execute - | parse c COMMIT | bind - c | execute - | sync",
        "query EXECUTE c",
        &format!("parse {long}1 COMMIT | bind - {long}2 | execute - | sync"),
        "bind - deskgate_own | execute - | sync",
        "query BEGIN; RELEASE deskgate_unit",
        "query ROLLBACK",
    ] {
        client.send(steps);
        assert!(client.answer().contains("Z:") && server.dump() == untouched, "{steps}");
    }
    assert_eq!(gate.seal(), ["ledger.id: - → 7"]);
}

#[test]
fn a_cancel_stops_the_statement_and_keeps_the_backlog() {
    let server = Server::start();
    let gate = server.gate_with("[sql]");
    let mut client = Raw::connect(gate.0.port);
    client.query("SELECT post()");
    client.send("query SELECT pg_sleep(600)");
    eventually(|| server.query("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1");
    let _cancel = gate.0.connect(&[&[0, 0, 0, 16, 4, 210, 22, 46], &client.key[..]].concat());
    assert_eq!(client.answer(), "T: E:C57014 Z:I");
    assert_eq!((gate.seal(), gate.commit()), (vec!["ledger.id: - → 7".to_owned()], PostingState::Posted));
}

#[test]
fn what_a_savepoint_cannot_imitate_is_refused_by_name() {
    let server = Server::start();
    let gate = server.gate("");
    assert_eq!(
        gate.psql("BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL work_mem = 99; SELECT 1; COMMIT;"),
        "1"
    );
    for (script, cause) in [
        ("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT post(); COMMIT;", "isolation level repeatable read"),
        ("BEGIN; SET LOCAL work_mem = 99; SELECT post(); COMMIT;", "SET LOCAL"),
        ("BEGIN; CREATE TEMP TABLE t () ON COMMIT DROP; SELECT post(); COMMIT;", "ON COMMIT"),
        ("CREATE TEMP TABLE t () ON COMMIT DELETE ROWS; SELECT post();", "ON COMMIT DELETE ROWS"),
        ("SELECT set_config('app.user', 'x', true), post();", "a local set_config"),
        ("BEGIN; LOCK TABLE ledger; SELECT post(); COMMIT;", "LOCK TABLE"),
        ("CALL post_and_commit();", "invalid transaction termination"),
        ("\\lo_import /etc/passwd", "fast-path"),
        ("SET ROLE owner;", "role cannot be changed"),
        ("INSERT INTO drafts SELECT generate_series(1, 5001);", "limited to 5000 rows"),
        (&format!("SELECT 1{};", ",1".repeat(200_000)), "limited to 250000 words"),
        (&format!("SELECT '{}';", "x".repeat(5 << 20)), "limited to 4 MiB"),
        (&format!("SELECT '{}';", "x".repeat(17 << 20)), "limited to 16 MiB"),
    ] {
        let printed = gate.psql(script);
        assert!(printed.contains(cause) && gate.backlog() == Backlog::Empty, "{script:.100}: {printed}");
    }
    let mut first = Raw::connect(gate.0.port);
    first.query("SELECT post()");
    assert!(psql(gate.0.port, "user=other", "SELECT 1").contains("a second connection"));
}
