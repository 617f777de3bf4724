//! One value in two runs: how it may vary, and what must stay.

use std::ops::RangeInclusive;

use deskgate_api::{FieldChange, Source, Timestamp, Variance};
use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::locale::Locale;
use crate::profile::{AnyOf, EvidenceSettings, Pattern};

/// Every time zone's offset is a multiple of this, and at most 14 hours.
const ZONE_STEP_SECONDS: i64 = 15 * 60;
const CLOCK_SLACK_SECONDS: i64 = 5;
const DECIMALS: usize = 12;

fn date_time(text: &str) -> Option<DateTime> {
    text.contains(':').then(|| text.trim_end_matches('Z').parse().ok())?
}

/// Counted from 1970, in seconds or, if that would be past the year 5000, in milliseconds.
fn unix_time(text: &str) -> Option<Timestamp> {
    let count: i64 = text.parse().ok()?;
    Timestamp::from_second(if count < 100_000_000_000 { count } else { count / 1000 }).ok()
}

/// Whether it is a moment of the run, in some time zone or counted from 1970.
fn is_time_of(text: &str, run: &RangeInclusive<Timestamp>) -> bool {
    let run = run.start().as_second() - CLOCK_SLACK_SECONDS..=run.end().as_second() + CLOCK_SLACK_SECONDS;
    match date_time(text).and_then(|time| Offset::UTC.to_timestamp(time).ok()) {
        Some(time) => (-56..=56).any(|step| run.contains(&(time.as_second() + step * ZONE_STEP_SECONDS))),
        None => unix_time(text).is_some_and(|time| run.contains(&time.as_second())),
    }
}

/// No profile can excuse an amount, a date or a row's id.
pub(super) fn may_be_volatile(text: &str) -> bool {
    Locale::all().all(|locale| locale.number(text).is_none() && locale.date(text).is_none())
}

/// Says of each field how it may vary, unless the database gate has.
pub fn mark(fields: &mut [FieldChange], settings: &EvidenceSettings, run: RangeInclusive<Timestamp>) {
    for field in fields {
        let lists = |list: &AnyOf<Pattern>| list.0.iter().any(|pattern| pattern.matches(&field.label));
        let after = field.after.as_deref().unwrap_or_default();
        let is_clock = field.is_changed() && is_time_of(after, &run);
        let is_volatile = field.varies == Some(Variance::Volatile) || lists(&settings.volatile);
        field.varies = match field.varies.take() {
            Some(Variance::NewKey(table)) => Some(Variance::NewKey(table)),
            _ if is_volatile && (is_clock || may_be_volatile(after)) => Some(Variance::Volatile),
            _ if is_clock => Some(Variance::Clock),
            _ if lists(&settings.provisional) => Some(Variance::Provisional),
            _ if lists(&settings.counters) => Some(Variance::Counter),
            known => known.filter(|known| *known != Variance::Volatile),
        };
    }
}

/// In millionths of a millionth, so that a difference is exact.
fn amount(text: &str, source: Source, locale: Locale) -> Option<i128> {
    let is_plain = matches!(source, Source::Database | Source::Wire);
    let text = if is_plain { text.to_owned() } else { locale.number(text)?.to_string() };
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    (fraction.len() <= DECIMALS).then(|| format!("{whole}{fraction:0<DECIMALS$}").parse().ok())?
}

fn difference(field: &FieldChange, locale: Locale) -> Option<i128> {
    let [before, after] =
        [&field.before, &field.after].map(|text| amount(text.as_ref()?, field.source, locale));
    after?.checked_sub(before?).filter(|_| field.varies == Some(Variance::Counter))
}

/// An ERP may answer `96.0` for the `96` that was written.
fn spelled_alike(text: &str, source: Source) -> String {
    let number = Locale::PLAIN.number(text).filter(|_| source == Source::Wire && !text.contains([',', ' ']));
    number.map_or_else(|| text.to_owned(), |number| number.to_string())
}

/// Two fields that are the same have the same essence. [`is_same`] checks the rest.
pub(super) fn essence(field: &FieldChange, locale: Locale) -> String {
    match (&field.varies, &field.after) {
        (_, None) if field.source == Source::Wire => "gone".into(),
        (_, None) => format!("gone {:?}", field.before),
        (Some(Variance::NewKey(table)), _) => format!("new {table}"),
        (Some(Variance::Provisional | Variance::Volatile), _) => "any".into(),
        _ if let Some(difference) = difference(field, locale) => format!("moved {difference}"),
        (varies, Some(text)) => {
            let counted = unix_time(text).filter(|_| *varies == Some(Variance::Clock));
            match date_time(text).or(counted.map(|time| Offset::UTC.to_datetime(time))) {
                Some(time) => format!("on {}", time.date()),
                None => format!("is {}", spelled_alike(text, field.source)),
            }
        }
    }
}

pub(super) fn is_same(approved: &FieldChange, now: &FieldChange, locale: Locale, has_draft: bool) -> bool {
    let alike = |one: &Option<String>, other: &Option<String>| {
        let [one, other] = [one, other].map(|text| text.as_ref().map(|text| spelled_alike(text, now.source)));
        one == other
    };
    let is_excused = match approved.varies {
        _ if approved.varies != now.varies => false,
        Some(Variance::Counter) => difference(now, locale).is_some(),
        ref varies => varies.is_some(),
    };
    // A request's value before is known only if the application read it. One that was shown must be
    // seen again, unless the first run's draft has replaced it.
    let is_unseen =
        now.source == Source::Wire && (approved.before.is_none() || (has_draft && now.before.is_none()));
    let began_alike = is_unseen
        || alike(&approved.before, &now.before)
        || (has_draft && alike(&approved.after, &now.before));
    essence(approved, locale) == essence(now, locale)
        && (is_excused || (alike(&approved.after, &now.after) && began_alike))
}
