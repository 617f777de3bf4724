//! The half of a session that needs nothing from the guest: its books, its open approvals and its
//! side of the gateway.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
use deskgate_api::{AlertCause, Approval, ApprovalState, EventKind, Evidence, Session, SessionState};
use deskgate_desktop::Hurry;
use deskgate_gate::inbox::Inbox;
use deskgate_gate::pass::Pass;
use deskgate_gate::profile::Profile;
use deskgate_gate::screen::{Judgement, Step};
use deskgate_gate::wire::{RecordId, Records};
use deskgate_gateway::{Inspection, Report, Route, Ruling};
use deskgate_helper_protocol::Target;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::Command;
use super::actions::Origin;
use super::baselines::Reading;
use crate::home::new_id;
use crate::manager::Manager;
use crate::recorder::Recorder;

/// How long the gateway gets to report the connections that the end of the session cut.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);

pub struct Held {
    pub approval: Approval,
    /// The records that the evidence is about.
    pub records: Vec<RecordId>,
    pub what: What,
}

pub enum What {
    Step(Box<HeldStep>),
    Request(Box<Inspection>),
    /// The manager's copy.
    File(Vec<u8>),
    Question,
}

pub struct HeldStep {
    pub step: Step,
    /// The rest of its action, which is judged as usual once this step has run.
    pub rest: VecDeque<Step>,
    pub origin: Origin,
    pub judgement: Judgement,
    pub target: Option<Target>,
    /// Taken when the evidence is gathered.
    pub reading: Option<Reading>,
}

pub enum News {
    Report(Report),
    /// The client of this approval's request has hung up.
    ClientGone(String),
    Alert(AlertCause, String),
    /// A person's command, which goes before the agent's.
    Urgent(Command, OwnedSemaphorePermit),
    /// Not a command, because it must not wait behind a long action.
    Freeze {
        reason: String,
        done: oneshot::Sender<()>,
    },
    TakeOver {
        by: String,
        reply: super::Reply<()>,
    },
}

/// Why no input goes to the guest now.
pub enum Obstacle {
    Approval(String),
    Frozen,
    /// By this person.
    TakenOver(String),
}

pub struct Desk {
    pub manager: Arc<Manager>,
    pub info: Session,
    pub team: String,
    pub profile: Arc<Profile>,
    pub secrets: BTreeMap<String, String>,
    pub passwords: super::typing::Passwords,
    pub recorder: Recorder,
    pub screen: Option<deskgate_desktop::Screen>,
    pub inbox: Inbox<Held>,
    pub has_held_request: Arc<AtomicBool>,
    pub open_approvals: Arc<AtomicUsize>,
    pub records: Records,
    pub reference: super::Reference,
    pub postings: super::postings::Postings,
    pub unanswered: super::answers::Unanswered,
    pub reports: mpsc::Receiver<Report>,
    pub hang_ups: JoinSet<String>,
    pub route: Option<Arc<Route>>,
    pub is_frozen: watch::Sender<bool>,
    pub hurry: Hurry,
    pub urgent: VecDeque<(Command, OwnedSemaphorePermit)>,
    /// The command that is running is a person's, so the next one waits for it.
    pub is_serving_a_person: bool,
    /// The steps that are running are the agent's, so a takeover stops them.
    pub is_agents_turn: bool,
    pub has_changed_hands: bool,
    pub alerted: HashSet<String>,
    /// The destinations by which a search finds this session.
    pub refused: HashSet<String>,
    news: mpsc::Receiver<News>,
    /// How many times the gateway has refused the guest something.
    pub denials: u64,
    /// The size of the free writes that this session has put in the store.
    pub filed_bytes: usize,
    pass: Option<Pass>,
    pub pass_ends: Instant,
    /// The approval that granted the pass.
    pub pass_approval: String,
    /// For the evidence that follows.
    pub why_pass_ended: Option<String>,
}

impl Desk {
    pub fn new(
        manager: Arc<Manager>,
        info: Session,
        team: String,
        profile: Arc<Profile>,
        key: deskgate_recordings::SigningKey,
        news: mpsc::Receiver<News>,
    ) -> Self {
        let limit_bytes = u64::from(profile.limits.recording_mib.0) << 20;
        Self {
            recorder: Recorder::start(&manager.archive, info.id.clone(), key, limit_bytes),
            inbox: Inbox::new(&info.started_by),
            manager,
            info,
            team,
            profile,
            secrets: BTreeMap::new(),
            passwords: Default::default(),
            screen: None,
            has_held_request: Arc::default(),
            open_approvals: Arc::default(),
            records: Records::default(),
            reference: Default::default(),
            postings: Default::default(),
            unanswered: Default::default(),
            reports: mpsc::channel(1).1,
            hang_ups: JoinSet::new(),
            route: None,
            is_frozen: watch::Sender::default(),
            hurry: Hurry::default(),
            urgent: VecDeque::new(),
            is_serving_a_person: false,
            is_agents_turn: false,
            has_changed_hands: false,
            alerted: HashSet::new(),
            refused: HashSet::new(),
            news,
            denials: 0,
            filed_bytes: 0,
            pass: None,
            pass_ends: Instant::now(),
            pass_approval: String::new(),
            why_pass_ended: None,
        }
    }

