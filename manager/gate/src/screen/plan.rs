//! From an action to its steps.

use std::collections::{BTreeSet, VecDeque};

use deskgate_api::{Action, ActionBatch, Button, ButtonChange, Point, Size};

use super::{Devices, Input, Intent, Step, Touch};
use crate::keys::{Chord, Key};

const MAX_ACTIONS: usize = 100;
const MAX_TEXT_CHARACTERS: usize = 10_000;
const MAX_NOTE_CHARACTERS: usize = 2000;
const MAX_PATH_POINTS: usize = 200;
const MAX_WHEEL_CLICKS: u32 = 100;
const MAX_WAIT_SECONDS: f64 = 300.0;
/// Applications take a drag for a click unless they see the pointer on its way.
const DRAG_PIECES: i32 = 4;

/// Finds whatever is wrong with a batch before any of it runs.
pub fn check_batch(batch: &ActionBatch, screen: Size) -> Result<(), String> {
    if batch.actions.len() > MAX_ACTIONS {
        return Err(format!("a batch is limited to {MAX_ACTIONS} actions"));
    }
    if batch.remarks().is_some_and(|note| note.chars().count() > MAX_NOTE_CHARACTERS) {
        return Err(format!("a note and its safety flags are limited to {MAX_NOTE_CHARACTERS} characters"));
    }
    let devices = Devices { pointer: Some(Point::default()), ..Devices::default() };
    batch.actions.iter().enumerate().try_for_each(|(index, action)| {
        plan(action, screen, &devices, true).map(drop).map_err(|error| format!("actions[{index}]: {error}"))
    })
}

pub(super) fn plan(
    action: &Action,
    screen: Size,
    devices: &Devices,
    guarded: bool,
) -> Result<VecDeque<Step>, String> {
    let on_screen = |x, y| match screen.contains(Point { x, y }) {
        true => Ok(Point { x, y }),
        false => Err(format!("({x}, {y}) is outside the {}x{} screen", screen.width, screen.height)),
    };
    let place = |change: &ButtonChange| match (change.x, change.y) {
        (Some(x), Some(y)) => on_screen(x, y),
        (None, None) => {
            devices.pointer.ok_or_else(|| "the pointer has not been moved yet; give x and y".to_owned())
        }
        _ => Err("give both x and y, or neither".to_owned()),
    };
    let mut plan = Plan { devices: devices.clone(), steps: VecDeque::new() };
    match action {
        Action::Click { x, y, button, count, modifiers } => {
            plan.click(on_screen(*x, *y)?, *button, *count, &modifier_keys(modifiers)?)?
        }
        Action::Move { x, y } => plan.inert([Input::Move(on_screen(*x, *y)?)]),
        Action::MouseDown(change) => plan.press(place(change)?, change.button, &[]),
        Action::MouseUp(change) => plan.release(place(change)?, change.button, &[]),
        Action::Drag { path, button, modifiers } => {
            let path = path.iter().map(|point| on_screen(point.x, point.y)).collect::<Result<Vec<_>, _>>()?;
            plan.drag(&path, *button, &modifier_keys(modifiers)?)?;
        }
        Action::Scroll { x, y, dx, dy } => plan.scroll(on_screen(*x, *y)?, *dx, *dy)?,
        Action::Type { text } => plan.type_text(text)?,
        Action::Key { keys } => plan.tap(&keys.parse()?),
        Action::KeyDown { keys } => plan.key_down(&keys.parse()?, guarded),
        Action::KeyUp { keys } => plan.key_up(&keys.parse()?),
        Action::Wait { seconds } if (0.0..=MAX_WAIT_SECONDS).contains(seconds) => {}
        Action::Wait { .. } => return Err(format!("a wait lasts from 0 to {MAX_WAIT_SECONDS} seconds")),
    }
    Ok(plan.steps)
}

pub(super) fn let_go(at: Point, devices: &Devices) -> VecDeque<Step> {
    let mut plan = Plan { devices: devices.clone(), steps: VecDeque::new() };
    devices.buttons.iter().for_each(|button| plan.release(at, *button, &[]));
    plan.inert(keys(&devices.keys, false));
    plan.steps
}

fn modifier_keys(names: &[String]) -> Result<BTreeSet<Key>, String> {
    let mut keys = BTreeSet::new();
    for name in names {
        match name.parse()? {
            Chord { modifiers, key: None } => keys.extend(modifiers),
            _ => return Err(format!("{name:?} is not a modifier")),
        }
    }
    Ok(keys)
}

fn keys<'a>(keys: impl IntoIterator<Item = &'a Key>, down: bool) -> Vec<Input> {
    keys.into_iter().map(|key| Input::Key { key: *key, down }).collect()
}

/// Steps so far, and the devices as they will be after them.
struct Plan {
    devices: Devices,
    steps: VecDeque<Step>,
}

impl Plan {
    fn push(&mut self, intent: Intent, inputs: Vec<Input>) {
        inputs.iter().for_each(|input| self.devices.apply(*input));
        if !inputs.is_empty() {
            self.steps.push_back(Step { inputs, intent });
        }
    }

    fn inert(&mut self, inputs: impl IntoIterator<Item = Input>) {
        self.push(Intent::Inert, inputs.into_iter().collect());
    }

    fn not_down(&self, keys: &BTreeSet<Key>) -> Vec<Key> {
        keys.difference(&self.devices.keys).copied().collect()
    }

    /// One step: `inputs`, with those of `modifiers` that are up held around them.
    fn with_modifiers(&mut self, intent: Intent, modifiers: &BTreeSet<Key>, inputs: Vec<Input>) {
        let added = self.not_down(modifiers);
        self.push(intent, [keys(&added, true), inputs, keys(added.iter().rev(), false)].concat());
    }

