//! Keeps a flood of refused packets from filling the recording.

use std::collections::BTreeMap;
use std::time::Duration;

use deskgate_api::EventKind;

use crate::packets::Denial;

/// How often repeats are summed up.
pub const WINDOW: Duration = Duration::from_secs(5);
const MAX_DESTINATIONS_PER_WINDOW: usize = 50;

#[derive(Default)]
pub struct Denials {
    /// For each denial reported in this window, how often it came again.
    repeats: BTreeMap<Denial, u64>,
}

fn event(denial: Denial, count: u64) -> EventKind {
    EventKind::EgressDenied { protocol: denial.protocol.to_owned(), destination: denial.destination, count }
}

impl Denials {
    /// An event, unless this one is only counted.
    pub fn note(&mut self, mut denial: Denial) -> Option<EventKind> {
        if self.repeats.len() >= MAX_DESTINATIONS_PER_WINDOW && !self.repeats.contains_key(&denial) {
            denial.destination = "further destinations".to_owned();
        }
        let repeats = self.repeats.entry(denial.clone()).and_modify(|repeats| *repeats += 1).or_default();
        (*repeats == 0).then(|| event(denial, 1))
    }

    pub fn end_window(&mut self) -> Vec<EventKind> {
        std::mem::take(&mut self.repeats)
            .into_iter()
            .filter(|(_, repeats)| *repeats > 0)
            .map(|(denial, repeats)| event(denial, repeats))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_counted_in_full_in_few_events() {
        let mut denials = Denials::default();
        let flood =
            (0..10_000).map(|index| Denial { protocol: "udp", destination: format!("port {}", index % 500) });
        let mut events: Vec<_> = flood.filter_map(|denial| denials.note(denial)).collect();
        events.extend(denials.end_window());
        let counts = events
            .iter()
            .map(|event| if let EventKind::EgressDenied { count, .. } = event { *count } else { 0 });
        assert_eq!((counts.sum::<u64>(), events.len()), (10_000, 102));
    }
}
