//! A table that the waiting transaction has written, and its rows in PostgreSQL's own spelling.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Result, ensure};
use deskgate_gate::sql::{Row, RowChange};
use postgres_protocol::escape::escape_identifier;
use serde::Deserialize;

use super::backend::Backend;
use super::reads::table_name;

/// Every write takes this lock, whichever function, trigger or rule it comes from. A cursor that fails
/// loses its locks, so the server's counters are asked too. A partition counts as its table.
const WRITTEN: &str = "WITH own_locks AS (SELECT relation, mode FROM pg_locks WHERE pid = pg_backend_pid())
    SELECT to_jsonb(found) FROM (SELECT c.oid::bigint, nspname AS schema, relname AS name, relkind AS kind,
    array(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum) AS columns,
    array(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> '') AS generated,
    array(SELECT attname FROM pg_attribute JOIN pg_index ON indrelid = attrelid AND indisprimary AND attnum = ANY (indkey)
        WHERE attrelid = c.oid) AS key,
    (SELECT sum(pg_relation_size(part)) FROM unnest(parts) part) AS bytes,
    EXISTS (SELECT FROM own_locks WHERE relation = ANY (parts) AND mode = 'AccessExclusiveLock') AS is_closed_to_others,
    NOT EXISTS (SELECT FROM pg_class part WHERE part.oid = ANY (parts) AND relkind <> 'p' AND NOT EXISTS (
        SELECT FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid = part.oid AND tgenabled = 'A' AND tgtype = 29
        AND p.pronamespace = to_regnamespace('deskgate') AND proname = 'capture' AND NOT pg_has_role(session_user, proowner, 'MEMBER')
        AND tgargs = convert_to(session_user, current_setting('server_encoding')) || decode('00', 'hex'))) AS is_captured
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
        LATERAL (SELECT array(SELECT c.oid UNION SELECT relid FROM pg_partition_tree(c.oid)) AS parts) tree
    WHERE c.oid IN (SELECT coalesce(CASE WHEN relkind <> 'f' THEN pg_partition_root(oid) END, oid) FROM pg_class
        WHERE oid IN (SELECT relation FROM own_locks WHERE mode = 'RowExclusiveLock')
        OR pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid) > 0)
    AND relkind IN ('r', 'p', 'm', 'f') AND relpersistence <> 't' AND nspname <> 'pg_catalog'
    AND (nspname, relname) <> ('deskgate', 'captured') ORDER BY 2, 3) found";

#[derive(Debug, Deserialize)]
pub struct Table {
    pub oid: u32,
    pub schema: String,
    pub name: String,
    pub kind: char,
    pub columns: Vec<String>,
    pub generated: Vec<String>,
    /// The columns of its primary key.
    pub key: Vec<String>,
    pub bytes: u64,
    pub is_closed_to_others: bool,
    pub is_captured: bool,
}

#[derive(Clone)]
pub struct Written {
    pub table: Arc<Table>,
    pub change: RowChange,
}

/// Reads a record such as `(1,,"a ""b""")`. Unlike JSON, that spelling tells any two values apart.
pub fn parse_record(text: &str) -> Row {
    let (mut row, mut is_quoted): (Row, _) = (vec![None], false);
    let mut characters = text.get(1..text.len().saturating_sub(1)).unwrap_or_default().chars().peekable();
    while let Some(character) = characters.next() {
        if character == ',' && !is_quoted {
            row.push(None);
            continue;
        }
        let value = row.last_mut().expect("it starts with one").get_or_insert_default();
        match character {
            '\\' => value.extend(characters.next()),
            '"' if is_quoted && characters.next_if_eq(&'"').is_some() => value.push('"'),
            '"' => is_quoted = !is_quoted,
            other => value.push(other),
        }
    }
    row
}

fn record(row: &Row) -> String {
    let quoted = |text: &String| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\"\""));
    format!(
        "({})",
        Vec::from_iter(row.iter().map(|value| value.as_ref().map(quoted).unwrap_or_default())).join(",")
    )
}

pub async fn written(backend: &mut Backend) -> Result<Vec<Arc<Table>>> {
    backend.column(WRITTEN, &[]).await?.iter().map(|json| Ok(Arc::new(serde_json::from_str(json)?))).collect()
}

