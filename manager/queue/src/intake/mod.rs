//! Jobs from a CSV or XLSX file, which has a row for each line of a document.

mod columns;
mod due;
mod sheet;
mod spelling;

use std::collections::{BTreeMap, HashMap};

use deskgate_api::{Expected, ExpectedValue, NewJob, ProcedureInfo, Timestamp};
use deskgate_gate::locale::Locale;
use deskgate_gate::profile::LINES;
use deskgate_reports::table::TableRow;
use serde_json::{Map, Value};

use self::columns::{Columns, DOCUMENT, DUE, PRIORITY, TASK};
use self::due::day_and_time;
pub use self::due::due_time;
use self::spelling::Spelling;

pub const MAX_DOCUMENTS: usize = 10_000;

/// How to read a file.
#[derive(Default)]
pub struct Layout {
    /// The title of the column with the business key.
    pub key: String,
    pub sheet: Option<String>,
    pub procedure: Option<ProcedureInfo>,
    /// A column's title for a value, or for `document`, `task`, `priority` or `due`.
    pub titles: BTreeMap<String, String>,
    /// Each has the titles of columns in place of its row and its value.
    pub expected: Vec<Expected>,
    pub may_be_empty: Vec<String>,
    /// The titles of columns whose cells are codes, even if they look like numbers or dates.
    pub verbatim: Vec<String>,
    pub file_locale: Option<Locale>,
    pub application_locale: Option<Locale>,
    /// What every job has, unless a column says otherwise.
    pub template: NewJob,
}

#[derive(Debug, PartialEq)]
pub struct Entry {
    /// The file's line for each of the document's.
    pub lines: Vec<u64>,
    pub job: NewJob,
    /// The path of its source document, as the file gives it.
    pub source: Option<String>,
}

/// The documents that are whole, and a line of the file with what is wrong there for each that is not.
#[derive(Debug, Default)]
pub struct Intake {
    pub entries: Vec<Entry>,
    pub mistakes: Vec<(u64, String)>,
}

struct Reader<'a> {
    layout: &'a Layout,
    titles: &'a TableRow,
    figures: &'a sheet::Figures,
    columns: Columns,
    spellings: HashMap<usize, Spelling>,
    /// Rewrites the days of the column `due` with the year first.
    due_days: Spelling,
    /// How a workbook's numbers and dates have been turned into text.
    written_as: Locale,
}

type Mistake = (u64, String);

