//! deskgate's policy, as plain code without I/O: profiles, the screen gate, the wire gate, the database gate,
//! passes, the secret broker, field diffs and the life of an approval.

pub mod agreement;
pub mod approval;
pub mod broker;
pub mod change;
mod comparison;
pub mod diff;
pub mod expected;
mod field_paths;
pub mod files;
pub mod keys;
pub mod layout;
pub mod locale;
pub mod names;
pub mod outcome;
pub mod pass;
pub mod profile;
pub mod rate;
pub mod read_back;
pub mod records;
pub mod rehearsal;
pub mod same_change;
pub mod screen;
pub mod sql;
pub mod stored;
pub mod suggest;
pub mod typing;
pub mod wire;

use deskgate_api::{Rect, Verdict};
use deskgate_helper_protocol::Bounds;

pub fn rect(Bounds { x, y, width, height }: Bounds) -> Rect {
    Rect { x, y, width, height }
}

/// Where verdicts differ, the one with the highest strictness stands.
fn strictness(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Allow => 0,
        Verdict::Hold => 1,
        Verdict::Deny => 2,
    }
}
