//! A table that the waiting transaction has written, and its rows as JSON objects.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use deskgate_gate::sql::{Row, RowChange};
use postgres_protocol::escape::escape_identifier;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::backend::Backend;
use super::reads::table_name;

/// Every write takes this lock and keeps it, whichever function, trigger or rule it comes from.
/// A partition counts as its table.
const WRITTEN: &str = "SELECT to_jsonb(found) FROM (SELECT c.oid::bigint, nspname AS schema, relname AS name, relkind AS kind,
    array(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum) AS columns,
    array(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> '') AS generated,
    array(SELECT attname FROM pg_attribute JOIN pg_index ON indrelid = attrelid AND indisprimary AND attnum = ANY (indkey)
        WHERE attrelid = c.oid) AS key,
    (SELECT sum(pg_relation_size(part)) FROM unnest(parts) part) AS bytes,
    NOT EXISTS (SELECT FROM pg_class part WHERE part.oid = ANY (parts) AND relkind <> 'p' AND NOT EXISTS (
        SELECT FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid = part.oid AND tgenabled = 'A' AND tgtype = 29
        AND p.pronamespace = to_regnamespace('deskgate') AND proname = 'capture' AND NOT pg_has_role(session_user, proowner, 'MEMBER')
        AND tgargs = convert_to(session_user, current_setting('server_encoding')) || decode('00', 'hex'))) AS is_captured
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
        LATERAL (SELECT array(SELECT c.oid UNION SELECT relid FROM pg_partition_tree(c.oid)) AS parts) tree
    WHERE c.oid IN (SELECT coalesce(pg_partition_root(relation), relation) FROM pg_locks
        WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'RowExclusiveLock')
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
    pub is_captured: bool,
}

/// A changed row, with the JSON from which it can be written again.
#[derive(Clone)]
pub struct Written {
    pub table: Arc<Table>,
    pub change: RowChange,
    pub before: Option<String>,
    pub after: Option<String>,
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

    /// A number keeps all of its digits.
    fn row(&self, json: &str) -> Result<Row> {
        let values: HashMap<String, &RawValue> = serde_json::from_str(json)?;
        let text = |column| match values.get(column).map_or("null", |value| value.get()) {
            "null" => Ok(None),
            quoted if quoted.starts_with('"') => Ok(serde_json::from_str(quoted)?),
            other => Ok(Some(other.to_owned())),
        };
        self.columns.iter().map(text).collect()
    }

    /// What is left once each version that both came and went is struck out. Those with one key are an update.
    pub fn changes(self: &Arc<Self>, removed: Vec<String>, added: Vec<String>) -> Result<Vec<Written>> {
        let mut balances = HashMap::<&String, i64>::new();
        removed.iter().for_each(|json| *balances.entry(json).or_default() -= 1);
        added.iter().for_each(|json| *balances.entry(json).or_default() += 1);
        let places: Vec<_> =
            (0..self.columns.len()).filter(|index| self.key.contains(&self.columns[*index])).collect();
        let (columns, mut changes, mut by_key) =
            (Arc::<[_]>::from(&self.columns[..]), Vec::<Written>::new(), BTreeMap::new());
        for (json, sign) in removed.iter().map(|json| (json, -1)).chain(added.iter().map(|json| (json, 1))) {
            let Some(balance) = balances.get_mut(json).filter(|balance| balance.signum() == sign) else {
                continue;
            };
            *balance -= sign;
            let row = self.row(json)?;
            let key: Row = places.iter().map(|place| row[*place].clone()).collect();
            let index =
                if key.is_empty() { changes.len() } else { *by_key.entry(key).or_insert(changes.len()) };
            if index == changes.len() {
                let change = RowChange {
                    table: self.shown_name(),
                    columns: columns.clone(),
                    before: None,
                    after: None,
                };
                changes.push(Written { table: self.clone(), change, before: None, after: None });
            }
            let Written { change, before, after, .. } = &mut changes[index];
            let (values, image) =
                if sign < 0 { (&mut change.before, before) } else { (&mut change.after, after) };
            anyhow::ensure!(values.replace(row).is_none(), "two rows of {} have one key", self.shown_name());
            *image = Some(json.clone());
        }
        Ok(changes)
    }
}

impl Written {
    pub fn reversed(&self) -> Self {
        let change = RowChange {
            before: self.change.after.clone(),
            after: self.change.before.clone(),
            ..self.change.clone()
        };
        Self { table: self.table.clone(), change, before: self.after.clone(), after: self.before.clone() }
    }

    /// Queues the statement that makes this change.
    pub fn queue(&self, backend: &mut Backend) -> Result<()> {
        let (table, rows) = (&self.table, self.table.own_rows());
        let image =
            |number: u8| format!("pg_catalog.jsonb_populate_record(NULL::{}, ${number})", table.sql_name());
        let is_stored = |column: &&String| !table.generated.contains(column);
        let is_it = match column_list(table.key.iter()).as_str() {
            "" => format!(
                "(tableoid, ctid) = (SELECT tableoid, ctid FROM {rows} t WHERE to_jsonb(t.*) = to_jsonb({}) LIMIT 1)",
                image(1)
            ),
            key => format!("({key}) = (SELECT {key} FROM {})", image(1)),
        };
        match (&self.before, &self.after) {
            (Some(before), Some(after)) => {
                let columns = column_list(self.change.changed_columns().filter(is_stored));
                let sql = format!(
                    "UPDATE {rows} SET ({columns}) = (SELECT {columns} FROM {}) WHERE {is_it}",
                    image(2)
                );
                backend.queue(&sql, &[before, after])
            }
            (Some(before), None) => backend.queue(&format!("DELETE FROM {rows} WHERE {is_it}"), &[before]),
            (None, after) => {
                let (name, columns) = (table.sql_name(), column_list(table.columns.iter().filter(is_stored)));
                let sql = format!(
                    "INSERT INTO {name} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM {}",
                    image(1)
                );
                backend.queue(&sql, &[after.as_deref().unwrap_or_default()])
            }
        }
    }
}
