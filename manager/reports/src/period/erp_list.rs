//! The ERP's list of postings: which column has the documents, and which rows are no postings.

use std::collections::HashSet;

use crate::table::{self, MAX_DOCUMENTS, TableRow, too_long, unwrapped};

/// The first cell of a DATEV batch, whose first line describes the file.
const DATEV_MARKS: [&str; 2] = ["EXTF", "DTVF"];
const DATEV_COLUMN: &str = "belegfeld 1";
/// SAP marks a sum with stars.
const WORDS_FOR_A_SUM: &str = "total totals subtotal sub-total grand sum summe gesamt gesamtsumme gesamtbetrag \
    endsumme zwischensumme übertrag général sous-total somme totale totaal suma summa * ** ***";

#[derive(Debug, Default)]
pub struct ErpList {
    /// The title of the column that was read, or else its number.
    pub column: String,
    pub documents: Vec<String>,
    /// The line and the text of each row that has no document number.
    pub unnumbered: Vec<(u64, String)>,
    /// The lines of the heading, the titles and the sums.
    pub passed_over: Vec<u64>,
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

/// An amount or a date.
fn is_figure(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(char::is_alphabetic)
}

fn is_date(cell: &str) -> bool {
    let parts: Vec<_> = cell.split([' ', 'T']).next().unwrap_or_default().split(['.', '/', '-']).collect();
    match parts[..] {
        [digits] => is_figure(digits) && digits.len() == 8 && !digits.contains(','),
        [first, middle, last] => {
            is_figure(first) && is_figure(last) && (middle.len() <= 2 || !is_figure(middle))
        }
        _ => false,
    }
}

/// Empty, a line of dashes, or the fence of a list that was copied from a chat.
fn is_decoration(cell: &str) -> bool {
    cell.chars().all(|c| "-=_".contains(c)) || cell.starts_with("```")
}

struct Sheet<'a> {
    rows: &'a [TableRow],
    known: HashSet<String>,
}

impl Sheet<'_> {
    fn is_known(&self, cell: &str) -> bool {
        self.known.contains(&folded(cell))
    }

    /// The row and the column of this title.
    fn find_title(&self, title: &str) -> Option<(usize, usize)> {
        let in_row = |row: &TableRow| row.cells().position(|cell| cell.to_lowercase() == title);
        self.rows.iter().enumerate().find_map(|(number, row)| Some((number, in_row(row)?)))
    }

    fn column_with_most_known(&self) -> Option<usize> {
        let mut found = vec![HashSet::new(); self.rows.iter().map(|row| row.cells().count()).max()?];
        for row in self.rows {
            for (found, cell) in found.iter_mut().zip(row.cells()).filter(|(_, cell)| !cell.is_empty()) {
                found.extend(self.known.get(&folded(cell)));
            }
        }
        let best = (0..found.len()).rev().max_by_key(|column| found[*column].len());
        best.filter(|column| !found[*column].is_empty())
    }

    /// Titles stand above the first known document, and have words where its row has figures.
    fn title_row(&self, column: usize) -> Option<usize> {
        let first_known = self.rows.iter().position(|row| self.is_known(row.cell(column)));
        let model = &self.rows[first_known.unwrap_or(0)];
        let beside = |(place, cell): &(usize, &str)| *place != column && is_figure(cell);
        let figures: Vec<_> = model.cells().enumerate().filter(beside).map(|(place, _)| place).collect();
        let is_title = |row: &TableRow| {
            let title = row.cell(column);
            let is_word =
                !title.contains(|c: char| c.is_ascii_digit()) || title.eq_ignore_ascii_case(DATEV_COLUMN);
            let names_figures =
                !figures.is_empty() && figures.iter().all(|place| !row.cell(*place).is_empty());
            !is_decoration(title)
                && (is_word || names_figures)
                && !row.filled().any(is_figure)
                && 2 * row.filled().count() > model.filled().count()
        };
        self.rows[..first_known.unwrap_or(1)].iter().position(is_title)
    }

    fn titles(&self) -> String {
        let widest = self.rows.iter().rev().max_by_key(|row| row.filled().count());
        widest.map(TableRow::text).unwrap_or_default()
    }

    /// A supplier may be called Total too, but a posting has a date.
    fn is_called_a_sum(&self, row: &TableRow, column: usize) -> bool {
        let label = Some(row.cell(column)).filter(|cell| !cell.is_empty()).or(row.filled().next());
        let label = label.unwrap_or_default().to_lowercase();
        let is_sum = |word: &str| WORDS_FOR_A_SUM.split(' ').any(|known| known == word);
        let mut words = label.split([' ', ':']).filter(|word| !word.is_empty());
        words.next().is_some_and(is_sum)
            && words.all(|word| is_sum(word) || is_figure(word))
            && !self.is_known(row.cell(column))
            && !row.filled().any(is_date)
    }
}

