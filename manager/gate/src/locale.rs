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
    /// A tag that stands for it.
    tag: &'static str,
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
        let find = |tag: &str| Self::all().find(|known| known.tag == tag);
        let found = find(&tag).or_else(|| find(tag.split('-').next()?));
        found.ok_or_else(|| format!("{text:?} is not a known locale; give one such as de-DE, en-GB or en-US"))
    }
}

impl Locale {
    pub const PLAIN: Self = Self { tag: "", decimal_mark: Some('.'), first_part: None };

    pub fn all() -> impl Iterator<Item = Self> + Clone {
        LOCALES.iter().flat_map(|(mark, first, tags)| {
            tags.split(' ').map(|tag| Self { tag, decimal_mark: Some(*mark), first_part: Some(*first) })
        })
    }

    pub fn tag(self) -> &'static str {
        self.tag
    }

    pub fn decimal_mark(self) -> char {
        self.decimal_mark.unwrap_or('.')
    }

    pub fn write_date(self, date: Date) -> String {
        let has_points = self.decimal_mark == Some(',') && !"el es fr id it pt vi".contains(self.tag);
        date.strftime(match self.first_part {
            Some(First::Month) => "%m/%d/%Y",
            Some(First::Day) if has_points || self.tag.ends_with("-ch") => "%d.%m.%Y",
            Some(First::Day) => "%d/%m/%Y",
            Some(First::Year) | None => "%Y-%m-%d",
        })
        .to_string()
    }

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
