//! Inputs as sentences. A click into a field, a select-all and the typing become one step.

use std::collections::HashMap;

use deskgate_api::{
    Action, Alternatives, ApprovalState, Button, Event, EventKind, FieldChange, Target, visible,
};

use super::inputs::{self, Fate, Input, Place, What};

const MASK: &str = "••••••";

pub struct Step {
    /// The index of its first event.
    pub event: usize,
    pub actor: String,
    /// Safe to print.
    pub words: String,
    pub place: Option<Place>,
    /// The text that it entered, as it was typed.
    pub text: Option<String>,
}

/// An input, with those that only led up to it.
struct Folded<'a> {
    input: Input<'a>,
    /// What the field held was selected first.
    replaces: bool,
    /// The texts of the cell that was clicked last, which may tell a row.
    last_cell: Vec<&'a str>,
}

fn is_same_control(one: Option<&Target>, other: Option<&Target>) -> bool {
    one.map(|one| (&one.role, &one.name, one.bounds))
        == other.map(|other| (&other.role, &other.name, other.bounds))
}

fn fold(inputs: Vec<Input<'_>>) -> Vec<Folded<'_>> {
    let (mut all, mut last_cell) = (Vec::<Folded>::new(), Vec::new());
    for mut input in inputs {
        let (control, actor, mut replaces) = (input.control, input.actor, false);
        let leads_here = |last: &Folded| {
            last.input.fate == Fate::Done
                && last.input.actor == actor
                && is_same_control(last.input.control, control)
        };
        if let (What::Text(more), Fate::Done) = (&input.what, &input.fate) {
            if let Some(What::Text(text)) =
                all.last_mut().filter(|last| leads_here(last)).map(|last| &mut last.input.what)
            {
                text.push_str(more);
                continue;
            }
            let is_opening = |last: &mut Folded| match last.input.what {
                _ if !leads_here(last) || control.is_none_or(|field| field.role != "text") => false,
                What::Keys(keys) => keys.eq_ignore_ascii_case("ctrl+a"),
                What::Other(Action::Click { button: Button::Left, count: 1 | 3, .. }) => true,
                _ => false,
            };
            // A click after the select-all would have undone it.
            let mut is_last = true;
            while let Some(Folded { input: opening, .. }) = all.pop_if(is_opening) {
                replaces |= is_last && !matches!(opening.what, What::Other(Action::Click { count: 1, .. }));
                (input.event, is_last) = (opening.event, false);
            }
        }
        if let Some(cell) = control.filter(|control| control.role == "cell" && control.point.is_some()) {
            last_cell = cell
                .row
                .iter()
                .chain([&cell.name])
                .map(String::as_str)
                .filter(|text| !text.is_empty())
                .collect();
        }
        all.push(Folded { input, replaces, last_cell: last_cell.clone() });
    }
    all
}

/// Quotation marks show where a value ends, unless it is one word.
fn quoted(value: &str) -> String {
    let is_word = !value.is_empty()
        && value.len() < 40
        && value.chars().all(|c| c.is_alphanumeric() || ".,-/".contains(c));
    let more = if value.chars().count() > 200 { "…" } else { "" };
    if is_word { value.to_owned() } else { format!("“{value:.200}{more}”") }
}

fn either(names: &Alternatives) -> String {
    format!("{:.80}", names.0.join(" or "))
}

fn name_of(control: &Target) -> String {
    match (control.name.trim(), control.role.as_str()) {
        ("", "opaque") => "the window".into(),
        ("", "text") => "a field with no name".into(),
        ("", role) => format!("a {role:.20} with no name"),
        (name, _) => format!("{name:.80}"),
    }
}

/// An application adds zeros to a number.
fn shows(value: &str, typed: &str) -> bool {
    let zeros = value.strip_prefix(typed.trim()).filter(|_| typed.contains(|c: char| c.is_ascii_digit()));
    let zeros = zeros
        .and_then(|rest| if typed.contains(['.', ',']) { Some(rest) } else { rest.strip_prefix(['.', ',']) });
    value == typed.trim() || zeros.is_some_and(|zeros| zeros.bytes().all(|byte| byte == b'0'))
}

/// The changed fields of the next approval, from which a step learns its row and the value before.
#[derive(Default)]
struct Changes<'a> {
    by_label: HashMap<String, Vec<&'a FieldChange>>,
}

impl<'a> Changes<'a> {
    fn of(fields: &'a [FieldChange]) -> Self {
        let mut changes = Self::default();
        for field in fields.iter().filter(|field| field.is_changed() && field.doubt.is_none()) {
            changes.by_label.entry(field.label.to_lowercase()).or_default().push(field);
        }
        changes
    }

