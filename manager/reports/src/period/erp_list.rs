//! The ERP's list of postings, however a spreadsheet saved it.

use std::collections::HashSet;

use csv::StringRecord;
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

const MAX_DOCUMENTS: usize = 100_000;
/// Leaves room for a heading and the titles.
const MAX_ROWS: usize = MAX_DOCUMENTS + 100;
const MAX_COLUMNS: usize = 1000;

#[derive(Debug)]
pub struct ErpList {
    /// The title of the column that was read, or else its number.
    pub column: String,
    pub documents: Vec<String>,
}

/// Spreadsheets drop leading zeros, and add decimals and separators, to what looks like a number.
pub(super) fn folded(document: &str) -> String {
    let text = unwrapped(document).to_lowercase().replace(char::is_whitespace, "");
    let whole = [".0", ",0", ".00", ",00"].iter().find_map(|zero| text.strip_suffix(zero)).unwrap_or(&text);
    let mut groups = whole.split(['.', ',', '\'']);
    let is_number =
        groups.clone().all(|group| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit()))
            && groups.clone().skip(1).all(|group| group.len() == 3);
    if is_number {
        format!("{:0>1}", groups.by_ref().collect::<String>().trim_start_matches('0'))
    } else {
        text
    }
}

/// Strips the marks that keep a cell from being read as a number.
fn unwrapped(cell: &str) -> &str {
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

fn too_long() -> String {
    format!("it is limited to {MAX_DOCUMENTS} rows; take a shorter period")
}

/// The rows that hold anything, up to the first that is too many.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let rows = reader.into_records().flatten();
    rows.filter(|row| row.iter().any(|cell| !unwrapped(cell).is_empty())).take(MAX_ROWS + 1)
}

fn table(text: &str) -> Result<Vec<StringRecord>, String> {
    let declared = text
        .get(..4)
        .filter(|start| start.eq_ignore_ascii_case("sep="))
        .and_then(|_| text.as_bytes().get(4).copied());
    let text = if declared.is_some() { text.get(5..).unwrap_or_default() } else { text };
    // The delimiter that splits the most rows wins. A comma loses a tie, since it can be a decimal mark.
    let splits = |delimiter: &u8| match text.as_bytes().contains(delimiter) {
        true => rows(text, *delimiter).filter(|row| row.len() > 1).count(),
        false => 0,
    };
    let delimiter = declared.or_else(|| b",|;\t".iter().copied().max_by_key(splits)).unwrap_or(b',');
    let checked = |(number, row): (usize, StringRecord)| match row.len() {
        _ if number == MAX_ROWS => Err(too_long()),
        ..=MAX_COLUMNS => Ok(row.iter().map(unwrapped).collect()),
        _ => Err(format!("it is limited to {MAX_COLUMNS} columns")),
    };
    rows(text, delimiter).enumerate().map(checked).collect()
}

/// Without a `column`, it takes the one that holds the most of the `known` documents.
pub fn read_list<'a>(
    bytes: &[u8],
    column: Option<&str>,
    known: impl Iterator<Item = &'a str>,
) -> Result<ErpList, String> {
    let (rows, known) = (table(&decode(bytes)?)?, known.map(folded).collect::<HashSet<_>>());
    let cell = |row: &StringRecord, index: usize| row.get(index).unwrap_or_default().to_owned();
    let filled = |row: &StringRecord| row.iter().filter(|cell| !cell.is_empty()).count();
    let width = rows.iter().map(filled).max().ok_or("it is empty")?;
    // A heading may stand above the titles.
    let first_full = rows.iter().position(|row| 2 * filled(row) > width).unwrap_or(0);
    let titles = || format!("{:.300}", rows[first_full].iter().collect::<Vec<_>>().join(", "));
    let (title_row, index) = match column.map(|title| title.trim().to_lowercase()) {
        Some(title) => {
            let place = |(number, row): (usize, &StringRecord)| {
                Some((Some(number), row.iter().position(|cell| cell.to_lowercase() == title)?))
            };
            rows.iter()
                .enumerate()
                .find_map(place)
                .ok_or_else(|| format!("it has no column {title:?}, only {}", titles()))?
        }
        None => {
            let mut found = vec![HashSet::new(); rows[first_full].len()];
            for row in &rows {
                for (found, cell) in found.iter_mut().zip(row) {
                    found.extend(known.get(&folded(cell)));
                }
            }
            let hits = |index: usize| found[index].len();
            let best = (0..rows[first_full].len())
                .rev()
                .max_by_key(|index| hits(*index))
                .filter(|index| width == 1 || hits(*index) > 0);
            let index =
                best.ok_or_else(|| format!("no column holds a known document; name one of {}", titles()))?;
            let title = cell(&rows[first_full], index);
            let is_title = !title.contains(|c: char| c.is_ascii_digit()) && !known.contains(&folded(&title));
            (is_title.then_some(first_full), index)
        }
    };
    let column = title_row.map_or((index + 1).to_string(), |row| cell(&rows[row], index));
    let below = rows[title_row.map_or(0, |row| row + 1)..].iter().map(|row| cell(row, index));
    let documents: Vec<_> = below
        .filter(|document| !document.is_empty() && (title_row.is_none() || *document != column))
        .collect();
    if documents.len() > MAX_DOCUMENTS {
        return Err(too_long());
    }
    match documents.iter().find(|text| text.contains("E+") && text.replace(',', ".").parse::<f64>().is_ok()) {
        Some(rounded) => {
            Err(format!("a spreadsheet has rounded a number to {rounded}; save the column as text"))
        }
        None => Ok(ErpList { column, documents }),
    }
}
