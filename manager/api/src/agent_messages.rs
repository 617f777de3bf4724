//! What a model is told, in the same words through every interface.

use crate::{ActionResult, ActionStatus, Approval, ApprovalState, Ask, Outcome, Posting, PostingState};

const ADVICE_TO_WAIT: &str = "Do not repeat it or look for another way. Wait, then take a screenshot.";

impl ActionResult {
    pub fn for_agent(&self) -> String {
        let cause = self.error.as_deref().unwrap_or_default();
        let message = match (self.status, &self.approval) {
            (ActionStatus::Done, _) => {
                self.value.as_ref().map_or("Done.".to_owned(), |value| format!("Done. It reads {value:?}."))
            }
            (ActionStatus::Held, Some(id)) if self.unfinished => {
                format!(
                    "Held partway: a person must decide on approval {id}. If they approve, send this action again."
                )
            }
            (ActionStatus::Held, Some(id)) if cause.is_empty() => format!(
                "Held, not executed: a person must decide on approval {id}. If they approve, the step runs by itself. {ADVICE_TO_WAIT}"
            ),
            (ActionStatus::Held, Some(id)) => format!("Held for approval {id}: {cause}. {ADVICE_TO_WAIT}"),
            (ActionStatus::Denied, Some(id)) => {
                format!("Not executed: no input is taken until approval {id} is decided.")
            }
            (ActionStatus::Denied, None) if self.delivered => format!("The input arrived, but {cause}."),
            (ActionStatus::Denied, None) if self.temporary => {
                format!("Not executed: {cause}. Take a screenshot before you go on.")
            }
            (ActionStatus::Denied, None) => {
                format!("Refused, and not executed: {cause}. Do not try again.")
            }
            (ActionStatus::Failed | ActionStatus::Held, _) => format!("Failed: {cause}."),
            (ActionStatus::Skipped, _) => "Not executed: an earlier action was not done.".to_owned(),
        };
        self.with_what_arrived(message)
    }

    pub fn with_what_arrived(&self, message: String) -> String {
        match self.partial {
            true => format!(
                "The first part of the input arrived; look at the screen. The next key or click: {message}"
            ),
            false => message,
        }
    }
}

impl Posting {
    pub fn for_agent(&self) -> String {
        let advice = match self.state {
            PostingState::Awaited => " Go on to the confirmation, with no other input first.",
            PostingState::Posted | PostingState::Unknown => " Do not post it again.",
            PostingState::Failed => "",
        };
        format!("{}.{advice}", self.describe())
    }
}

impl Approval {
    /// Whether its step has been delivered.
    pub fn has_run(&self) -> bool {
        self.state == ApprovalState::Approved && self.outcome == Some(Outcome::Done)
    }

    pub fn for_agent(&self) -> String {
        let (id, answer) = (&self.id, self.reason.as_deref().unwrap_or_default());
        match (self.evidence.asks.filter(|_| self.is_settled()), self.state, &self.posting) {
            (Some(Ask::Question), ApprovalState::Approved, _) => format!("A person answered {id}: {answer}"),
            (Some(Ask::HandOver), ApprovalState::Approved, _) => {
                "A person has taken the task over. Send no more input.".to_owned()
            }
            (Some(_), ApprovalState::Rejected, _) => format!("A person declined {id}: {answer}"),
            (Some(_), ..) => format!("Nobody answered {id}: {answer}"),
            (None, _, Some(posting)) if self.is_settled() => {
                format!("{} {}", self.step_for_agent(), posting.for_agent())
            }
            _ => self.step_for_agent(),
        }
    }

    fn step_for_agent(&self) -> String {
        let (id, state) = (&self.id, self.state);
        let because = self.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        match (state, &self.replaced_by, &self.rest) {
            _ if !self.is_settled() => format!("Approval {id} is still waiting for a person."),
            (ApprovalState::Approved, ..) if self.evidence.file.is_some() => {
                format!("Approval {id} was approved. Ask for the file again.")
            }
            (ApprovalState::Approved, ..) if !self.has_run() => format!(
                "Approval {id} was approved, but it is not known whether the step took effect. Do not repeat it without checking."
            ),
            (ApprovalState::Approved, _, None) => {
                format!("Approval {id} was approved, and the step has run. Do not repeat it.")
            }
            (ApprovalState::Approved, _, Some(rest)) => {
                format!(
                    "Approval {id} was approved, and the step has run. What followed it: {}",
                    rest.for_agent()
                )
            }
            (_, Some(next), _) => {
                format!("Approval {id} went stale{because}. Approval {next} takes its place.")
            }
            (ApprovalState::Rejected, ..) => format!(
                "Approval {id} was rejected{because}. The step did not run. Do not try it again unchanged."
            ),
            _ => format!("Approval {id} is {state}{because}. The step did not run."),
        }
    }
}