pub fn column_list<'a>(columns: impl Iterator<Item = &'a String>) -> String {
    columns.map(|column| escape_identifier(column)).collect::<Vec<_>>().join(", ")
}

impl Table {
    pub fn shown_name(&self) -> String {
        table_name(&self.schema, &self.name)
    }

    pub fn sql_name(&self) -> String {
        format!("{}.{}", escape_identifier(&self.schema), escape_identifier(&self.name))
    }

    /// With its partitions, but without the tables that inherit from it.
    pub fn own_rows(&self) -> String {
        format!("{} {}", if self.kind == 'p' { "" } else { "ONLY" }, self.sql_name())
    }

    /// What is left once each version that both came and went is struck out. Those with one key are an update.
    pub fn changes(self: &Arc<Self>, removed: Vec<Row>, added: Vec<Row>) -> Result<Vec<Written>> {
        let versions = || removed.iter().map(|row| (row, -1)).chain(added.iter().map(|row| (row, 1)));
        let mut balances = HashMap::<&Row, i64>::new();
        versions().for_each(|(row, sign)| *balances.entry(row).or_default() += sign);
        let places: Vec<_> =
            (0..self.columns.len()).filter(|index| self.key.contains(&self.columns[*index])).collect();
        let (columns, mut changes, mut by_key) =
            (Arc::<[_]>::from(&self.columns[..]), Vec::new(), BTreeMap::new());
        for (row, sign) in versions() {
            let Some(balance) = balances.get_mut(row).filter(|balance| balance.signum() == sign) else {
                continue;
            };
            *balance -= sign;
            ensure!(row.len() == columns.len().max(1), "a row of {} has other columns", self.shown_name());
            let key: Row = places.iter().map(|place| row[*place].clone()).collect();
            let index =
                if key.is_empty() { changes.len() } else { *by_key.entry(key).or_insert(changes.len()) };
            if index == changes.len() {
                changes.push(RowChange {
                    table: self.shown_name(),
                    columns: columns.clone(),
                    before: None,
                    after: None,
                });
            }
            let values = if sign < 0 { &mut changes[index].before } else { &mut changes[index].after };
            ensure!(values.replace(row.clone()).is_none(), "two rows of {} have one key", self.shown_name());
        }
        Ok(changes.into_iter().map(|change| Written { table: self.clone(), change }).collect())
    }
}

impl Written {
    pub fn reversed(&self) -> Self {
        let mut reversed = self.clone();
        std::mem::swap(&mut reversed.change.before, &mut reversed.change.after);
        reversed
    }

    /// Queues the statement that makes this change.
    pub fn queue(&self, backend: &mut Backend) -> Result<()> {
        let (table, rows, name) = (&self.table, self.table.own_rows(), self.table.sql_name());
        let given = |number: u8| format!("(SELECT (${number}::{name}).*) given");
        let is_stored = |column: &&String| !table.generated.contains(column);
        let is_it = match column_list(table.key.iter()).as_str() {
            "" => format!(
                "(tableoid, ctid) = (SELECT tableoid, ctid FROM {rows} t WHERE ROW(t.*)::text = $1::{name}::text LIMIT 1)"
            ),
            key => format!("({key}) = (SELECT {key} FROM {})", given(1)),
        };
        match [&self.change.before, &self.change.after].map(|row| row.as_ref().map(record)) {
            [Some(before), Some(after)] => {
                let columns = column_list(self.change.changed_columns().filter(is_stored));
                let sql = format!(
                    "UPDATE {rows} SET ({columns}) = (SELECT {columns} FROM {}) WHERE {is_it}",
                    given(2)
                );
                backend.queue(&sql, &[&before, &after])
            }
            [Some(before), None] => backend.queue(&format!("DELETE FROM {rows} WHERE {is_it}"), &[&before]),
            [None, after] => {
                let columns = column_list(table.columns.iter().filter(is_stored));
                let sql = format!(
                    "INSERT INTO {name} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM {}",
                    given(1)
                );
                backend.queue(&sql, &[&after.unwrap_or_default()])
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn a_record_is_read_as_it_was_written(row in prop::collection::vec(prop::option::of(r#"[a,"\\() é]{0,5}"#), 1..5)) {
            prop_assert_eq!(super::parse_record(&super::record(&row)), row);
        }
    }
}
