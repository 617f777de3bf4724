//! Keeping statements to the tables and views that the profile lists.

use std::collections::HashSet;

use anyhow::{Result, anyhow};
use deskgate_gate::profile::SqlRules;
use serde_json::Value;

use super::backend::Backend;
use super::messages::denial;
use super::statements::Statement;

const MAX_STATEMENT_BYTES: usize = 64 << 10;
/// The parser recurses as deep as a statement nests. Only what it uses is ever in memory.
const PARSER_STACK_BYTES: usize = 256 << 20;
/// Parts of the catalogue that hold what tables hold, or what colleagues ask.
const REVEALING: [&str; 3] = ["pg_stat", "pg_largeobject", "pg_toast"];
const REVEALING_FUNCTIONS: [&str; 8] =
    ["table_to_", "schema_to_", "database_to_", "lo_", "loread", "pg_read_", "pg_ls_", "pg_stat_"];

pub const RELATIONS: &str = "SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND nspname !~ '^pg_' AND nspname <> 'information_schema'";
const OWN_FUNCTIONS: &str = "SELECT lower(proname) FROM pg_proc JOIN pg_language l ON l.oid = prolang
    WHERE lanname NOT IN ('c', 'internal')
    AND pronamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)";

#[derive(Default)]
pub struct Bounds {
    listed: HashSet<(String, String)>,
    /// Without their schema, since the client chooses the one that a bare name means.
    unlisted: HashSet<String>,
    functions: HashSet<String>,
}

pub fn table_name(schema: &str, table: &str) -> String {
    if schema == "public" { table.to_owned() } else { format!("{schema}.{table}") }
}

pub fn is_listed(rules: &SqlRules, schema: &str, table: &str) -> bool {
    let names = [table_name(schema, table), format!("{schema}.{table}")];
    // A bare pattern such as `open_*` is for the default schema alone.
    rules.reads.admits(|pattern| {
        let has_schema = pattern.as_str().contains('.');
        (has_schema || schema == "public") && pattern.matches_exactly(&names[usize::from(has_schema)])
    })
}

impl Bounds {
    pub async fn load(backend: &mut Backend, rules: &SqlRules) -> Result<Self> {
        let mut bounds = Self {
            functions: backend.column(OWN_FUNCTIONS, &[]).await?.into_iter().collect(),
            ..Self::default()
        };
        for [schema, table] in backend.rows(RELATIONS, &[]).await? {
            if is_listed(rules, &schema, &table) {
                bounds.listed.insert((schema, table));
            } else {
                bounds.unlisted.insert(table);
            }
        }
        Ok(bounds)
    }

    pub fn check(&self, statement: &Statement) -> Result<()> {
        let is_opaque = |name: &&str| {
            self.functions.contains(*name) || REVEALING_FUNCTIONS.iter().any(|start| name.starts_with(start))
        };
        let code = Some(statement.first_word()).filter(|word| ["do", "call"].contains(word));
        if let Some(name) = statement.calls().find(is_opaque).or(code) {
            return Err(denial(format_args!("{name:.64} may read tables that the profile does not list")));
        } else if statement.text.len() > MAX_STATEMENT_BYTES {
            return Err(denial("where `reads` is given, a statement is limited to 64 KiB"));
        }
        let (mut relations, mut queries) = (Vec::new(), HashSet::new());
        let tree = parse(&statement.text)?;
        collect(&tree, &mut relations, &mut queries);
        let is_allowed = |&(schema, table): &(&str, &str)| {
            let is_catalogue =
                table.starts_with("pg_") && !REVEALING.iter().any(|start| table.starts_with(start));
            match schema {
                "" if self.unlisted.contains(table) => false,
                "" if table.starts_with("pg_") => is_catalogue,
                "" => queries.contains(table) || self.listed.iter().any(|(_, listed)| listed == table),
                "pg_catalog" => is_catalogue,
                _ => schema == "information_schema" || self.listed.contains(&(schema.into(), table.into())),
            }
        };
        match relations.iter().find(|relation| !is_allowed(relation)) {
            Some((_, table)) => Err(denial(format_args!("the profile's `reads` does not list {table}"))),
            None => Ok(()),
        }
    }
}

fn parse(text: &str) -> Result<Value> {
    let parse = || match pg_query::parse(text, 0) {
        Ok(parsed) => Ok(serde_json::to_value(&parsed.protobuf)?),
        Err(pg_query::Error::Decode(_)) => {
            Err(denial("the statement nests too deeply for its tables to be checked"))
        }
        Err(error) => Err(denial(format_args!("{error:.300}"))),
    };
    std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, parse)?;
        parser.join().map_err(|_| anyhow!("the parser failed"))?
    })
}

/// Finds each relation that a statement names, and the names of its `WITH` queries.
fn collect<'a>(node: &'a Value, relations: &mut Vec<(&'a str, &'a str)>, queries: &mut HashSet<&'a str>) {
    relations.extend(node["schemaname"].as_str().zip(node["relname"].as_str()));
    queries.extend(node["ctename"].as_str());
    let children = node
        .as_array()
        .into_iter()
        .flatten()
        .chain(node.as_object().into_iter().flat_map(|fields| fields.values()));
    children.for_each(|child| collect(child, relations, queries));
}