    /// The one field that has come to this value. A row must be among the `rows`.
    fn find(&self, label: &str, value: &str, rows: &[&str]) -> Option<&'a FieldChange> {
        let fits = |field: &&&FieldChange| {
            field.after.as_deref().is_some_and(|after| shows(after, value))
                && field.row.as_deref().is_none_or(|row| row.split(" · ").any(|cell| rows.contains(&cell)))
        };
        let mut found = self.by_label.get(&label.to_lowercase())?.iter().filter(fits);
        found.next().filter(|_| found.next().is_none()).copied()
    }
}

/// Without its number.
fn row_name(row: &str) -> &str {
    row.split_once(" · ").map_or(row, |(_, name)| name)
}

struct Teller<'a> {
    changes: Changes<'a>,
    /// Each label that has been given a value, with its rows. Evidence knows only the value before the first.
    entered: HashMap<String, Vec<Option<String>>>,
}

impl Teller<'_> {
    fn set(
        &mut self,
        label: &str,
        value: &str,
        (row, hints): (Option<&str>, &[&str]),
        replaces: bool,
    ) -> Option<String> {
        let field = self.changes.find(label, value, row.as_ref().map_or(hints, std::slice::from_ref));
        let row = row.or(field.and_then(|field| field.row.as_deref()).map(row_name));
        let earlier = self.entered.entry(label.to_lowercase()).or_default();
        let is_first =
            earlier.iter().all(|other| other.is_some() && row.is_some() && other.as_deref() != row);
        earlier.push(row.map(str::to_owned));
        let before =
            field.and_then(|field| field.before.as_deref()).filter(|before| is_first && !before.is_empty());
        let (row, before) = (
            row.map(|row| format!(" of {row:.80}")),
            before.map(|before| format!(" from {}", quoted(before))),
        );
        (replaces || field.is_some()).then(|| {
            format!("{label}{}{} to {}", row.unwrap_or_default(), before.unwrap_or_default(), quoted(value))
        })
    }

    /// The verb as it is after "to", the same in the past, and what follows it.
    fn clause(
        &mut self,
        Folded { input, replaces, last_cell }: &Folded,
    ) -> (&'static str, &'static str, String) {
        let into = input.control.map(|control| format!(" into {}", name_of(control))).unwrap_or_default();
        let action = match &input.what {
            What::Text(text) if text.contains(MASK) => {
                return ("type", "Typed", format!("hidden text{into}"));
            }
            What::Text(text) => {
                let label =
                    input.control.map(|control| control.name.trim()).filter(|label| !label.is_empty());
                return match label.and_then(|label| self.set(label, text, (None, last_cell), *replaces)) {
                    Some(words) => ("set", "Set", words),
                    None => ("type", "Typed", format!("{}{into}", quoted(text))),
                };
            }
            What::Keys(keys) => {
                let focus = input.control.filter(|control| !control.name.trim().is_empty());
                let focus = focus.map(|control| format!(" on {}", name_of(control)));
                return ("press", "Pressed", format!("{keys:.80}{}", focus.unwrap_or_default()));
            }
            What::Other(action) => *action,
        };
        let (selector, point) = (action.target(), action.last_point());
        let named = selector.map(|selector| match (either(&selector.name), &selector.row) {
            (name, _) if name.is_empty() => selector.to_string(),
            (name, Some(row)) => format!("{name} of {row:.80}"),
            (name, None) => name,
        });
        let hit =
            input.control.filter(|control| control.role != "opaque" || !control.name.is_empty()).map(name_of);
        let at = point.map(|at| format!("at ({}, {})", at.x, at.y));
        let object = hit.or(named.clone()).or(at).unwrap_or_default();
        match action {
            Action::Click { button, count, modifiers, .. } => {
                let (verb, past) = match (button, count) {
                    (Button::Left, 1) => ("click", "Clicked"),
                    (Button::Left, 2) => ("double-click", "Double-clicked"),
                    (Button::Right, 1) => ("right-click", "Right-clicked"),
                    _ => return ("make", "Made", format!("{action}: {object}")),
                };
                let with = (!modifiers.is_empty()).then(|| format!(" with {:.40} down", modifiers.join("+")));
                (verb, past, object + &with.unwrap_or_default())
            }
            Action::Set { target, value, .. } => {
                let label = Some(either(&target.name)).filter(|name| !name.is_empty()).unwrap_or(object);
                let words = match input.fate {
                    Fate::Done => self.set(&label, value, (target.row.as_deref(), &[]), true),
                    _ => None,
                };
                (
                    "set",
                    "Set",
                    words.unwrap_or_else(|| format!("{} to {}", named.unwrap_or(label), quoted(value))),
                )
            }
            Action::WaitFor { value: Some(value), .. } => {
                ("check", "Checked", format!("that {object} is {}", quoted(value)))
            }
            Action::WaitFor { .. } => ("wait", "Waited", format!("for {object}")),
            Action::Read { .. } => ("read", "Read", object),
            Action::Scroll { .. } => ("scroll", "Scrolled", object),
            Action::Drag { to: Some(to), .. } => {
                ("drag", "Dragged", format!("{} to {to}", named.unwrap_or(object)))
            }
            Action::Drag { .. } => {
                let end = point.map(|at| format!(" to ({}, {})", at.x, at.y)).unwrap_or_default();
                ("drag", "Dragged", input.control.map_or("the pointer".into(), name_of) + &end)
            }
            Action::MouseDown(change) => {
                ("press", "Pressed", format!("the {} button {object}", change.button))
            }
            Action::MouseUp(change) => {
                ("release", "Released", format!("the {} button {object}", change.button))
            }
            Action::KeyDown { keys } | Action::HoldKey { keys, .. } => {
                ("hold down", "Held down", format!("{keys:.80}"))
            }
            Action::KeyUp { keys } => ("release", "Released", format!("{keys:.80}")),
            _ => ("send", "Sent", action.to_string()),
        }
    }
}

