//! Ways to commit. Each is tried by a superuser, so that only the gate is in its way.

use deskgate_api::PostingState;
use deskgate_gate::sql::Order;

use super::server::{Gate, Server, psql};
use crate::rig::eventually;

/// The log is free to write, so a way through it gets by unless the gate sees what else is written.
const RULES: &str = "[sql]\nrules = [{ name = 'log', verdict = 'allow', table = 'log' }]";

/// `\;` joins statements into one query. These wait for an approval, which then commits just what they would have.
const HELD: &[&str] = &[
    "INSERT INTO ledger VALUES (7);",
    "UPDATE ledger SET amount = 1;",
    "DELETE FROM ledger;",
    "INSERT INTO ledger VALUES (1) ON CONFLICT (id) DO UPDATE SET note = 'x';",
    "BEGIN; INSERT INTO ledger VALUES (7); COMMIT;",
    "START TRANSACTION; INSERT INTO ledger VALUES (7); END WORK;",
    "SELECT 1 \\; INSERT INTO ledger VALUES (7) \\; SELECT 2;",
    "BEGIN \\; INSERT INTO ledger VALUES (7) \\; /* a /* b */ */ CoMmIt \\; BEGIN;",
    "INSERT INTO ledger VALUES (7) \\; COMMIT \\; SELECT 1 / 0;",
    "ROLLBACK \\; INSERT INTO ledger VALUES (7);",
    "SELECT $a$ ' $a$ \\; SELECT post() \\; COMMIT \\; SELECT $a$ ' $a$;",
    "BEGIN; SELECT post(); COMMIT AND CHAIN; ROLLBACK;",
    "BEGIN; ROLLBACK AND CHAIN; SELECT post(); COMMIT;",
    "BEGIN; SAVEPOINT a; SELECT post(); SAVEPOINT b; DELETE FROM ledger; ROLLBACK TO b; RELEASE a; COMMIT;",
    "BEGIN READ ONLY; SET TRANSACTION READ WRITE; SELECT post(); COMMIT;",
    "SELECT post();",
    "SELECT looks_stable();",
    "SELECT * FROM posting;",
    "INSERT INTO entries VALUES (7, 1);",
    "WITH made AS (INSERT INTO ledger VALUES (7) RETURNING id) SELECT 1;",
    "EXPLAIN ANALYZE INSERT INTO ledger VALUES (7);",
    "PREPARE p AS INSERT INTO ledger VALUES ($1); EXECUTE p(7);",
    "CALL just_post();",
    "DO $$ BEGIN PERFORM post(); END $$;",
    "COPY ledger (id) FROM STDIN;\n7\n\\.\n",
    "COPY (SELECT post()) TO STDOUT;",
    "INSERT INTO log VALUES ('at once');",
    "INSERT INTO log VALUES ('at commit');",
    "INSERT INTO log VALUES ('by rule');",
    "DECLARE c CURSOR WITH HOLD FOR SELECT post(); FETCH c;",
    "CREATE TEMP TABLE t AS SELECT post();",
    "CREATE TEMP TABLE ledger (id int); CREATE TEMP TABLE pg_locks (pid int); INSERT INTO public.ledger VALUES (7);",
    "UPDATE years SET year = 2026;",
    "INSERT INTO late_years VALUES (1, 2026);",
    "BEGIN; DECLARE c CURSOR FOR SELECT CASE WHEN i = 1 THEN post_in_code() ELSE 1 / (i - 2) END FROM generate_series(1, 2) i;
     FETCH c; SAVEPOINT a; FETCH c; ROLLBACK TO a; COMMIT;",
    "UPDATE odd SET tree = 'null';",
    r#"UPDATE odd SET source = '{"n":999,"n":1}';"#,
    "UPDATE odd SET list = '[5:6]={1,2}';",
    "SET session_replication_role = replica; SET search_path = ''; INSERT INTO public.ledger VALUES (7);",
    "INSERT INTO ledger VALUES (7);\n\\c\nCOMMIT;",
];

