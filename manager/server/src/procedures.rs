//! Running a procedure. It has no authority of its own: each step is an ordinary batch, and meets the same gates.

use std::sync::Arc;

use deskgate_api::{
    ActionBatch, ActionResult, ActionStatus, Approval, OnStop, ProcedureRun, ProcedureState, Question,
    SessionState, StepInfo, Values,
};
use deskgate_gate::profile::{Instruction, Planned, Procedure, Profile};
use deskgate_session::{Batch, Command};
use deskgate_store::Identity;
use tokio::sync::Mutex;

use crate::services::Services;
use crate::session::{Handle, RateError};

/// A hand-back with this note says that the person has done the step.
const SKIP: &str = "skip";
const MAX_QUESTION_CHARACTERS: usize = 1700;

#[derive(Debug, thiserror::Error)]
pub enum ProcedureError {
    #[error("the profile has no procedure {name:?}; it has: {known}")]
    Unknown { name: String, known: String },
    #[error("`values`: {0}")]
    BadValues(String),
    #[error("no procedure has stopped in this session")]
    NotStopped,
    #[error(transparent)]
    Session(#[from] deskgate_session::Error),
}

/// A procedure with its values put in, and how far it has got.
pub struct Run {
    procedure: Arc<Procedure>,
    steps: Vec<Planned>,
    next: usize,
    /// The step at which it stopped has had all of its input.
    is_step_done: bool,
    on_stop: OnStop,
    report: ProcedureRun,
}

impl Run {
    pub fn new(
        profile: &Profile,
        name: &str,
        values: &Values,
        on_stop: OnStop,
    ) -> Result<Self, ProcedureError> {
        let procedure = profile.procedures.get(name).cloned().ok_or_else(|| {
            let known = profile.procedures.keys().cloned().reduce(|all, name| format!("{all}, {name}"));
            ProcedureError::Unknown { name: format!("{name:.100}"), known: known.unwrap_or("none".into()) }
        })?;
        Self::of(procedure, name, values, on_stop)
    }

    pub fn of(
        procedure: Arc<Procedure>,
        name: &str,
        values: &Values,
        on_stop: OnStop,
    ) -> Result<Self, ProcedureError> {
        let steps = procedure.plan(values).map_err(ProcedureError::BadValues)?;
        let report = ProcedureRun {
            name: name.to_owned(),
            blake3: blake3::hash(procedure.source.as_bytes()).to_string(),
            state: ProcedureState::Running,
            step: None,
            approval: None,
            error: None,
            results: Default::default(),
        };
        Ok(Self { procedure, steps, next: 0, is_step_done: false, on_stop, report })
    }

    fn set_state(
        &mut self,
        state: ProcedureState,
        approval: Option<String>,
        error: Option<String>,
    ) -> ProcedureRun {
        let step = self.steps.get(self.next).map(|step| StepInfo {
            line: self.procedure.line_at(step.offset),
            document_line: step.document_line,
            // The value may be meant for a password field.
            text: match &step.instruction {
                Instruction::Set(aim) => format!("set {:.500}", aim.target.to_string()),
                Instruction::Type(_) => "type a text".into(),
                other => format!("{:.500}", other.to_string()),
            },
        });
        self.report = ProcedureRun { state, step, approval, error, ..self.report.clone() };
        self.report.clone()
    }

    fn is_at_keys(&self, index: usize) -> bool {
        self.steps.get(index).is_some_and(|step| step.instruction.aim().is_none())
    }

    /// The screen may have changed since it stopped, so keys are sent only after another look.
    fn take_up(&mut self, skip: bool) {
        let skip = std::mem::take(&mut self.is_step_done) || skip;
        self.next += usize::from(skip);
        if !self.is_at_keys(self.next) {
            return;
        }
        let Some(guard) = self.steps[..self.next].iter().rposition(|step| step.instruction.aim().is_some())
        else {
            return;
        };
        if guard + 1 == self.next && !skip {
            self.next = guard;
        } else if let Some(aim) = self.steps[guard].instruction.aim() {
            let instruction = Instruction::WaitFor(aim.target.clone().into());
            self.steps.insert(self.next, Planned { instruction, ..self.steps[self.next].clone() });
        }
    }
}

#[derive(Default)]
enum Slot {
    #[default]
    Empty,
    UnderWay(String),
    Stopped(Box<Run>),
}

/// Why a step did not get done.
struct Stop {
    why: String,
    /// A reviewer has said no, so nobody else is asked.
    is_refusal: bool,
}

impl<E: ToString> From<E> for Stop {
    fn from(error: E) -> Self {
        Self { why: error.to_string(), is_refusal: false }
    }
}

/// One session's procedures, of which one runs at a time.
#[derive(Clone)]
pub struct Runner {
    services: Arc<Services>,
    session: Handle,
    id: String,
    /// Whoever started the session.
    starter: Identity,
    /// With the number of times that a run has begun or gone on.
    slot: Arc<Mutex<(Slot, u64)>>,
}

impl Runner {
    pub fn new(services: Arc<Services>, session: Handle, id: String, starter: Identity) -> Self {
        Self { services, session, id, starter, slot: Arc::default() }
    }

