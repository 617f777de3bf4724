//! Why a command was refused, and why a session ends.

use deskgate_api::RunEnd;
use deskgate_gate::approval::Refusal;
use deskgate_gate::files::FileRefusal;

/// The session goes on after any of these, unless it has ended.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    InvalidBatch(String),
    #[error("too many calls are waiting on this session")]
    Busy,
    #[error("the session has ended: {0}")]
    Ended(String),
    #[error("only a session that is ready can be {0}")]
    NotReady(&'static str),
    #[error("the session is frozen until a reviewer resumes it")]
    Frozen,
    #[error("the procedure {0} is running; wait until it is done or has stopped")]
    ProcedureRuns(String),
    #[error("the session is not frozen")]
    NotFrozen,
    #[error("{0} has taken over the session; wait until it is handed back")]
    LockedOut(String),
    #[error("{0} has taken it over")]
    AlreadyTakenOver(String),
    #[error("nobody has taken the session over")]
    NotTakenOver,
    #[error("take the session over first")]
    NotTheDriver,
    #[error("only {0} or a reviewer can hand it back")]
    NotYoursToHandBack(String),
    #[error("{what} is waiting for approval {approval}")]
    Waiting { what: &'static str, approval: String },
    #[error("too many approvals are open")]
    TooManyApprovals,
    #[error("the approval was withdrawn meanwhile")]
    Withdrawn,
    #[error(transparent)]
    Vote(#[from] Refusal),
    #[error(transparent)]
    File(#[from] FileRefusal),
    #[error("this file may not leave; approval {approval} was rejected{because}")]
    FileRejected { approval: String, because: String },
    #[error("the approval holds no file, or no longer")]
    NoHeldFile,
    #[error("there is no such file in the guest's outbox")]
    NoSuchFile,
    #[error("the file is larger than the limit of {0} bytes")]
    FileTooLarge(usize),
    /// A step's target does not show.
    #[error("{0}")]
    Missing(String),
    #[error("{0}")]
    Guest(String),
}

/// Why a session ends. It is also the error of a guest or a journal that cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Ending {
    pub reason: String,
    /// Reaching a limit raises an alert.
    pub is_limit: bool,
    /// It decides whether a job runs again.
    pub kind: RunEnd,
}

impl Ending {
    pub fn because(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), is_limit: false, kind: RunEnd::Fault }
    }

    pub fn deliberate(reason: impl ToString) -> Self {
        Self { kind: RunEnd::Deliberate, ..Self::because(reason) }
    }

    pub fn at_limit(limit: impl std::fmt::Display) -> Self {
        Self { is_limit: true, ..Self::deliberate(format_args!("the session reached its limit of {limit}")) }
    }

    pub fn manager_stopped() -> Self {
        Self::because("the manager was stopped")
    }
}