impl Reader<'_> {
    fn mistake(&self, row: &TableRow, column: usize, why: impl std::fmt::Display) -> Mistake {
        (row.line, format!("{}: {why}", self.titles.cell(column)))
    }

    fn text(&self, row: &TableRow, column: usize) -> Result<String, Mistake> {
        let spelling = if self.figures.contains(&(row.line, column)) {
            &Spelling::default()
        } else {
            &self.spellings[&column]
        };
        spelling.rewrite(row.cell(column)).map_err(|why| self.mistake(row, column, why))
    }

    fn due(&self, row: &TableRow, column: usize) -> Result<Timestamp, String> {
        if self.figures.contains(&(row.line, column)) {
            return due_time(row.cell(column), self.written_as);
        }
        let (day, time) = day_and_time(row.cell(column));
        due_time(format!("{} {time}", self.due_days.rewrite(day)?).trim_end(), Locale::PLAIN)
    }

    fn value(&self, row: &TableRow, name: &String, column: usize) -> Result<(String, Value), Mistake> {
        let may_be_empty = self.layout.procedure.is_none() || self.layout.may_be_empty.contains(name);
        match self.text(row, column)? {
            text if text.is_empty() && !may_be_empty => Err(self.mistake(
                row,
                column,
                format_args!("it is empty; if that is meant, give --may-be-empty {name}"),
            )),
            text => Ok((name.clone(), text.into())),
        }
    }

    /// The row that gives a value of the whole document. The others repeat it, or leave it out.
    fn row_with<'r>(&self, rows: &[&'r TableRow], column: usize) -> Result<&'r TableRow, Mistake> {
        let mut filled = rows.iter().filter(|row| !row.cell(column).is_empty());
        let first = filled.next().unwrap_or(&rows[0]);
        match filled.find(|row| row.cell(column) != first.cell(column)) {
            Some(other) => Err(self.mistake(
                other,
                column,
                format_args!(
                    "“{}” differs from “{}” in line {}, of the same document",
                    other.cell(column),
                    first.cell(column),
                    first.line
                ),
            )),
            None => Ok(first),
        }
    }

    fn check_rows(&self, rows: &[&TableRow]) -> Result<(), Mistake> {
        let (mut seen, width) = (HashMap::new(), self.titles.cells().count());
        for row in rows {
            if row.cells().skip(width).any(|cell| !cell.is_empty()) {
                return Err((
                    row.line,
                    "it has more cells than there are titles; put a text with a separator in quotes".into(),
                ));
            } else if let Some(first) = seen.insert(Vec::from_iter(row.filled()), row.line) {
                return Err((
                    row.line,
                    format!(
                        "it repeats line {first}. Remove it or, if both are meant, add a column that tells them apart"
                    ),
                ));
            }
        }
        Ok(())
    }

    fn entry(&self, rows: &[&TableRow]) -> Result<Entry, Mistake> {
        self.check_rows(rows)?;
        let Columns { key, values, line_values, settings, expected } = &self.columns;
        let key = Spelling::default()
            .rewrite(rows[0].cell(*key))
            .map_err(|why| self.mistake(rows[0], *key, why))?;
        // A program that has taken the keys for numbers writes 4711.0, which must not pass for a new one.
        let key =
            key.strip_suffix(".0").filter(|number| number.parse::<u64>().is_ok()).unwrap_or(&key).to_owned();
        let mut job = NewJob { key, ..self.layout.template.clone() };
        for (name, column) in values {
            // Two spellings of one key are one document.
            let row = if *column == self.columns.key { rows[0] } else { self.row_with(rows, *column)? };
            job.values.extend([self.value(row, name, *column)?]);
        }
        if !line_values.is_empty() {
            let line = |row: &&TableRow| {
                line_values
                    .iter()
                    .map(|(name, column)| self.value(row, name, *column))
                    .collect::<Result<Map<_, _>, _>>()
            };
            job.values.insert(LINES.into(), rows.iter().map(line).collect::<Result<Vec<_>, _>>()?.into());
        }
        for wanted in expected {
            let own =
                if wanted.row.is_some() { rows.to_vec() } else { vec![self.row_with(rows, wanted.value)?] };
            for row in own {
                let (value, row) = (
                    self.text(row, wanted.value)?,
                    wanted.row.map(|column| self.text(row, column)).transpose()?,
                );
                job.expected.push(Expected {
                    label: wanted.label.clone(),
                    value: ExpectedValue::Text(value),
                    row,
                });
            }
        }
        let mut source = None;
        for (setting, column) in settings {
            let row = self.row_with(rows, *column)?;
            let wrong = |why: String| self.mistake(row, *column, why);
            match (*setting, row.cell(*column)) {
                (_, "") => {}
                (DOCUMENT, path) => source = Some(path.replace('\\', "/")),
                (TASK, task) => job.task = task.to_owned(),
                (PRIORITY, text) => {
                    job.priority =
                        text.parse().map_err(|_| wrong(format!("“{text}” is not a whole number")))?
                }
                (DUE, _) => job.due = Some(self.due(row, *column).map_err(wrong)?),
                _ => {}
            }
        }
        Ok(Entry { lines: rows.iter().map(|row| row.line).collect(), job, source })
    }

    /// People leave the document's own cells empty in its further lines.
    fn continues_document(&self, row: &TableRow) -> bool {
        let Columns { key, values, line_values, .. } = &self.columns;
        values.values().any(|column| column != key)
            && values.values().all(|column| row.cell(*column).is_empty())
            && !line_values.is_empty()
            && line_values.values().all(|column| !row.cell(*column).is_empty())
    }
}

