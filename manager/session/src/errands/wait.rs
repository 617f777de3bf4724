//! How an errand says what it waits for, and what it is woken with.

use std::ops::ControlFlow;
use std::time::Duration;

use deskgate_api::{Source, Timestamp};

use crate::Error;
use crate::guest::{Report, Sight, Task};
use crate::journal::{History, Query};
use crate::state::inbox::Sender;
use crate::state::{State, seconds};

/// An errand either waits, or has its result. So `?` passes a wait on to the machine.
pub type Progress<T> = ControlFlow<Wait, T>;

pub struct Wait {
    pub on: On,
    pub unless: Option<Interruption>,
    pub deadline: Option<Timestamp>,
}

pub enum On {
    /// The errand goes on at once.
    Nothing,
    Guest(Task),
    Store(Query),
    /// Only the deadline or an interruption ends it.
    Time,
}

/// What breaks off a wait.
#[derive(Clone, Copy)]
pub enum Interruption {
    /// This sender's input is blocked. An application that waits for a held request does nothing else.
    Obstacle(Sender),
    ObstacleOrStop(Sender),
    PersonWaits,
    WritesAnswered,
    /// A standby session has its task.
    Assigned,
}

pub enum Wake {
    /// The errand is new, or waited for nothing.
    Now,
    Guest(Report),
    Store(History),
    Interrupted,
    TimedOut,
}

impl Wait {
    pub const NOTHING: Self = Self::on(On::Nothing);

    pub const fn on(on: On) -> Self {
        Self { on, unless: None, deadline: None }
    }

    pub fn guest(task: Task) -> Self {
        Self::on(On::Guest(task))
    }

    pub fn time(state: &State, time: Duration) -> Self {
        Self { deadline: Some(state.books.now + time), ..Self::on(On::Time) }
    }

    /// For the ERP's answers to the writes that are on their way.
    pub fn answers(state: &State, limit: Duration) -> Self {
        Self::time(state, limit).unless(Interruption::WritesAnswered)
    }

    pub fn settle(state: &State) -> Self {
        Self::guest(Task::Settle(seconds(state.profile.limits.settle_seconds.0)))
    }

    pub fn unless(self, interruption: Interruption) -> Self {
        Self { unless: Some(interruption), ..self }
    }

    pub fn unless_blocked(self, sender: Sender) -> Self {
        self.unless(Interruption::Obstacle(sender))
    }

    pub fn only_if(self, is_needed: bool) -> Self {
        if is_needed { self } else { Self::NOTHING }
    }
}

/// Anything but the expected report reads as doubt or as a failure, never as a yes.
impl Wake {
    pub fn sight(self) -> Sight {
        if let Self::Guest(Report::Sight(sight)) = self { *sight } else { Sight::default() }
    }

    pub fn messages(self) -> Option<(Vec<String>, Source)> {
        if let Self::Guest(Report::Messages(texts, source)) = self { Some((texts, source)) } else { None }
    }

    pub fn failure(self) -> Error {
        match self {
            Self::Guest(Report::Failed(error)) => error,
            _ => Error::Guest("the guest gave no answer".into()),
        }
    }

    pub fn done(self) -> Result<(), Error> {
        if matches!(self, Self::Guest(Report::Done)) { Ok(()) } else { Err(self.failure()) }
    }
}
