//! Due times, as people and spreadsheets write them.

use deskgate_api::Timestamp;
use deskgate_gate::locale::Locale;
use jiff::civil::Time;
use jiff::tz::TimeZone;

const TIME_FORMATS: [&str; 4] = ["%H:%M", "%H:%M:%S%.f", "%I:%M %p", "%I:%M:%S %p"];

/// The time of day is empty if there is none.
pub fn day_and_time(text: &str) -> (&str, &str) {
    let Some((before_colon, _)) = text.split_once(':') else { return (text, "") };
    let (day, time) = text.split_at(before_colon.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    (day.trim_end_matches([' ', ',', 'T']), time)
}

/// A date alone is due at its end. Both are in this machine's time zone, unless they give an offset.
pub fn due_time(text: &str, locale: Locale) -> Result<Timestamp, String> {
    let local = || {
        let (day, time) = day_and_time(text.trim());
        let time = match time {
            "" => Time::constant(23, 59, 59, 0),
            _ => TIME_FORMATS.into_iter().find_map(|format| Time::strptime(format, time).ok())?,
        };
        TimeZone::system().to_timestamp(locale.date(day)?.to_datetime(time)).ok()
    };
    text.parse()
        .ok()
        .or_else(local)
        .ok_or_else(|| format!("“{text}” is not a due time such as 2026-03-01 or 2026-03-01 14:00"))
}
