//! An action by name. The guest says which input it takes, one plain action at a time.

use deskgate_api::{Action, ActionResult, ActionStatus, EventKind};
use deskgate_helper_protocol::MASK;

use super::verdict::{interrupted_by, result};
use super::wait::{Interruption, Wait, Wake};
use crate::Error;
use crate::guest::{Report, Task, Work};
use crate::state::State;
use crate::state::inbox::Sender;

pub struct ByName {
    actor: String,
    /// Until it is recorded.
    action: Option<Action>,
    /// The plain action that runs, or ran last.
    pub input: Option<Action>,
    pub is_last: bool,
}

impl ByName {
    pub fn new(actor: &str, action: &Action) -> Self {
        Self { actor: actor.to_owned(), action: Some(action.clone()), input: None, is_last: false }
    }

    pub fn ask_guest(&self, sender: Sender) -> Wait {
        let task =
            self.action.clone().map_or(Task::GoOn, |action| Task::Perform(Work::Action(action).into()));
        Wait::guest(task).unless(Interruption::ObstacleOrStop(sender))
    }

    /// Until its target is found, a value may be meant for a password field.
    pub fn record(&mut self, state: &mut State, is_found: bool) {
        let Some(mut action) = self.action.take() else { return };
        if let (Action::Set { value, .. }, false) = (&mut action, is_found) {
            *value = MASK.into();
        }
        state.books.commit(EventKind::ActionByName { actor: self.actor.clone(), action });
    }

    /// Gives the action's result, or `None` if there is more [`Self::input`].
    pub fn take_answer(&mut self, state: &mut State, wake: Wake, sender: Sender) -> Option<ActionResult> {
        self.record(state, matches!(wake, Wake::Guest(Report::Input { .. } | Report::Performed(_))));
        let is_missing = matches!(wake, Wake::Guest(Report::Failed(Error::Missing(_))));
        let outcome = match (wake, state.obstacle(sender)) {
            (Wake::Guest(Report::Performed(value)), _) => {
                let value = value.map(|value| state.secrets.redactor().text(&value));
                return Some(ActionResult { value, ..ActionStatus::Done.into() });
            }
            (_, Some(obstacle)) => interrupted_by(obstacle, false),
            (Wake::Guest(Report::Input { action, is_last }), None) => {
                (self.input, self.is_last) = (Some(action), is_last);
                return None;
            }
            (Wake::Interrupted, None) => result(ActionStatus::Failed, None, "the manager is stopping"),
            (wake, None) => {
                result(ActionStatus::Failed, None, state.secrets.redactor().text(&wake.failure().to_string()))
            }
        };
        let partial =
            matches!(self.input, Some(Action::Click { .. } | Action::Key { .. } | Action::Type { .. }));
        let missing = is_missing && !partial && outcome.status == ActionStatus::Failed;
        Some(ActionResult { partial, missing, unfinished: outcome.status == ActionStatus::Held, ..outcome })
    }

    /// The action's result, from that of the input with which it ends.
    pub fn result_of(&self, input: ActionResult) -> ActionResult {
        let has_dropped_input = input.error.is_some() && !input.delivered;
        let unfinished = input.status == ActionStatus::Held && (!self.is_last || has_dropped_input);
        ActionResult { unfinished, delivered: input.delivered && self.is_last, ..input }
    }
}
