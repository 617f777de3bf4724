//! The `[queue]` table of a profile: when its jobs run, and how many at once.

use std::str::FromStr;

use deskgate_api::Timestamp;
use jiff::civil::Time;
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::values::{AnyOf, Bounded, Parsed};

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QueueSettings {
    pub at_once: Option<Bounded<1, 1000>>,
    pub hours: AnyOf<Hours>,
    /// By default the host's.
    pub time_zone: Option<Parsed<Zone>>,
}

#[derive(Clone, Debug)]
pub struct Zone(TimeZone);

impl FromStr for Zone {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        TimeZone::get(name).map(Self).map_err(|_| format!("{name:?} is not a time zone, as Europe/Berlin is"))
    }
}

/// Such as `Mon-Fri 07:00-19:00`. Hours that pass midnight belong to the day on which they begin.
#[derive(Clone, Debug)]
pub struct Hours {
    pub text: String,
    days: [bool; 7],
    from: Time,
    until: Time,
}

impl FromStr for Hours {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = || {
            let plain = text.to_lowercase().replace('–', "-").replace(char::is_whitespace, "");
            let (named, times) = plain.split_at(plain.find(|c: char| c.is_ascii_digit())?);
            let day = |name: &str| DAYS.iter().position(|day| name.len() >= 2 && day.starts_with(name));
            let mut days = [named.is_empty(); 7];
            for span in named.split(',').filter(|span| !span.is_empty()) {
                let (first, last) = span.split_once('-').unwrap_or((span, span));
                let (first, last) = (day(first)?, day(last)?);
                (0..=(last + 7 - first) % 7).for_each(|later| days[(first + later) % 7] = true);
            }
            let time = |text: &str| Time::strptime("%H:%M", if text == "24:00" { "0:00" } else { text }).ok();
            let (from, until) = times.split_once('-')?;
            Some(Self { text: text.to_owned(), days, from: time(from)?, until: time(until)? })
        };
        read().ok_or_else(|| format!("{text:?} are not hours such as \"Mon-Fri 07:00-19:00\""))
    }
}

impl QueueSettings {
    pub fn is_open(&self, now: Timestamp) -> bool {
        let zone = self.time_zone.as_ref().map_or_else(TimeZone::system, |zone| zone.0.0.clone());
        let now = zone.to_datetime(now);
        let (day, time) = (now.weekday().to_monday_zero_offset() as usize, now.time());
        self.hours.admits(|Hours { days, from, until, .. }| match from < until {
            true => days[day] && (*from..*until).contains(&time),
            false => (days[day] && time >= *from) || (days[(day + 6) % 7] && time < *until),
        })
    }
}
