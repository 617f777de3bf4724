//! Questions to the database from outside a session's transaction.

use std::time::Duration;

use anyhow::Result;
use deskgate_gate::profile::SqlRules;

use super::login::Observer;
use super::reads::{RELATIONS, is_listed, table_name};

const ASK_AGAIN: Duration = Duration::from_millis(500);

/// A standby that took over has the same identifier, and another timeline.
const SERVER: &str =
    "SELECT format('postgres %s/%s', system_identifier, left(pg_walfile_name(pg_current_wal_lsn()), 8))
    FROM pg_control_system()";
/// The role has the rights of every role that it may switch to.
const STRENGTHS: &str = "WITH mine AS (SELECT * FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER'))
    SELECT 1, 'is a superuser' FROM mine WHERE rolsuper
    UNION SELECT 2, 'may create roles, or replicate' FROM mine WHERE rolcreaterole OR rolreplication
    UNION SELECT 3, 'is a member of ' || rolname FROM mine WHERE rolname ~ '^pg_(.*server|signal)'
    UNION SELECT 4, 'may call ' || min(proname) FROM mine, pg_proc p
        WHERE proname ~ '^(dblink|lo_export|pg_file_)' AND has_function_privilege(mine.oid, p.oid, 'EXECUTE') HAVING count(*) > 0
    UNION SELECT 5, 'may set the sequence ' || min(relname) FROM mine, pg_class c
        WHERE CASE WHEN relkind = 'S' THEN has_sequence_privilege(mine.oid, c.oid, 'UPDATE') END HAVING count(*) > 0
    UNION SELECT 7, 'may write to the foreign table ' || min(relname) FROM mine, pg_class c
        WHERE relkind = 'f' AND has_table_privilege(mine.oid, c.oid, 'INSERT, UPDATE, DELETE') HAVING count(*) > 0
    UNION SELECT 6, 'owns the table ' || min(relname) FROM mine JOIN pg_class ON relowner = mine.oid
        WHERE relkind IN ('r', 'p') AND relpersistence <> 't' HAVING count(*) > 0
    ORDER BY 1";

/// Empty if the role may not ask.
pub async fn server_of(observer: &Observer) -> String {
    observer.rows::<1>(SERVER, &[]).await.unwrap_or_default().concat().concat()
}

/// Whether the transaction was committed. It waits for as long as that `server` cannot say, since
/// another would answer for a transaction of its own.
pub async fn outcome_of(observer: &Observer, server: &str, transaction: &str) -> bool {
    loop {
        let sql = format!("SELECT pg_xact_status($1::xid8) WHERE ({SERVER}) = $2");
        match observer.rows(&sql, &[transaction, server]).await.as_deref() {
            Ok([[status]]) if status == "committed" => return true,
            Ok([[status]]) if status == "aborted" => return false,
            _ => tokio::time::sleep(ASK_AGAIN).await,
        }
    }
}

/// What the role may do that the gate cannot undo or see, and what the profile names that is not there.
pub async fn warnings(observer: &Observer, rules: &SqlRules) -> Result<Vec<String>> {
    let mut strengths: Vec<_> =
        observer.rows(STRENGTHS, &[]).await?.into_iter().map(|[_, what]| what).collect();
    if strengths.first().is_some_and(|first| first.ends_with("superuser")) {
        strengths.truncate(1);
    }
    let readable = format!("{RELATIONS} AND has_table_privilege(pg_class.oid, 'SELECT') ORDER BY 1, 2");
    let unlisted = observer
        .rows(&readable, &[])
        .await?
        .into_iter()
        .find(|[schema, table]| !is_listed(rules, schema, table));
    strengths.extend(unlisted.map(|[schema, table]| {
        format!("may read {}, which `reads` leaves out", table_name(&schema, &table))
    }));
    let too_strong = |what| format!("the role {} is too strong: it {what}", observer.login.user);
    let mut warnings: Vec<_> = strengths.into_iter().map(too_strong).collect();

    let tables: Vec<_> = observer
        .rows(RELATIONS, &[])
        .await?
        .iter()
        .map(|[schema, table]| table_name(schema, table))
        .collect();
    let in_rules = rules.rules.iter().flat_map(|rule| &rule.get_ref().table.0);
    let missing = in_rules
        .filter(|pattern| !tables.iter().any(|table| pattern.matches(table)))
        .map(|pattern| pattern.as_str());
    let labelled = rules.tables.iter().map(|labels| labels.get_ref().name.0.as_str());
    let missing = missing.chain(labelled.filter(|name| !tables.iter().any(|table| table == name)));
    warnings.extend(missing.map(|name| format!("the database has no table {name}")));
    Ok(warnings)
}
