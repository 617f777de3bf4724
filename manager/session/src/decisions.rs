//! From a reviewer's decision to the one run of what was held.
//!
//! The order is fixed: record the decision; look again; claim the approval in the store; sync the
//! intent to the recording; act. A crash after the claim leaves the outcome unknown, never retried.
//! A step needs the guest, so `errands::approved_step` takes it from the second of these on.

use std::collections::HashSet;

use deskgate_api::{Approval, ApprovalState, Ask, Decision, EventKind, Outcome, Posting, PostingState};
use deskgate_gate::approval::{Claim, Refusal, Tally};
use deskgate_gate::sql::Order;
use deskgate_gate::wire::RecordId;

use crate::journal::{Entry, History, Query};
use crate::requests::{self, BEING_POSTED, CLIENT_GONE};
use crate::state::database::Uncommitted;
use crate::state::erp::{Approved, Leave};
use crate::state::inbox::{Held, Subject};
use crate::state::postings::Sign;
use crate::state::{Effect, State};
use crate::{Error, evidence};

pub enum Decided {
    /// Nothing more follows from this decision.
    Settled(Box<Approval>),
    /// Pass the answer to [`send_request`].
    SendRequest(Query),
    RunStep,
}

pub fn decide(state: &mut State, id: &str, reviewer: String, decision: Decision) -> Result<Decided, Error> {
    let held = state.phase.held_mut(id).ok_or(Refusal::Closed)?;
    let tally =
        held.approval.vote(&state.books.session, reviewer.clone(), decision.clone(), state.books.now)?;
    let Decision { approve, evidence_digest, reason } = decision;
    let (approval, reason_given) = (id.to_owned(), reason.clone());
    state.books.commit(EventKind::Decision {
        approval,
        reviewer,
        approve,
        reason: reason_given,
        evidence_digest,
    });
    state.books.save_approval(&held.approval, ApprovalState::Pending);

    match tally {
        Tally::NeedsMore => settled(Some((*held.approval).clone())),
        Tally::Rejected => settled(state.refuse(id, ApprovalState::Rejected, reason)),
        Tally::Agreed => carry_out(state, id),
    }
}

fn settled(approval: Option<Approval>) -> Result<Decided, Error> {
    approval.map(|approval| Decided::Settled(approval.into())).ok_or(Error::Withdrawn)
}

/// Begins what the reviewers have agreed to.
pub fn carry_out(state: &mut State, id: &str) -> Result<Decided, Error> {
    let held = state.phase.held(id).ok_or(Error::Withdrawn)?;
    match &held.subject {
        Subject::Step(_) => Ok(Decided::RunStep),
        Subject::Request(request) => {
            Ok(Decided::SendRequest(evidence::writes_query(state, &held.records, Some(request.ticket))))
        }
        Subject::Rows { .. } => settled(commit_rows(state, id)),
        Subject::File(_) | Subject::Question(_) => settled(grant_request_of_agent(state, id)),
    }
}

/// The approval gets its outcome when the database answers.
fn commit_rows(state: &mut State, id: &str) -> Option<Approval> {
    let (approval, claimed) = claim(state, id, None, true)?;
    if claimed.is_some() {
        state.uncommitted = Uncommitted::Committing { approval: id.to_owned() };
        state.books.push(Effect::Database(Order::Commit));
    }
    Some(approval)
}

/// An approved file may be fetched from now on, and an approved hand-over goes to its reviewer.
fn grant_request_of_agent(state: &mut State, id: &str) -> Option<Approval> {
    let (approval, claimed) = claim(state, id, None, false)?;
    if claimed.is_none() {
        return Some(approval);
    }
    let person = approval.decisions.last().filter(|_| approval.evidence.asks == Some(Ask::HandOver));
    let has_failed = person.is_some_and(|person| state.take_over(person.reviewer.clone()).is_err());
    state.save_session();
    state.postings.finish_step(
        &mut state.books,
        id,
        if has_failed { Outcome::Unknown } else { Outcome::Done },
        None,
    )
}

pub struct Claimed {
    pub claim: Claim,
    pub subject: Subject,
    pub records: Vec<RecordId>,
}

/// Closes an agreed approval. Unless its time has run out, the caller must now run what it held.
pub fn claim(
    state: &mut State,
    id: &str,
    sign: Option<Sign>,
    awaits_posting: bool,
) -> Option<(Approval, Option<Claimed>)> {
    let Held { approval, subject, records, .. } = state.phase.inbox()?.remove(id)?;
    let (mut approval, claim) = approval.claim(state.books.now);
    let Some(claim) = claim else {
        state.discard(&approval, subject);
        return Some((approval, None));
    };
    if awaits_posting {
        let document = match &subject {
            Subject::Rows { document, .. } => document.clone(),
            _ => records.first().and_then(|record| state.erp.records.key(record)).map(str::to_owned),
        };
        approval.posting = Some(Posting { document, ..Posting::new(PostingState::Awaited, None) });
    }
    if matches!(subject, Subject::Step(_)) {
        state.stop_awaiting("another step was approved");
    }
    state.book_closing(&approval);
    state.postings.follow(&approval, sign);
    state.memory.has_claimed |= approval.may_post();
    state.memory.why_pass_ended.take_if(|_| approval.may_post());
    Some((approval, Some(Claimed { claim, subject, records })))
}

/// What the store says has changed since the evidence was gathered.
pub fn change_in_store(state: &State, held: &Held, history: &History) -> Option<&'static str> {
    let shown: HashSet<_> = held.approval.evidence.writes.iter().collect();
    let has_new_write = evidence::writes_to_show(state, history).iter().any(|write| !shown.contains(write));
    history.is_locked.then_some(BEING_POSTED).or(has_new_write.then_some("the record was written to"))
}

/// Closes an approval whose evidence no longer holds. `hold_again` raises a new one as things are now.
pub fn replace(
    state: &mut State,
    id: &str,
    change: &str,
    hold_again: impl FnOnce(&mut State, Subject) -> Option<String>,
) -> Option<Approval> {
    let Held { approval, subject, .. } = state.phase.inbox()?.remove(id)?;
    let stale =
        approval.close(ApprovalState::Stale, Some(format!("{change} after the evidence was gathered")));
    let stale = Approval { replaced_by: hold_again(state, subject), ..stale };
    state.book_closing(&stale);
    Some(stale)
}

/// The approval gets its outcome when the ERP answers.
pub fn send_request(state: &mut State, id: &str, history: &History) -> Option<Approval> {
    let held = state.phase.held(id)?;
    let request = held.request()?;
    let unlock = Entry::Unlock(request.ticket);
    let rule = if let [only] = &request.judgement.rules[..] { only.outcome.clone() } else { None };
    if history.has_client_gone {
        state.books.write(unlock);
        return state.refuse(id, ApprovalState::Withdrawn, Some(CLIENT_GONE.into()));
    } else if let Some(change) = change_in_store(state, held, history) {
        state.books.write(unlock);
        return replace(state, id, change, |state, subject| match subject {
            Subject::Request(request) => requests::hold(state, request),
            _ => None,
        });
    }
    let (approval, claimed) = claim(state, id, None, rule.is_some())?;
    if let Some(Claimed { subject: Subject::Request(request), records, .. }) = claimed {
        let approved = Approved {
            approval: id.to_owned(),
            was_held: true,
            rule,
            subjects: state.erp.subjects(&records),
        };
        state.erp.file_writes(&mut state.books, &state.secrets, &request);
        state.erp.forward(&mut state.books, state.profile.wire.as_ref(), &request, Leave::Approved(approved));
    } else {
        state.books.write(unlock);
    }
    Some(approval)
}