    /// It takes the place of one that has stopped.
    pub async fn start(&self, run: Run, caller: String) -> Result<ProcedureRun, ProcedureError> {
        self.launch(caller, |_, _| Ok(run.into())).await
    }

    pub async fn resume(&self, skip: bool, caller: String) -> Result<ProcedureRun, ProcedureError> {
        self.resume_if(skip, caller, None).await
    }

    async fn resume_if(
        &self,
        skip: bool,
        caller: String,
        turn: Option<u64>,
    ) -> Result<ProcedureRun, ProcedureError> {
        let take = move |slot: &mut Slot, now| match std::mem::take(slot) {
            Slot::Stopped(mut run) if turn.is_none_or(|turn| turn == now) => {
                run.take_up(skip);
                Ok(run)
            }
            other => {
                *slot = other;
                Err(ProcedureError::NotStopped)
            }
        };
        self.launch(caller, take).await
    }

    /// The task is its own from the start, so that a caller who hangs up cannot leave a run half begun.
    fn launch(
        &self,
        caller: String,
        take: impl FnOnce(&mut Slot, u64) -> Result<Box<Run>, ProcedureError> + Send + 'static,
    ) -> futures_util::future::BoxFuture<'_, Result<ProcedureRun, ProcedureError>> {
        let (this, (begun, has_begun)) = (self.clone(), tokio::sync::oneshot::channel());
        tokio::spawn(async move {
            let begin = async {
                let (slot, turn) = &mut *this.slot.lock().await;
                if let Slot::UnderWay(name) = slot {
                    return Err(deskgate_session::Error::ProcedureRuns(name.clone()).into());
                }
                let mut run = take(slot, *turn)?;
                (*slot, *turn) = (Slot::UnderWay(run.report.name.clone()), *turn + 1);
                this.publish(run.set_state(ProcedureState::Running, None, None)).await?;
                Ok(run)
            };
            match begin.await {
                Ok(run) => {
                    let _ = begun.send(Ok(run.report.clone()));
                    let _ = this.drive(run, caller).await;
                }
                Err(error) => drop(begun.send(Err(error))),
            }
        });
        Box::pin(async { has_begun.await.unwrap_or(Err(ProcedureError::NotStopped)) })
    }

    async fn publish(&self, run: ProcedureRun) -> Result<(), deskgate_session::Error> {
        self.session.ask(|reply| Command::Procedure { run: run.into(), reply }).await
    }

    async fn drive(&self, mut run: Box<Run>, caller: String) -> Result<(), ProcedureError> {
        let actor = format!("procedure {} of {caller}", run.report.name);
        let (mut stop, hand_backs) = (None, self.session.status().borrow().hand_backs);
        while stop.is_none() && run.next < run.steps.len() {
            stop = self.take_step(&mut run, &actor).await.err();
        }
        let mut slot = self.slot.lock().await;
        let Some(Stop { why, is_refusal }) = stop else {
            slot.0 = Slot::Empty;
            return Ok(self.publish(run.set_state(ProcedureState::Done, None, None)).await?);
        };
        let report = run.set_state(ProcedureState::Stopped, None, Some(why));
        let (asks_person, turn) = (run.on_stop == OnStop::Person && !is_refusal, slot.1);
        slot.0 = Slot::Stopped(run);
        self.publish(report.clone()).await?;
        drop(slot);
        if asks_person {
            let skips = self.hand_to_person(report, hand_backs, turn).await?;
            self.resume_if(skips, caller, Some(turn)).await?;
        }
        Ok(())
    }

