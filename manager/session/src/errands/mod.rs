//! The work that takes turns at the guest. Each errand is a small state machine: it is woken with what it
//! waited for, changes the session's state, and says what it waits for next.

mod approved_step;
mod batch;
mod by_name;
mod files;
mod outcome;
mod profile_steps;
mod release;
mod set_up;
mod steps;
mod tear_down;
mod verdict;
pub mod wait;

use std::ops::ControlFlow::{Break, Continue};

use deskgate_api::{Approval, Ask, Evidence, FileInfo, Files, Question, Session};

pub use self::approved_step::ApprovedStep;
pub use self::batch::BatchErrand;
pub use self::release::Release;
pub use self::set_up::SetUp;
pub use self::tear_down::TearDown;
use self::wait::{Progress, Wait, Wake};
use crate::guest::{Report, Task};
use crate::state::State;
use crate::state::books::Books;
use crate::state::inbox::{Sender, Subject};
use crate::{Acted, Ending, Error, Reply, evidence};

pub enum Errand {
    SetUp(SetUp),
    UntilReady(Reply<Session>),
    Batch(Box<BatchErrand>, Reply<Acted>),
    /// Gathers the evidence for this approval's step.
    Observe(String),
    ApprovedStep(ApprovedStep, Reply<Approval>),
    LookForOutcome,
    CheckOutcome,
    /// For rows that were written while no batch ran.
    HoldRows,
    Release(Release),
    Ask(Question, Reply<Approval>),
    PutFile(String, Vec<u8>, Reply<FileInfo>),
    PuttingFile(FileInfo, Reply<FileInfo>),
    GetFile(String, Reply<Vec<u8>>),
    ListFiles(Reply<Files>),
    Pause,
    Resume(String, Reply<()>),
    HandBack {
        by: String,
        for_anyone: bool,
        note: String,
        reply: Reply<()>,
    },
    TearDown(TearDown),
}

impl Errand {
    /// A person who waits behind such an errand does not cut it short, unless to freeze or take over.
    pub fn serves_person(&self, state: &State) -> bool {
        match self {
            Self::Batch(batch, _) => batch.sender() == Sender::Person,
            Self::Release(_) => state.driver().is_some(),
            _ => matches!(self, Self::ApprovedStep(..) | Self::Resume(..)),
        }
    }

    /// Answers an errand that finds no room in its queue.
    pub fn refuse(&mut self, books: &mut Books, error: Error) {
        match self {
            Self::UntilReady(reply) => books.reply(reply, Err(error)),
            Self::Batch(_, reply) => books.reply(reply, Err(error)),
            Self::Ask(_, reply) => books.reply(reply, Err(error)),
            Self::PutFile(_, _, reply) => books.reply(reply, Err(error)),
            Self::GetFile(_, reply) => books.reply(reply, Err(error)),
            Self::ListFiles(reply) => books.reply(reply, Err(error)),
            Self::Resume(_, reply) | Self::HandBack { reply, .. } => books.reply(reply, Err(error)),
            _ => {}
        }
    }

