//! Folding clicks and keys into steps by name: all that went into one field becomes one `set`.

use deskgate_api::{Action, Button, Selector, Target};
use deskgate_gate::keys::{Chord, Key};
use deskgate_gate::names::literal;
use deskgate_gate::profile::{Aim, Instruction, Parsed, TypedSecret, seen};
use deskgate_helper_protocol::{MASK, role};

use super::inputs::{Input, Kind};

/// The name of the secret that stands for a typed password.
pub const PASSWORD: &str = "password";
const PART_CHANGED: &str = "it changed a part of a field's text; select all of it, and type it anew";

#[derive(Clone, Debug)]
pub struct Step {
    /// Its window is still the whole title.
    pub instruction: Instruction,
    /// Of the event of its last action.
    pub mark: u64,
    /// What it acted on, unless it was by name already.
    pub target: Option<Target>,
}

fn is(target: &Target, roles: &[&str]) -> bool {
    roles.contains(&target.role.as_str())
}

/// A window's title may follow what is typed.
fn is_same_place(a: &Target, b: &Target) -> bool {
    let overlap = a.bounds.contains(b.bounds.centre()) || b.bounds.contains(a.bounds.centre());
    (a.window == b.window && (overlap || a.bounds == b.bounds))
        || (is(a, &[role::TEXT]) && (&a.role, &a.name, a.bounds) == (&b.role, &b.name, b.bounds))
}

fn selector(target: &Target) -> Selector {
    let mut selector = Selector::new(&target.role, &literal(&target.name));
    if is(target, &[role::CELL]) && target.point.is_some() {
        let own = Some(&target.name).filter(|name| !name.is_empty());
        selector = Selector::cell(
            "",
            own.or(target.row.iter().find(|text| !text.is_empty())).unwrap_or(&target.name),
        );
        selector.name = literal(&target.column).into();
    }
    Selector { window: literal(&target.window).into(), ..selector }
}

/// A step that makes sure that the keys after it go to this window.
fn guard(focus: &Target) -> Instruction {
    let role = if is(focus, &seen::ALL) { &focus.role } else { role::WINDOW };
    Instruction::WaitFor(Selector::new(role, &literal(&focus.window)).into())
}

#[derive(PartialEq)]
enum Editing {
    /// After it, typing replaces what was there.
    SelectsAll,
    /// It deletes or selects a part, which would be another part in another document.
    ChangesPart,
    MovesCaret,
    Other,
}

fn editing(keys: &str) -> Editing {
    let Ok(Chord { modifiers, key: Some(key) }) = keys.parse() else { return Editing::Other };
    let selects = key.moves_along_a_line() && modifiers.contains(&Key::SHIFT);
    match key {
        _ if modifiers.contains(&Key::CTRL) && key.character() == Some('a') => Editing::SelectsAll,
        _ if selects && (keys.ends_with("Home") || keys.ends_with("End")) => Editing::SelectsAll,
        _ if selects || key.deletes_or_inserts() => Editing::ChangesPart,
        _ if key.moves_along_a_line() => Editing::MovesCaret,
        _ => Editing::Other,
    }
}

/// These open no window, so the keys after them need no new look.
fn only_moves(keys: &str) -> bool {
    let moves = ["tab", "shift+tab", "up", "down", "left", "right", "home", "end"];
    keys.split(' ').all(|key| moves.contains(&key.to_lowercase().as_str()))
}

/// A row cannot go by the cell that the task changes.
fn rename_edited_rows(steps: &mut [Step]) {
    for index in 0..steps.len() {
        let Some(cell) = steps[index].target.clone().filter(|target| !target.row.is_empty()) else {
            continue;
        };
        let next_set = steps[index..].iter().take(3).find_map(|step| match &step.instruction {
            Instruction::Set(aim) => Some(aim),
            _ => None,
        });
        let is_edited = next_set.is_some_and(|aim| aim.target.name == literal(&cell.column).into());
        let others = cell.row.iter().filter(|text| !text.is_empty() && **text != cell.name);
        let marker = others.clone().find(|text| text.contains(char::is_alphabetic)).or(others.clone().next());
        if let (true, Some(marker), Some(aim)) = (is_edited, marker, steps[index].instruction.aim_mut()) {
            aim.target.row = Some(marker.clone());
        }
    }
}