    pub fn pass(&mut self) -> &mut Option<Pass> {
        self.pass.take_if(|_| Instant::now() >= self.pass_ends);
        &mut self.pass
    }

    pub fn end_pass(&mut self, why: String) {
        if self.pass().take().is_some_and(|pass| !pass.is_used_up()) {
            self.why_pass_ended = Some(why);
        }
    }

    pub fn queue_urgent(&mut self, command: Command, turn: OwnedSemaphorePermit) {
        self.urgent.push_back((command, turn));
        // In any other state, the command is a mistake and no reason to disturb the agent.
        let states = [SessionState::Held, SessionState::Frozen, SessionState::TakenOver];
        if !self.is_serving_a_person && states.contains(&self.inbox.state()) {
            self.hurry.begin();
        }
    }

    pub fn grant(&mut self, approval: &str, pass: Option<Pass>) {
        self.pass_approval = approval.to_owned();
        (self.pass, self.pass_ends) =
            (pass, Instant::now() + Duration::from_secs(self.profile.limits.pass_seconds.0.into()));
    }

    pub fn obstacle(&self) -> Option<Obstacle> {
        let frozen = (self.inbox.state() == SessionState::Frozen).then_some(Obstacle::Frozen);
        let taken_over = self.inbox.driver.clone().filter(|_| self.is_agents_turn).map(Obstacle::TakenOver);
        frozen.or(taken_over).or_else(|| self.inbox.oldest().map(|(id, _)| Obstacle::Approval(id.to_owned())))
    }

    /// People come first, however much the guest sends. Safe to cancel.
    pub async fn next_news(&mut self) -> News {
        tokio::select! {
            biased;
            Some(news) = self.news.recv() => news,
            Some(Ok(approval)) = self.hang_ups.join_next() => News::ClientGone(approval),
            Some(report) = self.reports.recv() => News::Report(report),
            else => std::future::pending().await,
        }
    }

    /// Waits for `work` while answering the gateway.
    pub async fn serving<T>(&mut self, work: impl Future<Output = T>) -> Result<T> {
        let mut work = pin!(work);
        loop {
            if let Some(done) = self.next_or(&mut work).await? {
                return Ok(done);
            }
        }
    }

    /// The same, but gives up at a freeze, or once a request is held: an application that waits
    /// for its answer does nothing else.
    pub async fn serving_until_held<T>(
        &mut self,
        work: impl Future<Output = T>,
    ) -> Result<Result<T, Obstacle>> {
        let mut work = pin!(work);
        loop {
            if let Some(obstacle) = self.obstacle() {
                return Ok(Err(obstacle));
            } else if let Some(done) = self.next_or(&mut work).await? {
                return Ok(Ok(done));
            }
        }
    }

    /// `None` if news came first.
    pub async fn next_or<T>(&mut self, work: impl Future<Output = T>) -> Result<Option<T>> {
        tokio::select! {
            done = work => Ok(Some(done)),
            // Boxed, or every caller's future would hold it, and an unoptimised build would run out of stack.
            news = self.next_news() => Box::pin(self.take_news(news)).await.map(|()| None),
        }
    }

    pub async fn save_state(&mut self) -> Result<()> {
        self.open_approvals.store(self.inbox.all().count(), Relaxed);
        self.has_held_request
            .store(self.inbox.all().any(|held| matches!(held.what, What::Request(_))), Relaxed);
        let screen = self.screen.as_ref().filter(|_| self.info.state != SessionState::Ended);
        let size = screen.map_or(self.info.screen, |screen| self.info.screenshots.scale(screen.size()).shown);
        let (info, inbox) = (&mut self.info, &self.inbox);
        if (info.state, info.screen, &info.taken_over_by, &info.driven_by)
            != (inbox.state(), size, &inbox.driver, &inbox.driven_by)
        {
            (info.taken_over_by, info.driven_by) = (inbox.driver.clone(), inbox.driven_by.clone());
            (self.info.state, self.info.screen) = (self.inbox.state(), size);
            self.save_info().await?;
        }
        Ok(())
    }

    /// The store says "ended" only after the seal.
    pub async fn save_info(&self) -> Result<()> {
        if self.info.state != SessionState::Ended {
            self.manager.store.update_session(&self.info).await?;
            self.manager.changed();
        }
        Ok(())
    }

    pub async fn save_approval(&self, approval: &Approval, from: ApprovalState) -> Result<()> {
        ensure!(
            self.manager.store.update_approval(approval, from).await?,
            "approval {} was changed behind the session's back",
            approval.id
        );
        self.manager.changed();
        Ok(())
    }

