//! The rules of the database gate, and how its rows are shown.

use std::collections::BTreeMap;

use deskgate_api::named_enum;
use serde::Deserialize;
use toml::Spanned;

use super::rule_parts::{Reviewers, rule_name};
use super::values::{AnyOf, Bounded, Parsed, Pattern, parsed};

named_enum! {
    /// What becomes of a changed row. Where they differ, the last in this list decides for all.
    #[derive(Default, PartialOrd, Ord)]
    RowVerdict {
        /// The application sees it, and it is never committed.
        Discard = "discard",
        Allow = "allow",
        /// It raises no approval, and joins the next one.
        Defer = "defer",
        #[default]
        Hold = "hold",
        Deny = "deny",
    }
}

named_enum! {
    RowOperation {
        Insert = "insert",
        Update = "update",
        Delete = "delete",
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SqlRules {
    #[serde(deserialize_with = "parsed")]
    pub default: RowVerdict,
    pub database: Option<Parsed<String>>,
    pub user: Option<Parsed<String>>,
    /// The name of a secret. Without it, the guest's own password is used.
    pub password: Option<Parsed<String>>,
    /// The only tables and views that statements may name.
    pub reads: AnyOf<Pattern>,
    pub max_rows: Option<Bounded<1, 1_000_000_000>>,
    pub rules: Vec<Spanned<SqlRule>>,
    pub tables: Vec<Spanned<TableLabels>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SqlRule {
    #[serde(deserialize_with = "rule_name")]
    pub name: String,
    #[serde(deserialize_with = "parsed")]
    pub verdict: RowVerdict,
    #[serde(default)]
    pub table: AnyOf<Pattern>,
    #[serde(default)]
    pub operation: AnyOf<RowOperation>,
    #[serde(default)]
    pub column: AnyOf<Pattern>,
    pub reviewers: Option<Reviewers>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableLabels {
    pub name: Parsed<String>,
    pub label: Option<Parsed<String>>,
    /// A row in words, with `${column}` for each value.
    pub summary: Option<String>,
    /// The column that has the document's number.
    pub document: Option<Parsed<String>>,
    /// Columns that change by themselves, such as the time of the last change.
    #[serde(default)]
    pub volatile: AnyOf<Pattern>,
    /// Columns with a number that is given at posting.
    #[serde(default)]
    pub provisional: AnyOf<Pattern>,
    /// Columns that other postings move, also where this one leaves them as they are.
    #[serde(default)]
    pub counters: AnyOf<Pattern>,
    #[serde(default)]
    pub columns: BTreeMap<String, ColumnLabel>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "give a label, or { label, names = \"table.column\" }, or { label, divided_by = \"column\" }"
)]
pub enum ColumnLabel {
    Plain(Parsed<String>),
    /// The column is a key of another table, and is shown as this column of that row.
    Key {
        label: Parsed<String>,
        names: Parsed<TableColumn>,
    },
    Fraction {
        label: Parsed<String>,
        divided_by: Parsed<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableColumn {
    pub table: String,
    pub column: String,
}

impl std::str::FromStr for TableColumn {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (table, column) = text.rsplit_once('.').ok_or("give it as table.column")?;
        Ok(Self { table: table.into(), column: column.into() })
    }
}

impl ColumnLabel {
    pub fn label(&self) -> &str {
        let (Self::Plain(label) | Self::Key { label, .. } | Self::Fraction { label, .. }) = self;
        &label.0
    }
}

impl SqlRules {
    /// With its place among the profile's tables.
    pub fn labels_of(&self, table: &str) -> Option<(usize, &TableLabels)> {
        self.tables.iter().map(Spanned::get_ref).enumerate().find(|(_, labels)| labels.name.0 == table)
    }
}

impl TableLabels {
    pub fn is_volatile(&self, column: &str) -> bool {
        self.volatile.0.iter().any(|pattern| pattern.matches_exactly(column))
    }
}
