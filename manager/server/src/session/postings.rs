//! Following an approved step to what the application made of it.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use deskgate_api::{AlertCause, Approval, ApprovalState, EventKind, Outcome, Posting, PostingState, Source};
use deskgate_gate::outcome::OutcomeRule;
use deskgate_gate::pass::Pass;
use deskgate_gate::profile::{FollowUp, ScreenRule, WireRule};
use deskgate_helper_protocol::role;
use tokio::time::Instant;

use super::Session;
use super::desk::Desk;

const LOOK_AGAIN: Duration = Duration::from_millis(500);

pub enum Awaited {
    /// The answer to a request that the pass covers.
    Request {
        rule: String,
        /// The pass has covered an earlier one, which may have changed something.
        has_sent_others: bool,
    },
    Screen(Box<OnScreen>),
}

pub struct OnScreen {
    rule: OutcomeRule,
    /// What showed already is no news. If that could not be read, nothing is.
    earlier: Option<Vec<String>>,
    /// Set once the sequence is complete.
    deadline: Option<Instant>,
}

#[derive(Default)]
pub struct Postings {
    /// Approvals whose step has begun, until nothing more will be added to them.
    approved: BTreeMap<String, Approval>,
    awaited: Option<(String, Awaited)>,
    /// The last approval that has posted.
    pub posted: Option<String>,
    /// For the agent's next answer.
    pub untold: Option<Posting>,
}

pub fn unknown(why: &str) -> Posting {
    Posting::new(PostingState::Unknown, Some(why.to_owned()))
}

impl Desk {
    pub fn follow(&mut self, approval: Approval, awaited: Option<Awaited>) {
        if let Some(awaited) = awaited {
            self.postings.awaited = Some((approval.id.clone(), awaited));
        }
        self.postings.approved.insert(approval.id.clone(), approval);
    }

    pub async fn amend(&mut self, id: &str, change: impl FnOnce(&mut Approval)) -> Result<Approval> {
        let mut approval =
            anyhow::Context::context(self.postings.approved.remove(id), "an approval vanished")?;
        change(&mut approval);
        let is_awaited =
            approval.posting.as_ref().is_some_and(|posting| posting.state == PostingState::Awaited);
        if approval.outcome.is_none() || is_awaited {
            self.postings.approved.insert(id.to_owned(), approval.clone());
        }
        self.save_approval(&approval, ApprovalState::Approved).await.map(|()| approval)
    }

    pub async fn conclude(&mut self, id: &str, mut posting: Posting) -> Result<()> {
        self.postings.awaited.take_if(|(awaited, _)| awaited == id);
        let record =
            self.postings.approved.get(id).and_then(|approval| approval.posting.as_ref()?.document.clone());
        let redact = |text: String| self.redactor().text(&text);
        (posting.document, posting.message) =
            (posting.document.or(record).map(redact), posting.message.map(redact));
        self.recorder
            .commit(EventKind::Posting { approval: id.to_owned(), posting: posting.clone() })
            .await?;
        (self.info.posting, self.postings.untold) = (Some(posting.clone()), Some(posting.clone()));
        self.save_info().await?;
        self.amend(id, |approval| approval.posting = Some(posting.clone())).await?;
        self.manager.metrics.count("posting", posting.state.as_str());
        if posting.state == PostingState::Posted {
            self.postings.posted = Some(id.to_owned());
        } else if posting.state == PostingState::Unknown {
            self.alert(AlertCause::PostingUnknown, format!("approval {id}: {}", posting.describe())).await?;
        }
        Ok(())
    }

    /// For a request that a pass covers: how to read its answer, if that tells of the posting.
    pub fn await_answer(&mut self, sent: &WireRule) -> Option<OutcomeRule> {
        match &mut self.postings.awaited.as_mut()?.1 {
            Awaited::Request { rule, .. } if *rule == sent.name => {
                self.postings.awaited.take().and(sent.outcome.clone())
            }
            Awaited::Request { has_sent_others, .. } => {
                *has_sent_others = true;
                None
            }
            Awaited::Screen(_) => None,
        }
    }

    /// For steps that the end of the session cut off.
    pub async fn give_up_on_steps(&mut self) -> Result<()> {
        for (id, approval) in self.postings.approved.clone() {
            if approval.posting.is_some_and(|posting| posting.state == PostingState::Awaited) {
                self.conclude(&id, unknown("the session ended")).await?;
            }
            if approval.outcome.is_none() {
                self.finish_step(&id, Outcome::Unknown, |_| ()).await?;
            }
        }
        Ok(())
    }

    /// Without its pass, the request cannot reach the ERP on this approval.
    pub async fn stop_awaiting(&mut self, why: &str) -> Result<()> {
        let Some((id, awaited)) = self.postings.awaited.take() else { return Ok(()) };
        *self.pass() = None;
        let posting = match awaited {
            Awaited::Request { has_sent_others: true, .. } => {
                unknown(&format!("{why}, when only some of its requests were sent"))
            }
            Awaited::Request { .. } => Posting {
                source: Some(Source::Wire),
                ..Posting::new(PostingState::Failed, Some(format!("{why}, and the request was not sent")))
            },
            Awaited::Screen(_) => unknown(why),
        };
        self.conclude(&id, posting).await
    }

