//! The profile's own steps before the agent gets the session. They are not judged.

use std::collections::VecDeque;
use std::ops::ControlFlow::{Break, Continue};

use deskgate_api::{EventKind, Timestamp};
use deskgate_gate::profile::SetupStep;
use deskgate_gate::screen::Step;

use super::wait::{Progress, Wait, Wake};
use crate::Ending;
use crate::guest::{Report, Task};
use crate::journal::Entry;
use crate::state::phase::Phase;
use crate::state::{State, seconds};

pub enum SetUp {
    New,
    AwaitingApplication,
    /// `input` is `None` until the step's control shows. `index` counts the profile's steps.
    Running {
        index: usize,
        deadline: Timestamp,
        input: Option<VecDeque<Step>>,
    },
    Confirming {
        index: usize,
    },
    Finishing,
}

/// An error would quote a character, which a secret must not give away.
pub fn plan(state: &mut State, step: &SetupStep, wake: Wake) -> Result<VecDeque<Step>, String> {
    let Wake::Guest(Report::Action(action)) = wake else {
        return wake.done().map(|()| VecDeque::new()).map_err(|error| error.to_string());
    };
    let mut steps = state.gate.plan(&action, state.screen);
    if let SetupStep::TypeSecret(_) = step {
        steps = Ok(steps.or(Err("this image cannot type it; build it again"))?);
        state.books.write(Entry::LoginAttempted);
    }
    steps
}

impl SetUp {
    pub fn advance(&mut self, state: &mut State, wake: Wake) -> Progress<()> {
        let profile = state.profile.clone();
        let number = match self {
            Self::Running { index, .. } | Self::Confirming { index } => Some(*index),
            _ => None,
        };
        let next = match wake {
            Wake::TimedOut => Err(format!("not done after {} s", profile.limits.setup_step_seconds.0)),
            wake => self.next(state, wake),
        };
        match (next, number) {
            (Ok(Some(wait)), _) => return Break(wait),
            (Ok(None), _) => {}
            (Err(error), None) => state.end(Ending::because(error)),
            (Err(error), Some(index)) => {
                let step = profile.setup[index].get_ref();
                state.end(Ending::because(format!("set-up step {} ({step}): {error}", index + 1)));
            }
        }
        Continue(())
    }

    /// `None` once the session is ready.
    fn next(&mut self, state: &mut State, wake: Wake) -> Result<Option<Wait>, String> {
        let done = |wake: Wake| wake.done().map_err(|error| error.to_string());
        let index = match self {
            Self::New => {
                *self = Self::AwaitingApplication;
                return Ok(Some(Wait::guest(Task::AwaitApplication)));
            }
            Self::AwaitingApplication => done(wake).map(|()| 0)?,
            Self::Running { index, deadline, input } => {
                let (index, deadline, profile) = (*index, Some(*deadline), state.profile.clone());
                let input = match input {
                    Some(input) => done(wake).map(|()| input)?,
                    None => input.insert(plan(state, profile.setup[index].get_ref(), wake)?),
                };
                let task =
                    input.pop_front().and_then(|step| state.gate.permit_setup(step)).map(Task::Deliver);
                if task.is_none() {
                    *self = Self::Confirming { index };
                }
                return Ok(Some(Wait { deadline, ..Wait::guest(task.unwrap_or(Task::Confirm)) }));
            }
            Self::Confirming { index } => done(wake).map(|()| *index + 1)?,
            Self::Finishing => {
                done(wake)?;
                state.books.commit(EventKind::SessionReady);
                state.phase = Phase::running();
                return Ok(None);
            }
        };
        let Some(step) = state.profile.setup.get(index).map(|step| step.get_ref().clone()) else {
            state.gate.hand_over();
            state.books.write(Entry::SetUpDone);
            *self = Self::Finishing;
            return Ok(Some(Wait::guest(Task::FinishSetUp)));
        };
        state.books.commit(EventKind::Setup { step: step.to_string() });
        let deadline = state.books.now + seconds(state.profile.limits.setup_step_seconds.0);
        *self = Self::Running { index, deadline, input: None };
        Ok(Some(Wait { deadline: Some(deadline), ..Wait::guest(Task::Resolve(step)) }))
    }
}