/// The error is for a file that cannot be read at all.
pub fn read(bytes: &[u8], layout: &Layout) -> Result<Intake, String> {
    let written_as = layout.application_locale.or(layout.file_locale).unwrap_or(Locale::PLAIN);
    let sheet = sheet::read(bytes, &layout.key, layout.sheet.as_deref(), written_as)?;
    let columns = Columns::find(
        &sheet.titles,
        &layout.key,
        layout.procedure.as_ref(),
        &layout.titles,
        &layout.expected,
    )?;

    let used = columns.values.values().chain(columns.line_values.values()).chain(columns.settings.values());
    let used =
        used.chain(columns.expected.iter().flat_map(|wanted| wanted.row.iter().chain([&wanted.value])));
    let verbatim = layout.verbatim.iter().map(|title| columns::needed(&sheet.titles, title));
    let verbatim = verbatim.chain([Ok(columns.key)]).collect::<Result<Vec<_>, _>>()?;
    let texts = |column: usize| {
        let figures = &sheet.figures;
        sheet
            .rows
            .iter()
            .filter(move |row| !figures.contains(&(row.line, column)))
            .map(move |row| row.cell(column))
    };
    let spelling = |column: &usize| {
        let application = layout.application_locale.filter(|_| !verbatim.contains(column));
        (*column, Spelling::of(texts(*column), layout.file_locale, application))
    };
    let due_days =
        columns.settings.get(DUE).copied().into_iter().flat_map(texts).map(|text| day_and_time(text).0);
    let reader = Reader {
        layout,
        titles: &sheet.titles,
        figures: &sheet.figures,
        spellings: used.map(spelling).collect(),
        due_days: Spelling::of(due_days, layout.file_locale, Some(Locale::PLAIN)),
        written_as,
        columns,
    };

    let (mut intake, mut documents, mut places) =
        (Intake::default(), Vec::<Vec<&TableRow>>::new(), HashMap::new());
    let (mut current, mut torn) = (None, std::collections::HashSet::new());
    for row in &sheet.rows {
        current = match row.cell(reader.columns.key).to_lowercase() {
            key if !key.is_empty() => Some(*places.entry(key).or_insert(documents.len())),
            _ => current,
        };
        match current.filter(|_| !row.cell(reader.columns.key).is_empty() || reader.continues_document(row)) {
            Some(place) if place == documents.len() => documents.push(vec![row]),
            Some(place) => documents[place].push(row),
            None => {
                intake.mistakes.push(reader.mistake(
                    row,
                    reader.columns.key,
                    "it is empty, so the row belongs to no document",
                ));
                // It may be a line of any document that it shares a value with, or of the one above.
                let own = reader.columns.values.values().filter(|column| !row.cell(**column).is_empty());
                torn.extend(own.map(|column| (*column, row.cell(*column))));
                let is_bare = reader.columns.values.values().all(|column| row.cell(*column).is_empty());
                torn.extend(
                    current
                        .filter(|_| is_bare)
                        .map(|place| (reader.columns.key, documents[place][0].cell(reader.columns.key))),
                );
                // It may begin a document, whose further lines must not join the one above.
                current = current.filter(|_| is_bare);
            }
        }
    }
    if documents.len() > MAX_DOCUMENTS {
        return Err(format!("it is limited to {MAX_DOCUMENTS} documents"));
    }
    for rows in &documents {
        let is_torn = rows[0].cells().enumerate().any(|cell| torn.contains(&cell));
        match reader.entry(rows) {
            Ok(entry) if is_torn => intake
                .mistakes
                .push((rows[0].line, format!("a row with no key may be a line of {}", entry.job.key))),
            Ok(entry) => intake.entries.push(entry),
            Err(mistake) => intake.mistakes.push(mistake),
        }
    }
    intake.mistakes.sort();
    if sheet.rows.is_empty() { Err("it has no row below its titles".into()) } else { Ok(intake) }
}
