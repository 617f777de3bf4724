//! From a reviewer's decision to the one run of a held step.
//!
//! The order is fixed: record the decision; look again; claim the approval in the store; sync the
//! intent to the recording; act. A crash after the claim leaves the outcome unknown, never retried.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result};
use deskgate_api::{
    ActionResult, ActionStatus, Approval, ApprovalState, Ask, Decision, EventKind, Outcome, Posting,
    PostingState, RecordedDecision, Timestamp, Verdict,
};
use deskgate_gate::inbox::{Claim, Tally};
use deskgate_gate::pass::Pass;
use deskgate_gate::screen;
use deskgate_gate::wire::WireJudgement;
use deskgate_helper_protocol::Target;

use super::Session;
use super::actions::{Origin, interrupted_by};
use super::answers::{Approved, Purpose};
use super::desk::{Held, HeldStep, What};
use super::evidence::digest_of_changes;
use super::requests::BEING_POSTED;
use crate::http::Problem;

const WITHDRAWN: &str = "the approval was withdrawn meanwhile";

/// A field's text is checked with the other fields, where a clock can be excused.
fn without_values(target: Option<&Target>) -> Option<Target> {
    let mut target = target?.clone();
    target.control.value = None;
    Some(target)
}

impl Session<'_> {
    pub(super) async fn expire(&mut self, id: &str) -> Result<()> {
        self.close(id, ApprovalState::Expired, Some("nobody decided in time".into())).await.map(drop)
    }

    async fn close(
        &mut self,
        id: &str,
        state: ApprovalState,
        reason: Option<String>,
    ) -> Result<Result<Approval, Problem>> {
        let Some(held) = self.desk.inbox.close(id) else {
            return Ok(Err(Problem::conflict(WITHDRAWN)));
        };
        let was_step = matches!(held.what, What::Step(_));
        let approval = self.desk.refuse(held, state, reason).await?;
        if state == ApprovalState::Rejected {
            self.files.refuse(&approval);
            let reviewer = approval.decisions.last().map(|decision| decision.reviewer.clone());
            self.rejected.extend(digest_of_changes(&approval.evidence).zip(reviewer));
        }
        if was_step {
            self.let_go().await?;
        }
        Ok(Ok(approval))
    }

    pub(super) async fn decide(
        &mut self,
        id: &str,
        reviewer: String,
        decision: Decision,
    ) -> Result<Result<Approval, Problem>> {
        let tally = match self.desk.inbox.vote(id, &reviewer, &decision, Timestamp::now()) {
            Ok(tally) => tally,
            Err(refusal) => return Ok(Err(refusal.into())),
        };
        let Decision { approve, evidence_digest, reason } = decision;
        let event = EventKind::Decision {
            approval: id.to_owned(),
            reviewer: reviewer.clone(),
            approve,
            reason: reason.clone(),
            evidence_digest,
        };
        self.desk.recorder.commit(event).await?;
        let held = self.desk.inbox.held_mut(id).context("an approval vanished")?;
        held.approval.decisions.push(RecordedDecision {
            reviewer,
            approve,
            reason: reason.clone(),
            time: Timestamp::now(),
        });
        let approval = held.approval.clone();
        self.desk.save_approval(&approval, ApprovalState::Pending).await?;

        match tally {
            Tally::NeedsMore => Ok(Ok(approval)),
            Tally::Rejected => self.close(id, ApprovalState::Rejected, reason).await,
            Tally::Agreed => {
                let ticket = self.desk.unanswered.new_ticket();
                let carried_out = self.carry_out(id, ticket, reason).await?;
                if !carried_out.as_ref().is_ok_and(|approval| approval.state == ApprovalState::Approved) {
                    self.desk.unlock(ticket).await?;
                }
                Ok(carried_out)
            }
        }
    }

    /// A held request is sent with `ticket`, and its approval gets its outcome when the ERP answers.
    async fn carry_out(
        &mut self,
        id: &str,
        ticket: u64,
        reason: Option<String>,
    ) -> Result<Result<Approval, Problem>> {
        let rule = match self.desk.inbox.held(id) {
            Some(Held { what: What::Step(held), .. }) => held.judgement.rule.clone(),
            _ => None,
        };
        let awaited = if let Some(rule) = &rule { self.outcome_of(rule).await? } else { None };
        if let Some(change) = self.change_since_evidence(id, ticket).await? {
            return self.replace(id, change).await;
        }
        if let Some(Held { what: What::Request(inspection), .. }) = self.desk.inbox.held(id)
            && inspection.client_gone.is_cancelled()
        {
            return self
                .close(id, ApprovalState::Withdrawn, Some("the request's client has gone".into()))
                .await;
        }
        let Some((Held { mut approval, records, what }, claim)) = self.desk.inbox.claim(id, Timestamp::now())
        else {
            return self
                .close(id, ApprovalState::Expired, Some("the time ran out before the step could run".into()))
                .await;
        };
        let judgement = if let What::Request(inspection) = &what {
            Some(self.desk.judge(&inspection.request))
        } else {
            None
        };
        let wire_outcome = judgement.as_ref().and_then(|judgement| match &judgement.rules[..] {
            [rule] => rule.outcome.clone(),
            _ => None,
        });
        if awaited.is_some() || wire_outcome.is_some() {
            let document =
                records.first().and_then(|record| self.desk.records.key(record)).map(str::to_owned);
            approval.posting = Some(Posting { document, ..Posting::new(PostingState::Awaited, None) });
        }
        if matches!(what, What::Step(_)) {
            self.desk.stop_awaiting("another step was approved").await?;
        }
        self.desk.book_closing(&mut approval, ApprovalState::Approved, reason).await?;
        self.desk.follow(approval.clone(), awaited);
        self.desk.why_pass_ended.take_if(|_| approval.may_post());

        let (mut outcome, mut rest) = (Outcome::Done, ActionStatus::Done.into());
        match what {
            What::Step(held) => {
                self.desk.grant(id, rule.and_then(|rule| Pass::grant(&rule, &approval.evidence, records)));
                (outcome, rest) = self.run_approved_step(id, *held, claim).await?;
                self.desk.collect_answers(Duration::from_secs(1)).await?;
                self.look_for_outcome(false).await?;
            }
            What::File(_) => self.files.release(&approval),
            What::Question => {
                let person =
                    approval.decisions.last().filter(|_| approval.evidence.asks == Some(Ask::HandOver));
                if let Some(person) = person
                    && self.desk.take_over(person.reviewer.clone()).await?.is_err()
                {
                    outcome = Outcome::Unknown;
                }
            }
            What::Request(inspection) => {
                let judgement = WireJudgement {
                    verdict: Verdict::Hold,
                    ..judgement.context("a request has no verdict")?
                };
                self.desk
                    .file_writes(ticket, &judgement, Some(self.desk.name_of(&inspection.request)))
                    .await?;
                let subjects = self.desk.subjects(&records);
                let approved =
                    Approved { approval: id.to_owned(), was_held: true, rule: wire_outcome, subjects };
                inspection.flight.start_counting();
                self.desk.forward(*inspection, ticket, Purpose::Approved(approved));
                return Ok(Ok(approval));
            }
        }
        let rest = Some(rest).filter(|rest| rest.status != ActionStatus::Done);
        self.desk.finish_step(id, outcome, |approval| approval.rest = rest).await.map(Ok)
    }

    /// Reads everything again, and says what is no longer as the reviewer saw it. It locks a request's records.
    async fn change_since_evidence(&mut self, id: &str, ticket: u64) -> Result<Option<&'static str>> {
        let Some(held) = self.desk.inbox.held(id) else { return Ok(None) };
        let (records, writes) = (held.records.clone(), held.approval.evidence.writes.clone());
        if let What::File(_) | What::Question = held.what {
            return Ok(None);
        } else if let What::Step(held) = &held.what {
            let (step, target, reading) =
                (held.step.clone(), without_values(held.target.as_ref()), held.reading.clone());
            if !self.still_reads_as(&reading.context("a step has no evidence")?).await? {
                return Ok(Some("the fields changed"));
            }
            // Last, so that as little time as possible lies between this look and the input.
            if without_values(self.desk.serving(self.guest.target_of(&step)).await?.as_ref()) != target {
                return Ok(Some("the target changed"));
            }
        } else if !self.desk.lock(ticket, &records).await? {
            return Ok(Some(BEING_POSTED));
        }
        let shown: HashSet<_> = writes.iter().collect();
        let has_new_write =
            self.desk.writes_to_show(&records).await?.iter().any(|write| !shown.contains(write));
        Ok(has_new_write.then_some("the record was written to"))
    }

    /// Closes a stale approval, and raises a new one for the same step as things are now.
    async fn replace(&mut self, id: &str, change: &str) -> Result<Result<Approval, Problem>> {
        let Some(Held { mut approval, what, .. }) = self.desk.inbox.close(id) else {
            return Ok(Err(Problem::conflict(WITHDRAWN)));
        };
        approval.replaced_by = match what {
            What::Request(inspection) => self.desk.hold_request(inspection).await?,
            What::File(_) | What::Question => None,
            What::Step(held) => {
                let target = self.desk.serving(self.guest.target_of(&held.step)).await?;
                match self.judge(held.step, target.as_ref(), true, true).await? {
                    (screen::Ruling::Hold(step), mut judgement) => {
                        if judgement.rule.is_none() {
                            judgement.reason = format!("it was held before, and {change}");
                        }
                        self.hold(HeldStep {
                            step,
                            rest: held.rest,
                            origin: held.origin,
                            judgement,
                            target,
                            reading: None,
                        })
                        .await?
                        .approval
                    }
                    _ => self.let_go().await.map(|()| None)?,
                }
            }
        };
        self.desk
            .book_closing(
                &mut approval,
                ApprovalState::Stale,
                Some(format!("{change} after the evidence was gathered")),
            )
            .await?;
        Ok(Ok(approval))
    }

    async fn run_approved_step(
        &mut self,
        id: &str,
        held: HeldStep,
        claim: Claim,
    ) -> Result<(Outcome, ActionResult)> {
        self.desk.is_agents_turn = held.origin.person.is_none();
        held.reading.into_iter().for_each(|reading| self.baselines.note_approved(id, reading));
        let permit = self.gate.permit_approved(held.step, held.target.as_ref(), &held.judgement, claim);
        let input = &mut self.guest.input;
        if self.desk.serving(async { input.deliver(permit).await.and(input.confirm().await) }).await?.is_err()
        {
            self.was_cut_off = true;
            return Ok((Outcome::Unknown, ActionStatus::Done.into()));
        }
        let mut rest = ActionResult::from(ActionStatus::Done);
        if !held.rest.is_empty() {
            rest = self
                .run_steps(
                    held.rest,
                    &Origin { review: false, later_actions: Vec::new(), ..held.origin },
                    false,
                )
                .await?;
            rest.partial = rest.status != ActionStatus::Done;
            self.desk.recorder.note(EventKind::ActionResult(rest.clone())).await?;
        }
        let settled = self.desk.serving_until_held(self.guest.view.settle(self.settle_limit())).await?;
        if let (Err(obstacle), ActionStatus::Done) = (settled, rest.status) {
            rest = interrupted_by(obstacle, true);
        }
        Ok((Outcome::Done, rest))
    }
}
