//! Values in a profile that check themselves as they are read, so that errors carry a line.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::str::FromStr;

use serde::de::{self, Deserialize, Deserializer, IntoDeserializer, SeqAccess, Visitor};
use wildmatch::WildMatch;

/// A string, parsed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parsed<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.trim().parse().map(Self).map_err(de::Error::custom)
    }
}

pub fn parsed<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    Ok(Parsed::deserialize(deserializer)?.0)
}

/// One string or a list of them, parsed. Left out, it matches anything.
#[derive(Clone, Debug, PartialEq)]
pub struct AnyOf<T>(pub Vec<T>);

impl<T> Default for AnyOf<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> AnyOf<T> {
    pub fn is_given(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn admits(&self, matches: impl Fn(&T) -> bool) -> bool {
        !self.is_given() || self.0.iter().any(matches)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for AnyOf<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Strings<T>(PhantomData<T>);

        impl<'de, T: FromStr<Err: Display>> Visitor<'de> for Strings<T> {
            type Value = AnyOf<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a list of strings")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(AnyOf(vec![parsed(text.into_deserializer())?]))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
                let mut values = Vec::new();
                while let Some(Parsed(value)) = items.next_element()? {
                    values.push(value);
                }
                if values.is_empty() {
                    return Err(de::Error::custom(
                        "an empty list matches nothing; leave the key out to match anything",
                    ));
                }
                Ok(AnyOf(values))
            }
        }
        deserializer.deserialize_any(Strings(PhantomData))
    }
}

/// Text with `*` for any run of characters and `?` for one.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    text: String,
    exact: WildMatch,
    folded: WildMatch,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            exact: WildMatch::new(text),
            folded: WildMatch::new(&text.to_lowercase()),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn matches_exactly(&self, text: &str) -> bool {
        self.exact.matches(text)
    }

    /// If it matches: what its first `*` stands for, at its shortest.
    pub fn capture(&self, text: &str) -> Option<String> {
        let text = self.matches(text).then(|| text.trim())?;
        let Some((before, after)) = self.text.split_once('*') else { return Some(String::new()) };
        let (rest, Ok(after)) =
            (text.chars().skip(before.chars().count()).collect::<String>(), after.parse::<Self>());
        let mut ends = rest.char_indices().map(|(index, _)| index).take(1000);
        let end = ends.find(|end| after.folded.matches(&rest[*end..].to_lowercase()));
        Some(rest[..end.unwrap_or(rest.len())].to_owned())
    }

    /// Ignores letter case and surrounding spaces.
    pub fn matches(&self, text: &str) -> bool {
        self.folded.matches(&text.trim().to_lowercase())
    }
}

impl FromStr for Pattern {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self::new(text))
    }
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounded<const MIN: u32, const MAX: u32>(pub u32);

impl<'de, const MIN: u32, const MAX: u32> Deserialize<'de> for Bounded<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = i64::deserialize(deserializer)?;
        let fitting = u32::try_from(number).ok().filter(|number| (MIN..=MAX).contains(number));
        fitting.map(Self).ok_or_else(|| de::Error::custom(format!("{number} is not from {MIN} to {MAX}")))
    }
}
