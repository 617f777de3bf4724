//! The rows of a CSV file or of a workbook's sheet, from its titles down.

use std::collections::HashSet;
use std::io::Cursor;

use calamine::{DataRef, Reader, Xlsx};
use deskgate_gate::locale::Locale;
use deskgate_reports::table::{self, MAX_COLUMNS, MAX_ROWS, TableRow};

use super::spelling::plain;

/// The line and column of each number and date that a workbook keeps as such. These are written as the application writes them already.
pub type Figures = HashSet<(u64, usize)>;

pub struct Sheet {
    pub titles: TableRow,
    pub rows: Vec<TableRow>,
    pub figures: Figures,
}

/// Titles are compared without letter case, spaces or punctuation.
pub fn folded(title: &str) -> String {
    title.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}

/// `="007"` and `'007` keep a spreadsheet from dropping the zeros.
fn clean(cell: &str) -> &str {
    let cell = cell.trim();
    let quoted = cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
    let marked = cell
        .strip_prefix('\'')
        .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit() || "=+-@".contains(c)));
    quoted.or(marked).unwrap_or(cell).trim()
}

fn text_of(cell: &DataRef, locale: Locale) -> String {
    match cell {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        // A spreadsheet keeps and shows 15 digits, and what lies beyond them is noise.
        DataRef::Float(number) if number.abs() >= 1e15 => format!("{number:E}").replace('E', "E+"),
        DataRef::Float(number) => {
            let shown: f64 = format!("{number:.14e}").parse().unwrap_or(*number);
            shown.to_string().replace('.', &locale.decimal_mark().to_string())
        }
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, ..) = time.to_ymd_hms_milli();
            match jiff::civil::Date::new(year as i16, month as i8, day as i8) {
                Ok(date) if (hour, minute) == (0, 0) => locale.write_date(date),
                _ => format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}"),
            }
        }
        DataRef::SharedString(text) => text.trim().to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.trim().to_owned()
        }
        DataRef::Bool(value) => value.to_string(),
        DataRef::Error(error) => error.to_string(),
    }
}

fn rows_of(
    workbook: &mut Xlsx<Cursor<&[u8]>>,
    name: &str,
    locale: Locale,
) -> Result<(Vec<TableRow>, Figures), String> {
    let mut figures = Figures::new();
    let mut reader = workbook.worksheet_cells_reader(name).map_err(|error| error.to_string())?;
    let mut rows = std::collections::BTreeMap::<u32, Vec<String>>::new();
    while let Some(cell) = reader.next_cell().map_err(|error| error.to_string())? {
        let ((row, column), text) = (cell.get_position(), text_of(cell.get_value(), locale));
        if text.is_empty() {
            continue;
        } else if rows.len() > MAX_ROWS || column as usize >= MAX_COLUMNS {
            return Err(format!("{} and {MAX_COLUMNS} columns", table::too_long()));
        }
        if matches!(cell.get_value(), DataRef::Int(_) | DataRef::Float(_) | DataRef::DateTime(_)) {
            figures.insert((u64::from(row) + 1, column as usize));
        }
        let cells = rows.entry(row).or_default();
        cells.resize(cells.len().max(column as usize + 1), String::new());
        cells[column as usize] = text;
    }
    Ok((
        rows.into_iter().map(|(row, cells)| TableRow::new(u64::from(row) + 1, cells.iter())).collect(),
        figures,
    ))
}

/// The titles are in the first row that has `key`. Of a workbook, it takes the one sheet that has such a row, or the named one.
pub fn read(bytes: &[u8], key: &str, sheet: Option<&str>, locale: Locale) -> Result<Sheet, String> {
    let is_workbook = bytes.starts_with(b"PK\x03\x04");
    let mut tables = Vec::new();
    if is_workbook {
        let mut workbook =
            Xlsx::new(Cursor::new(bytes)).map_err(|error| format!("it is no XLSX workbook: {error}"))?;
        let names = workbook.sheet_names();
        for name in names.iter().filter(|name| sheet.is_none_or(|wanted| folded(wanted) == folded(name))) {
            tables.push((name.clone(), rows_of(&mut workbook, name, locale)?));
        }
        if tables.is_empty() {
            return Err(format!("it has no such sheet, only {}", names.join(", ")));
        }
    } else {
        tables.push((String::new(), (table::read(bytes, clean)?, Figures::new())));
    }
    let title_row = |rows: &[TableRow]| {
        let has_key = |row: &TableRow| row.cells().any(|cell| folded(cell) == folded(key));
        // A heading above the titles may have the word too, but is narrower.
        let widest = rows.iter().take(50).filter(|row| has_key(row)).map(|row| row.filled().count()).max()?;
        rows.iter().position(|row| has_key(row) && row.filled().count() == widest)
    };
    let widest = tables
        .iter()
        .flat_map(|(_, (rows, _))| rows.iter().take(50))
        .rev()
        .max_by_key(|row| row.filled().count());
    let missing =
        widest.map_or("it is empty".into(), |row| format!("it has no column {key:?}, only {}", row.text()));
    tables.retain(|(_, (rows, _))| title_row(rows).is_some());
    if tables.len() > 1 {
        let names: Vec<_> = tables.into_iter().map(|(name, _)| name).collect();
        return Err(format!(
            "several sheets have the column {key:?}; name one of {} with --sheet",
            names.join(", ")
        ));
    }
    let (_, (mut rows, figures)) = tables.pop().ok_or(missing)?;
    rows.iter_mut()
        .for_each(|row| *row = TableRow::new(row.line, Vec::from_iter(row.cells().map(plain)).iter()));
    let titles = rows.drain(..=title_row(&rows).unwrap_or_default()).next_back().ok_or("it is empty")?;
    rows.retain(|row| {
        !row.filled().eq(titles.filled())
            && !row.filled().all(|cell| cell.chars().all(|c| "-=_`".contains(c)))
    });
    Ok(Sheet { titles, rows, figures })
}
