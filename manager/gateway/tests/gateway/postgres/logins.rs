//! Passwords, TLS, and how strong the role is.

use super::server::{LOGIN, Server, psql};
use crate::rig::{Rig, SECRET};

const WHO: &str = "SELECT session_user, ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

#[test]
fn the_gateway_logs_in_by_scram_and_md5_as_the_role_that_the_profile_fixes() {
    let server = Server::start();
    let gate = server.gate("");
    assert_eq!(psql(gate.0.port, "user=owner password=''", WHO), "clerk|f");
    assert!(psql(gate.0.port, "user=clerk dbname=seed", WHO).contains("only the database books"));
    server.query(&format!("SET password_encryption = md5; ALTER USER clerk PASSWORD '{SECRET}';"));
    assert_eq!(gate.psql(WHO), "clerk|f");
    server.query("ALTER USER clerk PASSWORD 'another';");
    let refused = gate.psql(WHO);
    assert!(refused.contains("password authentication failed") && !refused.contains(SECRET), "{refused}");
}

#[test]
fn a_profile_with_no_login_takes_the_guests() {
    let server = Server::start();
    let gate = server.gate_with("[sql]\ndefault = 'hold'");
    assert!(psql(gate.0.port, "user=clerk password=wrong", WHO).contains("password authentication failed"));
    assert_eq!(psql(gate.0.port, "user=clerk", "SELECT post()"), "7");
    assert!(psql(gate.0.port, "user=owner", "SELECT 1").contains("a second connection"));
    assert_eq!(gate.seal(), ["ledger.id: - → 7"]);
}

#[test]
fn either_side_may_have_tls() {
    let server = Server::start();
    let start = |trust: &str| {
        Rig::start_with("protocol = 'postgres', upstream_tls = true", server.port, &format!("{trust}{LOGIN}"))
    };
    let rig = start(&format!("ca_file = {:?}\n", server.folder.path().join("data/server.crt")));
    let authority = server.folder.path().join("authority.pem");
    std::fs::write(&authority, &rig.authority_pem).unwrap();
    let checked = format!(
        "user=x host=localhost hostaddr=127.0.0.1 sslmode=verify-full sslrootcert={}",
        authority.display()
    );
    assert_eq!([psql(rig.port, &checked, WHO), psql(rig.port, "user=x", WHO)], ["clerk|t"; 2]);
    assert!(psql(start("").port, "user=x", WHO).contains("certificate is not trusted"));
}

#[test]
fn a_role_that_can_do_what_no_rollback_undoes_is_named() {
    let server = Server::start();
    let warnings = |sql: &str| {
        let rig = server.gate_with(sql).0;
        rig.runtime
            .block_on(rig.route.database_warnings())
            .unwrap()
            .join("\n")
            .replace("the role clerk is too strong: it ", "")
    };
    assert_eq!(warnings(LOGIN), "may call dblink");
    server.query("SET client_min_messages = error; DROP EXTENSION dblink;");
    assert_eq!(warnings(LOGIN), "");
    let narrow =
        format!("{LOGIN}reads = 'drafts'\nrules = [{{ name = 'n', verdict = 'deny', table = 'legder' }}]");
    assert_eq!(
        warnings(&narrow),
        "may read early_years, which `reads` leaves out\nthe database has no table legder"
    );
    server.query("GRANT pg_execute_server_program TO clerk; GRANT UPDATE ON numbers TO clerk; ALTER TABLE log OWNER TO clerk;");
    assert_eq!(
        warnings(LOGIN),
        "is a member of pg_execute_server_program\nmay set the sequence numbers\nowns the table log"
    );
    server.query("ALTER USER clerk SUPERUSER;");
    assert_eq!(warnings(LOGIN), "is a superuser");
}
