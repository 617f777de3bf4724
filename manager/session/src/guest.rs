//! What a session needs from its VM.

use std::time::Duration;

use deskgate_api::{Action, Evidence, Point, Size, Source, Unrest};
use deskgate_gate::files::PutPermit;
use deskgate_gate::profile::Instruction;
use deskgate_gate::screen::{Permit, TypedText};
use deskgate_helper_protocol::{Control, Locks, Target};

use crate::{Ending, Error};

pub trait Guest: Sync {
    /// One task runs at a time. A task that only looks or waits may be dropped halfway.
    fn run(&self, task: Task) -> impl Future<Output = Result<Report, Ending>> + Send;

    /// While a person waits, a slow task gets a short grace and then fails.
    fn set_person_waiting(&self, is_waiting: bool);

    /// Gives the screen's size as soon as it differs from `known`.
    fn resized(&self, known: Size) -> impl Future<Output = Size> + Send;
}

/// Each task ends in the report that is named here, in [`Report::Done`] otherwise, or in a failure.
pub enum Task {
    /// Waits until the image's application shows.
    AwaitApplication,
    /// Begins a step by name. Gives [`Report::Input`] for each action that it takes, and then [`Report::Performed`].
    Perform(Box<Work>),
    /// Goes on with it, once that input has arrived.
    GoOn,
    /// Lets the set-up's last step take effect, and keeps the screen as the first "before".
    FinishSetUp {
        has_steps: bool,
    },
    /// Gives [`Report::Locks`] if the guest knows them.
    ReadLocks,
    /// Gives [`Report::Sight`].
    Look(Look),
    /// Some of the input may stay buffered until [`Task::Confirm`].
    Deliver(Permit),
    /// Delivers and confirms the step of this approval.
    DeliverApproved(String, Permit),
    /// Waits until all input has arrived.
    Confirm,
    /// Gives [`Report::Settled`] once the desktop is at rest, or at this limit.
    Settle(Duration),
    /// The same before a procedure's next step, which need not wait for the last of the picture.
    SettleBriefly(Duration),
    /// Gives [`Report::Messages`].
    ReadMessages,
    /// Gives [`Report::Observation`] for a held step, unless a waiting person cut it short.
    Observe {
        approval: String,
        last_posted: Option<String>,
        checks_for_password: bool,
        typed: Vec<TypedText>,
    },
    /// Compares the screen with this approval's observation. Gives [`Report::Recheck`].
    Recheck {
        approval: String,
        point: Option<Point>,
    },
    PutFile(PutPermit),
    /// Gives [`Report::File`].
    GetFile {
        name: String,
        max_bytes: usize,
    },
    /// Gives [`Report::Files`].
    ListFiles,
    Pause,
    /// Also sets the guest's clock.
    Resume,
}

pub enum Work {
    Action(Action),
    /// Of a set-up or a tear-down. Only the caller limits its wait.
    ProfileStep(Instruction),
}

/// A hit test, or a query for the focus.
pub struct Look {
    /// `None` asks for the focus.
    pub point: Option<Point>,
    pub purpose: Purpose,
    pub lists_controls: bool,
}

pub enum Purpose {
    /// Input will follow, so the open record's baseline is taken on the way. The baseline of the
    /// approval that posted last moves up to what it posted.
    Input { last_posted: Option<String> },
    /// The same without a baseline, for input that no reviewer will see.
    Verdict,
    /// The application has caught up with all input already, so there is no wait for that.
    Again,
    /// Only the recording needs the answer, so a slow guest is soon given up on.
    Recording,
}

/// `None` stands for every kind of doubt.
#[derive(Default)]
pub struct Sight {
    pub target: Option<Target>,
    pub controls: Option<Vec<Control>>,
}

/// What the screen and the form show of a held step.
#[derive(Default)]
pub struct Observation {
    /// Only its screenshots, changed regions, fields and warnings count.
    pub evidence: Evidence,
    pub is_record_open: bool,
    /// The values that identify the open record, for the summary.
    pub record_title: Option<String>,
    pub unread_rows: u64,
    /// What was typed since the last approval, and is in none of the fields.
    pub stray_texts: Vec<String>,
    /// True only if that was checked.
    pub shows_no_password: bool,
}

pub enum Report {
    Done,
    Failed(Error),
    Input {
        action: Action,
        /// Nothing is left to do after it.
        is_last: bool,
    },
    /// With what was read.
    Performed(Option<String>),
    Locks(Locks),
    Sight(Box<Sight>),
    Settled(Result<(), Unrest>),
    /// Labels and titles, but not fields, where the agent can type.
    Messages(Vec<String>, Source),
    Observation(Box<Observation>),
    /// The target is read last.
    Recheck {
        has_same_fields: bool,
        target: Option<Box<Target>>,
    },
    File(Vec<u8>),
    /// Names and sizes.
    Files(Vec<(String, u64)>),
}
