//! From an action to its steps.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use deskgate_api::{Action, ActionBatch, Button, ButtonChange, Point, Size};

use super::step::{Devices, Hardware, Input, Intent, Step, Touch};
use crate::keys::{Chord, Key};
use crate::names::{self, MAX_WAIT_SECONDS};

const MAX_ACTIONS: usize = 100;
const MAX_NOTE_CHARACTERS: usize = 2000;
const MAX_PATH_POINTS: usize = 200;
const MAX_WHEEL_CLICKS: u32 = 100;
/// Applications take a drag for a click unless they see the pointer on its way.
const DRAG_PIECES: i32 = 4;

/// Finds whatever is wrong with a batch before any of it runs.
pub fn check_batch(batch: &ActionBatch, screen: Size, hardware: Hardware) -> Result<(), String> {
    if batch.actions.len() > MAX_ACTIONS {
        return Err(format!("a batch is limited to {MAX_ACTIONS} actions"));
    }
    if batch.remarks().is_some_and(|note| note.chars().count() > MAX_NOTE_CHARACTERS) {
        return Err(format!("a note and its safety flags are limited to {MAX_NOTE_CHARACTERS} characters"));
    }
    batch.actions.iter().enumerate().try_for_each(|(index, action)| {
        check_action(action, screen, hardware).map_err(|error| format!("actions[{index}]: {error}"))
    })
}

pub fn check_action(action: &Action, screen: Size, hardware: Hardware) -> Result<(), String> {
    if action.target().is_some() {
        names::check(action)?;
    }
    let input = match action {
        Action::WaitFor { .. } | Action::Read { .. } => return Ok(()),
        Action::Set { value, .. } => &Action::type_text(value),
        _ if action.target().is_some() => &action.clone().aimed(Point::default(), Point::default()),
        _ => action,
    };
    plan(input, screen, &Devices { hardware, ..Devices::default() }, true).map(drop)
}

fn duration(seconds: f64) -> Result<Duration, String> {
    match (0.0..=MAX_WAIT_SECONDS).contains(&seconds) {
        true => Ok(Duration::from_secs_f64(seconds)),
        false => Err(format!("a wait or a hold lasts from 0 to {MAX_WAIT_SECONDS} seconds")),
    }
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
        (None, None) => Ok(screen.pointer_at(devices.pointer)),
        _ => Err("give both x and y, or neither".to_owned()),
    };
    let given = |x: &Option<i32>, y: &Option<i32>| {
        x.zip(*y)
            .ok_or_else(|| "give `x` and `y`, or a `target`".to_owned())
            .and_then(|(x, y)| on_screen(x, y))
    };
    let mut plan = Plan { devices: devices.clone(), steps: VecDeque::new() };
    if let Action::Click { button, .. }
    | Action::Drag { button, .. }
    | Action::MouseDown(ButtonChange { button, .. })
    | Action::MouseUp(ButtonChange { button, .. }) = action
        && matches!(button, Button::Back | Button::Forward)
    {
        plan.need_helper(format_args!("the {button} button"))?;
        if !matches!(action, Action::Click { count: 1, .. }) {
            return Err(format!("the {button} button takes only a single click"));
        }
    }
    match action {
        Action::Click { x, y, button, count, modifiers, .. } => {
            plan.click(given(x, y)?, *button, *count, &modifier_keys(modifiers)?)?
        }
        Action::Move { x, y, modifiers, .. } => {
            plan.with_modifiers(Intent::Inert, &modifier_keys(modifiers)?, vec![Input::Move(given(x, y)?)])
        }
        Action::MouseDown(change) => plan.press(place(change)?, change.button, &[]),
        Action::MouseUp(change) => plan.release(place(change)?, change.button, &[]),
        Action::Drag { path, button, modifiers, to: None, .. } => {
            let path = path.iter().map(|point| on_screen(point.x, point.y)).collect::<Result<Vec<_>, _>>()?;
            plan.drag(&path, *button, &modifier_keys(modifiers)?)?;
        }
        Action::Scroll { x, y, dx, dy, modifiers, .. } => {
            plan.scroll(given(x, y)?, *dx, *dy, modifier_keys(modifiers)?)?
        }
        Action::Type { text } => plan.type_text(text)?,
        Action::Key { keys } => plan.keys_in_turn(&Chord::sequence(keys)?)?,
        Action::KeyDown { keys } => plan.key_down(&keys.parse()?, guarded)?,
        Action::KeyUp { keys } => plan.key_up(&keys.parse()?),
        Action::HoldKey { keys, seconds } => plan.hold_key(&keys.parse()?, duration(*seconds)?, guarded)?,
        Action::Wait { seconds } => _ = duration(*seconds)?,
        Action::Drag { .. } => return Err("a drag `to` a control needs a `target` to start from".into()),
        Action::Set { .. } | Action::WaitFor { .. } | Action::Read { .. } => {
            return Err("an action by name is no input by itself".into());
        }
    }
    Ok(plan.steps)
}

