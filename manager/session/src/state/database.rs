//! What the application takes for committed in its database, and is not yet.

use deskgate_api::{Posting, PostingState, Source};
use deskgate_gate::sql::Backlog;

pub const NOTHING_SAVED: &str = "nothing was saved";

#[derive(Default, PartialEq, Eq)]
pub enum Uncommitted {
    #[default]
    Nothing,
    /// It raises no approval yet.
    Waiting,
    /// It is to be held once the desktop has settled.
    Due,
    Sealing,
    /// An approval in the inbox has it.
    Held,
    Committing {
        approval: String,
    },
}

impl Uncommitted {
    pub fn learn(&mut self, backlog: Backlog) {
        let is_overtaken = *self == Self::Sealing && backlog != Backlog::Held;
        if is_overtaken || matches!(self, Self::Nothing | Self::Waiting | Self::Due) {
            *self = match backlog {
                Backlog::Empty => Self::Nothing,
                Backlog::Deferred => Self::Waiting,
                Backlog::Held => Self::Due,
            }
        }
    }

    pub fn awaits_answer(&self) -> bool {
        matches!(self, Self::Sealing | Self::Committing { .. })
    }

    /// Whether the end of the session would roll something back.
    pub fn would_be_lost(&self) -> bool {
        !matches!(self, Self::Nothing | Self::Committing { .. })
    }
}

pub fn rolled_back(why: &str) -> Posting {
    Posting { source: Some(Source::Database), ..Posting::new(PostingState::Failed, Some(why.to_owned())) }
}
