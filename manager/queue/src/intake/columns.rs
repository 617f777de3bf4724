//! Which column gives each of a job's values.

use std::collections::BTreeMap;

use deskgate_api::{Expected, ProcedureInfo};
use deskgate_reports::table::TableRow;

use super::sheet::folded;

pub const DOCUMENT: &str = "document";
pub const TASK: &str = "task";
pub const PRIORITY: &str = "priority";
pub const DUE: &str = "due";
const DOCUMENT_TITLES: [&str; 5] = [DOCUMENT, "file", "source", "sourcefile", "sourcedocument"];

/// An expected value, with the columns that give its row and its value.
pub struct ExpectedColumn {
    pub label: String,
    pub row: Option<usize>,
    pub value: usize,
}

#[derive(Default)]
pub struct Columns {
    pub key: usize,
    pub values: BTreeMap<String, usize>,
    pub line_values: BTreeMap<String, usize>,
    /// What concerns the job itself, by the names above.
    pub settings: BTreeMap<&'static str, usize>,
    pub expected: Vec<ExpectedColumn>,
}

fn find(titles: &TableRow, title: &str) -> Result<Option<usize>, String> {
    let mut found =
        titles.cells().enumerate().filter(|(_, cell)| folded(cell) == folded(title) && !cell.is_empty());
    match (found.next(), found.next()) {
        (_, Some(_)) => Err(format!("two columns have the title {title:?}")),
        (first, None) => Ok(first.map(|(index, _)| index)),
    }
}

pub fn needed(titles: &TableRow, title: &str) -> Result<usize, String> {
    find(titles, title)?.ok_or_else(|| format!("it has no column {title:?}, only {}", titles.text()))
}

impl Columns {
    /// `named` gives a title for a value or a setting. With no procedure, each column is a value of a line.
    pub fn find(
        titles: &TableRow,
        key: &str,
        procedure: Option<&ProcedureInfo>,
        named: &BTreeMap<String, String>,
        expected: &[Expected],
    ) -> Result<Self, String> {
        let needed = |title: &str| needed(titles, title);
        let mut columns = Self { key: needed(key)?, ..Self::default() };
        let of_value = |name: &String| {
            let found = needed(named.get(name).unwrap_or(name));
            found
                .map(|index| (name.clone(), index))
                .map_err(|why| format!("{why}; give its title with --column {name}=TITLE"))
        };
        if let Some(ProcedureInfo { values, line_values, .. }) = procedure {
            columns.values = values.keys().map(of_value).collect::<Result<_, _>>()?;
            columns.line_values = line_values.keys().map(of_value).collect::<Result<_, _>>()?;
        }
        let is_value =
            |name: &str| columns.values.contains_key(name) || columns.line_values.contains_key(name);
        let is_taken = |index: &usize| {
            *index == columns.key
                || columns.values.values().chain(columns.line_values.values()).any(|own| own == index)
        };
        let mut settings = BTreeMap::new();
        for (setting, usual) in
            [(DOCUMENT, &DOCUMENT_TITLES[..]), (TASK, &[TASK]), (PRIORITY, &[PRIORITY]), (DUE, &[DUE])]
        {
            let by_title =
                usual.iter().filter_map(|title| find(titles, title).ok()?).find(|index| !is_taken(index));
            let given =
                named.get(setting).filter(|_| !is_value(setting)).map(|title| needed(title)).transpose()?;
            settings.extend(given.or(by_title).map(|index| (setting, index)));
        }
        if let Some(name) = named.keys().find(|name| !is_value(name) && !settings.contains_key(name.as_str()))
        {
            return Err(format!(
                "--column names `{name}`, which is no value of the procedure, nor {DOCUMENT}, {TASK}, {PRIORITY} or {DUE}"
            ));
        }
        columns.settings = settings;
        for Expected { label, row, value } in expected {
            let of = |title: &str| needed(named.get(title).map_or(title, String::as_str));
            let (row, value) = (row.as_deref().map(of).transpose()?, of(&value.to_string())?);
            columns.expected.push(ExpectedColumn { label: label.clone(), row, value });
        }
        if procedure.is_none() {
            let is_given =
                |index: &usize| *index != columns.key && !columns.settings.values().any(|own| own == index);
            let others =
                titles.cells().enumerate().filter(|(index, title)| !title.is_empty() && is_given(index));
            columns.line_values = others.map(|(index, title)| (title.to_owned(), index)).collect();
        }
        Ok(columns)
    }
}