    async fn take_step(&self, run: &mut Run, actor: &str) -> Result<(), Stop> {
        let step = run.steps[run.next].clone();
        while let Err(RateError::TooFast { wait, .. }) = self.session.usage.count_actions(1, &None) {
            self.session.usage.touch();
            tokio::time::sleep(wait).await;
        }
        let batch =
            ActionBatch { actions: Vec::from_iter(step.instruction.action()), ..ActionBatch::default() };
        let batch = Batch { actor: actor.to_owned(), by_procedure: true, batch, ..Batch::default() };
        let acted = self.session.ask(|reply| Command::Act { batch, reply }).await?;
        let mut result = acted.results.into_iter().next().unwrap_or(ActionStatus::Done.into());
        let (mut is_done, is_plain) = (true, step.instruction.aim().is_none());
        while let Some(id) = result.approval.take() {
            self.publish(run.set_state(ProcedureState::Held, Some(id.clone()), None)).await?;
            let approval = self.decision_on(id).await?;
            if !approval.has_run() {
                let reason = approval.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                let is_withdrawn = approval.state == deskgate_api::ApprovalState::Withdrawn;
                let fate = if approval.outcome.is_some() {
                    "approved, and may not have run".into()
                } else {
                    approval.state.to_string()
                };
                return Err(Stop {
                    why: format!("approval {} was {fate}{reason}", approval.id),
                    is_refusal: !is_withdrawn,
                });
            }
            self.publish(run.set_state(ProcedureState::Running, None, None)).await?;
            let was_dropped = result.error.is_some() && !result.delivered;
            if was_dropped && is_plain && result.partial {
                return Err("only some of its keys arrived before the application's request was held".into());
            }
            is_done &= !(was_dropped || result.unfinished);
            result = approval.rest.unwrap_or(ActionStatus::Done.into());
        }
        match (result, step.guards) {
            (ActionResult { status: ActionStatus::Done, value, .. }, _) => {
                run.report
                    .results
                    .extend(step.instruction.aim().and_then(|aim| aim.result.clone()).zip(value));
                run.next += usize::from(is_done);
            }
            (ActionResult { missing: true, .. }, Some(count)) => run.next += 1 + count,
            (ActionResult { error, delivered, partial, .. }, _) => {
                run.is_step_done = delivered && is_done;
                // A wait before keys is part of their step, so that skipping it sends no keys blindly.
                let is_guard = matches!(step.instruction, Instruction::WaitFor(_)) && step.guards.is_none();
                run.next += usize::from(is_guard && run.is_at_keys(run.next + 1));
                let arrived = match () {
                    _ if run.is_step_done => "; the step's input had arrived",
                    _ if partial && is_plain => "; some of its keys had arrived",
                    _ => "",
                };
                return Err(format!("{}{arrived}", error.unwrap_or_default()).into());
            }
        }
        Ok(())
    }

    /// Follows a stale approval to the one that takes its place.
    async fn decision_on(&self, mut id: String) -> Result<Approval, Stop> {
        let mut changes = self.services.changes.subscribe();
        loop {
            let approval =
                self.services.store.approval(&id, &self.starter).await?.ok_or("its approval has gone")?;
            match &approval.replaced_by {
                Some(next) => id = next.clone(),
                None if approval.is_settled() => return Ok(approval),
                None => tokio::select! {
                    _ = changes.changed() => {}
                    reason = self.session.until_ended() => return Err(reason.into()),
                },
            }
        }
    }

    /// Returns once someone has handed the session back, with whether they have done the step.
    async fn hand_to_person(
        &self,
        report: ProcedureRun,
        hand_backs: u32,
        turn: u64,
    ) -> Result<bool, ProcedureError> {
        let (mut changes, mut status, mut has_asked) =
            (self.services.changes.subscribe(), self.session.status(), false);
        while status.borrow_and_update().hand_backs == hand_backs {
            let session = self.services.store.session(&self.id, &self.starter).await.ok().flatten();
            let slot = self.slot.lock().await;
            if slot.1 != turn {
                return Err(ProcedureError::NotStopped);
            }
            // Someone who has taken over, or has frozen it, need not be asked.
            has_asked |= session.as_ref().is_some_and(|session| session.taken_over_by.is_some());
            if !has_asked && session.is_some_and(|session| session.state == SessionState::Running) {
                let advice = format!(
                    "Hand back to have the step tried again, or with the note “{SKIP}” if you have done it."
                );
                let text = format!("{:.MAX_QUESTION_CHARACTERS$}. {advice}", report.describe());
                let question = Question { text, hand_over: true };
                if let Ok(asked) = self.session.ask(|reply| Command::Ask { question, reply }).await {
                    self.publish(ProcedureRun { approval: Some(asked.id), ..report.clone() }).await?;
                    has_asked = true;
                }
            }
            drop(slot);
            tokio::select! {
                _ = changes.changed() => {}
                changed = status.changed() => changed.or(Err(ProcedureError::NotStopped))?,
            }
        }
        let note = self.session.ask(|reply| Command::TakeNote { reply }).await?;
        Ok(note.trim_end_matches('.').eq_ignore_ascii_case(SKIP))
    }
}
