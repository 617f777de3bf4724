//! An agent's way to its parked step, as a procedure for the run after the approval.

use deskgate_api::{Alternatives, Event, EventKind, Selector};
use deskgate_gate::profile::{AnyOf, FollowUp, Instruction, Pattern, Profile};
use deskgate_steps::learn::{Examples, Lesson, Step};

fn any_of(patterns: &AnyOf<Pattern>) -> Alternatives {
    Alternatives(patterns.0.iter().map(|pattern| pattern.as_str().to_owned()).collect())
}

/// The agent never got to what the approval also covers, such as Yes in a dialog.
fn follow_up(next: &FollowUp) -> Vec<Instruction> {
    let window = |titles| {
        Instruction::WaitFor(Selector { name: any_of(titles), ..Selector::new("window", "") }.into())
    };
    match next {
        FollowUp::Click(control) => {
            let role = Alternatives(control.role.0.iter().map(|role| role.0.to_owned()).collect());
            vec![Instruction::Click(
                Selector { role, name: any_of(&control.name), ..Selector::default() }.into(),
            )]
        }
        FollowUp::Press(press) => [window(&press.window)]
            .into_iter()
            .chain(press.keys.0.first().map(|keys| Instruction::Key(keys.to_string())))
            .collect(),
        FollowUp::Dialog(dialog) if dialog.text.is_given() => {
            vec![Instruction::WaitFor(
                Selector { name: any_of(&dialog.text), ..Selector::new("label", "") }.into(),
            )]
        }
        FollowUp::Dialog(dialog) => vec![window(&dialog.window)],
        FollowUp::Request(_) => Vec::new(),
    }
}

/// `rule` is the one that held the step. The error says why the steps cannot be repeated by name.
pub fn learn(events: &[Event], profile: &Profile, rule: &str) -> Result<String, String> {
    if events.iter().any(|event| matches!(event.kind, EventKind::FilePut(_))) {
        return Err("it put a file into the guest".into());
    }
    let mut lesson = Lesson::of(events)?;
    if !lesson.login.is_empty() {
        return Err("it typed a password".into());
    }
    let mut rules = profile.screen.iter().flat_map(|screen| screen.all_rules()).map(|rule| rule.get_ref());
    let follow_ups =
        rules.find(|known| known.name == rule).into_iter().flat_map(|rule| &rule.then).flat_map(follow_up);
    lesson.steps.extend(follow_ups.map(|instruction| Step { instruction, mark: 0, target: None }));
    lesson.write(&Examples::default()).map(|(text, _)| text)
}
