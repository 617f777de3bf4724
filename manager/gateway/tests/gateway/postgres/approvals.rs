//! Rules, evidence and outcomes.

use deskgate_api::PostingState;
use deskgate_gate::profile::Profile;
use deskgate_gate::sql::{Backlog, News, Order, show};

use super::protocol::Raw;
use super::server::Server;
use crate::rig::eventually;

const RULES: &str = "rules = [
    { name = 'never delete', verdict = 'deny', table = 'ledger', operation = 'delete' },
    { name = 'the lock', verdict = 'discard', table = 'locks' },
    { name = 'last seen', verdict = 'discard', table = 'vendors', operation = 'update', column = 'seen' },
    { name = 'drafts', verdict = 'defer', table = 'drafts' },
    { name = 'notes', verdict = 'allow', table = ['log', 'ledger'], column = 'note' },
]";

#[test]
fn each_verdict_does_what_it_says() {
    let server = Server::start();
    let (gate, untouched) = (server.gate(RULES), server.dump());
    let mut client = Raw::connect(gate.0.port);
    const SEEN: &str =
        "SELECT (SELECT string_agg(concat(owner, tags), ' ') FROM locks), sum(seen) FROM vendors";
    client.query(
        "DELETE FROM locks; INSERT INTO locks VALUES ('me', now(), '{a,b}'); UPDATE vendors SET seen = 2",
    );
    assert!(client.query("DELETE FROM ledger").contains("E:C42501"));
    gate.0.has_event("deny (denied: never delete)");
    assert!(server.dump() == untouched && gate.backlog() == Backlog::Empty);

    client.query("UPDATE ledger SET note = 'seen'");
    assert_eq!(
        (server.query("SELECT note FROM ledger"), server.query(SEEN)),
        ("seen".into(), "stale|0".into())
    );
    gate.0.has_event("allow 1 changed values (notes)");
    assert!(client.query(SEEN).contains("me{a,b}4"), "the client goes on seeing what is discarded");

    client.query("INSERT INTO drafts VALUES (1, 'draft')");
    client.query("INSERT INTO log VALUES ('waits with the draft')");
    gate.until_backlog(Backlog::Deferred);
    client.query("UPDATE ledger SET note = 'paid', amount = 0.10");
    assert_eq!(server.query("SELECT count(*) FROM drafts, log"), "0");
    let shown = [
        "drafts.id: - → 1",
        "drafts.note: - → draft",
        "ledger.amount: 10.50 → 0.10",
        "ledger.note: seen → paid",
        "log.note: - → waits with the draft",
    ];
    assert_eq!(gate.seal(), shown);

    // No write gets in between the evidence and the commit.
    client.send("query UPDATE ledger SET amount = 999");
    assert_eq!(gate.commit(), PostingState::Posted);
    client.answer();
    assert_eq!(server.query(&format!("SELECT amount FROM ledger, drafts, log; {SEEN}")), "0.10\nstale|0");
    assert!(client.query(SEEN).contains("me{a,b}4"));
    assert_eq!(gate.seal(), ["ledger.amount: 0.10 → 999"]);
    gate.order(Order::RollBack);
    eventually(|| !server.has_open_transaction());
    assert!(client.answer().starts_with("E:") && server.query("SELECT amount FROM ledger") == "0.10");
    assert!(gate.psql("SELECT 1").contains("nothing was saved"));
}

#[test]
fn the_rows_are_labelled_and_nothing_that_the_client_sets_changes_them() {
    let server = Server::start();
    let tables = "[[sql.tables]]\nname = 'ledger'\nlabel = 'Bill'\nsummary = 'Bill ${note}, ${vendor}'\ndocument = 'note'
        columns = { note = 'Number', vendor = { label = 'Vendor', names = 'vendors.name' }, amount = { label = 'Price', divided_by = 'id' } }";
    let gate = server.gate(tables);
    let settings = "SET client_encoding = LATIN1; SET DateStyle = German; SET TimeZone = 'Asia/Tokyo'; SET statement_timeout = '9s';";
    let insert = b"INSERT INTO ledger VALUES (100, 2, 25, 'B-\xe477'); UPDATE locks SET owner = 'x'; SHOW client_encoding;";
    assert_eq!(gate.psql([settings.as_bytes(), insert].concat()), "LATIN1");

    let sealed = gate.try_to_seal().unwrap();
    let source = format!(
        "image = 'x'\negress = {{ host = 'h', ports = [{{ port = 1, protocol = 'postgres' }}] }}\n{tables}"
    );
    let shown = show(
        Profile::parse(source.as_bytes()).unwrap().sql().unwrap(),
        sealed.rows.iter().map(|row| &row.change),
        &sealed.names,
        &sealed.keys,
    );
    assert_eq!(
        (&*shown.summary, shown.document.as_deref()),
        ("Commit Bill B-ä77, Müller; 2 more rows in locks", Some("B-ä77"))
    );
    let values =
        shown.fields.iter().filter_map(|field| Some(format!("{}={}", field.label, field.after.as_ref()?)));
    let values = values.collect::<Vec<_>>().join(" ");
    assert!(
        values.starts_with("Vendor=Müller Price=0.25 Number=B-ä77 id=100 vendor=2 amount=25 owner=x since=2"),
        "{values}"
    );
    assert!(values.ends_with("+00"), "{values}");
}

