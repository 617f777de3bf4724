//! All that a session knows. Each part keeps its own data; [`State`] makes the changes that span them.

pub mod books;
pub mod database;
pub mod erp;
pub mod inbox;
pub mod memory;
pub mod phase;
pub mod postings;
mod secrets;

use std::sync::Arc;
use std::time::Duration;

use deskgate_api::{
    AlertCause, Approval, ApprovalState, Document, EventKind, Evidence, Expected, Posting, PostingState,
    ProcedureRun, Session, SessionState, Size, Takeover, Timestamp,
};
use deskgate_gate::approval::OpenApproval;
use deskgate_gate::profile::Profile;
use deskgate_gate::screen::{Hardware, ScreenGate};
use deskgate_gate::sql::Order;

use self::books::Books;
pub use self::books::{Effect, GuestEffect};
use self::database::{NOTHING_SAVED, Uncommitted, rolled_back};
use self::erp::{Erp, records_of};
use self::inbox::{Held, Sender, Subject};
use self::memory::{Memory, because};
use self::phase::{Phase, TearDown};
use self::postings::Postings;
use self::secrets::Secrets;
use crate::gateway::Ruling;
use crate::journal::Entry;
use crate::{Ending, Error};

/// The recording has the rest.
const MAX_LISTED_TAKEOVERS: usize = 100;
const MAX_LISTED_DRAFTS: usize = 20;
const MAX_TASK_CHARACTERS: usize = 200;

/// What a run of a job knows of its earlier runs.
#[derive(Clone, Default)]
pub struct JobTerms {
    /// The parked approval that this run is to use.
    pub approved: Option<Approval>,
    /// The evidence of the run that left a draft, if one did.
    pub draft: Option<Evidence>,
    pub may_park: bool,
    /// A later run could reopen a draft that this one saves.
    pub may_leave_draft: bool,
    /// Warnings for its reviewer, such as of a correction.
    pub notes: Vec<String>,
}

/// What a session starts from.
pub struct Terms {
    pub session: Session,
    pub profile: Arc<Profile>,
    pub hardware: Hardware,
    pub screen: Size,
    /// The values of the profile's secrets.
    pub secrets: Vec<String>,
    pub expected: Vec<Expected>,
    pub document: Option<Document>,
    pub job: Option<JobTerms>,
    /// Random bytes, from which the ids of its approvals are derived.
    pub seed: [u8; 32],
}

/// The task that a standby session is given.
pub struct Assignment {
    pub session: Session,
    pub team: String,
    pub expected: Vec<Expected>,
    pub document: Option<Document>,
    pub job: Option<JobTerms>,
}

/// Why no input goes to the guest now.
pub enum Obstacle {
    Approval(String),
    Frozen,
    TakenOver { by: String },
}

/// What may be left pressed in the guest, to be let go before any further input.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum LeftDown {
    #[default]
    Nothing,
    Buttons,
    KeysAndButtons,
}

pub struct State {
    pub profile: Arc<Profile>,
    pub hardware: Hardware,
    pub screen: Size,
    /// What the operator gave to check the work against.
    pub reference: (Vec<Expected>, Option<Document>),
    pub job: Option<JobTerms>,
    pub phase: Phase,
    pub books: Books,
    pub gate: ScreenGate,
    pub secrets: Secrets,
    pub erp: Erp,
    pub uncommitted: Uncommitted,
    pub postings: Postings,
    pub memory: Memory,
    left_down: LeftDown,
    approval_ids: blake3::OutputReader,
}

pub fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

impl State {
    pub fn new(
        Terms { session, profile, hardware, screen, secrets, expected, document, job, seed }: Terms,
    ) -> Self {
        Self {
            gate: ScreenGate::new(profile.screen.clone()).with_hardware(hardware),
            profile,
            hardware,
            screen,
            reference: (expected, document),
            job,
            phase: Phase::SettingUp { is_logged_in: false },
            books: Books::new(session),
            secrets: Secrets::new(secrets),
            erp: Erp::default(),
            uncommitted: Uncommitted::Nothing,
            postings: Postings::default(),
            memory: Memory::default(),
            left_down: LeftDown::Nothing,
            approval_ids: blake3::Hasher::new_keyed(&seed).finalize_xof(),
        }
    }

