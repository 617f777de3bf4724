//! Numbers and dates, as a country writes them.

use std::str::FromStr;

use jiff::civil::Date;

use crate::diff::number;

/// Past this, two numbers that differ could read as one.
const MAX_DIGITS: usize = 15;

/// The part that a date starts with.
#[derive(Clone, Copy, Debug, PartialEq)]
enum First {
    Day,
    Month,
    Year,
}

/// The default reads only what every country reads alike.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Locale {
    decimal_mark: Option<char>,
    first_part: Option<First>,
}

/// A whole tag goes before its language.
const LOCALES: [(char, First, &str); 5] = [
    ('.', First::Month, "en-us es-us en-ph"),
    ('.', First::Day, "en-gb en-ie en-au en-nz en-in en-sg de-ch de-li it-ch es-mx he hi th"),
    ('.', First::Year, "en-ca ja ko zh"),
    (',', First::Day, "bg cs da de el es et fi fr hr id it lv nb nl no pl pt ro ru sk sl tr uk vi"),
    (',', First::Year, "en-za fr-ca hu lt sv"),
];

impl FromStr for Locale {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let tag = text.to_lowercase().replace('_', "-");
        let find = |tag: &str| LOCALES.iter().find(|(.., tags)| tags.split(' ').any(|known| known == tag));
        let found = find(&tag).or_else(|| find(tag.split('-').next()?));
        let (mark, first_part, _) = found.ok_or_else(|| {
            format!("{text:?} is not a known locale; give one such as de-DE, en-GB or en-US")
        })?;
        Ok(Self { decimal_mark: Some(*mark), first_part: Some(*first_part) })
    }
}

impl Locale {
    pub const PLAIN: Self = Self { decimal_mark: Some('.'), first_part: None };

    /// A code such as `0047` is no number.
    pub fn number(self, text: &str) -> Option<f64> {
        let digits = text.trim().trim_start_matches('-').as_bytes();
        let is_code = matches!(digits, [b'0', b'0'..=b'9', ..])
            || digits.iter().filter(|byte| byte.is_ascii_digit()).count() > MAX_DIGITS;
        number::parse(text, self.decimal_mark).filter(|_| !is_code)
    }

    pub fn date(self, text: &str) -> Option<Date> {
        let parts: Vec<_> = text.trim().trim_end_matches('.').split(['.', '/', '-']).map(str::trim).collect();
        let [first, second, third] = parts[..] else { return None };
        let [year, month, day] = match self.first_part {
            _ if first.len() == 4 => [first, second, third],
            Some(First::Year) => [first, second, third],
            Some(First::Day) => [third, second, first],
            Some(First::Month) => [third, first, second],
            None => return None,
        };
        let century = match year.len() {
            2 => 2000,
            4 => 0,
            _ => return None,
        };
        Date::new(century + year.parse::<i16>().ok()?, month.parse().ok()?, day.parse().ok()?).ok()
    }
}
