//! From one recorded session to a procedure. The recording's input is folded into steps by name, the given
//! texts become variables, and the steps that were repeated for each line become a loop.

mod fold;
mod inputs;
mod variables;
mod writing;

use deskgate_api::Event;
use deskgate_gate::profile::{Instruction, Procedure};

pub use self::fold::Step;
pub use self::variables::Examples;
pub use self::writing::inline;

/// A session's steps by name.
pub struct Lesson {
    /// Up to the step that confirms a password. No procedure has these.
    pub login: Vec<Step>,
    pub steps: Vec<Step>,
    task: String,
}

pub const PASSWORD: &str = fold::PASSWORD;

impl Lesson {
    pub fn of(events: &[Event]) -> Result<Self, String> {
        let (task, inputs) = inputs::read(events);
        let mut steps = fold::fold(inputs)?;
        let is_secret = |step: &Step| matches!(step.instruction, Instruction::TypeSecret(_));
        let secret = steps.iter().position(is_secret);
        let confirms = |step: &Step| matches!(step.instruction, Instruction::Click(_) | Instruction::Key(_));
        let end = secret.map_or(0, |at| {
            steps[at..].iter().position(confirms).map_or(steps.len(), |later| at + later + 1)
        });
        let login = steps.drain(..end).collect();
        if let Some(Step { mark, .. }) = steps.iter().find(|step| is_secret(step)) {
            return Err(format!(
                "event {mark}: a password was typed after the login, and a procedure types none"
            ));
        }
        match steps.is_empty() {
            true => Err("the session has no step to learn".into()),
            false => Ok(Self { login, steps, task }),
        }
    }

    /// The text of the procedure's file, and the line in which each of the lesson's steps stands there.
    pub fn write(&self, examples: &Examples) -> Result<(String, Vec<usize>), String> {
        let steps = variables::apply(&self.steps, examples)?;
        let repeat = variables::find_loop(&steps, examples)?;
        let (text, lines) = writing::file(&self.task, &steps, repeat, examples);
        match Procedure::parse(text.as_bytes()) {
            Ok(_) => Ok((text, lines)),
            Err(mistakes) => Err(format!("no sound procedure came of it; {}:\n{text}", mistakes[0])),
        }
    }
}
