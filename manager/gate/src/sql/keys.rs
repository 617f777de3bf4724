//! Which values of changed rows would differ if the same posting were made again.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use deskgate_api::Variance;

use super::rows::RowChange;
use crate::profile::{AnyOf, ColumnLabel, Pattern, SqlRules, TableColumn};

/// What the database says of the changed tables' keys.
#[derive(Debug, Default)]
pub struct Keys {
    /// Each table's primary key, where that is one column and no date.
    pub primary: BTreeMap<String, String>,
    /// The table that each column refers to.
    pub foreign: BTreeMap<TableColumn, String>,
    /// The columns that take their values from a sequence.
    pub numbered: BTreeSet<TableColumn>,
    /// Those of [`random_ids`] that are the key of no row.
    pub unused: BTreeSet<String>,
}

fn is_random_id(text: &str) -> bool {
    let lengths: Vec<_> = text.split('-').map(str::len).collect();
    matches!(lengths[..], [32] | [8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

/// A sum paid or a status can move by the same amount twice too, and that is no longer the same change.
fn is_named_like_a_counter(table: &str, column: &str) -> bool {
    const WORDS: [&str; 12] = [
        "bal",
        "cnt",
        "count",
        "counter",
        "inventory",
        "next",
        "refcount",
        "revision",
        "seq",
        "sequence",
        "stock",
        "version",
    ];
    const PARTS: [&str; 5] = ["balance", "bestand", "lastn", "onhand", "saldo"];
    [table.rsplit('.').next().unwrap_or(table), column].map(str::to_lowercase).iter().any(|name| {
        let words = Vec::from_iter(name.split(|c: char| !c.is_alphabetic()));
        words.iter().any(|word| WORDS.contains(&word.trim_end_matches('s')))
            || PARTS.iter().any(|part| words.concat().contains(part))
    })
}

/// The UUIDs that come only with these changes.
pub fn random_ids<'a>(changes: impl Iterator<Item = &'a RowChange> + Clone) -> BTreeSet<String> {
    let earlier: HashSet<_> = changes.clone().flat_map(|change| &change.before).flatten().flatten().collect();
    let later = changes.flat_map(|change| &change.after).flatten().flatten();
    later.filter(|value| is_random_id(value) && !earlier.contains(value)).cloned().collect()
}

pub(super) struct Variances<'a> {
    sql: &'a SqlRules,
    keys: &'a Keys,
    /// The tables that have a new row with each key.
    new_keys: BTreeMap<&'a str, BTreeSet<&'a str>>,
}

impl<'a> Variances<'a> {
    pub fn new(sql: &'a SqlRules, keys: &'a Keys, changes: impl Iterator<Item = &'a RowChange>) -> Self {
        let mut new_keys = BTreeMap::<_, BTreeSet<_>>::new();
        for RowChange { table, columns, after, .. } in changes.filter(|change| change.before.is_none()) {
            let index = columns.iter().position(|column| Some(column) == keys.primary.get(table));
            let Some((index, row)) = index.zip(after.as_ref()) else { continue };
            let key = TableColumn { table: table.clone(), column: columns[index].clone() };
            if let Some(value) = row[index].as_deref().filter(|_| !keys.foreign.contains_key(&key)) {
                new_keys.entry(value).or_default().insert(table.as_str());
            }
        }
        Self { sql, keys, new_keys }
    }

    /// Many old schemas declare no foreign keys, and name a link after its table or its key.
    fn is_named_after(&self, column: &str, table: &str) -> bool {
        let stem = table.rsplit('.').next().unwrap_or(table).trim_end_matches('s').to_lowercase();
        let name = column.to_lowercase();
        let rest = name.strip_prefix(&stem).map(|rest| rest.trim_start_matches(['s', '_']));
        rest.is_some_and(|rest| ["", "id", "key", "no", "nr", "number"].contains(&rest))
            || (name != "id" && self.keys.primary.get(table).is_some_and(|key| key == column))
    }

    pub fn of(&self, change: &RowChange, index: usize) -> Option<Variance> {
        let (column, after) = (&change.columns[index], change.after.as_ref()?[index].as_deref()?);
        let before = change.before.as_ref().and_then(|row| row[index].as_deref());
        let place = TableColumn { table: change.table.clone(), column: column.clone() };
        let labels = self.sql.labels_of(&change.table).map(|(_, labels)| labels);
        let label = labels.and_then(|labels| labels.columns.get(column));
        let lists = |list: &AnyOf<Pattern>| list.0.iter().any(|pattern| pattern.matches_exactly(column));
        let target = match label {
            Some(ColumnLabel::Key { names, .. }) => Some(&names.0.table),
            _ => self.keys.foreign.get(&place),
        };
        let is_key = self.keys.primary.get(&change.table) == Some(column);
        let mut owners = self.new_keys.get(after).into_iter().flatten().filter(|_| before != Some(after));
        let owner = owners.find(|table| match target {
            Some(target) => target == *table,
            None if is_key => **table == change.table,
            None => is_random_id(after) || self.is_named_after(column, table),
        });
        let is_number = |text: &str| text.parse::<f64>().is_ok();
        let is_moved = before.is_some_and(|before| before != after && is_number(before) && is_number(after));
        match owner {
            Some(table) => Some(Variance::NewKey((*table).to_owned())),
            None if target.is_some() => None,
            None if self.keys.unused.contains(after) => Some(Variance::NewKey(String::new())),
            None if labels.is_some_and(|labels| lists(&labels.counters)) => Some(Variance::Counter),
            None if before == Some(after) => labels
                .filter(|labels| label.is_none() && labels.is_volatile(column))
                .map(|_| Variance::Volatile),
            None if labels.is_some_and(|labels| lists(&labels.provisional))
                || (before.is_none() && self.keys.numbered.contains(&place)) =>
            {
                Some(Variance::Provisional)
            }
            None if is_moved
                && !is_key
                && !column.to_lowercase().ends_with("_id")
                && is_named_like_a_counter(&change.table, column) =>
            {
                Some(Variance::Counter)
            }
            None => labels
                .filter(|labels| label.is_none() && labels.is_volatile(column))
                .map(|_| Variance::Volatile),
        }
    }
}
