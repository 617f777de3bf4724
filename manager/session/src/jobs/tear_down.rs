//! Logging off before the VM goes.
//!
//! Unlike a set-up, it meets whatever screen the agent has left, where Enter might post. So it is judged.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use deskgate_api::{Action, ActionStatus, AlertCause, EventKind, Timestamp};

use super::release::Release;
use super::set_up::plan;
use super::steps::Steps;
use super::wait::{Progress, Wait, Wake};
use crate::guest::Task;
use crate::state::inbox::{Origin, Sender};
use crate::state::{State, seconds};

/// An approved request that is still on its way gets this long for its answer.
const LAST_ANSWER_LIMIT: Duration = Duration::from_secs(10);

pub enum TearDown {
    New {
        can_run: bool,
    },
    AwaitingAnswers {
        can_run: bool,
    },
    /// `index` counts the profile's steps.
    Running {
        index: usize,
        deadline: Timestamp,
        stage: Stage,
    },
}

pub enum Stage {
    LettingGo(Release),
    Resolving,
    Delivering(Box<Steps>),
    Settling,
}

impl TearDown {
    pub fn advance(&mut self, state: &mut State, wake: Wake) -> Progress<()> {
        let limit = state.profile.limits.teardown_seconds.0;
        let done = match self {
            Self::New { can_run } => {
                *self = Self::AwaitingAnswers { can_run: *can_run };
                return Break(Wait::answers(state, LAST_ANSWER_LIMIT));
            }
            Self::AwaitingAnswers { .. } if state.profile.teardown.is_empty() => Ok(()),
            Self::AwaitingAnswers { can_run: false } => Err("the VM is frozen or gone".into()),
            Self::AwaitingAnswers { .. } => {
                let deadline = state.books.now + seconds(limit);
                *self = Self::Running { index: 0, deadline, stage: Stage::LettingGo(Release::Keys) };
                return Break(Wait::NOTHING);
            }
            Self::Running { .. } if matches!(wake, Wake::TimedOut) => {
                Err(format!("not done after {limit} s"))
            }
            Self::Running { index, deadline, stage } => stage
                .advance(state, wake, index)
                .map_break(|wait| Wait { deadline: Some(*deadline), ..wait })?,
        };
        if let Err(error) = done {
            state.books.alert(AlertCause::LogoutFailed, format!("the tear-down failed: {error}"));
        }
        Continue(())
    }
}

impl Stage {
    fn advance(&mut self, state: &mut State, wake: Wake, index: &mut usize) -> Progress<Result<(), String>> {
        let profile = state.profile.clone();
        let step = |index: usize| profile.teardown.get(index).map(toml::Spanned::get_ref);
        match (&mut *self, step(*index)) {
            (Self::LettingGo(release), _) => release.advance(state, wake)?,
            (Self::Resolving, Some(step)) => {
                let mut steps = match plan(state, step, wake) {
                    Ok(steps) => steps,
                    Err(error) => return Continue(Err(format!("{step}: {error}"))),
                };
                // The recording has the step, and must not get a secret's text.
                steps.iter_mut().for_each(|step| _ = step.take_text());
                let origin = Origin::new(Sender::Manager, Action::Wait { seconds: 0.0 });
                *self = Self::Delivering(Steps::new(steps, origin, false).into());
                return Break(Wait::NOTHING);
            }
            (Self::Delivering(steps), Some(step)) => {
                let result = steps.advance(state, wake)?;
                let why =
                    if result.status == ActionStatus::Denied { "the gate does not allow it: " } else { "" };
                if let Some(error) = result.error {
                    return Continue(Err(format!("{step}: {why}{error}")));
                }
                *index += 1;
            }
            (Self::Settling, _) | (_, None) => return Continue(Ok(())),
        }
        let Some(step) = step(*index) else {
            *self = Self::Settling;
            return Break(Wait::settle(state));
        };
        state.books.commit(EventKind::TearDown { step: step.to_string() });
        *self = Self::Resolving;
        Break(Wait::guest(Task::Resolve(step.clone())))
    }
}
