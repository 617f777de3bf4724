//! What a session needs from its recording and the store.

use std::collections::BTreeSet;

use deskgate_api::{
    Alert, Approval, ApprovalState, EventKind, FaintText, Screenshot, Session, Timestamp, Write, WriteOutcome,
};

use crate::Ending;
use crate::gateway::Ticket;

pub trait Journal: Send {
    /// It never runs backwards.
    fn now(&self) -> Timestamp;

    fn write(&mut self, entry: Entry) -> impl Future<Output = Result<(), Ending>> + Send;

    fn look_up(&mut self, query: Query) -> impl Future<Output = Result<History, Ending>> + Send;
}

#[derive(Clone)]
pub enum Entry {
    /// Records what has happened. It reaches the disk with the next commit.
    Note(EventKind),
    /// Records what is about to happen, and waits for the disk.
    Commit(EventKind),
    Session(Box<Session>),
    NewApproval(Box<Approval>),
    /// Fails unless the stored approval is in this state. That makes it the claim on an approved step.
    Approval(Box<Approval>, ApprovalState),
    Alert(Alert),
    /// A search finds the session by the destinations that it was refused.
    Denial {
        protocol: String,
        destination: String,
    },
    /// A request's writes, before it is sent. Each has its subjects: the records and lines that it may change.
    Writes(Ticket, Vec<(Write, BTreeSet<String>)>),
    Answer(Ticket, WriteOutcome, Timestamp),
    /// A posting that was sent at this time, with the writes to these subjects in its evidence, went through.
    Reviewed(Vec<String>, Timestamp),
    Unlock(Ticket),
    /// A secret is about to be typed, so the ERP may count a failed login.
    LoginAttempted,
    SetUpDone,
    /// A standby session has been given a task of this team.
    Assigned {
        team: String,
        by: String,
    },
}

pub enum Query {
    /// Takes back this request's writes if a posting has locked one of their subjects.
    WithdrawIfLocked(Ticket),
    Writes {
        /// First locks the first group of subjects for this request, which keeps other writes from them.
        lock: Option<Ticket>,
        subjects: Vec<Vec<String>>,
        /// Also asks for the faint text that the agent was given.
        is_for_evidence: bool,
        takes_screenshot: bool,
    },
}

#[derive(Default)]
pub struct History {
    /// Another request has the lock.
    pub is_locked: bool,
    /// The client of the request that asked for the lock has hung up. The shell fills this in.
    pub has_client_gone: bool,
    /// For each group of subjects, any session's writes that may have reached it, oldest first.
    pub writes: Vec<Vec<Write>>,
    /// This session's writes that no reviewer has dealt with.
    pub unreviewed: Vec<Write>,
    pub screenshot: Option<Screenshot>,
    pub faint_texts: Vec<FaintText>,
}
