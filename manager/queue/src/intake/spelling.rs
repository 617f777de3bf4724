//! A value is typed as it stands. So a column of numbers or dates has to be written as the application reads them.

use deskgate_gate::locale::Locale;

/// Outside these, `6100-01-02` is an account or a lot.
const YEARS: std::ops::Range<i16> = 1900..2200;

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Number(f64),
    Date(jiff::civil::Date),
}

fn meaning(text: &str, locale: Locale) -> Option<Meaning> {
    let date = || locale.date(text).filter(|date| YEARS.contains(&date.year()));
    locale.number(text).map(Meaning::Number).or_else(|| date().map(Meaning::Date))
}

fn is_year_first(date: &str) -> bool {
    date.find(['.', '/', '-']) == Some(4)
}

/// The locales in which every cell of a column can be read.
fn readers(cells: &[&str], given: Option<Locale>) -> Vec<Locale> {
    let kinds = ["en-us", "en-gb", "de", "sv"].into_iter().filter_map(|tag| tag.parse().ok());
    let all: Vec<Locale> = given.map_or_else(|| kinds.collect(), |locale| vec![locale]);
    let reads = |locale: &Locale, cell: &str| match meaning(cell, *locale) {
        // Nobody who writes the year first leaves out its century.
        Some(Meaning::Date(_)) if given.is_none() && locale.tag() == "sv" => is_year_first(cell),
        meaning => meaning.is_some(),
    };
    all.into_iter().filter(|locale| cells.iter().all(|cell| reads(locale, cell))).collect()
}

/// With the spaces and digits that a keyboard types. An exponent is spelled out unless it stands for lost digits.
pub fn plain(cell: &str) -> String {
    let narrow = |c: char| match c {
        '\u{a0}' | '\u{202f}' => ' ',
        '０'..='９' if !cell.chars().any(char::is_alphabetic) => {
            char::from(b'0' + (u32::from(c) - u32::from('０')) as u8)
        }
        c => c,
    };
    let cell: String = cell.chars().map(narrow).collect();
    let spelled_out = cell.split_once("E+").and_then(|(digits, exponent)| {
        let (mark, exponent) = (digits.find(['.', ','])?, exponent.parse::<usize>().ok()?);
        let number: f64 = cell.replace(',', ".").parse().ok()?;
        (digits.len() - mark > exponent).then(|| number.to_string().replace('.', &digits[mark..=mark]))
    });
    spelled_out.unwrap_or(cell)
}

/// Rewrites the cells of one column. The default only refuses what a spreadsheet has spoilt.
#[derive(Default)]
pub struct Spelling {
    application: Option<Locale>,
    readers: Vec<Locale>,
    is_given: bool,
    /// What looks like a figure in it could as well be a code.
    may_be_codes: bool,
}

impl Spelling {
    /// `file` is the locale that the user has given for it. Cells that are no figures say nothing of the others.
    pub fn of<'a>(
        cells: impl Iterator<Item = &'a str>,
        file: Option<Locale>,
        application: Option<Locale>,
    ) -> Self {
        let filled = cells.filter(|cell| !cell.is_empty());
        let (figures, others): (Vec<_>, Vec<_>) = filled.partition(|cell| !readers(&[cell], None).is_empty());
        let readers = if file.is_some() { file.into_iter().collect() } else { readers(&figures, None) };
        // A column of dates may have times in it, and any column a slip.
        let texts = others.iter().filter(|cell| !cell.contains(':')).count();
        let is_dotted = |cell: &&str| {
            cell.matches('.').count() > 1 && matches!(meaning(cell, readers[0]), Some(Meaning::Number(_)))
        };
        let is_only_dotted = file.is_none()
            && !readers.is_empty()
            && figures.iter().any(is_dotted)
            && !figures.iter().any(|cell| cell.contains(','));
        let may_be_codes = 2 * texts > figures.len() || is_only_dotted;
        Self { application, readers, is_given: file.is_some(), may_be_codes }
    }

    pub fn rewrite(&self, cell: &str) -> Result<String, String> {
        match self.as_figure(cell)? {
            figure if figure != cell && self.may_be_codes => Err(format!(
                "“{cell}” may be a code, or stand for {figure}. Give --verbatim for a column of codes; \
                 for one of figures, take out any text and give --locale"
            )),
            figure => Ok(figure),
        }
    }

    fn as_figure(&self, cell: &str) -> Result<String, String> {
        if cell.contains("E+") && cell.replace(',', ".").parse::<f64>().is_ok() {
            return Err(format!("a spreadsheet has rounded a number to {cell}; save the column as text"));
        } else if ["#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!"].contains(&cell) {
            return Err(format!("a formula has failed with {cell}"));
        }
        let alone = readers(&[cell], None);
        let Some(application) = self.application.filter(|_| !alone.is_empty()) else {
            return Ok(cell.to_owned());
        };
        let readers = if self.readers.is_empty() { &alone } else { &self.readers };
        let meanings: Vec<_> = readers.iter().filter_map(|locale| meaning(cell, *locale)).collect();
        let unclear = || {
            format!(
                "“{cell}” can be read in more than one way; say how the file writes it, as in --locale de-DE"
            )
        };
        match meanings[..] {
            [] => Ok(cell.to_owned()),
            [first, ..] if meanings.iter().any(|other| *other != first) => Err(unclear()),
            // A spreadsheet's grouping marks are not meant to be typed.
            [Meaning::Number(number), ..]
                if number.fract() == 0.0
                    && readers.iter().all(|locale| !cell.contains(locale.decimal_mark()))
                    && cell.contains(['.', ',']) =>
            {
                Ok(number.to_string())
            }
            [first, ..]
                if meaning(cell, application) == Some(first)
                    && (matches!(first, Meaning::Number(_)) || !is_year_first(cell)) =>
            {
                Ok(cell.to_owned())
            }
            [Meaning::Date(date), ..] => Ok(application.write_date(date)),
            // With a point, it could as well be an item's number.
            [Meaning::Number(_), ..] if !self.is_given && readers[0].decimal_mark() == '.' => Err(unclear()),
            [Meaning::Number(_), ..] => {
                let mark = readers[0].decimal_mark();
                let kept = cell.chars().filter(|c| c.is_ascii_digit() || *c == '-' || *c == mark);
                Ok(kept.map(|c| if c == mark { application.decimal_mark() } else { c }).collect())
            }
        }
    }
}
