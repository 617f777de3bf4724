//! Others who work in the same database.

use deskgate_api::PostingState;
use deskgate_gate::sql::News;

use super::protocol::Raw;
use super::server::Server;
use crate::rig::eventually;

#[test]
fn a_colleague_who_waits_for_a_lock_gets_it_and_the_session_learns_why() {
    let server = Server::start();
    for last in ["SELECT 1", "SELECT pg_sleep(600)"] {
        let gate = server.gate("");
        let mut client = Raw::connect(gate.0.port);
        client.query("UPDATE ledger SET amount = 1");
        client.send(&format!("query {last}"));
        assert_eq!(server.query("UPDATE ledger SET note = 'mine' RETURNING amount"), "10.50");
        let lost = gate.take_news(|news| matches!(news, News::Lost(_)));
        assert!(format!("{lost:?}").contains("owner waited 3 s for its locks"), "{lost:?}");
    }
}

#[test]
fn two_sessions_queue_for_a_row() {
    let server = Server::start();
    let (first, second) = (server.gate(""), server.gate(""));
    first.psql("UPDATE ledger SET amount = amount + 1;");
    let mut client = Raw::connect(second.0.port);
    client.send("query UPDATE ledger SET amount = amount + 1");
    let has_waited = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query_start < now() - interval '6 s'";
    eventually(|| server.query(has_waited) == "1");
    assert_eq!(
        (first.seal().concat(), first.commit()),
        ("ledger.amount: 10.50 → 11.50".into(), PostingState::Posted)
    );
    assert_eq!(second.seal(), ["ledger.amount: 11.50 → 12.50"]);
}

#[test]
fn what_colleagues_write_meanwhile_is_not_in_the_evidence() {
    let server = Server::start();
    server.query("INSERT INTO drafts SELECT generate_series(1, 300)");
    let gate = server.gate("");
    let (mut client, mut unfinished) = (Raw::connect(gate.0.port), Raw::connect(server.port));
    unfinished.query("BEGIN; DELETE FROM drafts WHERE id = 2; INSERT INTO drafts VALUES (999)");
    let is_done = std::sync::atomic::AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut busy = Raw::connect(server.port);
            while !is_done.load(std::sync::atomic::Ordering::Relaxed) {
                busy.query("UPDATE drafts SET note = random() WHERE id > 2");
            }
        });
        let rounds = (0..3).map(|round| {
            client.query(&format!("UPDATE drafts SET note = {round} WHERE id = 1"));
            (gate.seal().len(), gate.commit())
        });
        let rounds: Vec<_> = rounds.collect();
        is_done.store(true, std::sync::atomic::Ordering::Relaxed);
        assert_eq!(rounds, [(1, PostingState::Posted); 3]);
    });
}

#[test]
fn a_discarded_row_does_not_block_the_sessions_other_connection_for_ever() {
    let server = Server::start();
    let gate = server.gate("default = 'discard'");
    let mut clients = [Raw::connect(gate.0.port), Raw::connect(gate.0.port)];
    for client in &mut clients {
        assert_eq!(client.query("UPDATE vendors SET seen = 1"), "C:UPDATE 2 Z:I");
    }
}
