//! This host's figures, for Prometheus. No label names a team, a profile or a person.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    events: Family<Labels<2>, Counter>,
    requests: Family<Labels<2>, Histogram, fn() -> Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        let requests = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(0.005, 3.0, 10))) as fn() -> _,
        );
        Self { events: Family::default(), requests }
    }
}

impl Metrics {
    pub fn count(&self, kind: &str, what: &str) {
        self.events.get_or_create(&[("kind", kind.to_owned()), ("what", what.to_owned())]).inc();
    }

    pub fn time_request(&self, route: String, status: u16, time: Duration) {
        self.requests
            .get_or_create(&[("route", route), ("status", status.to_string())])
            .observe(time.as_secs_f64());
    }

    /// Each gauge is a name, its meaning and its value.
    pub fn render(&self, gauges: &[(&str, &str, usize)]) -> String {
        let (mut registry, mut text) = (Registry::with_prefix("deskgate"), String::new());
        registry.register(
            "events",
            "Sessions, approvals, jobs, postings, alerts, webhooks and reloads",
            self.events.clone(),
        );
        registry.register("request_seconds", "The time to answer a request", self.requests.clone());
        for (name, meaning, value) in gauges {
            let gauge: Gauge = Gauge::default();
            gauge.set(*value as i64);
            registry.register(*name, *meaning, gauge);
        }
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}
