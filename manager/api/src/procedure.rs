//! Procedures: what a profile offers, the values for a run, and how that run stands.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::named_enum;

/// A text for each of a procedure's values, by name. `lines` is a list of such objects.
pub type Values = BTreeMap<String, Value>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ProcedureInfo {
    pub name: String,
    pub description: String,
    /// What each value is, by name.
    pub values: BTreeMap<String, String>,
    /// The same for the values of each of a document's lines.
    pub line_values: BTreeMap<String, String>,
}

named_enum! {
    /// Who gets the session when a procedure stops.
    OnStop {
        /// The caller, who can mend the screen and let the procedure go on.
        Agent = "agent",
        /// A reviewer is asked to take over. The procedure goes on when they hand back.
        Person = "person",
    }
}

/// The body of `POST /v1/sessions/{id}/procedure`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProcedureCall {
    pub name: String,
    #[serde(default)]
    pub values: Values,
    /// By default the agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_stop: Option<OnStop>,
}

/// The body of `POST /v1/sessions/{id}/procedure/resume`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resumption {
    /// Goes on after the step at which it stopped, which someone else has done.
    pub skip: bool,
}

named_enum! {
    ProcedureState {
        Running = "running",
        /// One of its steps waits for an approval, and it goes on by itself afterwards.
        Held = "held",
        Stopped = "stopped",
        Done = "done",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ProcedureRun {
    pub name: String,
    /// Of the procedure's file.
    pub blake3: String,
    pub state: ProcedureState,
    /// Where it began or went on, is held, or has stopped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<StepInfo>,
    /// The approval that it waits for, or that a person takes over by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    /// Why it has stopped: what was expected, and what was seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// What its `read` steps have read.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub results: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StepInfo {
    /// In the procedure's file.
    pub line: usize,
    /// Within a loop: which of the document's lines, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub document_line: Option<usize>,
    /// The step in words.
    pub text: String,
}

impl ProcedureRun {
    pub fn is_under_way(&self) -> bool {
        matches!(self.state, ProcedureState::Running | ProcedureState::Held)
    }

    /// For a run that is under way when its session ends.
    pub fn cut_short(self, reason: &str) -> Self {
        let step = self.step.filter(|_| self.state == ProcedureState::Held);
        let error = Some(format!("the session ended: {reason}"));
        Self { state: ProcedureState::Stopped, step, approval: None, error, ..self }
    }

    /// One line for a person or a model. It holds the guest's text.
    pub fn describe(&self) -> String {
        let place = self.step.as_ref().map(|StepInfo { line, document_line, text }| {
            let of_document = document_line.map(|number| format!(", for line {number} of the document"));
            format!(" at line {line}{} ({text})", of_document.unwrap_or_default())
        });
        let (name, place) = (&self.name, place.unwrap_or_default());
        let detail = |words: &str, text: &Option<String>| text.as_ref().map(|text| format!("{words}{text}"));
        let results = self.results.iter().map(|(name, value)| format!("; {name} is “{value}”"));
        let news = match self.state {
            ProcedureState::Running => format!("runs{}", place.replacen(" at ", " from ", 1)),
            ProcedureState::Held => {
                format!("is held{place}{}", detail(" for approval ", &self.approval).unwrap_or_default())
            }
            ProcedureState::Stopped => {
                format!("stopped{place}{}", detail(": ", &self.error).unwrap_or_default())
            }
            ProcedureState::Done => format!("is done{}", results.collect::<String>()),
        };
        format!("The procedure {name} {news}")
    }
}
