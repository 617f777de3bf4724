//! The cells of a CSV file, however a spreadsheet or an ERP saved it.

use csv::StringRecord;
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

pub const MAX_DOCUMENTS: usize = 100_000;
/// Leaves room for a heading and the titles.
pub const MAX_ROWS: usize = MAX_DOCUMENTS + 100;
pub const MAX_COLUMNS: usize = 1000;

pub struct TableRow {
    /// Where it begins in the file, counted from 1.
    pub line: u64,
    cells: StringRecord,
}

impl TableRow {
    pub fn new(line: u64, cells: impl Iterator<Item = impl AsRef<str>>) -> Self {
        Self { line, cells: cells.collect() }
    }

    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default()
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter()
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells().filter(|cell| !cell.is_empty())
    }

    pub fn text(&self) -> String {
        format!("{:.300}", self.filled().collect::<Vec<_>>().join(", "))
    }
}

/// Strips the marks that keep a cell from being read as a number.
pub fn unwrapped(cell: &str) -> &str {
    cell.trim().trim_start_matches(['=', '\'']).trim_matches('"').trim()
}

fn decode(bytes: &[u8]) -> Result<String, String> {
    let encoding = match bytes {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, ..] => {
            return Err("it is a workbook; save it as CSV".into());
        }
        [_, 0, ..] => UTF_16LE,
        [0, _, ..] => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => WINDOWS_1252,
    };
    // A byte-order mark overrides the guess. Old programs end a file with Ctrl+Z.
    Ok(encoding.decode(bytes).0.trim_end_matches('\u{1a}').to_owned())
}

pub fn too_long() -> String {
    format!("it is limited to {MAX_DOCUMENTS} rows")
}

/// The rows that hold anything, up to the first that is too many.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let rows = reader.into_records().flatten();
    rows.filter(|row| row.iter().any(|cell| !unwrapped(cell).is_empty())).take(MAX_ROWS + 1)
}

/// `clean` gives what a cell stands for.
pub fn read(bytes: &[u8], clean: fn(&str) -> &str) -> Result<Vec<TableRow>, String> {
    let text = decode(bytes)?.replace("\r\n", "\n").replace('\r', "\n");
    let declared = text
        .get(..4)
        .filter(|start| start.eq_ignore_ascii_case("sep="))
        .and_then(|_| text.as_bytes().get(4).copied());
    let text = if declared.is_some() { text.get(5..).unwrap_or_default() } else { &text };
    // The delimiter that splits the most rows wins. A comma loses a tie, since it can be a decimal mark.
    let splits = |delimiter: &u8| match text.as_bytes().contains(delimiter) {
        true => records(text, *delimiter)
            .filter(|row| row.len() > 1)
            .map(|row| row.as_slice().lines().count())
            .sum(),
        false => 0,
    };
    let delimiter = declared.or_else(|| b",|;\t".iter().copied().max_by_key(splits)).unwrap_or(b',');
    let mut rows = Vec::new();
    let mut width = 0;
    for record in records(text, delimiter) {
        // The reader's position is ahead of the blank lines that it skipped.
        let (line, rest) = record.position().map_or((0, ""), |at| (at.line(), &text[at.byte() as usize..]));
        let line = line + (rest.len() - rest.trim_start_matches('\n').len()) as u64;
        let source: Vec<_> =
            rest.trim_start_matches('\n').lines().take(1 + record.as_slice().matches('\n').count()).collect();
        width = width.max(record.len());
        let whole_rows =
            source.iter().filter(|line| line.split(char::from(delimiter)).count() >= width).count();
        let is_open = source.concat().matches('"').count() % 2 == 1;
        if rows.len() == MAX_ROWS {
            return Err(too_long());
        } else if width > MAX_COLUMNS {
            return Err(format!("it is limited to {MAX_COLUMNS} columns"));
        } else if source.len() > 1 && (whole_rows > 1 || is_open) {
            return Err(format!("line {line} opens a quotation mark that swallows the rows below it"));
        }
        rows.push(TableRow { line, cells: record.iter().map(clean).collect() });
    }
    Ok(rows)
}
