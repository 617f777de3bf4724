//! Asking the database what the waiting transaction has written.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use deskgate_gate::profile::TableColumn;
use deskgate_gate::sql::{Names, Row};
use postgres_protocol::escape::escape_identifier;

use super::backend::Backend;
use super::login::{Observer, READING_SETTINGS};
use super::messages::{SqlError, denial};
use super::tables::{self, Table, Written, parse_record};

const MAX_ROWS: usize = 5000;
const MAX_VALUES: usize = 100_000;
const MAX_SCANNED_MIB: u64 = 128;
/// A row that is changed again and again is captured each time.
const MAX_CAPTURED: usize = 20 * MAX_ROWS;

const TOUCHED_CATALOGUES: &str = "SELECT relname, has_table_privilege(oid, 'SELECT') FROM pg_class
    WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r' AND oid < 16384
    AND relname NOT IN ('pg_depend', 'pg_shdepend', 'pg_statistic', 'pg_statistic_ext_data')
    AND pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid) > 0";
const STATE: &str = "SELECT pg_current_xact_id_if_assigned(), current_setting('transaction_isolation'), current_setting('track_counts'),
    coalesce((SELECT has_table_privilege(oid, 'INSERT, UPDATE, DELETE, TRUNCATE') FROM pg_class
        WHERE relname = 'captured' AND relnamespace = to_regnamespace('deskgate')), true)";

/// The rows of a catalogue that describe a temporary table, index or view.
fn temporary_rows(catalogue: &str) -> String {
    let of_relation = |column| format!("{column} IN (SELECT oid FROM pg_class WHERE relpersistence = 't')");
    let in_schema =
        |column| format!("{column} IN (SELECT oid FROM pg_namespace WHERE nspname ~ '^pg_(toast_)?temp_')");
    match catalogue {
        "pg_class" => "relpersistence = 't'".into(),
        "pg_namespace" => in_schema("oid"),
        "pg_type" => in_schema("typnamespace"),
        "pg_constraint" => in_schema("connamespace"),
        "pg_attribute" => of_relation("attrelid"),
        "pg_attrdef" => of_relation("adrelid"),
        "pg_index" => of_relation("indrelid"),
        "pg_sequence" => of_relation("seqrelid"),
        "pg_rewrite" => of_relation("rulename = '_RETURN' AND ev_class"),
        "pg_trigger" => of_relation("tgisinternal AND tgrelid"),
        _ => "false".into(),
    }
}

/// Runs `read` under the gateway's own settings, and leaves the client's as they were.
pub async fn with_own_settings<T>(
    backend: &mut Backend,
    read: impl AsyncFnOnce(&mut Backend) -> Result<T>,
) -> Result<T> {
    backend.run("SAVEPOINT deskgate_reading", &[]).await?;
    backend.queue(READING_SETTINGS, &["true"])?;
    let found = match backend.exchange(None).await {
        Ok(_) => read(backend).await,
        Err(error) => Err(error),
    };
    if found.as_ref().is_err_and(|error| !error.is::<SqlError>()) {
        return found;
    }
    backend.queue("ROLLBACK TO deskgate_reading", &[])?;
    backend.run("RELEASE deskgate_reading", &[]).await?;
    found
}

struct Reader<'a> {
    backend: &'a mut Backend,
    observer: &'a Observer,
    /// The ids of the transaction and of its savepoints lie between these.
    first_id: u64,
    last_id: Option<u64>,
}

/// Every row that differs from what is committed. A write that cannot be shown as rows is a denial.
pub async fn read(backend: &mut Backend, observer: &Observer) -> Result<Vec<Written>> {
    let [id, isolation, counts_writes, may_alter_captures] =
        backend.rows(STATE, &[]).await?.pop().context("the database gave no row")?;
    let mut reader = Reader { backend, observer, first_id: id.parse().unwrap_or_default(), last_id: None };
    ensure!(
        counts_writes == "on",
        denial("the server has `track_counts` off, so a change of schema would go unseen")
    );
    if reader.first_id > 0 {
        reader.check_catalogues().await?;
    }
    let mut changes = Vec::new();
    for table in tables::written(reader.backend).await? {
        let name = table.shown_name();
        ensure!(
            table.kind != 'f',
            denial(format_args!("{name} is a foreign table, whose writes cannot be held"))
        );
        if reader.first_id == 0 {
            continue;
        }
        ensure!(
            isolation.ends_with("committed"),
            denial(format_args!(
                "a write at the isolation level {isolation} cannot be held; use read committed"
            ))
        );
        let versions = match table.is_captured && may_alter_captures == "f" {
            true => reader.captured(&table).await,
            false => reader.scan(&table).await,
        };
        let (removed, added) = versions.map_err(|error| match error.downcast_ref::<SqlError>() {
            Some(error) => denial(format_args!("the changes to {name} cannot be shown: {error}")),
            None => error,
        })?;
        changes.extend(table.changes(removed, added)?);
        let values: usize = changes.iter().map(|written| written.change.columns.len()).sum();
        ensure!(changes.len() <= MAX_ROWS && values <= MAX_VALUES, too_many());
    }
    Ok(changes)
}

