//! Triggers that note each changed row, so that a large table need not be scanned.

use postgres_protocol::escape::{escape_identifier, escape_literal};

const SETUP: &str = include_str!("capture.sql");

/// SQL for the owner of the tables to run. Running it again, with these tables or others, does no harm.
pub fn triggers(role: &str, tables: &[String]) -> String {
    let (name, literal) = (escape_identifier(role), escape_literal(role));
    let mut sql = format!(
        "BEGIN;\n{SETUP}\nGRANT USAGE ON SCHEMA deskgate TO {name};\nGRANT EXECUTE ON FUNCTION deskgate.changes, deskgate.tidy TO {name};\n"
    );
    let trigger = escape_identifier(&format!("deskgate_{role:.50}"));
    for table in tables {
        let (schema, table) = table.split_once('.').unwrap_or(("public", table));
        let table = format!("{}.{}", escape_identifier(schema), escape_identifier(table));
        sql += &format!(
            "\nDROP TRIGGER IF EXISTS {trigger} ON {table};\n\
             CREATE TRIGGER {trigger} AFTER INSERT OR UPDATE OR DELETE ON {table} FOR EACH ROW\n    \
             WHEN (session_user = {literal}) EXECUTE FUNCTION deskgate.capture({literal});\n\
             ALTER TABLE {table} ENABLE ALWAYS TRIGGER {trigger};\n"
        );
    }
    sql + "COMMIT;\n"
}
