//! Real drivers. Each program adds rows in its driver's usual ways, and prints what it reads back.

use std::path::Path;
use std::process::Command;

use deskgate_api::PostingState;

use super::server::{Server, program};
use crate::rig::{SECRET, run};

/// The client prints the same, and the database ends the same, as with no gate.
fn compare(client: impl Fn(u16) -> Command) {
    let server = Server::start();
    let (untouched, direct) = (server.dump(), run(&mut client(server.port)));
    let committed = server.dump();
    server.reset();
    let gate = server.gate("");
    assert_eq!(run(&mut client(gate.0.port)), direct);
    assert!(server.dump() == untouched && committed != untouched);
    assert!(gate.seal().contains(&"ledger.note: - → Müller's".to_owned()));
    assert_eq!(gate.commit(), PostingState::Posted);
    assert!(server.dump() == committed);
}

fn script(runner: &[&str], name: &str, port: u16) -> Command {
    let mut command = Command::new(runner[0]);
    command
        .args(&runner[1..])
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/gateway/clients").join(name));
    command.args([&port.to_string(), SECRET]).env("LC_ALL", "C.UTF-8");
    command
}

#[test]
#[ignore = "run by make test-full"]
fn psycopg_works_as_without_the_gate() {
    compare(|port| script(&["/usr/bin/python3"], "with_psycopg.py", port));
}

#[test]
#[ignore = "run by make test-full"]
fn jdbc_works_as_without_the_gate() {
    compare(|port| script(&["java", "-cp", "/usr/share/java/postgresql.jar"], "Jdbc.java", port));
}

#[test]
#[ignore = "run by make test-full"]
fn odbc_works_as_without_the_gate() {
    compare(|port| script(&["/usr/bin/python3"], "with_odbc.py", port));
}

#[test]
fn pgbench_runs_in_each_protocol_and_its_writes_wait() {
    let server = Server::start();
    let pgbench = |port: u16, options: &str| {
        run(program("pgbench")
            .args(["-Uowner", "-h127.0.0.1", &format!("-p{port}")])
            .args(options.split(' '))
            .arg("books"))
    };
    pgbench(server.port, "-iq");
    let gate = server.gate_with("[sql]");
    for mode in ["simple", "extended", "prepared"] {
        assert!(pgbench(gate.0.port, &format!("-nS -c2 -t50 -M{mode}")).contains("processed: 100/100"));
    }
    assert!(pgbench(gate.0.port, "-n -t3 -Mprepared").contains("processed: 3/3"));
    let history = || server.query("SELECT count(*) FROM pgbench_history");
    assert_eq!((history(), gate.seal().is_empty()), ("0".into(), false));
    assert_eq!((gate.commit(), history()), (PostingState::Posted, "3".into()));
}