    pub fn assign(&mut self, Assignment { session, team, expected, document, job }: Assignment) {
        let Session { task, key, started_by, labels, .. } = session.clone();
        self.books.write(Entry::Assigned { team, by: started_by.clone() });
        self.books.note(EventKind::SessionAssigned { task, key, started_by, labels });
        if let Some(run) = session.job.clone() {
            self.books.note(EventKind::JobRun(run));
        }
        if !expected.is_empty() || document.is_some() {
            self.books.note(EventKind::Reference { expected: expected.clone(), document: document.clone() });
        }
        self.books.session = Session { accelerator: self.books.session.accelerator.take(), ..session };
        (self.reference, self.job) = ((expected, document), job);
    }

    /// Whoever has taken over.
    pub fn driver(&self) -> Option<&String> {
        self.books.session.taken_over_by.as_ref()
    }

    pub fn obstacle(&self, sender: Sender) -> Option<Obstacle> {
        let oldest = self.phase.open_approvals().map(|held| &held.approval).min_by_key(|open| open.expires);
        match self.driver() {
            _ if self.phase.is_frozen() => Some(Obstacle::Frozen),
            Some(by) if sender == Sender::Agent => Some(Obstacle::TakenOver { by: by.clone() }),
            _ => {
                let earlier = self.memory.held_during_errand.as_ref().filter(|_| sender != Sender::Manager);
                oldest.map(|approval| &approval.id).or(earlier).cloned().map(Obstacle::Approval)
            }
        }
    }

    pub fn leave_down(&mut self, left: LeftDown) {
        self.left_down = self.left_down.max(left);
    }

    pub fn take_left_down(&mut self) -> LeftDown {
        std::mem::take(&mut self.left_down)
    }

    /// The state that callers see follows from the phase, the inbox and the driver.
    pub fn save_session(&mut self) {
        self.books.session.state = match self.phase {
            Phase::SettingUp { .. } => SessionState::Starting,
            Phase::Running { .. } if self.phase.open_approvals().next().is_some() => SessionState::Held,
            Phase::Running { .. } if self.driver().is_some() => SessionState::TakenOver,
            Phase::Running { .. } => SessionState::Running,
            Phase::Frozen { .. } => SessionState::Frozen,
            Phase::Ending { .. } => SessionState::Ended,
        };
        if let Some(job) = &mut self.books.session.job {
            job.was_ready |= matches!(self.phase, Phase::Running { .. });
        }
        self.books.session.screen = self.books.session.screenshots.scale(self.screen).shown;
        self.books.save_session();
    }

    /// Call it before the writes are sent, so that a job knows of them after a crash. A login's do not count.
    pub fn note_drafts(&mut self, records: impl Iterator<Item = String>) {
        let Some(job) = self.books.session.job.as_mut().filter(|job| job.was_ready && job.end.is_none())
        else {
            return;
        };
        for record in records.map(|record| format!("{:.200}", self.secrets.redactor().text(&record))) {
            if job.drafts.len() < MAX_LISTED_DRAFTS && !job.drafts.contains(&record) {
                job.drafts.push(record);
            }
        }
        self.save_session();
    }

    /// Gives the approval's id, or `None` unless the session is running and has room for another.
    pub fn open_approval(&mut self, subject: Subject, evidence: Evidence) -> Option<String> {
        let inbox = self.phase.inbox().filter(|inbox| !inbox.is_full())?;
        let draft = (!matches!(subject, Subject::Step(_))).then(|| evidence.clone().into());
        let records = if let Subject::Request(request) = &subject {
            records_of(&request.judgement)
        } else {
            Vec::new()
        };
        let mut random = [0; 8];
        self.approval_ids.fill(&mut random);
        let (id, lasts) =
            (format!("{:016x}", u64::from_be_bytes(random)), seconds(self.profile.limits.approval_seconds.0));
        let approval = Approval::preparing(id.clone(), self.books.session.id.clone(), evidence, lasts);
        let session = &self.books.session;
        let approval = Approval {
            created: self.books.now,
            expires: self.books.now + lasts,
            key: session.key.clone(),
            task: format!("{:.MAX_TASK_CHARACTERS$}", session.task),
            job: session.job.as_ref().map(|job| job.id.clone()),
            ..approval
        };
        self.books.write(Entry::NewApproval(approval.clone().into()));
        inbox.add(Held { approval: OpenApproval::new(approval)?, subject, records, draft });
        self.save_session();
        Some(id)
    }

    /// Writes down that an approval which has left the inbox is closed: first the claim in the store,
    /// then the recording.
    pub fn book_closing(&mut self, approval: &Approval) {
        let is_published = !approval.evidence_digest.is_empty();
        self.save_session();
        self.books.save_approval(
            approval,
            if is_published { ApprovalState::Pending } else { ApprovalState::Preparing },
        );
        let (state, reason) = (approval.state, approval.reason.clone());
        self.books.commit(EventKind::ApprovalClosed { approval: approval.id.clone(), state, reason });
        self.memory.note_closed(approval);
    }

