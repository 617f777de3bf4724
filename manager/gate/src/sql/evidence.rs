//! Changed rows as a reviewer reads them.

use std::collections::{BTreeMap, BTreeSet};

use deskgate_api::{FieldChange, Source};
use deskgate_helper_protocol::MASK;

use super::keys::{Keys, Variances};
use super::rows::{Row, RowChange};
use crate::profile::{ColumnLabel, RowOperation, SqlRules, TableColumn, TableLabels};

const MAX_SUMMARIES: usize = 6;
const MAX_DECIMALS: usize = 12;

/// What each key stands for in each column that the profile takes names from.
pub type Names = BTreeMap<(TableColumn, String), String>;

pub struct Shown {
    pub summary: String,
    /// Those that the profile labels come first.
    pub fields: Vec<FieldChange>,
    pub document: Option<String>,
}

pub fn wanted_names<'a>(
    sql: &SqlRules,
    changes: impl Iterator<Item = &'a RowChange>,
) -> BTreeSet<(TableColumn, String)> {
    let mut wanted = BTreeSet::new();
    for change in changes {
        let Some((_, labels)) = sql.labels_of(&change.table) else { continue };
        for (column, value) in
            change.before.iter().chain(&change.after).flat_map(|row| change.columns.iter().zip(row))
        {
            if let (Some(ColumnLabel::Key { names, .. }), Some(key)) = (labels.columns.get(column), value) {
                wanted.insert((names.0.clone(), key.clone()));
            }
        }
    }
    wanted
}

/// Exact, or else left as a fraction.
fn quotient(numerator: &str, denominator: &str) -> String {
    let exact = || {
        let (top, bottom) =
            (numerator.parse::<i64>().ok()?, denominator.parse::<u64>().ok().filter(|n| *n > 0)?);
        // Hundredths stay two decimals.
        let least = if denominator.trim_end_matches('0') == "1" { denominator.len() - 1 } else { 0 };
        let scaled = |decimals: usize| u128::from(top.unsigned_abs()) * 10_u128.pow(decimals as u32);
        let decimals =
            (least.min(2)..=MAX_DECIMALS).find(|decimals| scaled(*decimals) % u128::from(bottom) == 0)?;
        let digits = format!("{:01$}", scaled(decimals) / u128::from(bottom), decimals + 1);
        let (whole, fraction) = digits.split_at(digits.len() - decimals);
        Some(format!("{}{whole}.{fraction}", if top < 0 { "-" } else { "" }).trim_end_matches('.').to_owned())
    };
    exact().unwrap_or_else(|| format!("{numerator}/{denominator}"))
}

struct Labelled<'a> {
    change: &'a RowChange,
    labels: Option<&'a TableLabels>,
    names: &'a Names,
}

impl Labelled<'_> {
    fn raw(&self, row: &Row, column: &str) -> Option<String> {
        self.at(row, self.change.columns.iter().position(|name| name == column)?)
    }

    /// A row's other columns are shown with the changed ones, so a password would be too.
    fn at(&self, row: &Row, index: usize) -> Option<String> {
        let value = row[index].as_ref()?;
        let is_new = self.change.before.as_ref().is_some_and(|before| before[index] != row[index]);
        Some(match self.change.columns[index].to_lowercase().contains("password") {
            true if is_new => format!("{MASK} (new)"),
            true => MASK.to_owned(),
            false => value.clone(),
        })
    }

    fn value(&self, row: &Row, column: &str) -> Option<String> {
        let raw = self.raw(row, column)?;
        Some(match self.labels.and_then(|labels| labels.columns.get(column)) {
            Some(ColumnLabel::Key { names, .. }) => {
                self.names.get(&(names.0.clone(), raw.clone())).cloned().unwrap_or(raw)
            }
            Some(ColumnLabel::Fraction { divided_by, .. }) => {
                quotient(&raw, &self.raw(row, &divided_by.0).unwrap_or_else(|| "NULL".into()))
            }
            _ => raw,
        })
    }

    fn latest(&self, column: &str) -> Option<String> {
        self.value(self.change.after.as_ref().or(self.change.before.as_ref())?, column)
    }

    fn summary(&self) -> Option<String> {
        let mut parts = self.labels?.summary.as_ref()?.split("${");
        let mut text = parts.next()?.to_owned();
        for part in parts {
            let (column, rest) = part.split_once('}').unwrap_or((part, ""));
            text += &format!("{:.60}{rest}", self.latest(column).unwrap_or_default());
        }
        Some(match self.change.operation() {
            RowOperation::Insert => text,
            RowOperation::Update => format!("changed {text}"),
            RowOperation::Delete => format!("deleted {text}"),
        })
    }

    /// Each with its rank: labelled, plain, or volatile.
    fn fields(&self, number: usize, variances: &Variances) -> Vec<(u8, FieldChange)> {
        let (change, mut fields) = (self.change, Vec::new());
        let section =
            self.labels.and_then(|labels| labels.label.as_ref()).map_or(&change.table, |label| &label.0);
        let title = self.summary().unwrap_or_else(|| {
            let first = change.columns.first().and_then(|column| self.latest(column));
            format!("{} {:.60}", change.operation(), first.unwrap_or_default())
        });
        let mut add = |rank, label: &str, varies, value: &dyn Fn(&Row) -> Option<String>| {
            let [before, after] = [&change.before, &change.after].map(|row| row.as_ref().and_then(value));
            if before.is_some() || after.is_some() {
                let (section, row) = (section.clone(), Some(format!("{number} · {title}")));
                fields.push((
                    rank,
                    FieldChange {
                        section,
                        row,
                        varies,
                        ..FieldChange::new(label, before, after, Source::Database)
                    },
                ));
            }
        };
        for (index, column) in change.columns.iter().enumerate() {
            let label = self.labels.and_then(|labels| labels.columns.get(column));
            let varies = variances.of(change, index);
            if let Some(label) = label {
                let is_name = matches!(label, ColumnLabel::Key { .. })
                    && change.after.iter().any(|row| self.value(row, column) != self.at(row, index));
                add(0, label.label(), varies.clone().filter(|_| !is_name), &|row| self.value(row, column));
            }
            // Two rows can have one name, so the key stays in the evidence too.
            if !matches!(label, Some(ColumnLabel::Plain(_))) {
                let is_volatile = self.labels.is_some_and(|labels| labels.is_volatile(column));
                add(1 + u8::from(is_volatile), column, varies, &|row| self.at(row, index));
            }
        }
        fields
    }
}

