//! The profile's own steps before the agent gets the session. They are not judged.
//!
//! A standby session waits for its task after them, and then runs the steps that refresh its screen.

use std::collections::VecDeque;
use std::ops::ControlFlow::{Break, Continue};

use deskgate_api::{EventKind, Timestamp};
use deskgate_gate::screen::Step;

use super::profile_steps::ProfileSteps;
use super::wait::{Interruption, On, Progress, Wait, Wake};
use crate::Ending;
use crate::guest::Task;
use crate::journal::Entry;
use crate::state::phase::Phase;
use crate::state::{State, seconds};

pub struct SetUp {
    part: Part,
    /// It began with no task, and has yet to begin its refresh.
    must_refresh: bool,
}

enum Part {
    New,
    AwaitingApplication,
    Running { steps: Box<ProfileSteps>, deadline: Timestamp, stage: Stage },
    Finishing,
    StandingBy,
}

enum Stage {
    Performing,
    Delivering(VecDeque<Step>),
    Confirming,
}

fn done(wake: Wake) -> Result<(), String> {
    wake.done().map_err(|error| error.to_string())
}

impl SetUp {
    pub fn new(state: &State) -> Self {
        Self { part: Part::New, must_refresh: state.books.session.standby }
    }

    pub fn advance(&mut self, state: &mut State, wake: Wake) -> Progress<()> {
        let next = match wake {
            Wake::TimedOut => Err(format!("not done after {} s", state.profile.limits.setup_step_seconds.0)),
            wake => self.next(state, wake),
        };
        match (next, &self.part) {
            (Ok(Some(wait)), _) => return Break(wait),
            (Ok(None), _) => {}
            (Err(error), Part::Running { steps, .. }) => {
                let is_refresh = matches!(state.phase, Phase::SettingUp { is_logged_in: true });
                let (kind, step) = (if is_refresh { "refresh" } else { "set-up" }, steps.describe());
                state.end(Ending::because(format!("{kind} step {} ({step}): {error}", steps.number)))
            }
            (Err(error), _) => state.end(Ending::because(error)),
        }
        Continue(())
    }

    /// `None` once the session is ready.
    fn next(&mut self, state: &mut State, wake: Wake) -> Result<Option<Wait>, String> {
        let profile = state.profile.clone();
        Ok(Some(match &mut self.part {
            Part::New => {
                self.part = Part::AwaitingApplication;
                Wait::guest(Task::AwaitApplication)
            }
            Part::AwaitingApplication => {
                done(wake)?;
                self.begin_step(state, ProfileSteps::new(&profile.setup).into())
            }
            Part::Running { steps, deadline, stage } => match stage.advance(state, wake, steps)? {
                Some(wait) => Wait { deadline: Some(*deadline), ..wait },
                None => match std::mem::replace(&mut self.part, Part::Finishing) {
                    Part::Running { steps, .. } => self.begin_step(state, steps),
                    _ => return Ok(None),
                },
            },
            Part::Finishing if self.must_refresh => {
                done(wake)?;
                (self.part, state.phase) = (Part::StandingBy, Phase::SettingUp { is_logged_in: true });
                Wait::on(On::Time).unless(Interruption::Assigned)
            }
            Part::StandingBy => {
                self.must_refresh = false;
                let refresh = profile.logged_in().map(|logged_in| logged_in.refresh.clone());
                self.begin_step(state, ProfileSteps::new(&refresh.unwrap_or_default()).into())
            }
            Part::Finishing => {
                done(wake)?;
                state.gate.hand_over();
                state.books.commit(EventKind::SessionReady);
                state.phase = Phase::running();
                return Ok(None);
            }
        }))
    }

    fn begin_step(&mut self, state: &mut State, mut steps: Box<ProfileSteps>) -> Wait {
        let Some(wait) = steps.begin_next() else {
            state.books.write(Entry::SetUpDone);
            self.part = Part::Finishing;
            return Wait::guest(Task::FinishSetUp { has_steps: steps.number > 1 });
        };
        state.books.commit(EventKind::Setup { step: steps.describe() });
        let deadline = state.books.now + seconds(state.profile.limits.setup_step_seconds.0);
        self.part = Part::Running { steps, deadline, stage: Stage::Performing };
        Wait { deadline: Some(deadline), ..wait }
    }
}

impl Stage {
    /// `None` at the end of the step.
    fn advance(
        &mut self,
        state: &mut State,
        wake: Wake,
        steps: &mut ProfileSteps,
    ) -> Result<Option<Wait>, String> {
        let mut input = match std::mem::replace(self, Self::Performing) {
            Self::Performing => steps.take_answer(state, wake)?,
            Self::Delivering(input) => done(wake).map(|()| input)?,
            Self::Confirming => return done(wake).map(|()| steps.go_on()),
        };
        let task = input.pop_front().and_then(|step| state.gate.permit_setup(step)).map(Task::Deliver);
        *self = if task.is_some() { Self::Delivering(input) } else { Self::Confirming };
        Ok(Some(Wait::guest(task.unwrap_or(Task::Confirm))))
    }
}
