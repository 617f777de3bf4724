//! A position in a recording, as a player shows it.

use deskgate_api::Timestamp;

/// Formats the time as `m:ss`, or `h:mm:ss` from an hour on.
pub fn clock(seconds: f64) -> String {
    match seconds.max(0.0) as u64 {
        whole @ 3600.. => format!("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60),
        whole => format!("{}:{:02}", whole / 60, whole % 60),
    }
}

pub fn elapsed(start: Timestamp, time: Timestamp) -> String {
    clock(start.duration_until(time).as_secs_f64())
}