pub fn show<'a>(
    sql: &SqlRules,
    changes: impl Iterator<Item = &'a RowChange>,
    names: &Names,
    keys: &Keys,
) -> Shown {
    let mut changes: Vec<_> = changes.map(|change| (sql.labels_of(&change.table), change)).collect();
    changes.sort_by_key(|(labels, change)| (labels.map_or(usize::MAX, |(place, _)| place), &change.table));
    let (mut fields, mut summaries, mut document) = (Vec::new(), Vec::new(), None);
    let variances = Variances::new(sql, keys, changes.iter().map(|(_, change)| *change));
    let mut others = BTreeMap::<_, usize>::new();
    for of_table in changes.chunk_by(|(_, one), (_, other)| one.table == other.table) {
        for (number, (labels, change)) in (1..).zip(of_table) {
            let row = Labelled { change, labels: labels.map(|(_, labels)| labels), names };
            fields.extend(row.fields(number, &variances));
            document = document.or_else(|| row.latest(&row.labels?.document.as_ref()?.0));
            match row.summary().filter(|_| summaries.len() < MAX_SUMMARIES) {
                Some(summary) => summaries.push(summary),
                None => *others.entry(change.table.as_str()).or_default() += 1,
            }
        }
    }
    if !others.is_empty() {
        let count: usize = others.values().sum();
        let (more, rows) =
            (if summaries.is_empty() { "" } else { " more" }, if count == 1 { "row" } else { "rows" });
        summaries
            .push(format!("{count}{more} {rows} in {:.200}", Vec::from_iter(others.into_keys()).join(", ")));
    }
    fields.sort_by_key(|(rank, _)| *rank);
    let has_labels = fields.first().is_some_and(|(rank, _)| *rank == 0);
    fields.iter_mut().for_each(|(rank, field)| field.unlabelled = has_labels && *rank > 0);
    Shown {
        summary: format!("Commit {}", summaries.join("; ")),
        fields: fields.into_iter().map(|(_, field)| field).collect(),
        document: document.filter(|number| !number.is_empty()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_masked_and_a_change_to_it_still_shows() {
        let row = |new: &str| Some(vec![Some("same-secret".to_owned()), Some(new.to_owned())]);
        let columns = ["old_password".to_owned(), "PasswordHash".to_owned()].into();
        let change =
            RowChange { table: "users".into(), columns, before: row("one-secret"), after: row("two-secret") };
        let fields =
            show(&SqlRules::default(), [&change].into_iter(), &Names::new(), &Keys::default()).fields;
        assert_eq!(Vec::from_iter(fields.iter().map(FieldChange::is_changed)), [false, true]);
        assert!(!format!("{fields:?}").contains("secret"));
    }

    #[test]
    fn a_fraction_is_never_rounded() {
        let cases = "4500/100=45.00 -25/100=-0.25 4500000/1000000=4.50 96/1=96 10/1=10 1/8=0.125 1/3=1/3 5/0=5/0 5/-1=5/-1";
        for (fraction, shown) in cases.split(' ').filter_map(|case| case.split_once('=')) {
            let (top, bottom) = fraction.split_once('/').unwrap();
            assert_eq!(quotient(top, bottom), shown);
        }
    }
}
