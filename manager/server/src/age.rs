//! A length of time, as a person gives it.

use std::time::Duration;

const MAX_AGE_SECONDS: u64 = 100 * 366 * 86_400;

#[derive(Clone)]
pub struct Age {
    pub age: Duration,
    pub text: String,
}

impl std::str::FromStr for Age {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.replace(' ', "").to_lowercase();
        let in_unit = |(unit, seconds)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(seconds);
        let seconds = [('s', 1), ('h', 3600), ('d', 86_400)].into_iter().find_map(in_unit);
        let seconds = seconds.filter(|seconds| (1..=MAX_AGE_SECONDS).contains(seconds));
        let seconds =
            seconds.ok_or("give days, hours or seconds, such as 400d: above 0, and at most 100 years")?;
        Ok(Self { age: Duration::from_secs(seconds), text })
    }
}