fn is_key(step: &Step, wanted: impl Fn(&str) -> bool) -> bool {
    matches!(&step.instruction, Instruction::Key(keys) if wanted(keys))
}

#[derive(Default)]
struct Folder {
    steps: Vec<Step>,
}

impl Folder {
    fn push(&mut self, instruction: Instruction, input: &Input) {
        self.steps.push(Step { instruction, mark: input.seq, target: input.target.clone() });
    }

    /// The text of the last step, if it typed into this same field.
    fn open_text(&mut self, focus: &Target) -> Option<&mut String> {
        let last = self.steps.last_mut()?;
        let is_here = last.target.as_ref().is_some_and(|own| is_same_place(own, focus));
        match &mut last.instruction {
            Instruction::Set(Aim { value: Some(text), .. }) | Instruction::Type(text) if is_here => {
                Some(text)
            }
            _ => None,
        }
    }

    fn click(&mut self, input: &Input, button: Button, count: u8) -> Result<(), &'static str> {
        let target = input.target.as_ref().ok_or("what it clicked was not recorded")?;
        // Scrolling is left out, whatever it was done with.
        if !is(target, &[role::SCROLL_BAR]) {
            let aim = selector(target).into();
            let step = match (button, count) {
                (Button::Right, _) => Instruction::RightClick(aim),
                (_, 1) => Instruction::Click(aim),
                _ => Instruction::DoubleClick(aim),
            };
            self.push(step, input);
        }
        Ok(())
    }

    fn key(&mut self, input: &Input, keys: &str) -> Result<(), &'static str> {
        let focus = input.target.as_ref().ok_or("where its keys went was not recorded")?;
        let is_in_password =
            self.steps.last().is_some_and(|last| matches!(last.instruction, Instruction::TypeSecret(_)));
        let key =
            keys.parse::<Chord>().ok().filter(|chord| chord.modifiers.is_empty()).and_then(|chord| chord.key);
        let is_absorbed = match self.open_text(focus) {
            Some(text) if key == Some(Key::BACKSPACE) => text.pop().is_some(),
            // It removes what the application has completed, as `set` does by itself.
            Some(_) => keys == "Delete",
            None => is_in_password && editing(keys) != Editing::Other,
        };
        if !is_absorbed {
            self.push(Instruction::Key(keys.to_owned()), input);
        }
        Ok(())
    }

    fn text(&mut self, input: &Input, text: &str) -> Result<(), &'static str> {
        let focus = input.target.as_ref().ok_or("where its text went was not recorded")?;
        if text == MASK {
            if !self.steps.last().is_some_and(|last| matches!(last.instruction, Instruction::TypeSecret(_))) {
                self.push(
                    Instruction::WaitFor(Selector { name: "".into(), ..selector(focus) }.into()),
                    input,
                );
                self.push(Instruction::TypeSecret(TypedSecret::Anywhere(Parsed(PASSWORD.into()))), input);
            }
            return Ok(());
        } else if let Some(earlier) = self.open_text(focus) {
            *earlier += text;
            return Ok(());
        }
        // The clicks and keys that made the field ready are part of setting it.
        let is_here = |step: &Step| step.target.as_ref().is_some_and(|own| is_same_place(own, focus));
        let prepares = |step: &&Step| match &step.instruction {
            Instruction::Key(keys) => is_here(step) && editing(keys) != Editing::Other,
            Instruction::Click(_) | Instruction::DoubleClick(_) => is_here(step),
            _ => false,
        };
        let mut start = self.steps.len() - self.steps.iter().rev().take_while(prepares).count();
        let preparation = &self.steps[start..];
        let clears = preparation.iter().any(|step| {
            is_key(step, |keys| editing(keys) == Editing::SelectsAll)
                || matches!(step.instruction, Instruction::DoubleClick(_))
        });
        let changes_part =
            preparation.iter().any(|step| is_key(step, |keys| editing(keys) == Editing::ChangesPart));
        if focus.has_text && changes_part && !clears {
            return Err(PART_CHANGED);
        }
        let cell = preparation
            .iter()
            .filter_map(|step| step.target.clone())
            .find(|own| is(own, &[role::CELL]) && own.point.is_some());
        let field = cell.as_ref().filter(|cell| !cell.column.is_empty()).unwrap_or(focus);
        let adds_to_text = focus.has_text && !preparation.is_empty() && !clears && is(field, &[role::TEXT]);
        if adds_to_text
            || !is(focus, &[role::TEXT, role::CELL, role::CHOICE])
            || (field.name.is_empty() && field.column.is_empty())
        {
            self.push(Instruction::Type(text.to_owned()), input);
            return Ok(());
        }
        let earlier_set = start.checked_sub(1).filter(|at| {
            matches!(self.steps[*at].instruction, Instruction::Set(_)) && is_here(&self.steps[*at])
        });
        if earlier_set.is_some() && focus.has_text && !clears {
            return Err(PART_CHANGED);
        }
        start = earlier_set.unwrap_or(start);
        self.steps.truncate(start);
        self.drop_tabs_before(focus);
        let aim = Aim { value: Some(text.to_owned()), ..selector(field).into() };
        let target = Target { bounds: focus.bounds, ..field.clone() };
        self.steps.push(Step { instruction: Instruction::Set(aim), mark: input.seq, target: Some(target) });
        Ok(())
    }

    /// A `set` finds its field by itself. But a Tab that went on to a grid's next row is needed.
    fn drop_tabs_before(&mut self, next: &Target) {
        let is_tab = |step: &&Step| {
            is_key(step, |keys| keys.ends_with("Tab") && !keys.contains("ctrl") && !keys.contains("alt"))
        };
        let start = self.steps.len() - self.steps.iter().rev().take_while(is_tab).count();
        let from = self.steps.get(start).and_then(|tab| tab.target.as_ref());
        let wraps = from.is_some_and(|from| {
            is(from, &[role::CELL]) && is(next, &[role::CELL]) && from.bounds.x >= next.bounds.x
        });
        let is_after_set =
            start.checked_sub(1).is_some_and(|at| matches!(self.steps[at].instruction, Instruction::Set(_)));
        if wraps && is_after_set {
            return;
        }
        // The first one stays for now, and becomes the field's `leave`.
        let leaves_field = is_after_set && from.is_some_and(|from| !is(from, &[role::CELL]));
        self.steps.truncate(start + usize::from(leaves_field));
    }

    fn by_name(&mut self, input: &Input, action: &Action) -> Result<(), &'static str> {
        let aim = Aim::from(action.target().cloned().unwrap_or_default());
        let step = match action.clone() {
            Action::Click { modifiers, .. } if !modifiers.is_empty() => {
                return Err("a procedure has no clicks with modifiers");
            }
            Action::Click { button: Button::Left, count: 1, .. } => Instruction::Click(aim),
            Action::Click { button: Button::Left, .. } => Instruction::DoubleClick(aim),
            Action::Click { button: Button::Right, .. } => Instruction::RightClick(aim),
            Action::Set { value, leave, .. } => Instruction::Set(Aim { value: Some(value), leave, ..aim }),
            Action::WaitFor { value: None, seconds, .. } => Instruction::WaitFor(Aim { seconds, ..aim }),
            Action::WaitFor { value, seconds, .. } => Instruction::Check(Aim { value, seconds, ..aim }),
            Action::Read { .. } | Action::Move { .. } | Action::Scroll { .. } => return Ok(()),
            _ => return Err("a procedure has no drags, and no clicks with other buttons"),
        };
        self.push(step, input);
        Ok(())
    }

    /// Joins keys, and puts a guard before any that could go astray.
    fn finish(self) -> Result<Vec<Step>, String> {
        let (mut steps, mut has_entered) = (Vec::<Step>::new(), false);
        let mut given = self.steps.into_iter().peekable();
        while let Some(step) = given.next() {
            let keys_follow = given
                .peek()
                .is_some_and(|next| matches!(next.instruction, Instruction::Key(_) | Instruction::Type(_)));
            let typed_last = steps.iter().rev().find(|step| {
                step.target.is_some() && !is_key(step, |keys| editing(keys) == Editing::MovesCaret)
            });
            if is_key(&step, |keys| editing(keys) == Editing::ChangesPart)
                && let Some(Step { instruction: Instruction::Set(_), target: Some(field), .. }) = typed_last
                && step.target.as_ref().is_some_and(|focus| is_same_place(field, focus))
            {
                return Err(format!("event {}: {PART_CHANGED}", step.mark));
            }
            let was_entered = std::mem::take(&mut has_entered);
            let last =
                steps.last_mut().map(|last| (&mut last.instruction, last.target.as_ref(), &mut last.mark));
            let window = step.target.as_ref().map(|target| &target.window);
            match (&step.instruction, last) {
                (Instruction::Key(keys), Some((Instruction::Set(aim), Some(field), _)))
                    if keys == "Tab"
                        && !aim.leave
                        && !keys_follow
                        && !is(field, &[role::CELL])
                        && step.target.as_ref().is_some_and(|focus| is_same_place(field, focus)) =>
                {
                    aim.leave = true;
                    continue;
                }
                // Setting a table's cell ends with Enter.
                (Instruction::Key(keys), Some((Instruction::Set(aim), Some(_), seq)))
                    if keys == "Enter" && aim.target.row.is_some() && !was_entered =>
                {
                    (*seq, has_entered) = (step.mark, true);
                    continue;
                }
                (Instruction::Key(keys), Some((Instruction::Key(earlier), Some(focus), seq)))
                    if Some(&focus.window) == window && only_moves(earlier) && only_moves(keys) =>
                {
                    (*earlier, *seq) = (format!("{earlier} {keys}"), step.mark);
                    continue;
                }
                (
                    Instruction::Key(_) | Instruction::Type(_),
                    Some((
                        Instruction::Set(_) | Instruction::Type(_) | Instruction::TypeSecret(_),
                        target,
                        _,
                    )),
                ) if target.is_none_or(|target| Some(&target.window) == window) => {}
                (Instruction::Key(_) | Instruction::Type(_), _) => {
                    let focus = step.target.clone().unwrap_or_default();
                    steps.push(Step { instruction: guard(&focus), mark: step.mark, target: None });
                }
                _ => {}
            }
            let is_nameless = |aim: &Aim| {
                aim.target.name.is_empty() && aim.target.row.as_ref().is_none_or(String::is_empty)
            };
            let has_no_name = step.target.as_ref().is_some_and(|target| {
                target.point.is_some()
                    && !is(target, &[role::TEXT, role::PASSWORD, role::CHOICE])
                    && step.instruction.aim().is_some_and(is_nameless)
            });
            if has_no_name {
                let role = step.target.map(|target| target.role).unwrap_or_default();
                return Err(format!(
                    "event {}: it clicked a {role:.20} that has no name; use the keys there, or act by name",
                    step.mark
                ));
            }
            steps.push(step);
        }
        rename_edited_rows(&mut steps);
        Ok(steps)
    }
}

pub fn fold(inputs: Vec<Input>) -> Result<Vec<Step>, String> {
    let mut folder = Folder::default();
    for input in &inputs {
        let folded = match &input.kind {
            Kind::Click(button, count) => folder.click(input, *button, *count),
            Kind::Key(keys) => folder.key(input, keys),
            Kind::Text(text) => folder.text(input, text),
            Kind::ByName(action) => folder.by_name(input, action),
            Kind::Unusable(why) => Err(*why),
        };
        folded.map_err(|why| format!("event {}: {why}", input.seq))?;
    }
    folder.finish()
}
