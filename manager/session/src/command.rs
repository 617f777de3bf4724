//! What callers ask of a session.

use deskgate_api::{
    ActionBatch, ActionResult, Approval, Decision, FileInfo, Files, Posting, ProcedureRun, Question, Session,
    Unrest,
};
use tokio::sync::oneshot;

use crate::Error;

/// Where a command's answer goes. Dropping it tells the caller that the session has ended.
pub struct Reply<T>(pub(crate) Option<oneshot::Sender<Result<T, Error>>>);

pub enum Command {
    /// Answered once the set-up is done.
    UntilReady {
        reply: Reply<Session>,
    },
    Act {
        batch: Batch,
        reply: Reply<Acted>,
    },
    /// Writes down how the procedure stands.
    Procedure {
        run: Box<ProcedureRun>,
        reply: Reply<()>,
    },
    /// Gives the note of the last hand-back, which then refuses no action.
    TakeNote {
        reply: Reply<String>,
    },
    Ask {
        question: Question,
        reply: Reply<Approval>,
    },
    PutFile {
        name: String,
        content: Vec<u8>,
        reply: Reply<FileInfo>,
    },
    GetFile {
        name: String,
        reply: Reply<Vec<u8>>,
    },
    ListFiles {
        reply: Reply<Files>,
    },
    Decide {
        approval: String,
        reviewer: String,
        decision: Decision,
        reply: Reply<Approval>,
    },
    /// The manager's copy of a file that waits to leave, for its reviewer.
    HeldFile {
        approval: String,
        reply: Reply<Vec<u8>>,
    },
    /// Answered once the VM is paused.
    Freeze {
        reason: String,
        reply: Reply<()>,
    },
    Resume {
        by: String,
        reply: Reply<()>,
    },
    /// Answered once the agent's input has stopped.
    TakeOver {
        by: String,
        reply: Reply<()>,
    },
    /// With `for_anyone`, the caller may hand back what another person took over.
    HandBack {
        by: String,
        for_anyone: bool,
        note: String,
        reply: Reply<()>,
    },
}

impl Command {
    /// People's commands go before the agent's. So do those of a procedure that must not be refused.
    pub(crate) fn is_from_person(&self) -> bool {
        match self {
            Self::Act { batch, .. } => batch.by_person,
            Self::UntilReady { .. } | Self::Ask { .. } => false,
            Self::Procedure { .. } | Self::TakeNote { .. } => true,
            Self::PutFile { .. } | Self::GetFile { .. } | Self::ListFiles { .. } => false,
            Self::Decide { .. } | Self::HeldFile { .. } | Self::Freeze { .. } | Self::Resume { .. } => true,
            Self::TakeOver { .. } | Self::HandBack { .. } => true,
        }
    }
}

/// A batch of actions in the screen's own coordinates.
#[derive(Default)]
pub struct Batch {
    pub actor: String,
    /// It comes from whoever has taken over.
    pub by_person: bool,
    pub by_procedure: bool,
    pub batch: ActionBatch,
    /// A person is asked even if no action presses anything.
    pub must_ask: bool,
    /// The caller's idempotency key, and the hash of what was sent with it.
    pub idempotency: Option<(String, blake3::Hash)>,
}

#[derive(Clone, Debug, Default)]
pub struct Acted {
    pub results: Vec<ActionResult>,
    /// `None` if there was no wait for the desktop.
    pub settling: Option<Result<(), Unrest>>,
    pub posting: Option<Posting>,
}
