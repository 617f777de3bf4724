//! The profile's own steps before the agent gets the session. They are not judged.

use std::collections::VecDeque;
use std::ops::ControlFlow::{Break, Continue};

use deskgate_api::{EventKind, Timestamp};
use deskgate_gate::screen::Step;

use super::profile_steps::ProfileSteps;
use super::wait::{Progress, Wait, Wake};
use crate::Ending;
use crate::guest::Task;
use crate::journal::Entry;
use crate::state::phase::Phase;
use crate::state::{State, seconds};

pub enum SetUp {
    New,
    AwaitingApplication,
    Running { steps: Box<ProfileSteps>, deadline: Timestamp, stage: Stage },
    Finishing,
}

pub enum Stage {
    Performing,
    Delivering(VecDeque<Step>),
    Confirming,
}

impl SetUp {
    pub fn advance(&mut self, state: &mut State, wake: Wake) -> Progress<()> {
        let next = match wake {
            Wake::TimedOut => Err(format!("not done after {} s", state.profile.limits.setup_step_seconds.0)),
            wake => self.next(state, wake),
        };
        match (next, self) {
            (Ok(Some(wait)), _) => return Break(wait),
            (Ok(None), _) => {}
            (Err(error), Self::Running { steps, .. }) => state.end(Ending::because(format!(
                "set-up step {} ({}): {error}",
                steps.number,
                steps.describe()
            ))),
            (Err(error), _) => state.end(Ending::because(error)),
        }
        Continue(())
    }

    /// `None` once the session is ready.
    fn next(&mut self, state: &mut State, wake: Wake) -> Result<Option<Wait>, String> {
        let done = |wake: Wake| wake.done().map_err(|error| error.to_string());
        let Self::Running { steps, deadline, stage } = self else {
            if let Self::New = self {
                *self = Self::AwaitingApplication;
                return Ok(Some(Wait::guest(Task::AwaitApplication)));
            }
            done(wake)?;
            if let Self::Finishing = self {
                state.books.commit(EventKind::SessionReady);
                state.phase = Phase::running();
                return Ok(None);
            }
            return Ok(Some(self.begin_step(state, ProfileSteps::new(&state.profile.setup).into())));
        };
        let mut input = match std::mem::replace(stage, Stage::Performing) {
            Stage::Performing => steps.take_answer(state, wake)?,
            Stage::Delivering(input) => done(wake).map(|()| input)?,
            Stage::Confirming => {
                done(wake)?;
                if let Some(wait) = steps.go_on() {
                    return Ok(Some(Wait { deadline: Some(*deadline), ..wait }));
                }
                let Self::Running { steps, .. } = std::mem::replace(self, Self::Finishing) else {
                    return Ok(None);
                };
                return Ok(Some(self.begin_step(state, steps)));
            }
        };
        let task = input.pop_front().and_then(|step| state.gate.permit_setup(step)).map(Task::Deliver);
        *stage = if task.is_some() { Stage::Delivering(input) } else { Stage::Confirming };
        Ok(Some(Wait { deadline: Some(*deadline), ..Wait::guest(task.unwrap_or(Task::Confirm)) }))
    }

    fn begin_step(&mut self, state: &mut State, mut steps: Box<ProfileSteps>) -> Wait {
        let Some(wait) = steps.begin_next() else {
            state.gate.hand_over();
            state.books.write(Entry::SetUpDone);
            *self = Self::Finishing;
            return Wait::guest(Task::FinishSetUp);
        };
        state.books.commit(EventKind::Setup { step: steps.describe() });
        let deadline = state.books.now + seconds(state.profile.limits.setup_step_seconds.0);
        *self = Self::Running { steps, deadline, stage: Stage::Performing };
        Wait { deadline: Some(deadline), ..wait }
    }
}
