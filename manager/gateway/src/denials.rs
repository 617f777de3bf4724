//! Keeps a flood of refused packets from filling the recording.

use std::collections::BTreeMap;
use std::time::Duration;

use deskgate_api::EventKind;
use deskgate_gate::profile::Pattern;

use crate::packets::Denial;

/// How often repeats are summed up.
pub const WINDOW: Duration = Duration::from_secs(5);
const MAX_DESTINATIONS_PER_WINDOW: usize = 50;
/// After this many events, each window is summed up by protocol alone.
const MAX_DETAILED_EVENTS: usize = 2000;

/// Noise is kept apart, so that a flood of it cannot hide anything else.
#[derive(Default)]
struct Tally {
    /// For each denial reported in this window, how often it came again.
    repeats: BTreeMap<Denial, u64>,
    events: usize,
}

#[derive(Default)]
pub struct Denials {
    known_noise: Vec<Pattern>,
    alarming: Tally,
    noise: Tally,
}

fn event(denial: Denial, count: u64, noise: bool) -> EventKind {
    EventKind::EgressDenied {
        protocol: denial.protocol.to_owned(),
        destination: denial.destination,
        count,
        noise,
    }
}

impl Denials {
    pub fn new(known_noise: Vec<Pattern>) -> Self {
        Self { known_noise, ..Self::default() }
    }

    /// An event, unless this one is only counted.
    pub fn note(&mut self, mut denial: Denial) -> Option<EventKind> {
        let text = format!("{} {}", denial.protocol, denial.destination);
        let is_noise = self.known_noise.iter().any(|pattern| pattern.matches(&text));
        let Tally { repeats, events } = if is_noise { &mut self.noise } else { &mut self.alarming };
        let is_full = repeats.len() >= MAX_DESTINATIONS_PER_WINDOW || *events >= MAX_DETAILED_EVENTS;
        if is_full && !repeats.contains_key(&denial) {
            denial.destination = "further destinations".to_owned();
        }
        let is_new = *repeats.entry(denial.clone()).and_modify(|repeats| *repeats += 1).or_default() == 0;
        *events += usize::from(is_new);
        is_new.then(|| event(denial, 1, is_noise))
    }

    pub fn end_window(&mut self) -> Vec<EventKind> {
        let sum_up = |(tally, is_noise): (&mut Tally, bool)| {
            let repeated = std::mem::take(&mut tally.repeats).into_iter().filter(|(_, repeats)| *repeats > 0);
            repeated.map(move |(denial, repeats)| event(denial, repeats, is_noise))
        };
        [(&mut self.alarming, false), (&mut self.noise, true)].into_iter().flat_map(sum_up).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flood(denials: &mut Denials) -> Vec<EventKind> {
        let flood =
            (0..1000).map(|index| Denial { protocol: "udp", destination: format!("port {}", index % 500) });
        flood.filter_map(|denial| denials.note(denial)).collect()
    }

    #[test]
    fn a_flood_is_counted_in_full_in_fewer_and_fewer_events() {
        let mut denials = Denials::default();
        let mut window = || {
            let events = [flood(&mut denials), denials.end_window()].concat();
            let count = |event: &EventKind| {
                if let EventKind::EgressDenied { count, .. } = event { *count } else { 0 }
            };
            (events.iter().map(count).sum::<u64>(), events.len())
        };
        assert_eq!(window(), (1000, 102));
        assert_eq!(std::iter::repeat_with(window).nth(50), Some((1000, 2)));
    }

    #[test]
    fn a_flood_of_noise_stays_noise_and_hides_nothing() {
        let mut denials = Denials::new(vec!["UDP port *".parse().unwrap()]);
        assert!(
            flood(&mut denials)
                .iter()
                .all(|event| matches!(event, EventKind::EgressDenied { noise: true, .. }))
        );
        let other = Denial { protocol: "dns", destination: "leak.test".into() };
        assert_eq!(denials.note(other.clone()), Some(event(other, 1, false)));
    }
}