/// Whether each of the row's cells is the sum of those above it. An export gives all of a column the same decimals.
fn adds_up(row: &TableRow, above: &[TableRow]) -> bool {
    let in_cents = |cell: &str| {
        let digits = cell.replace(|c: char| !c.is_ascii_digit(), "").parse::<i64>().map_or(0, i128::from);
        if cell.contains('-') { -digits } else { digits }
    };
    above.len() > 1
        && row.cells().enumerate().filter(|(_, cell)| !cell.is_empty()).all(|(place, cell)| {
            is_figure(cell)
                && in_cents(cell) == above.iter().map(|row| in_cents(row.cell(place))).sum::<i128>()
        })
}

/// Without a `column`, it takes the one that holds the most of the `known` documents.
pub fn read_list<'a>(
    bytes: &[u8],
    column: Option<&str>,
    known: impl Iterator<Item = &'a str>,
) -> Result<ErpList, String> {
    let all = table::read(bytes, unwrapped)?;
    let is_datev = DATEV_MARKS.contains(&all.first().ok_or("it is empty")?.cell(0));
    let sheet = Sheet { rows: &all[usize::from(is_datev)..], known: known.map(folded).collect() };
    let (title_row, index) = match column.map(|title| title.trim().to_lowercase()) {
        Some(title) => {
            let missing = || format!("it has no column {title:?}, only {}", sheet.titles());
            sheet.find_title(&title).map(|(row, index)| (Some(row), index)).ok_or_else(missing)?
        }
        None => {
            let only = (!is_datev && all.iter().all(|row| row.filled().eq([row.cell(0)]))).then_some(0);
            let in_datev = sheet.find_title(DATEV_COLUMN).map(|(_, index)| index);
            let missing = || format!("no column holds a known document; name one of {}", sheet.titles());
            let index = sheet.column_with_most_known().or(in_datev).or(only).ok_or_else(missing)?;
            (if is_datev { Some(0) } else { sheet.title_row(index) }, index)
        }
    };
    let title = title_row.map(|row| sheet.rows[row].cell(index));
    let (heading, body) = all.split_at(usize::from(is_datev) + title_row.map_or(0, |row| row + 1));
    let mut list = ErpList {
        column: title.map_or((index + 1).to_string(), str::to_owned),
        passed_over: heading.iter().map(|row| row.line).collect(),
        ..ErpList::default()
    };
    for (number, row) in body.iter().enumerate() {
        let document = row.cell(index);
        let is_bare_sum = document.is_empty() && number + 1 == body.len() && adds_up(row, &body[..number]);
        let is_ruler = row.filled().all(is_decoration);
        let is_units = number == 0
            && title.is_some()
            && is_decoration(document)
            && !row.filled().any(|cell| cell.contains(|c: char| c.is_ascii_digit()));
        let is_sum = !is_datev && (is_bare_sum || sheet.is_called_a_sum(row, index));
        if is_sum || is_ruler || is_units || Some(document) == title {
            list.passed_over.push(row.line);
        } else if document.is_empty() {
            list.unnumbered.push((row.line, row.text()));
        } else if document.contains("E+") && document.replace(',', ".").parse::<f64>().is_ok() {
            return Err(format!("a spreadsheet has rounded a number to {document}; save the column as text"));
        } else {
            list.documents.push(document.to_owned());
        }
    }
    if list.documents.len() + list.unnumbered.len() > MAX_DOCUMENTS { Err(too_long()) } else { Ok(list) }
}
