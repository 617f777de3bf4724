//! A changed row, and the rule that decides on it.

use std::sync::Arc;

use crate::profile::{Pattern, RowOperation, RowVerdict, SqlRule, SqlRules};

/// A value for each column, as text. `None` is NULL.
pub type Row = Vec<Option<String>>;

/// The difference between what is committed and what the waiting transaction sees.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowChange {
    /// With its schema and a dot before it, unless that is the database's default one.
    pub table: String,
    pub columns: Arc<[String]>,
    pub before: Option<Row>,
    pub after: Option<Row>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JudgedRow {
    pub change: RowChange,
    pub verdict: RowVerdict,
    /// The name of the rule, or `None` for the default.
    pub rule: Option<String>,
}

impl RowChange {
    pub fn operation(&self) -> RowOperation {
        match (&self.before, &self.after) {
            (None, _) => RowOperation::Insert,
            (_, None) => RowOperation::Delete,
            _ => RowOperation::Update,
        }
    }

    /// Of a row that is inserted or deleted, those are the columns that are not NULL.
    pub fn changed_columns(&self) -> impl Iterator<Item = &String> {
        fn value(row: &Option<Row>, index: usize) -> Option<&String> {
            row.as_ref()?[index].as_ref()
        }
        let is_changed = |(index, _): &(usize, _)| value(&self.before, *index) != value(&self.after, *index);
        self.columns.iter().enumerate().filter(is_changed).map(|(_, column)| column)
    }
}

impl JudgedRow {
    pub fn reason(&self) -> String {
        let by_default =
            || format!("no rule is for this {} in {}", self.change.operation(), self.change.table);
        self.rule.clone().unwrap_or_else(by_default)
    }
}

/// The first rule that matches decides.
pub fn judge(sql: &SqlRules, change: RowChange) -> JudgedRow {
    let rule = sql.rules.iter().map(toml::Spanned::get_ref).find(|rule| matches(sql, rule, &change));
    let verdict = rule.map_or(sql.default, |rule| rule.verdict);
    JudgedRow { change, verdict, rule: rule.map(|rule| rule.name.clone()) }
}

/// A rule that lets a row by must fit all of it exactly. One that holds or denies fits whatever it might mean.
fn matches(sql: &SqlRules, rule: &SqlRule, change: &RowChange) -> bool {
    if !rule.operation.admits(|operation| *operation == change.operation()) {
        return false;
    }
    let mut changed = change.changed_columns();
    if rule.verdict >= RowVerdict::Hold {
        let bare = change.table.split_once('.').map_or(change.table.as_str(), |(_, bare)| bare);
        let is_table = |pattern: &Pattern| pattern.matches(&change.table) || pattern.matches(bare);
        return rule.table.admits(is_table)
            && (!rule.column.is_given()
                || changed.any(|column| rule.column.admits(|named| named.matches(column))));
    }
    let labels = sql.labels_of(&change.table);
    let is_covered = |column: &String| {
        rule.column.admits(|named| named.matches_exactly(column))
            || labels.is_some_and(|(_, labels)| labels.is_volatile(column))
    };
    rule.table.admits(|pattern| pattern.matches_exactly(&change.table)) && changed.all(is_covered)
}
