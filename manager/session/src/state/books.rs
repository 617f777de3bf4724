//! The effects that one event leads to, and the session's row in the store.

use std::collections::HashSet;

use deskgate_api::{Alert, AlertCause, Approval, ApprovalState, EventKind, Session, SessionState, Timestamp};
use deskgate_gate::sql::Order;

use crate::gateway::{Ruling, Ticket};
use crate::guest::Task;
use crate::journal::{Entry, Query};
use crate::{Error, Reply};

pub enum Effect {
    Write(Entry),
    /// Always the last effect. Its answer is the next event.
    LookUp(Query),
    Guest(GuestEffect),
    Rule(Ticket, Ruling),
    Database(Order),
    SetCut(bool),
    Reply(Box<dyn FnOnce() + Send>),
}

pub enum GuestEffect {
    Start(Task),
    Cancel,
    PersonWaiting(bool),
}

pub struct Books {
    /// The time of the event that is being handled.
    pub now: Timestamp,
    pub session: Session,
    saved: Session,
    alerts: HashSet<String>,
    effects: Vec<Effect>,
    /// They go last, so that the caller's next question agrees with its answer.
    replies: Vec<Effect>,
}

impl Books {
    pub fn new(session: Session) -> Self {
        let (now, saved) = (session.created, session.clone());
        Self { now, session, saved, alerts: HashSet::new(), effects: Vec::new(), replies: Vec::new() }
    }

    pub fn push(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub fn write(&mut self, entry: Entry) {
        self.push(Effect::Write(entry));
    }

    pub fn note(&mut self, event: EventKind) {
        self.write(Entry::Note(event));
    }

    pub fn commit(&mut self, event: EventKind) {
        self.write(Entry::Commit(event));
    }

    pub fn rule(&mut self, ticket: Ticket, ruling: Ruling) {
        self.push(Effect::Rule(ticket, ruling));
    }

    pub fn reply<T: Send + 'static>(&mut self, reply: &mut Reply<T>, answer: Result<T, Error>) {
        let sender = reply.0.take();
        self.replies.extend(sender.map(|sender| Effect::Reply(Box::new(|| _ = sender.send(answer)))));
    }

    /// The store says "ended" only once the recording is sealed.
    pub fn save_session(&mut self) {
        if self.session != self.saved && self.session.state != SessionState::Ended {
            self.saved = self.session.clone();
            self.write(Entry::Session(self.session.clone().into()));
        }
    }

    pub fn save_approval(&mut self, approval: &Approval, from: ApprovalState) {
        self.write(Entry::Approval(approval.clone().into(), from));
    }

    /// The same alert is raised once in a session.
    pub fn alert(&mut self, cause: AlertCause, detail: String) {
        if self.alerts.insert(detail.clone()) {
            self.commit(EventKind::Alert { cause, detail: detail.clone() });
            self.write(Entry::Alert(Alert {
                session: self.session.id.clone(),
                time: self.now,
                cause,
                detail,
            }));
        }
    }

    pub fn alerts(&self) -> &HashSet<String> {
        &self.alerts
    }

    pub fn take_effects(&mut self, lookup: Option<Query>) -> Vec<Effect> {
        match lookup {
            Some(query) => self.effects.push(Effect::LookUp(query)),
            None => self.effects.append(&mut self.replies),
        }
        std::mem::take(&mut self.effects)
    }
}
