//! The warm pool: clones that are made before anyone asks for them.

use std::time::Duration;

use serde::Deserialize;

use super::instruction::Instructions;
use super::values::{AnyOf, Bounded};
use crate::keys::Chord;

/// Few ERPs log an idle user out sooner than after five minutes.
const USUAL_WAIT_SECONDS: u32 = 240;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Warm {
    pub clones: Bounded<0, 1000>,
    /// These keys are pressed first, so that the guest's way to the screen is in memory and translated.
    #[serde(default)]
    pub keys: AnyOf<Chord>,
    /// With it the clones run the set-up steps before they wait, and are not paused.
    pub logged_in: Option<LoggedIn>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoggedIn {
    /// It has no default, since a first screen that nothing reloads would show old data.
    pub refresh: Instructions,
    replace_seconds: Option<Bounded<5, 86_400>>,
}

impl LoggedIn {
    /// How long a clone may wait, from the start of its login.
    pub fn lasts(&self) -> Duration {
        Duration::from_secs(self.replace_seconds.map_or(USUAL_WAIT_SECONDS, |limit| limit.0).into())
    }
}