    /// Gives `what` back if no further approval can be opened.
    pub async fn open_approval(&mut self, what: What, evidence: Evidence) -> Result<Result<String, What>> {
        let (id, lasts) = (new_id()?, Duration::from_secs(self.profile.limits.approval_seconds.0.into()));
        let approval = Approval::preparing(id.clone(), self.info.id.clone(), evidence, lasts);
        if let Err(held) = self.inbox.hold(
            &id,
            Held { approval: approval.clone(), records: Vec::new(), what },
            approval.expires,
        ) {
            return Ok(Err(held.what));
        }
        self.manager.store.create_approval(&approval).await?;
        self.save_state().await?;
        Ok(Ok(id))
    }

    pub async fn publish(&mut self, id: &str, evidence: Evidence, records: Vec<RecordId>) -> Result<()> {
        let digest = tokio::task::block_in_place(|| evidence.digest(id));
        self.inbox.publish(id, &digest, evidence.reviewers);
        let Some(held) = self.inbox.held_mut(id) else { return Ok(()) };
        held.records = records;
        held.approval = Approval {
            state: ApprovalState::Pending,
            evidence_digest: digest.clone(),
            evidence: evidence.clone(),
            ..held.approval.clone()
        };
        let approval = held.approval.clone();
        self.recorder
            .commit(EventKind::ApprovalRequested {
                approval: id.to_owned(),
                evidence_digest: digest,
                evidence: Box::new(evidence),
            })
            .await?;
        self.save_approval(&approval, ApprovalState::Preparing).await
    }

    /// Writes down that an approval which has left the inbox is closed: first the claim in the
    /// store, then the recording.
    pub async fn book_closing(
        &mut self,
        approval: &mut Approval,
        state: ApprovalState,
        reason: Option<String>,
    ) -> Result<()> {
        let from = std::mem::replace(&mut approval.state, state);
        approval.reason = reason.clone();
        self.save_state().await?;
        self.save_approval(approval, from).await?;
        self.manager.metrics.count("approval", state.as_str());
        tracing::info!(session = self.info.id, approval = approval.id, %state, "an approval closed");
        self.recorder.commit(EventKind::ApprovalClosed { approval: approval.id.clone(), state, reason }).await
    }

    /// Closes an approval without running its step. A held request gets `reason` as its answer.
    pub async fn refuse(
        &mut self,
        mut held: Held,
        state: ApprovalState,
        reason: Option<String>,
    ) -> Result<Approval> {
        self.book_closing(&mut held.approval, state, reason).await?;
        if let What::Request(inspection) = held.what {
            let because =
                held.approval.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            let _ = inspection
                .ruling
                .send(Ruling::Refuse(format!("approval {} was {state}{because}", held.approval.id)));
        }
        Ok(held.approval)
    }

    /// From here on nothing is held, and no pass covers anything.
    pub async fn withdraw_all(&mut self) -> Result<()> {
        let (open, mut withdrawn) = (self.inbox.end(), Ok(()));
        (self.info.state, self.pass) = (SessionState::Ended, None);
        self.hurry.end();
        for (_, held) in open {
            let refused = self.refuse(held, ApprovalState::Withdrawn, Some("the session ended".into())).await;
            withdrawn = withdrawn.and(refused.map(drop));
        }
        withdrawn.and(self.stop_awaiting("the session ended").await)
    }

    /// Runs after the guest has gone. Each part is tried even if another fails. The error is the
    /// reason to close the books with, later.
    pub async fn finish(mut self, reason: &str, was_limit: bool) -> Result<(), String> {
        self.recorder = self.recorder.without_limit();
        let mut failures = Vec::new();
        if was_limit {
            failures.extend(self.alert(AlertCause::LimitReached, reason.to_owned()).await.err());
        }
        failures.extend(self.withdraw_all().await.err());
        let deadline = Instant::now() + DRAIN_LIMIT;
        while let Ok(Some(report)) = tokio::time::timeout_at(deadline, self.reports.recv()).await {
            match report {
                Report::Event(event) => failures.extend(self.note_from_gateway(event).await.err()),
                Report::Answer { ticket, answer } => {
                    failures.extend(self.take_answer(ticket, answer).await.err())
                }
                _ => {}
            }
        }
        failures.extend(self.give_up_on_answers().await.err());
        failures.extend(self.give_up_on_steps().await.err());
        let logouts = if let Some(route) = self.route.take() { route.log_out().await } else { Vec::new() };
        for event in logouts {
            if matches!(event, EventKind::LoggedOut { error: Some(_), .. }) {
                failures.extend(self.alert(AlertCause::LogoutFailed, event.describe()).await.err());
            }
            failures.extend(self.recorder.note(event).await.err());
        }
        failures
            .extend(self.recorder.note(EventKind::SessionEnded { reason: reason.to_owned() }).await.err());
        let closed = async {
            self.recorder.seal().await?;
            let id = self.info.id.clone();
            self.manager.archive.with(move |archive| archive.enter_closing(&id)).await?;
            self.manager.share_recording(&self.info.id).await;
            anyhow::Ok(self.manager.store.abandon_session(self.info.clone(), reason).await?)
        };
        let closed = closed.await;
        self.manager.changed();
        if let Some(error) = failures.first().or(closed.as_ref().err()) {
            tracing::error!(session = self.info.id, "while ending: {error:#}");
        }
        closed.map_err(|_| reason.to_owned())
    }
}
