//! Whether the host's programs have had to wait for a processor.

use std::time::{Duration, Instant};

/// The host is overloaded once they wait for more than one part in this many of the time.
const PARTS: u32 = 5;

pub struct Pressure {
    since: Instant,
    waited: Option<Duration>,
}

impl Pressure {
    pub fn from_now() -> Self {
        Self { since: Instant::now(), waited: waited() }
    }

    /// False if the kernel keeps no such count.
    pub fn is_high(&self) -> bool {
        let waited = self.waited.and_then(|before| waited()?.checked_sub(before));
        waited.is_some_and(|waited| waited > self.since.elapsed() / PARTS)
    }
}

fn waited() -> Option<Duration> {
    parse(&std::fs::read_to_string("/proc/pressure/cpu").ok()?)
}

fn parse(report: &str) -> Option<Duration> {
    let (_, total) = report.lines().find(|line| line.starts_with("some "))?.split_once("total=")?;
    total.parse().ok().map(Duration::from_micros)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_of_some_programs_is_read_and_nothing_else() {
        let full = "full avg10=0.00 avg60=0.00 avg300=0.00 total=7\n";
        let report = format!("some avg10=16.79 avg60=32.29 avg300=41.17 total=1500\n{full}");
        assert_eq!([&report, full, ""].map(parse), [Some(Duration::from_micros(1500)), None, None]);
    }
}
