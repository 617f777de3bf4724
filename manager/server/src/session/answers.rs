//! Requests that are on their way to the ERP, and what its answers change.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use deskgate_api::{AlertCause, Outcome, PostingState, Timestamp, WriteOutcome};
use deskgate_gate::outcome::OutcomeRule;
use deskgate_gate::wire::{Answer, Records};
use deskgate_gateway::{Inspection, Ruling};
use tokio::task::block_in_place;

use super::desk::Desk;
use super::postings::unknown;

const NO_ANSWER: &str = "the ERP's answer did not arrive";

pub enum Purpose {
    Read,
    FreeWrite,
    Approved(Approved),
}

pub struct Approved {
    pub approval: String,
    /// The request itself was approved, and not a step whose pass covers it.
    pub was_held: bool,
    pub rule: Option<OutcomeRule>,
    /// Those of the writes that the reviewer saw.
    pub subjects: Vec<String>,
}

struct Sent {
    time: Timestamp,
    purpose: Purpose,
    calls: usize,
    /// Its method, if the answer lists records.
    read: Option<String>,
}

#[derive(Default)]
pub struct Unanswered {
    sent: BTreeMap<u64, Sent>,
    last_ticket: u64,
}

impl Unanswered {
    pub fn new_ticket(&mut self) -> u64 {
        self.last_ticket += 1;
        self.last_ticket
    }

    fn has_write(&self) -> bool {
        self.sent.values().any(|sent| !matches!(sent.purpose, Purpose::Read))
    }
}

impl Desk {
    pub fn forward(&mut self, inspection: Inspection, ticket: u64, purpose: Purpose) {
        let wire = self.profile.wire.as_ref();
        let read =
            wire.and_then(|wire| Records::worth_learning(wire, &inspection.request)).map(str::to_owned);
        let is_awaited = read.is_some() || !matches!(purpose, Purpose::Read);
        if is_awaited {
            let calls = inspection.request.shown.calls.len();
            self.unanswered.sent.insert(ticket, Sent { time: Timestamp::now(), purpose, calls, read });
        }
        let ticket = is_awaited.then(|| inspection.ticket(ticket));
        let _ = inspection.ruling.send(Ruling::Forward { ticket });
    }

    pub async fn take_answer(&mut self, ticket: u64, answer: Option<(u16, Bytes)>) -> Result<()> {
        let Some(Sent { time, purpose, calls, read }) = self.unanswered.sent.remove(&ticket) else {
            return Ok(());
        };
        let answer = answer.as_ref().map(|(status, body)| Answer { status: *status, body });
        if let (Some(wire), Some(method), Some(answer)) = (&self.profile.wire, &read, &answer) {
            block_in_place(|| self.records.learn(wire, method, answer, time));
        }
        let approved = match purpose {
            Purpose::Read => return Ok(()),
            Purpose::FreeWrite => None,
            Purpose::Approved(approved) => Some(approved),
        };
        let rule = approved.as_ref().and_then(|approved| approved.rule.as_ref());
        let posting = rule.map(|rule| {
            block_in_place(|| {
                answer.as_ref().map_or_else(|| unknown(NO_ANSWER), |answer| rule.in_answer(answer))
            })
        });
        let outcome = match (posting.as_ref().map(|posting| posting.state), &answer) {
            (Some(PostingState::Posted), _) => WriteOutcome::Confirmed,
            (Some(PostingState::Failed), _) => WriteOutcome::Refused,
            (None, Some(answer)) => block_in_place(|| answer.outcome(calls)),
            _ => WriteOutcome::Unknown,
        };
        self.manager.store.answer_writes(&self.request_id(ticket), outcome, Timestamp::now()).await?;
        match outcome {
            WriteOutcome::Confirmed => {}
            WriteOutcome::Refused => self.end_pass("the ERP refused a write".into()),
            WriteOutcome::Unknown => self.end_pass("the ERP has not said what it made of a write".into()),
        }
        let Some(Approved { approval, was_held, subjects, .. }) = approved else { return Ok(()) };

        if outcome == WriteOutcome::Confirmed {
            self.manager.store.mark_reviewed(&self.erp(), &subjects, time).await?;
        }
        self.unlock(ticket).await?;
        let is_the_erps = answer.as_ref().is_some_and(|answer| !answer.may_be_a_proxys());
        match posting {
            Some(posting) => self.conclude(&approval, posting).await?,
            None if is_the_erps => {}
            None => {
                let why = answer.as_ref().map_or(NO_ANSWER.to_owned(), |answer| {
                    format!("the answer was {}, which does not say what the ERP did", answer.status)
                });
                self.alert(AlertCause::PostingUnknown, format!("approval {approval}: {why}")).await?
            }
        }
        if was_held {
            let outcome = if answer.is_some() { Outcome::Done } else { Outcome::Unknown };
            self.finish_step(&approval, outcome, |_| ()).await?;
        }
        Ok(())
    }

    /// Takes the answers to writes that come within `limit`.
    pub async fn collect_answers(&mut self, limit: Duration) -> Result<()> {
        let mut deadline = std::pin::pin!(tokio::time::sleep(limit));
        while self.unanswered.has_write() && self.next_or(&mut deadline).await?.is_none() {}
        Ok(())
    }

    pub async fn give_up_on_answers(&mut self) -> Result<()> {
        let mut noted = Ok(());
        while let Some(ticket) = self.unanswered.sent.keys().next().copied() {
            noted = noted.and(self.take_answer(ticket, None).await);
        }
        noted
    }
}
