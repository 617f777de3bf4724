//! A running session's open approvals. An approval leaves with what it holds, so nothing runs twice.

use std::collections::{BTreeMap, VecDeque};

use deskgate_api::{Action, Approval, ApprovalState, Evidence, Timestamp};
use deskgate_gate::approval::{OpenApproval, Tally};
use deskgate_gate::profile::Reviewers;
use deskgate_gate::read_back::ReadBack;
use deskgate_gate::screen::{Judgement, Step};
use deskgate_gate::wire::{Decoded, RecordId, WireJudgement};
use deskgate_helper_protocol::Target;

use crate::Reply;
use crate::gateway::Ticket;

/// More requests than this are refused while the earlier ones wait.
const MAX_OPEN_APPROVALS: usize = 16;

pub struct Held {
    pub approval: OpenApproval,
    pub subject: Subject,
    /// The ERP's records that the evidence is about.
    pub records: Vec<RecordId>,
    /// Evidence that lacks only what the store knows. A step has none until the guest is observed.
    pub draft: Option<Box<Evidence>>,
}

/// What waits for the decision.
pub enum Subject {
    Step(Box<HeldStep>),
    Request(Box<Request>),
    /// A transaction that waits in the database.
    Rows {
        document: Option<String>,
        /// Of the rules that hold its rows, those that can demand more reviewers.
        reviewers: Vec<Reviewers>,
    },
    /// The manager's copy of a file that would leave the guest.
    File(Vec<u8>),
    /// The agent is answered once its question is published.
    Question(Reply<Approval>),
}

pub struct HeldStep {
    pub step: Step,
    /// The rest of its action, which is judged as usual once this step has run.
    pub rest: VecDeque<Step>,
    pub origin: Origin,
    pub judgement: Judgement,
    pub target: Option<Target>,
}

/// A request that waits in the gateway.
pub struct Request {
    pub ticket: Ticket,
    pub decoded: Decoded,
    pub judgement: WireJudgement,
    /// Its record was read back and is not posted yet, so that reading it again tells the outcome.
    pub read_back: Option<Box<ReadBack>>,
    /// What reading its record back gave reason to doubt.
    pub warning: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    Agent,
    /// Whoever has taken over.
    Person,
    /// The manager itself, as in a tear-down.
    Manager,
}

/// The action that steps come from, and what was sent with it.
#[derive(Clone)]
pub struct Origin {
    pub sender: Sender,
    pub action: Action,
    /// The action as far as it is recorded.
    pub recorded: Action,
    /// Some of it may have gone into a password field.
    pub is_masked: bool,
    /// It comes from a step by name, so the recording knows its control already.
    pub is_by_name: bool,
    pub note: Option<String>,
    pub needs_review: bool,
    /// The rest of a call that its vendor flagged.
    pub later_actions: Vec<Action>,
}

impl Origin {
    pub fn new(sender: Sender, action: Action) -> Self {
        let recorded = action.clone();
        Self {
            sender,
            action,
            recorded,
            is_masked: false,
            is_by_name: false,
            note: None,
            needs_review: false,
            later_actions: Vec::new(),
        }
    }
}

#[derive(Default)]
pub struct Inbox {
    open: BTreeMap<String, Held>,
}

impl Inbox {
    pub fn is_full(&self) -> bool {
        self.open.len() >= MAX_OPEN_APPROVALS
    }

    pub fn add(&mut self, held: Held) {
        self.open.insert(held.approval.id.clone(), held);
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Held> {
        self.open.get_mut(id)
    }

    pub fn remove(&mut self, id: &str) -> Option<Held> {
        self.open.remove(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Held> {
        self.open.values()
    }

    pub fn into_held(self) -> impl Iterator<Item = Held> {
        self.open.into_values()
    }
}

impl Held {
    pub fn step(&self) -> Option<&HeldStep> {
        if let Subject::Step(step) = &self.subject { Some(step) } else { None }
    }

    pub fn request(&self) -> Option<&Request> {
        if let Subject::Request(request) = &self.subject { Some(request) } else { None }
    }

    pub fn is_preparing(&self) -> bool {
        self.approval.state == ApprovalState::Preparing
    }

    /// `None` once the reviewers have agreed: the claim then says whether that was in time.
    pub fn expires(&self) -> Option<Timestamp> {
        (self.approval.tally() != Tally::Agreed).then_some(self.approval.expires)
    }
}
