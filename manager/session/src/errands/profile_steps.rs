//! Going through the steps of a set-up or a tear-down. The caller delivers their input.

use std::collections::VecDeque;

use deskgate_gate::profile::{Instruction, Instructions, Planned, lay_out};
use deskgate_gate::screen::Step;

use super::wait::{Wait, Wake};
use crate::Error;
use crate::guest::{Report, Task, Work};
use crate::journal::Entry;
use crate::state::State;

pub struct ProfileSteps {
    remaining: VecDeque<Planned>,
    current: Option<Planned>,
    /// Of the current step, from 1.
    pub number: usize,
    has_more_input: bool,
}

impl ProfileSteps {
    pub fn new(steps: &Instructions) -> Self {
        Self { remaining: lay_out(steps, 0).into(), current: None, number: 0, has_more_input: false }
    }

    /// The current step in words.
    pub fn describe(&self) -> String {
        self.current.as_ref().map(|step| step.instruction.to_string()).unwrap_or_default()
    }

    /// Call it once input has arrived. `None` if the current step is over.
    pub fn go_on(&self) -> Option<Wait> {
        self.has_more_input.then(|| Wait::guest(Task::GoOn))
    }

    /// `None` after the last.
    pub fn begin_next(&mut self) -> Option<Wait> {
        (self.current, self.number) = (self.remaining.pop_front(), self.number + 1);
        Some(Wait::guest(Task::Perform(Work::ProfileStep(self.current.as_ref()?.instruction.clone()).into())))
    }

    /// The input that the guest asks for, which is none at the end of a step.
    pub fn take_answer(&mut self, state: &mut State, wake: Wake) -> Result<VecDeque<Step>, String> {
        self.has_more_input = false;
        let current = self.current.as_ref();
        match (wake, current.and_then(|step| step.guards)) {
            (Wake::Guest(Report::Input { action, is_last }), _) => {
                self.has_more_input = !is_last;
                let mut steps = state.gate.plan(&action, state.screen);
                if current.is_some_and(|step| matches!(step.instruction, Instruction::TypeSecret(_))) {
                    // The error would quote a character, which a secret must not give away.
                    steps = Ok(steps.or(Err("this image cannot type it; build it again"))?);
                    state.books.write(Entry::LoginAttempted);
                }
                return steps;
            }
            (Wake::Guest(Report::Performed(_)), _) => {}
            (Wake::Guest(Report::Failed(Error::Missing(_))), Some(count)) => {
                drop(self.remaining.drain(..count))
            }
            (wake, _) => return Err(state.secrets.redactor().text(&wake.failure().to_string())),
        }
        Ok(VecDeque::new())
    }
}