    /// When [`Session::look_for_outcome`] is next due.
    pub fn next_look(&self) -> Option<Instant> {
        match &self.postings.awaited.as_ref()?.1 {
            Awaited::Screen(screen) if screen.deadline.is_some() => Some(Instant::now() + LOOK_AGAIN),
            _ => Some(self.pass_ends),
        }
    }

    pub async fn finish_step(
        &mut self,
        id: &str,
        outcome: Outcome,
        change: impl FnOnce(&mut Approval),
    ) -> Result<Approval> {
        self.recorder.commit(EventKind::StepFinished { approval: id.to_owned(), outcome }).await?;
        self.postings.untold = None;
        let approval = self
            .amend(id, |approval| {
                approval.outcome = Some(outcome);
                change(approval)
            })
            .await?;
        let about = format!("approval {id}:");
        if approval.posting.is_none()
            && approval.is_in_doubt()
            && !self.alerted.iter().any(|detail| detail.starts_with(&about))
        {
            self.alert(
                AlertCause::PostingUnknown,
                format!("{about} it is not known whether its step arrived"),
            )
            .await?;
        }
        Ok(approval)
    }
}

impl Session<'_> {
    /// Call before the step runs.
    pub(super) async fn outcome_of(&mut self, rule: &ScreenRule) -> Result<Option<Awaited>> {
        let profile = self.desk.profile.clone();
        let wire_rules = profile.wire.iter().flat_map(|wire| &wire.rules).map(toml::Spanned::get_ref);
        let mut covered = wire_rules.filter(|wire| {
            wire.outcome.is_some()
                && rule.then.iter().any(|next| matches!(next, FollowUp::Request(name) if name.0 == wire.name))
        });
        Ok(match (covered.next(), rule.outcome.clone()) {
            (Some(wire), _) => Some(Awaited::Request { rule: wire.name.clone(), has_sent_others: false }),
            (None, Some(outcome)) => {
                let earlier = self.messages().await?.map(|(earlier, _)| earlier);
                let deadline = rule.then.is_empty().then(|| self.outcome_deadline());
                Some(Awaited::Screen(OnScreen { rule: outcome, earlier, deadline }.into()))
            }
            (None, None) => None,
        })
    }

    fn outcome_deadline(&self) -> Instant {
        Instant::now() + Duration::from_secs(self.desk.profile.limits.outcome_seconds.0.into())
    }

    /// Not what stands in fields, where the agent can type.
    async fn messages(&mut self) -> Result<Option<(Vec<String>, Source)>> {
        let view = &self.guest.view;
        let read = async {
            if let Some(recogniser) = &view.recogniser
                && let fields @ [_, ..] = &recogniser.fields(&view.screen.frame()).await[..]
            {
                return Some((
                    fields.iter().filter_map(|field| field.value.clone()).collect(),
                    Source::Pixels,
                ));
            }
            let controls = view.helper.elements().await.ok()?.into_iter();
            let messages =
                controls.filter(|control| [role::LABEL, role::WINDOW].contains(&control.role.as_str()));
            Some((messages.map(|control| control.name).collect(), Source::Guest))
        };
        self.desk.serving(read).await
    }

    /// With `before_input`, the agent is about to change the screen, so a complete sequence has its last chance.
    pub(super) async fn look_for_outcome(&mut self, before_input: bool) -> Result<()> {
        let (has_pass, is_complete) =
            (self.desk.pass().is_some(), self.desk.pass().as_ref().is_some_and(Pass::is_used_up));
        let deadline = self.outcome_deadline();
        let screen = match &mut self.desk.postings.awaited {
            Some((_, Awaited::Screen(screen))) => screen,
            Some(_) if !has_pass => return self.desk.stop_awaiting("the approved sequence stopped").await,
            _ => return Ok(()),
        };
        screen.deadline = screen.deadline.or(is_complete.then_some(deadline));
        let (deadline, rule, earlier) = (screen.deadline, screen.rule.clone(), screen.earlier.clone());
        let has_stopped = deadline.is_none() && !has_pass;
        let showing = if self.is_paused || (before_input && deadline.is_none() && has_pass) {
            None
        } else {
            self.messages().await?
        };
        let found = showing.zip(earlier).and_then(|((mut texts, source), earlier)| {
            texts.retain(|text| !earlier.contains(text));
            rule.on_screen(&texts, source)
        });
        // After other input, a message of failure may be about that.
        let found = found.filter(|posting| !has_stopped || posting.state == PostingState::Posted);
        match (found, self.desk.postings.awaited.as_ref().map(|(id, _)| id.clone())) {
            (Some(posting), Some(id)) => {
                *self.desk.pass() = None;
                self.desk.conclude(&id, posting).await
            }
            _ if has_stopped => self.desk.stop_awaiting("the approved sequence stopped").await,
            _ if deadline.is_some_and(|deadline| before_input || Instant::now() >= deadline) => {
                self.desk.stop_awaiting("the screen showed neither sign").await
            }
            _ => Ok(()),
        }
    }
}