    /// Lets go of what a closed approval held, without running it.
    pub fn discard(&mut self, approval: &Approval, subject: Subject) {
        self.book_closing(approval);
        match subject {
            Subject::Step(_) => self.leave_down(LeftDown::Buttons),
            Subject::Request(request) => {
                let why = format!("approval {} was {}{}", approval.id, approval.state, because(approval));
                self.books.rule(request.ticket, Ruling::Refuse(why));
            }
            // The application believes that they are saved, so it must not go on.
            Subject::Rows { .. } => self.end(Ending::deliberate(format!(
                "approval {} was {}{}",
                approval.id,
                approval.state,
                because(approval)
            ))),
            Subject::File(_) | Subject::Question(_) => {}
        }
    }

    pub fn refuse(&mut self, id: &str, state: ApprovalState, reason: Option<String>) -> Option<Approval> {
        let Held { approval, subject, .. } = self.phase.inbox()?.remove(id)?;
        let approval = approval.close(state, reason);
        self.discard(&approval, subject);
        Some(approval)
    }

    /// Leaving the running phase ends its pass and withdraws its approvals.
    fn change_phase(&mut self, phase: Phase, why: &str) {
        let Phase::Running { inbox, .. } = std::mem::replace(&mut self.phase, phase) else { return };
        for Held { approval, subject, .. } in inbox.into_held() {
            self.discard(&approval.close(ApprovalState::Withdrawn, Some(why.to_owned())), subject);
        }
    }

    /// Cuts the network and refuses input at once.
    pub fn freeze(&mut self, reason: String) -> Result<(), Error> {
        match self.phase {
            Phase::Running { .. } => {
                self.books.push(Effect::SetCut(true));
                self.books.commit(EventKind::SessionFrozen { reason });
                self.change_phase(Phase::Frozen { is_paused: false }, "the session was frozen");
                Ok(())
            }
            Phase::Frozen { .. } => Ok(()),
            Phase::SettingUp { .. } | Phase::Ending { .. } => Err(Error::NotReady("frozen")),
        }
    }

    pub fn resume(&mut self, by: String) -> Result<(), Error> {
        if !self.phase.is_frozen() {
            return Err(Error::NotFrozen);
        }
        self.books.commit(EventKind::SessionResumed { by });
        self.phase = Phase::running();
        self.books.push(Effect::SetCut(false));
        self.leave_down(LeftDown::Buttons);
        Ok(())
    }

    /// The agent's action stops at its next step.
    pub fn take_over(&mut self, by: String) -> Result<(), Error> {
        if matches!(self.phase, Phase::SettingUp { .. } | Phase::Ending { .. }) {
            return Err(Error::NotReady("taken over"));
        } else if let Some(driver) = self.driver() {
            return Err(Error::AlreadyTakenOver(driver.clone()));
        }
        self.books.commit(EventKind::TakenOver { by: by.clone() });
        let (session, time) = (&mut self.books.session, self.books.now);
        session.taken_over_by = Some(by.clone());
        if session.takeovers.len() < MAX_LISTED_TAKEOVERS {
            session.takeovers.push(Takeover { by: by.clone(), time });
        }
        self.leave_down(LeftDown::KeysAndButtons);
        if !self.phase.is_frozen() {
            self.change_phase(Phase::running(), &format!("{by} took over"));
        }
        Ok(())
    }

    pub fn hand_back(&mut self, by: &str, for_anyone: bool, note: &str) -> Result<(), Error> {
        let driver = self.driver().ok_or(Error::NotTakenOver)?;
        if driver != by && !for_anyone {
            return Err(Error::NotYoursToHandBack(driver.clone()));
        }
        self.books.commit(EventKind::HandedBack { by: by.to_owned(), note: note.to_owned() });
        self.books.session.taken_over_by = None;
        self.phase.replace_grant(None);
        self.leave_down(LeftDown::KeysAndButtons);
        (self.memory.hand_backs, self.memory.hand_back_note) = (self.memory.hand_backs + 1, note.to_owned());
        let earlier = self.memory.hand_back_notice.take().map(|earlier| format!("{earlier:.4000}. Then "));
        self.memory.hand_back_notice = Some(format!(
            "{}{by} had taken over, so the screen may have changed. Their note: {note}",
            earlier.unwrap_or_default()
        ));
        Ok(())
    }