#[test]
fn an_open_transaction_delays_the_evidence_only_if_it_has_written() {
    let server = Server::start();
    let gate = server.gate("");
    let mut client = Raw::connect(gate.0.port);
    client.query("BEGIN; SAVEPOINT a; SELECT post(); COMMIT; BEGIN; INSERT INTO drafts VALUES (1)");
    assert!(gate.try_to_seal().is_none());
    client.query("COMMIT; BEGIN; SET application_name = kept");
    assert_eq!(gate.seal(), ["drafts.id: - → 1", "ledger.id: - → 7"]);
    assert_eq!(gate.commit(), PostingState::Posted);
    assert!(client.query("SHOW application_name").contains("kept"));
    assert!(client.query("DELETE FROM drafts").ends_with("Z:T"));
    client.query("ROLLBACK");
    assert_eq!(server.query("SELECT count(*) FROM drafts"), "1");
}

#[test]
fn a_write_that_cannot_be_shown_is_denied_until_the_table_has_capture_triggers() {
    let server = Server::start();
    let secret_audit = "CREATE TABLE audit (id int); ALTER TABLE drafts ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON drafts USING (true);
        CREATE FUNCTION audit() RETURNS void SECURITY DEFINER LANGUAGE sql AS 'INSERT INTO audit VALUES (1)';";
    assert_eq!(server.query(secret_audit), "");
    let gate = server.gate("");
    assert!(gate.psql("SELECT audit();").contains("the changes to audit cannot be shown: permission denied"));
    assert!(gate.psql("INSERT INTO drafts VALUES (1);").contains("row-level security"));

    let triggers =
        deskgate_gateway::capture_triggers("clerk", &["audit", "drafts", "public.years"].map(String::from));
    assert_eq!(server.query(&format!("SET client_min_messages = error; {triggers}{triggers}")), "");
    for forbidden in ["DELETE FROM deskgate.captured;", "ALTER TABLE drafts DISABLE TRIGGER ALL;"] {
        assert!(gate.psql(forbidden).starts_with("ERROR"), "{forbidden}");
    }
    for note in ["one", "two"] {
        let script = format!(
            "DELETE FROM drafts; INSERT INTO drafts VALUES (1, 'x'), (2, 'x'); UPDATE drafts SET note = '{note}';
             DELETE FROM drafts WHERE id = 2; SELECT deskgate.tidy();"
        );
        let more = if note == "one" {
            "SELECT audit(); UPDATE years SET total = 2; INSERT INTO years VALUES (2026, 5);"
        } else {
            ""
        };
        assert_eq!(gate.psql(script + more), "");
        let first = [
            "audit.id: - → 1",
            "drafts.id: - → 1",
            "drafts.note: - → one",
            "years.total: 1 → 2",
            "years.year: - → 2026",
            "years.total: - → 5",
        ];
        assert_eq!(gate.seal(), if note == "one" { &first[..] } else { &["drafts.note: one → two"] });
        assert_eq!(gate.commit(), PostingState::Posted);
    }
    assert_eq!(
        server
            .query("INSERT INTO audit VALUES (2); SELECT count(DISTINCT transaction) FROM deskgate.captured"),
        "1"
    );
}

#[test]
fn the_database_says_what_became_of_a_commit_whose_answer_was_lost() {
    let server = Server::start();
    let end_all = "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE usename = 'clerk'";
    let gate = server.gate("");
    gate.psql("SELECT post();");
    let lost = gate.try_to_seal().unwrap();
    server.query(end_all);
    gate.take_news(|news| matches!(news, News::Lost(_)));

    // The commit is on disk, and waits for a standby that there is not.
    let gate = server.gate("");
    gate.psql("SELECT post();");
    let saved = gate.try_to_seal().unwrap();
    server.query("ALTER SYSTEM SET synchronous_standby_names = absent; ALTER SYSTEM SET synchronous_commit = on; SELECT pg_reload_conf();");
    eventually(|| server.query("SET statement_timeout = 0; SHOW synchronous_standby_names") == "absent");
    std::thread::scope(|scope| {
        let commit = scope.spawn(|| gate.commit());
        eventually(|| {
            commit.is_finished() || server.query(&format!("{end_all} AND wait_event = 'SyncRep'")) == "1"
        });
        assert_eq!(commit.join().unwrap(), PostingState::Posted);
    });
    assert_eq!(server.query("SELECT count(*) FROM ledger"), "2");
    let ask = |transaction| {
        gate.0.runtime.block_on(gate.0.route.was_committed(&saved.database, transaction)).unwrap()
    };
    assert!(ask(&saved.transaction) && !ask(&lost.transaction));
}

#[test]
fn a_row_that_cannot_be_taken_back_is_refused_before_anyone_approves() {
    let server = Server::start();
    server.query(
        "CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.name = NEW.name || 1; RETURN NEW; END';
         CREATE TRIGGER touch BEFORE UPDATE ON vendors FOR EACH ROW EXECUTE FUNCTION touch();",
    );
    let gate = server.gate("rules = [{ name = 'seen', verdict = 'discard', table = 'vendors' }]");
    assert!(gate.psql("UPDATE vendors SET seen = 1;").contains("cannot be taken back"));
}

#[test]
fn a_server_that_ends_idle_transactions_spares_the_one_that_waits() {
    let server = Server::start();
    server.query("ALTER USER clerk SET idle_in_transaction_session_timeout = '1h';");
    let printed =
        server.gate("").psql("DISCARD ALL; SELECT post(); SHOW idle_in_transaction_session_timeout;");
    assert_eq!(printed, "7\n0");
}