fn too_many() -> anyhow::Error {
    denial(format_args!("a posting is limited to {MAX_ROWS} rows with {MAX_VALUES} values"))
}

fn array(items: impl Iterator<Item = impl AsRef<str>>) -> String {
    format!("{{{}}}", items.map(|item| format!("\"{}\"", item.as_ref())).collect::<Vec<_>>().join(","))
}

impl Reader<'_> {
    /// The server's counters also count earlier transactions, so they only say where to look.
    async fn check_catalogues(&mut self) -> Result<()> {
        for [catalogue, is_readable] in self.backend.rows(TOUCHED_CATALOGUES, &[]).await? {
            let (rows, lasting) =
                (escape_identifier(&catalogue), format!("NOT ({})", temporary_rows(&catalogue)));
            let is_unchanged = is_readable == "t"
                && self.added(&rows, &lasting, "''").await?.is_empty()
                && self.removed(&rows, &lasting, "''").await?.is_empty();
            let what = if catalogue.starts_with("pg_largeobject") { "a large object" } else { "the schema" };
            ensure!(
                is_unchanged,
                denial(format_args!("a change to {what} ({catalogue}) cannot be shown as rows"))
            );
        }
        Ok(())
    }

    async fn captured(&mut self, table: &Table) -> Result<(Vec<Row>, Vec<Row>)> {
        const COLUMNS: &str = "SELECT attname FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
        let sql = format!("SELECT * FROM deskgate.changes($1) LIMIT {}", MAX_CAPTURED + 1);
        let captured = self.backend.rows(&sql, &[&table.oid.to_string()]).await?;
        ensure!(captured.len() <= MAX_CAPTURED, too_many());
        // A partition can have its columns in another order.
        let mut orders = HashMap::from([(table.oid.to_string(), Vec::from_iter(0..table.columns.len()))]);
        let (mut removed, mut added) = (Vec::new(), Vec::new());
        for [part, before, after] in captured {
            if !orders.contains_key(&part) {
                let own = self.backend.column(COLUMNS, &[&part]).await?;
                let order =
                    table.columns.iter().filter_map(|column| own.iter().position(|name| name == column));
                orders.insert(part.clone(), order.collect());
            }
            for (rows, record) in [(&mut removed, before), (&mut added, after)] {
                let values = parse_record(&record);
                let ordered = orders[&part].iter().filter_map(|place| values.get(*place).cloned());
                rows.extend((!record.is_empty()).then(|| ordered.collect()));
            }
        }
        Ok((removed, added))
    }

    async fn scan(&mut self, table: &Arc<Table>) -> Result<(Vec<Row>, Vec<Row>)> {
        ensure!(
            table.bytes <= MAX_SCANNED_MIB << 20,
            denial(format_args!(
                "a table above {MAX_SCANNED_MIB} MiB needs the capture triggers of `deskgate profile triggers`"
            ))
        );
        ensure!(
            !table.is_closed_to_others,
            denial("after LOCK TABLE in its strongest mode, it needs capture triggers")
        );
        let (rows, record) = (table.own_rows(), "ROW(t.*)::text");
        let versions = [self.removed(&rows, "true", record).await?, self.added(&rows, "true", record).await?];
        Ok(versions.map(|records| records.iter().map(|record| parse_record(record)).collect()).into())
    }

    /// A row that this transaction sees, though the one that wrote it has not ended, is its own.
    async fn added(&mut self, rows: &str, condition: &str, image: &str) -> Result<Vec<String>> {
        let last = match self.last_id {
            Some(last) => last,
            None => {
                let [id] =
                    self.observer.rows("SELECT pg_current_xact_id()", &[]).await?.pop().context("no row")?;
                *self.last_id.insert(id.parse()?)
            }
        };
        // A row has only the lower half of its transaction's id.
        let (first, limit) = (self.first_id, MAX_ROWS + 1);
        let id = format!("({first} + ((t.xmin::text::bigint - {first}) & 4294967295))");
        let sql = format!(
            "SELECT {image} FROM {rows} t WHERE CASE WHEN age(t.xmin) <= 0 AND {id} < {last}
             THEN pg_xact_status({id}::text::xid8) = 'in progress' END AND {condition} LIMIT {limit}"
        );
        let added = self.backend.column(&sql, &[]).await?;
        ensure!(added.len() <= MAX_ROWS, too_many());
        Ok(added)
    }

    /// A row that others see and this transaction does not. They are asked again afterwards, since a
    /// colleague may have deleted it in between.
    async fn removed(&mut self, rows: &str, condition: &str, image: &str) -> Result<Vec<String>> {
        const VERSION: &str = "concat_ws(' ', t.tableoid, t.xmin, t.ctid)";
        let places = |versions: &HashSet<String>| {
            array(versions.iter().filter_map(|version| version.rsplit(' ').next()))
        };
        let marked = format!("SELECT {VERSION} FROM {rows} t WHERE NOT t.xmax = '0' AND {condition}");
        let mut unseen: HashSet<_> =
            self.observer.rows::<1>(&marked, &[]).await?.into_iter().flatten().collect();
        let at_places = format!("FROM {rows} t WHERE t.ctid = ANY ($1::tid[])");
        if !unseen.is_empty() {
            for seen in
                self.backend.column(&format!("SELECT {VERSION} {at_places}"), &[&places(&unseen)]).await?
            {
                unseen.remove(&seen);
            }
        }
        ensure!(unseen.len() <= MAX_ROWS, too_many());
        if unseen.is_empty() {
            return Ok(Vec::new());
        }
        let sql = format!("SELECT {VERSION}, {image} {at_places} ORDER BY t.tableoid, t.ctid");
        let found = self.observer.rows(&sql, &[&places(&unseen)]).await?;
        Ok(found
            .into_iter()
            .filter(|[version, _]| unseen.contains(version))
            .map(|[_, record]| record)
            .collect())
    }
}

