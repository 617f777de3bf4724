//! A length of time, as a person gives it.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

const ALLOWED: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(100 * 366 * 86_400);

#[derive(Clone)]
pub struct Age {
    pub duration: Duration,
    pub text: String,
}

impl std::str::FromStr for Age {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.replace(' ', "").to_lowercase();
        // Whoever keeps recordings for `6m` may mean months, and must not lose them after six minutes.
        let span = text.parse::<Span>().ok().filter(|span| span.get_minutes() == 0);
        let duration = span
            .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok())
            .filter(|duration| ALLOWED.contains(duration))
            .ok_or("give days, hours or seconds, such as 400d: above 0, and at most 100 years")?;
        Ok(Self { duration, text })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn days_hours_and_seconds_are_taken_and_anything_doubtful_is_refused() {
        let seconds = |text: &str| text.parse::<super::Age>().ok().map(|age| age.duration.as_secs());
        for text in ["2d", " 2 D ", "+2d", "002d", "48h", "172 800 s", "2 days"] {
            assert_eq!(seconds(text), Some(172_800), "{text}");
        }
        assert_eq!(seconds("3162240000s"), Some(36_600 * 86_400));
        for text in ["", "5", "0s", "-1d", "1d ago", "6m", "6 months", "1y", "5ms", "36601d"] {
            assert_eq!(seconds(text), None, "{text}");
        }
    }
}
