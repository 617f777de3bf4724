//! A queue: one team's jobs for one profile.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::JobState;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Queue {
    pub profile: String,
    /// How many jobs are in each state. Finished ones count for 24 hours.
    pub counts: BTreeMap<String, u32>,
    /// How many unfinished jobs are past their due time.
    pub overdue: u32,
    pub paused_by: Option<String>,
    /// Why no job starts now.
    pub waits: Option<String>,
    /// The running time until no job is queued, going by the latest runs.
    pub seconds_left: Option<u32>,
}

impl Queue {
    pub fn count(&self, state: JobState) -> u32 {
        self.counts.get(state.as_str()).copied().unwrap_or_default()
    }

    /// How many jobs are finished, and how many there are.
    pub fn progress(&self) -> (u32, u32) {
        let finished = JobState::ALL.into_iter().filter(|state| state.is_finished());
        (finished.map(|state| self.count(state)).sum(), self.counts.values().sum())
    }

    /// Such as `12 of 300 finished; about 40 min of runs left`.
    pub fn outlook(&self) -> String {
        let (finished, all) = self.progress();
        let left = self.seconds_left.map(|seconds| match seconds.div_ceil(60) {
            minutes @ ..120 => format!("about {minutes} min of runs left"),
            minutes => format!("about {} h {} min of runs left", minutes / 60, minutes % 60),
        });
        let overdue = (self.overdue > 0).then(|| format!("{} overdue", self.overdue));
        let waits = self.waits.as_ref().map(|why| format!("it waits: {why}"));
        let parts = [Some(format!("{finished} of {all} finished")), overdue, left, waits];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}
