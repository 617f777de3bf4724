//! A limit on actions per minute. A minute's worth may come at once.

use std::time::{Duration, Instant};

const MINUTE: Duration = Duration::from_secs(60);

pub struct Rate {
    pub per_minute: u32,
    /// When the actions taken so far will have been paid for.
    paid_at: Instant,
}

impl Rate {
    pub fn new(per_minute: u32, now: Instant) -> Self {
        Self { per_minute, paid_at: now }
    }

    /// The error is how long to wait. More than `per_minute` at once never pass.
    pub fn take(&mut self, actions: u32, now: Instant) -> Result<(), Duration> {
        let paid_at = self.paid_at.max(now) + MINUTE * actions / self.per_minute;
        if paid_at > now + MINUTE {
            return Err(paid_at - (now + MINUTE));
        }
        self.paid_at = paid_at;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minutes_worth_passes_and_the_next_after_the_time_that_it_is_told() {
        let start = Instant::now();
        let (mut rate, later) = (Rate::new(30, start), start + 10 * MINUTE);
        assert_eq!(
            [29, 1, 2].map(|actions| rate.take(actions, later)),
            [Ok(()), Ok(()), Err(Duration::from_secs(4))]
        );
        assert_eq!(rate.take(2, later + Duration::from_secs(4)), Ok(()));
    }
}