/// Where the last step was said to be.
#[derive(Default)]
struct Whereabouts<'a> {
    window: &'a str,
    tab: &'a str,
}

impl<'a> Whereabouts<'a> {
    /// The control's tab or else its window, if that is news. A tab says more than a title such as "ERP 7".
    fn move_to(&mut self, control: &'a Target) -> Option<&'a str> {
        let (window, tab) = (control.window.trim(), control.tab.trim());
        // A toolbar is in no tab, and a key's tab is unknown.
        let is_same = window == self.window && (tab.is_empty() || tab == self.tab);
        if is_same || window.is_empty() && tab.is_empty() {
            return None;
        }
        *self = Self { window, tab };
        Some(if tab.is_empty() { window } else { tab })
    }
}

/// A step names its place and who took it, where these differ from the last one's.
pub fn steps(events: &[Event]) -> Vec<Step> {
    let mut approvals = events.iter().enumerate().filter_map(|(index, event)| match &event.kind {
        EventKind::ApprovalRequested { evidence, .. } => Some((index, evidence)),
        _ => None,
    });
    let mut teller = Teller { changes: Changes::default(), entered: HashMap::new() };
    let (mut steps, mut whereabouts, mut next_approval) = (Vec::<Step>::new(), Whereabouts::default(), 0);
    for folded in fold(inputs::read(events)) {
        let Input { event, actor, control, place, .. } = folded.input;
        while next_approval <= event {
            let next = approvals.next();
            next_approval = next.map_or(usize::MAX, |(index, _)| index);
            teller.changes = next.map(|(_, evidence)| Changes::of(&evidence.fields)).unwrap_or_default();
        }
        let (verb, past, mut rest) = teller.clause(&folded);
        if let Some(title) =
            control.filter(|_| verb != "set").and_then(|control| whereabouts.move_to(control))
        {
            rest = format!("{} in {title:.80}", rest.trim_end());
        }
        let words = match &folded.input.fate {
            Fate::Done => format!("{past} {rest}"),
            Fate::Held(Some(ApprovalState::Approved)) => format!("{past} {rest}, once that was approved"),
            Fate::Held(Some(state)) => format!("Asked to {verb} {rest}; the approval was {state}"),
            Fate::Held(None) => format!("Asked to {verb} {rest}"),
            Fate::Refused(why) => format!("Tried to {verb} {rest}: {why:.300}"),
            Fate::Open => format!("Began to {verb} {rest}"),
        };
        let is_anothers = steps.last().is_some_and(|last| last.actor != actor);
        let words = visible(&if is_anothers { format!("{actor}: {words}") } else { words });
        let text = match folded.input.what {
            What::Text(text) => Some(text),
            What::Other(Action::Set { value, .. }) => Some(value.clone()),
            _ => None,
        };
        steps.push(Step {
            event,
            actor: actor.to_owned(),
            words,
            place,
            text: text.filter(|text| !text.contains(MASK)),
        });
    }
    steps
}
