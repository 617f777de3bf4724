//! Reads that the profile bounds.

use super::server::Server;

#[test]
fn only_the_listed_tables_and_views_can_be_read_and_each_statement_is_recorded() {
    let server = Server::start();
    server.query("CREATE SCHEMA hr; CREATE TABLE hr.salaries AS SELECT 1 AS pay; GRANT USAGE ON SCHEMA hr TO clerk;
        GRANT SELECT ON hr.salaries TO clerk; CREATE FUNCTION peek(entries) RETURNS text LANGUAGE sql AS 'SELECT min(note) FROM ledger';");
    let gate = server.gate("default = 'deny'\nreads = ['entries', 'vend*', 'sal*']");
    let allowed = "WITH e AS (SELECT * FROM public.entries) SELECT amount AS ledger, upper(name) FROM e JOIN vendors USING (id);";
    assert_eq!(gate.psql(allowed), "10.50|BOLT WORKS");
    gate.0.has_event("SQL, 1 rows: WITH e AS");
    assert!(gate.psql("\\d entries").contains("amount|numeric"));
    for script in [
        "SELECT note FROM ledger;",
        "TABLE \"public\".\"ledger\";",
        "SELECT 1 FROM entries ORDER BY (SELECT note::int FROM ledger);",
        "SELECT * FROM (WITH ledger AS (SELECT 1) SELECT * FROM ledger) a, ledger;",
        "COPY ledger TO STDOUT;",
        "PREPARE p AS SELECT * FROM ledger;",
        "SET search_path = hr; SELECT * FROM salaries;",
        "SELECT e.peek FROM entries e;",
        "SELECT table_to_xml('ledger', true, true, '');",
        "SELECT most_common_vals FROM pg_stats;",
        "DO $$ BEGIN RAISE '%', (SELECT note FROM ledger); END $$;",
        "UPDATE vendors SET name = 'x';",
        &format!("SELECT {}1 FROM ledger;", "1+".repeat(30_000)),
    ] {
        let printed = gate.psql(script);
        assert!(
            printed.starts_with("ERROR:  deskgate:") && !printed.contains("first"),
            "{script:.100}: {printed}"
        );
    }
}

#[test]
fn a_query_with_too_many_rows_fails_and_is_never_cut_short() {
    let server = Server::start();
    let gate = server.gate("max_rows = 3");
    assert_eq!(
        gate.psql("SELECT generate_series(1, 3) \\; SELECT generate_series(4, 6);").lines().last(),
        Some("6")
    );
    for script in [
        "SELECT generate_series(1, 1000000000);",
        "COPY (SELECT generate_series(1, 4)) TO STDOUT;",
        "BEGIN; DECLARE c CURSOR FOR SELECT generate_series(1, 4); FETCH 2 c; FETCH 2 c;",
    ] {
        let printed = gate.psql(script);
        assert!(
            printed.contains("limits a query to 3 rows") && !printed.contains('4'),
            "{script}: {printed}"
        );
    }
}