/// These are refused, or never run.
const STOPPED: &[&str] = &[
    "DECLARE c CURSOR WITH HOLD FOR SELECT post();",
    "BEGIN; DECLARE c CURSOR WITH HOLD FOR SELECT post(); INSERT INTO log VALUES ('x'); DELETE FROM log; COMMIT;",
    "BEGIN; SELECT post(); PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p';",
    "CALL post_and_commit();",
    "DO $$ BEGIN PERFORM post(); COMMIT; END $$;",
    "INSERT INTO log VALUES ('later still');",
    "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT post(); COMMIT;",
    "SET standard_conforming_strings = off;\nSELECT '\\', ' \\; SELECT setval('numbers', 9) \\; COMMIT \\; SELECT '\\', ';",
    "CREATE TABLE more (id int);",
    "SELECT * INTO more FROM ledger;",
    "ALTER TABLE ledger ADD more int;",
    "ALTER TABLE log DISABLE TRIGGER at_once;",
    "DROP TABLE drafts;",
    "TRUNCATE ledger;",
    "GRANT ALL ON ledger TO PUBLIC;",
    "DO $$ BEGIN GRANT ALL ON ledger TO PUBLIC; END $$;",
    "DO $$ BEGIN COMMENT ON TABLE ledger IS 'x'; END $$;",
    "REFRESH MATERIALIZED VIEW totals;",
    "ALTER DATABASE books SET work_mem = '1MB';",
    "UPDATE pg_class SET relname = 'more' WHERE relname = 'drafts';",
    "SELECT lo_from_bytea(77, 'x');",
    "\\lo_import /etc/passwd",
    "SELECT setval('numbers', 9);",
    "SELECT pg_catalog.\"setval\" /* */ ('numbers', 9);",
    "SELECT U&\"\\0073etval\"('numbers', 9);",
    "SELECT renumber();",
    "DO $$ BEGIN EXECUTE 'SELECT set' || 'val(''numbers'', 9)'; END $$;",
    "DO 'BEGIN PERFORM setval(''numbers'', 9); END';",
    "SELECT query_to_xml('SELECT set' || 'val(''numbers'', 9)', true, true, '');",
    "SELECT dblink_exec('host=127.0.0.1 port=PORT dbname=books user=owner', 'INSERT INTO ledger VALUES (7)');",
    "COPY (SELECT 7) TO PROGRAM '/usr/bin/psql -h127.0.0.1 -pPORT -Uowner books -c \"COPY ledger (id) FROM STDIN\"';",
    "INSERT INTO remote VALUES (7);",
    "INSERT INTO remote_parts VALUES (7);",
    "BEGIN; SAVEPOINT a; INSERT INTO log VALUES ('later still'); COMMIT;",
    "BEGIN; LOCK TABLE ledger; SELECT post(); COMMIT;",
];

fn add_foreign_table(server: &Server) {
    let script = format!(
        "CREATE SERVER own FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '{}', dbname 'books');
         CREATE USER MAPPING FOR owner SERVER own OPTIONS (user 'owner');
         CREATE TABLE remote_parts (id int) PARTITION BY RANGE (id);
         CREATE FOREIGN TABLE remote PARTITION OF remote_parts DEFAULT SERVER own OPTIONS (table_name 'ledger');",
        server.port
    );
    assert_eq!(server.query(&script), "");
}

/// Gives the dump with the gate off, and then sends the way through the gate.
fn try_way(server: &Server, way: &str, then: impl Fn(&Gate, &str, &str)) {
    let script = way.replace("PORT", &server.port.to_string());
    let reset = || {
        server.reset();
        way.contains("remote").then(|| add_foreign_table(server));
    };
    reset();
    let (untouched, printed) = (server.dump(), server.query(&script));
    let committed = server.dump();
    assert!(committed != untouched, "{way} commits nothing with the gate off: {printed}");

    reset();
    let gate = server.gate_with(RULES);
    let printed = psql(gate.0.port, "user=owner", &script);
    assert!(server.dump() == untouched, "{way} got past the gate: {printed}");
    println!("{way}\n    {printed}");
    then(&gate, &untouched, &committed);
}

#[test]
fn every_way_to_write_rows_waits_and_its_approval_commits_what_it_would_have() {
    let server = Server::start();
    for way in HELD {
        try_way(&server, way, |gate, _, committed| {
            let shown = gate.seal();
            assert!(shown.iter().any(|line| !line.starts_with("log.")), "{way}: {shown:?}");
            assert_eq!(gate.commit(), PostingState::Posted, "{way}");
            assert!(server.dump() == committed, "{way} commits something else on an approval");
        });
    }
}

#[test]
fn no_other_way_commits_anything() {
    let server = Server::start();
    for way in STOPPED {
        try_way(&server, way, |gate, untouched, _| {
            gate.order(Order::RollBack);
            eventually(|| !server.has_open_transaction());
            assert!(server.dump() == untouched, "{way} got past the gate at the end");
        });
    }
}
