//! Asking the database which columns of changed rows are keys, and which random ids are new.

use std::collections::BTreeMap;

use anyhow::Result;
use deskgate_gate::profile::TableColumn;
use deskgate_gate::sql::{Keys, random_ids};

use super::backend::Backend;
use super::changes::with_own_settings;
use super::messages::SqlError;
use super::reads::table_name;
use super::tables::Written;

const TABLES_AT_ONCE: usize = 200;

/// Of each column: whether it is a whole key and no date, whether a sequence fills it, and the table that it refers to.
const COLUMNS: &str = "SELECT attname, t.typcategory <> 'D' AND EXISTS (
        SELECT FROM pg_index WHERE indrelid = attrelid AND indisprimary AND indnkeyatts = 1 AND indkey[0] = attnum),
    attidentity <> '' OR EXISTS (SELECT FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum
        AND pg_get_expr(adbin, adrelid) LIKE '%nextval(%'),
    coalesce(target.nspname, ''), coalesce(target.relname, '')
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid LEFT JOIN LATERAL (
        SELECT nspname, relname FROM pg_constraint JOIN pg_class c ON c.oid = confrelid JOIN pg_namespace n ON n.oid = relnamespace
        WHERE conrelid = attrelid AND contype = 'f' AND conkey = ARRAY[attnum] AND NOT relispartition LIMIT 1) target ON true
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped";
/// For each table whose key could be a UUID, the query for those of `$1` that it has.
const LOOK_UPS: &str = "SELECT format('SELECT w.id FROM wanted w JOIN %I.%I t ON t.%I = w.id::%I', nspname, relname, attname, typname)
    FROM pg_index JOIN pg_class c ON c.oid = indrelid JOIN pg_namespace n ON n.oid = relnamespace
    JOIN pg_attribute ON attrelid = c.oid AND attnum = indkey[0] JOIN pg_type t ON t.oid = atttypid
    WHERE indisprimary AND typname IN ('uuid', 'text', 'varchar', 'bpchar') AND NOT relispartition AND relpersistence <> 't'
    AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')";

async fn read(backend: &mut Backend, rows: &[&Written]) -> Result<Keys> {
    let mut keys = Keys { unused: random_ids(rows.iter().map(|row| &row.change)), ..Keys::default() };
    for (oid, table) in BTreeMap::from_iter(rows.iter().map(|row| (row.table.oid, &row.change.table))) {
        for [column, is_key, is_numbered, schema, target] in
            backend.rows(COLUMNS, &[&oid.to_string()]).await?
        {
            let place = TableColumn { table: table.clone(), column: column.clone() };
            keys.primary.extend((is_key == "t").then(|| (table.clone(), column)));
            keys.numbered.extend((is_numbered == "t").then(|| place.clone()));
            keys.foreign.extend((!target.is_empty()).then(|| (place, table_name(&schema, &target))));
        }
    }
    if keys.unused.is_empty() {
        return Ok(keys);
    }
    let wanted = serde_json::to_string(&keys.unused)?;
    for look_ups in backend.column(LOOK_UPS, &[]).await?.chunks(TABLES_AT_ONCE) {
        let all = look_ups.join(" UNION ALL ");
        let sql = format!("WITH wanted (id) AS (SELECT jsonb_array_elements_text($1)) {all}");
        backend.column(&sql, &[&wanted]).await?.iter().for_each(|id| _ = keys.unused.remove(id));
    }
    Ok(keys)
}

/// If the database will not say, no value counts as new.
pub async fn of(backend: &mut Backend, rows: &[&Written]) -> Result<Keys> {
    let keys = with_own_settings(backend, async |backend| read(backend, rows).await).await;
    keys.or_else(|error| if error.is::<SqlError>() { Ok(Keys::default()) } else { Err(error) })
}