    /// Moves there with the button up. If it was down, that release is a step of its own.
    fn approach(&mut self, at: Point, button: Button) {
        if let Some(here) = self.devices.pointer.filter(|_| self.devices.buttons.contains(&button)) {
            self.release(here, button, &[]);
        }
        self.inert([Input::Move(at)]);
    }

    fn click(
        &mut self,
        at: Point,
        button: Button,
        count: u8,
        modifiers: &BTreeSet<Key>,
    ) -> Result<(), String> {
        if !(1..=3).contains(&count) {
            return Err("a click's count is 1, 2 or 3".into());
        }
        self.approach(at, button);
        let click = [true, false].map(|down| Input::Button { button, down });
        // A double click cannot wait for a verdict halfway. The third click can, and by then the
        // first two may have put something else under the pointer.
        for clicks in [count.min(2), count.saturating_sub(2)].into_iter().filter(|clicks| *clicks > 0) {
            let touch = if clicks == 2 { Touch::DoubleClick } else { Touch::Click };
            self.with_modifiers(Intent::Pointer { at, touch }, modifiers, click.repeat(clicks.into()));
        }
        Ok(())
    }

    fn press(&mut self, at: Point, button: Button, modifiers: &[Key]) {
        self.approach(at, button);
        self.push(
            Intent::Pointer { at, touch: Touch::Press },
            [keys(modifiers, true), vec![Input::Button { button, down: true }]].concat(),
        );
    }

    fn release(&mut self, at: Point, button: Button, modifiers: &[Key]) {
        self.inert([Input::Move(at)]);
        if self.devices.buttons.contains(&button) {
            self.push(
                Intent::Pointer { at, touch: Touch::Release },
                [vec![Input::Button { button, down: false }], keys(modifiers, false)].concat(),
            );
        }
    }

    fn drag(&mut self, path: &[Point], button: Button, modifiers: &BTreeSet<Key>) -> Result<(), String> {
        if !(2..=MAX_PATH_POINTS).contains(&path.len()) {
            return Err(format!("a drag has from 2 to {MAX_PATH_POINTS} points"));
        }
        let added = self.not_down(modifiers);
        self.press(path[0], button, &added);
        for [from, to] in path.array_windows() {
            let between = |piece| Point {
                x: from.x + (to.x - from.x) * piece / DRAG_PIECES,
                y: from.y + (to.y - from.y) * piece / DRAG_PIECES,
            };
            self.inert((1..=DRAG_PIECES).map(|piece| Input::Move(between(piece))));
        }
        self.release(path[path.len() - 1], button, &added);
        Ok(())
    }

    fn scroll(&mut self, at: Point, dx: i32, dy: i32) -> Result<(), String> {
        if dx.unsigned_abs().max(dy.unsigned_abs()) > MAX_WHEEL_CLICKS {
            return Err(format!("a scroll is limited to {MAX_WHEEL_CLICKS} wheel clicks each way"));
        }
        self.inert([Input::Move(at)]);
        // VNC has no sideways wheel, and toolkits take Shift with the wheel for one.
        for (clicks, modifiers) in [(dy, BTreeSet::new()), (dx, BTreeSet::from([Key::SHIFT]))] {
            if clicks != 0 {
                let wheel = vec![Input::Wheel { down: clicks > 0 }; clicks.unsigned_abs() as usize];
                self.with_modifiers(Intent::Pointer { at, touch: Touch::Wheel }, &modifiers, wheel);
            }
        }
        Ok(())
    }

    fn type_text(&mut self, text: &str) -> Result<(), String> {
        if text.chars().count() > MAX_TEXT_CHARACTERS {
            return Err(format!("text is limited to {MAX_TEXT_CHARACTERS} characters"));
        }
        for c in text.replace("\r\n", "\n").chars() {
            let (key, shifted) = Key::typing(c)
                .ok_or_else(|| format!("{c:?} is not on a US keyboard, so nothing was typed"))?;
            let shifted = shifted ^ (key.is_letter() && self.devices.caps_lock);
            self.tap(&Chord {
                modifiers: shifted.then_some(Key::SHIFT).into_iter().collect(),
                key: Some(key),
            });
        }
        Ok(())
    }

    fn intent_of(&self, chord: &Chord) -> Intent {
        let held = self.devices.keys.iter().copied().filter(|key| key.is_modifier());
        match chord.key {
            Some(_) => Intent::Keys(Chord {
                modifiers: held.chain(chord.modifiers.iter().copied()).collect(),
                key: chord.key,
            }),
            None => Intent::Inert,
        }
    }

    fn tap(&mut self, chord: &Chord) {
        self.inert(keys(chord.key.iter().filter(|key| self.devices.keys.contains(key)), false));
        self.with_modifiers(
            self.intent_of(chord),
            &chord.modifiers,
            [keys(&chord.key, true), keys(&chord.key, false)].concat(),
        );
    }

    fn key_down(&mut self, chord: &Chord, guarded: bool) {
        let mut inputs = keys(&self.not_down(&chord.modifiers), true);
        if let Some(key) = chord.key.filter(|key| !self.devices.keys.contains(key)) {
            inputs.push(Input::Key { key, down: true });
            // A key left down repeats inside the guest, into whatever has the focus later, unjudged.
            if guarded || key.is_lock() {
                inputs.push(Input::Key { key, down: false });
            }
        }
        self.push(self.intent_of(chord), inputs);
    }

    fn key_up(&mut self, chord: &Chord) {
        self.inert(keys(
            chord.key.iter().chain(&chord.modifiers).filter(|key| self.devices.keys.contains(key)),
            false,
        ));
    }
}