pub(super) fn let_go(at: Point, devices: &Devices) -> VecDeque<Step> {
    let mut plan = Plan { devices: devices.clone(), steps: VecDeque::new() };
    devices.buttons.iter().for_each(|button| plan.release(at, *button, &[]));
    plan.inert(keys(&devices.keys, false));
    plan.inert(devices.repeats.then_some(Input::Repeat(false)));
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

pub(super) fn keys<'a>(keys: impl IntoIterator<Item = &'a Key>, down: bool) -> Vec<Input> {
    keys.into_iter().map(|key| Input::Key { key: *key, down }).collect()
}

/// Steps so far, and the devices as they will be after them.
pub(super) struct Plan {
    pub devices: Devices,
    pub steps: VecDeque<Step>,
}

impl Plan {
    pub fn need_helper(&self, what: std::fmt::Arguments) -> Result<(), String> {
        match self.devices.hardware.is_vnc_only {
            true => {
                Err(format!("this image has no helper that can send {what}; build the image again with one"))
            }
            false => Ok(()),
        }
    }

    pub fn push(&mut self, intent: Intent, inputs: Vec<Input>) {
        inputs.iter().for_each(|input| self.devices.apply(*input));
        if !inputs.is_empty() {
            self.steps.push_back(Step { inputs, intent, text: None });
        }
    }

    pub fn inert(&mut self, inputs: impl IntoIterator<Item = Input>) {
        self.push(Intent::Inert, inputs.into_iter().collect());
    }

    pub fn not_down(&self, keys: &BTreeSet<Key>) -> Vec<Key> {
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
            let touch = match (button, clicks) {
                (Button::Back | Button::Forward, _) => Touch::SideButton,
                (_, 2) => Touch::DoubleClick,
                _ => Touch::Click,
            };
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

    fn scroll(&mut self, at: Point, dx: i32, dy: i32, mut modifiers: BTreeSet<Key>) -> Result<(), String> {
        if dx.unsigned_abs().max(dy.unsigned_abs()) > MAX_WHEEL_CLICKS {
            return Err(format!("a scroll is limited to {MAX_WHEEL_CLICKS} wheel clicks each way"));
        }
        self.inert([Input::Move(at)]);
        let intent = Intent::Pointer { at, touch: Touch::Wheel };
        if dy != 0 {
            self.with_modifiers(
                intent.clone(),
                &modifiers,
                vec![Input::Wheel { down: dy > 0 }; dy.unsigned_abs() as usize],
            );
        }
        if dx != 0 {
            let mut click = Input::SidewaysWheel { right: dx > 0 };
            // Toolkits take Shift with the wheel for the sideways one.
            if self.devices.hardware.is_vnc_only {
                click = Input::Wheel { down: dx > 0 };
                modifiers.insert(Key::SHIFT);
            }
            self.with_modifiers(intent, &modifiers, vec![click; dx.unsigned_abs() as usize]);
        }
        Ok(())
    }
}