    pub fn advance(&mut self, state: &mut State, wake: Wake) -> Progress<()> {
        match (&mut *self, wake) {
            (Self::SetUp(set_up), wake) => set_up.advance(state, wake)?,
            (Self::TearDown(tear_down), wake) => tear_down.advance(state, wake)?,
            (Self::Release(release), wake) => release.advance(state, wake)?,
            (Self::UntilReady(reply), _) => {
                state.save_session();
                state.books.reply(reply, Ok(state.books.session.clone()));
            }
            (Self::Batch(batch, reply), wake) => {
                let acted = batch.advance(state, wake)?;
                state.books.reply(reply, acted);
            }
            (Self::ApprovedStep(step, reply), wake) => {
                let approval = step.advance(state, wake)?;
                state.books.reply(reply, approval.ok_or(Error::Withdrawn));
            }
            (Self::Observe(id), Wake::Now) => {
                let checks_for_password = state.phase.held(id).is_some_and(evidence::hides_coming_text);
                let (approval, last_posted) = (id.clone(), state.postings.last_posted());
                return Break(Wait::guest(Task::Observe {
                    approval,
                    last_posted,
                    checks_for_password,
                    typed: state.gate.typed(),
                }));
            }
            (Self::Observe(id), Wake::Guest(Report::Observation(seen))) => {
                evidence::add_observation(state, id, *seen)
            }
            (Self::LookForOutcome, _) => {
                *self = Self::CheckOutcome;
                return Break(outcome::look(state, false));
            }
            (Self::HoldRows, Wake::Now) => return Break(Wait::settle(state)),
            (Self::HoldRows, _) => state.seal_if_due(),
            (Self::CheckOutcome, wake) => outcome::conclude(state, wake, false),
            (Self::Ask(question, reply), _) => ask(state, question, reply),
            (Self::PutFile(name, content, reply), _) => {
                match files::begin_put(state, std::mem::take(name), std::mem::take(content)) {
                    Ok((file, wait)) => {
                        *self = Self::PuttingFile(file, Reply(reply.0.take()));
                        return Break(wait);
                    }
                    Err(error) => state.books.reply(reply, Err(error)),
                }
            }
            (Self::PuttingFile(file, reply), wake) => {
                state.books.reply(reply, wake.done().map(|()| file.clone()))
            }
            (Self::GetFile(name, reply), Wake::Now) => match files::begin_get(state, name) {
                Ok(wait) => return Break(wait),
                Err(error) => state.books.reply(reply, Err(error)),
            },
            (Self::GetFile(name, reply), wake) => {
                let content = files::finish_get(state, name, wake);
                state.books.reply(reply, content);
            }
            (Self::ListFiles(_), Wake::Now) if files::may_list_results(state) => {
                return Break(Wait::guest(Task::ListFiles));
            }
            (Self::ListFiles(reply), wake) => {
                let listed = files::list(state, wake);
                state.books.reply(reply, listed);
            }
            (Self::Pause, Wake::Now) => return Break(Wait::guest(Task::Pause)),
            (Self::Resume(by, reply), Wake::Now) => match state.resume(by.clone()) {
                Ok(()) => return Break(Wait::guest(Task::Resume)),
                Err(error) => state.books.reply(reply, Err(error)),
            },
            (Self::Resume(_, reply), wake) => match wake.done() {
                // A guest that is frozen again gets the time when it is next resumed.
                Err(error) if !state.phase.is_frozen() => state.end(Ending::because(error)),
                _ => state.books.reply(reply, Ok(())),
            },
            (Self::HandBack { by, for_anyone, note, reply }, _) => {
                let handed_back = state.hand_back(by, *for_anyone, note);
                state.books.reply(reply, handed_back);
            }
            // An observation that was cut short begins again later.
            (Self::Observe(_) | Self::Pause, _) => {}
        }
        Continue(())
    }
}

/// A question or a hand-over waits in the inbox like a held step.
fn ask(state: &mut State, Question { text, hand_over }: &Question, reply: &mut Reply<Approval>) {
    if let Err(error) =
        files::admit_agent(state).and_then(|open| open.map(files::session_waits_for).map_or(Ok(()), Err))
    {
        return state.books.reply(reply, Err(error));
    }
    let (asks, summary) = match hand_over {
        true => (Ask::HandOver, "The agent hands the task to a person"),
        false => (Ask::Question, "The agent has a question"),
    };
    let evidence = Evidence {
        summary: summary.into(),
        rule: "the agent asked for a person".into(),
        reviewers: 1,
        asks: Some(asks),
        agent_note: Some(text.clone()),
        document: state.reference.1.clone(),
        ..Evidence::default()
    };
    state.open_approval(Subject::Question(Reply(reply.0.take())), evidence);
}