/// A key that names no row, or a table that cannot be read, leaves the key as it is.
pub async fn names(backend: &mut Backend, wanted: BTreeSet<(TableColumn, String)>) -> Result<Names> {
    const KEY: &str =
        "SELECT attname, format_type(atttypid, NULL) FROM pg_attribute JOIN pg_index ON indrelid = attrelid
        AND indisprimary AND indnkeyatts = 1 AND attnum = indkey[0] WHERE attrelid = to_regclass($1)";
    let (wanted, mut names) = (Vec::from_iter(wanted), Names::new());
    for of_column in wanted.chunk_by(|(one, _), (other, _)| one == other) {
        let source = &of_column[0].0;
        let (schema, table) = source.table.split_once('.').unwrap_or(("public", &source.table));
        let [schema, table, column] = [schema, table, &source.column].map(escape_identifier);
        let keys = serde_json::to_string(&Vec::from_iter(of_column.iter().map(|(_, key)| key)))?;
        let found = with_own_settings(backend, async |backend| {
            let Some([key, kind]) = backend.rows(KEY, &[&format!("{schema}.{table}")]).await?.pop() else {
                return Ok(Vec::new());
            };
            let sql = format!(
                "SELECT wanted.key, t.{column} FROM jsonb_array_elements_text($1) wanted (key)
                 JOIN {schema}.{table} t ON t.{} = wanted.key::{kind}",
                escape_identifier(&key)
            );
            backend.rows(&sql, &[&keys]).await
        });
        let found =
            found.await.or_else(|error| if error.is::<SqlError>() { Ok(Vec::new()) } else { Err(error) })?;
        names.extend(
            found
                .into_iter()
                .filter(|[_, name]| !name.is_empty())
                .map(|[key, name]| ((source.clone(), key), name)),
        );
    }
    Ok(names)
}
