//! Logging off before the VM goes.
//!
//! Unlike a set-up, it meets whatever screen the agent has left, where Enter might post. So it is judged.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use deskgate_api::{Action, ActionStatus, AlertCause, EventKind, Timestamp};

use super::profile_steps::ProfileSteps;
use super::release::Release;
use super::steps::Steps;
use super::wait::{Progress, Wait, Wake};
use crate::state::inbox::{Origin, Sender};
use crate::state::{State, seconds};

/// An approved request that is still on its way gets this long for its answer.
const LAST_ANSWER_LIMIT: Duration = Duration::from_secs(10);

pub enum TearDown {
    New { can_run: bool },
    AwaitingAnswers { can_run: bool },
    Running { steps: Box<ProfileSteps>, deadline: Timestamp, stage: Stage },
}

pub enum Stage {
    LettingGo(Release),
    Performing,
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
                *self = Self::Running {
                    steps: ProfileSteps::new(&state.profile.teardown).into(),
                    deadline,
                    stage: Stage::LettingGo(Release::Keys),
                };
                return Break(Wait::NOTHING);
            }
            Self::Running { .. } if matches!(wake, Wake::TimedOut) => {
                Err(format!("not done after {limit} s"))
            }
            Self::Running { steps, deadline, stage } => stage
                .advance(state, wake, steps)
                .map_break(|wait| Wait { deadline: Some(*deadline), ..wait })?,
        };
        if let Err(error) = done {
            state.books.alert(AlertCause::LogoutFailed, format!("the tear-down failed: {error}"));
        }
        Continue(())
    }
}

impl Stage {
    fn advance(
        &mut self,
        state: &mut State,
        wake: Wake,
        steps: &mut ProfileSteps,
    ) -> Progress<Result<(), String>> {
        match self {
            Self::LettingGo(release) => release.advance(state, wake)?,
            Self::Performing => {
                let mut input = match steps.take_answer(state, wake) {
                    Ok(input) => input,
                    Err(error) => return Continue(Err(format!("{}: {error}", steps.describe()))),
                };
                // The recording has the step, and must not get a secret's text.
                input.iter_mut().for_each(|step| _ = step.take_text());
                let origin = Origin {
                    is_by_name: true,
                    ..Origin::new(Sender::Manager, Action::Wait { seconds: 0.0 })
                };
                *self = Self::Delivering(Steps::new(input, origin, false).into());
                return Break(Wait::NOTHING);
            }
            Self::Delivering(input) => {
                let result = input.advance(state, wake)?;
                let why =
                    if result.status == ActionStatus::Denied { "the gate does not allow it: " } else { "" };
                if let Some(error) = result.error {
                    return Continue(Err(format!("{}: {why}{error}", steps.describe())));
                }
            }
            Self::Settling => return Continue(Ok(())),
        }
        *self = Self::Performing;
        if let Some(wait) = steps.go_on() {
            return Break(wait);
        }
        let Some(wait) = steps.begin_next() else {
            *self = Self::Settling;
            return Break(Wait::settle(state));
        };
        state.books.commit(EventKind::TearDown { step: steps.describe() });
        Break(wait)
    }
}