    /// From here on nothing is held, and no pass covers anything. The first cause stands.
    pub fn end(&mut self, mut cause: Ending) {
        let tear_down = match self.phase {
            Phase::Ending { .. } => return,
            Phase::SettingUp { is_logged_in: false } => TearDown::NotDue,
            Phase::SettingUp { .. } | Phase::Running { .. } => TearDown::Due,
            Phase::Frozen { .. } => TearDown::Impossible,
        };
        self.books
            .session
            .job
            .iter_mut()
            .for_each(|job| (job.end, job.reached_limit) = (Some(cause.kind), cause.is_limit));
        if self.uncommitted.would_be_lost() {
            self.roll_back(&mut cause);
        }
        if let Some(run) = self.books.session.procedure.clone().filter(ProcedureRun::is_under_way) {
            self.note_procedure(run.cut_short(&cause.reason));
        }
        self.change_phase(
            Phase::Ending { cause, tear_down, was_frozen: self.phase.is_frozen() },
            "the session ended",
        );
        self.save_session();
        self.stop_awaiting("the session ended");
    }

    pub fn note_procedure(&mut self, mut run: ProcedureRun) {
        let (redactor, step) = (self.secrets.redactor(), run.step.as_mut().map(|step| &mut step.text));
        run.error
            .iter_mut()
            .chain(run.results.values_mut())
            .chain(step)
            .for_each(|text| *text = redactor.text(text));
        self.books.commit(EventKind::Procedure(run.clone()));
        self.books.session.procedure = Some(run);
        self.save_session();
    }

    fn roll_back(&mut self, cause: &mut Ending) {
        self.uncommitted = Uncommitted::Nothing;
        self.books.push(Effect::Database(Order::RollBack));
        // An earlier posting of this session stands.
        if self.books.session.posting.as_ref().is_some_and(|earlier| earlier.state != PostingState::Failed) {
            cause.reason += "; nothing more was saved";
        } else {
            cause.reason = format!("{}; {NOTHING_SAVED}", cause.reason);
            self.books.session.posting = Some(rolled_back(&cause.reason));
        }
    }

    /// Asks the database gate for the rows that are due. It answers with them, unless the application is still writing.
    pub fn seal_if_due(&mut self) {
        if self.uncommitted == Uncommitted::Due && self.phase.inbox().is_some() {
            self.uncommitted = Uncommitted::Sealing;
            self.books.push(Effect::Database(Order::Seal));
        }
    }

    /// Whether the ERP or the database has yet to say what it made of a write.
    pub fn awaits_answer(&self) -> bool {
        self.erp.has_unanswered_write() || self.uncommitted.awaits_answer()
    }

    /// The next evidence tells its reviewer why a sequence was cut short.
    pub fn end_pass(&mut self, why: String) {
        if self.phase.replace_grant(None).is_some_and(|grant| !grant.pass.is_used_up()) {
            self.memory.why_pass_ended = Some(why);
        }
    }

    pub fn stop_awaiting(&mut self, why: &str) {
        let stopped = self.postings.stop_awaiting(why);
        self.conclude_sequence(stopped);
    }

    /// The pass ends too, so that no request can reach the ERP on an approval whose outcome is written.
    pub fn conclude_sequence(&mut self, decided: Option<(String, Posting)>) {
        if let Some((id, posting)) = decided {
            self.phase.replace_grant(None);
            self.postings.conclude(&mut self.books, &self.secrets, &id, posting);
        }
    }

    fn patience(&self) -> Option<Duration> {
        self.profile.limits.escalate_seconds.map(|limit| seconds(limit.0))
    }

    /// When [`Self::let_time_pass`] next has something to do.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        let approvals = self
            .phase
            .open_approvals()
            .flat_map(|held| [held.expires(), held.approval.escalates(self.patience())]);
        approvals.flatten().chain(self.phase.grant().map(|grant| grant.ends)).min()
    }

    pub fn let_time_pass(&mut self) {
        let (now, patience) = (self.books.now, self.patience());
        let is_due = |time: Option<Timestamp>| time.is_some_and(|time| time <= now);
        if is_due(self.phase.grant().map(|grant| grant.ends)) {
            self.phase.replace_grant(None);
        }
        for id in Vec::from_iter(self.phase.open_approvals().map(|held| held.approval.id.clone())) {
            let Some(held) = self.phase.held_mut(&id) else { continue };
            if is_due(held.expires()) {
                self.refuse(&id, ApprovalState::Expired, Some("nobody decided in time".into()));
            } else if is_due(held.approval.escalates(patience)) {
                held.approval.escalate();
                self.books.save_approval(&held.approval, held.approval.state);
                self.books.alert(AlertCause::ApprovalOverdue, held.approval.reminder());
            }
        }
    }
}
