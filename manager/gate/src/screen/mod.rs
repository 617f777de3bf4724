//! The screen gate. An action is planned into [`Step`]s; each step is judged against what it would
//! activate; and only the gate turns a step into the [`Permit`] that the input driver takes.

mod basis;
mod commits;
mod edits;
mod judge;
mod keyboard;
mod plan;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

pub use basis::{basis, recall, shown};
use deskgate_api::{Action, Button, Point, Size, Verdict};
use deskgate_helper_protocol::{Control, Locks, Target, role};
pub(crate) use edits::Edits;
pub use judge::Judgement;
pub(crate) use judge::UNLISTED_CONTROL;
pub use plan::{check_action, check_batch};

use crate::inbox::Claim;
use crate::keys::{Chord, Key};
use crate::layout::Layout;
use crate::pass::Pass;
use crate::profile::{ScreenRules, is_seen};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Move(Point),
    Button {
        button: Button,
        down: bool,
    },
    Wheel {
        down: bool,
    },
    SidewaysWheel {
        right: bool,
    },
    /// By its place on a US keyboard.
    Key {
        key: Key,
        down: bool,
    },
    /// A press and release of something that the keyboard lacks.
    Tap(Key),
    /// Whether a key that is down repeats.
    Repeat(bool),
    Pause(Duration),
}

/// What input a guest takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hardware {
    pub layout: Layout,
    /// It has no helper to send taps, the sideways wheel and the side buttons.
    pub is_vnc_only: bool,
}

/// Input that the gate has let through.
#[must_use]
pub struct Permit(Vec<Input>);

impl Permit {
    pub fn inputs(&self) -> &[Input] {
        &self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Click,
    DoubleClick,
    Press,
    Release,
    Wheel,
    /// Back or forward, which act on the whole window.
    SideButton,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Intent {
    /// Moves, modifiers and key releases.
    Inert,
    /// No input: a place at which a person can be asked.
    Checkpoint,
    Pointer {
        at: Point,
        touch: Touch,
    },
    /// With every modifier that is down, including those from earlier calls.
    Keys(Chord),
}

impl Intent {
    pub fn point(&self) -> Option<Point> {
        if let Self::Pointer { at, .. } = self { Some(*at) } else { None }
    }
}

/// The smallest piece of an action that can activate something.
#[derive(Clone, Debug)]
pub struct Step {
    inputs: Vec<Input>,
    intent: Intent,
    /// On the first character after a Tab or Enter: the text from there to the next field.
    text: Option<String>,
}

impl Step {
    pub fn take_text(&mut self) -> Option<String> {
        self.text.take()
    }

    pub fn checkpoint() -> Self {
        Self { inputs: Vec::new(), intent: Intent::Checkpoint, text: None }
    }

    pub fn intent(&self) -> &Intent {
        &self.intent
    }

    /// Turns a double click into a single one and gives the second, to be judged on its own, where
    /// the first may act by itself: open a menu under the pointer, say, or post.
    pub fn split_off_second_click(&mut self, target: Option<&Target>) -> Option<Step> {
        let Intent::Pointer { at, touch: Touch::DoubleClick } = self.intent else { return None };
        let needs_both =
            [role::CELL, role::TABLE, role::TEXT, role::LABEL, role::ICON, role::OPAQUE, role::OTHER];
        if target.is_some_and(|target| {
            needs_both.contains(&target.control.role.as_str()) || is_seen(&target.control)
        }) {
            return None;
        }
        let first = self.inputs.iter().position(|input| matches!(input, Input::Button { .. }))?;
        self.inputs.drain(first..first + 2);
        self.intent = Intent::Pointer { at, touch: Touch::Click };
        Some(self.clone())
    }

    /// Whether the last focus query still stands for it: an ordinary character after another, in
    /// a text field. A space needs a new one, as a full field may have passed the focus to a button.
    pub fn continues_typing(&self, last: &Step, focus: &Target) -> bool {
        let character = |step: &Step| match &step.intent {
            Intent::Keys(chord) if !chord.has_command_modifier() => {
                chord.key.filter(|key| key.is_printable())
            }
            _ => None,
        };
        [role::TEXT, role::PASSWORD].contains(&focus.control.role.as_str())
            && character(last).is_some()
            && character(self).is_some_and(|key| key != Key::SPACE)
    }
}

/// What the guest's keyboard and mouse are left as, across calls.
#[derive(Clone, Debug, Default)]
struct Devices {
    hardware: Hardware,
    pointer: Option<Point>,
    keys: BTreeSet<Key>,
    buttons: Vec<Button>,
    locks: Locks,
    repeats: bool,
}

impl Devices {
    fn apply(&mut self, input: Input) {
        match input {
            Input::Move(to) => self.pointer = Some(to),
            Input::Button { button, down: true } => self.buttons.push(button),
            Input::Button { button, down: false } => self.buttons.retain(|held| *held != button),
            Input::Key { key, down: true } => {
                let is_new = self.keys.insert(key);
                self.locks.caps ^= is_new && key == Key::CAPS_LOCK;
                self.locks.num ^= is_new && key == Key::NUM_LOCK;
            }
            Input::Key { key, down: false } => drop(self.keys.remove(&key)),
            Input::Repeat(on) => self.repeats = on,
            Input::Wheel { .. } | Input::SidewaysWheel { .. } | Input::Tap(_) | Input::Pause(_) => {}
        }
    }
}

pub enum Ruling {
    Allow(Permit),
    Hold(Step),
    Deny,
}

pub struct ScreenGate {
    rules: Option<ScreenRules>,
    devices: Devices,
    in_setup: bool,
    /// Where the button that is down was pressed, and the control if a person approved that.
    press: Option<(Point, Option<Control>)>,
    edits: Edits,
}

impl ScreenGate {
    pub fn new(rules: Option<ScreenRules>) -> Self {
        Self { rules, devices: Devices::default(), in_setup: true, press: None, edits: Edits::default() }
    }

    pub fn with_hardware(mut self, hardware: Hardware) -> Self {
        self.devices.hardware = hardware;
        self
    }

    /// A program in the guest can change the locks too.
    pub fn learn_locks(&mut self, locks: Locks) {
        self.devices.locks = locks;
    }

    pub fn has_rules(&self) -> bool {
        self.rules.is_some()
    }

    /// The profile's own steps are not judged. There are none after [`Self::hand_over`].
    pub fn permit_setup(&mut self, step: Step) -> Option<Permit> {
        self.in_setup.then(|| self.permit(step, None))
    }

    pub fn hand_over(&mut self) {
        self.in_setup = false;
    }

    pub fn plan(&self, action: &Action, screen: Size) -> Result<VecDeque<Step>, String> {
        plan::plan(action, screen, &self.devices, self.has_rules())
    }

    /// Whether the verdict on `step` turns on whether the edited field lies in a table. If so, call
    /// [`Self::place_edit`] first.
    pub fn needs_place_of_edit(&self, step: &Step) -> bool {
        self.rules.as_ref().is_some_and(|rules| self.edits.needs_place(rules, &step.intent))
    }

    /// `showing` is `None` if the guest cannot list its controls.
    pub fn place_edit(&mut self, showing: Option<&[Control]>) {
        self.edits.place(showing);
    }

    /// `target` is what the helper reports under the pointer or in focus, and `None` if it is
    /// silent or cannot tell. `pass` is used or lapsed by any step that is not inert.
    pub fn judge(
        &mut self,
        step: Step,
        target: Option<&Target>,
        pass: &mut Option<Pass>,
        review: bool,
    ) -> (Ruling, Judgement) {
        let mut judgement =
            self.edits.judge(self.rules.as_ref(), self.devices.hardware.layout, &step.intent, target);
        let mut approved = false;
        if step.intent != Intent::Inert {
            let (layout, control) = (self.devices.hardware.layout, judgement.control.as_ref());
            let covered = judgement.verdict != Verdict::Deny
                && (control.is_some_and(|control| self.ends_approved_press(&step, control))
                    || pass.as_mut().zip(target).is_some_and(|(pass, target)| {
                        pass.take_if(|next| next.is_step(layout, &step.intent, target, control))
                    }));
            if covered {
                (judgement.verdict, judgement.reason, approved) =
                    (Verdict::Allow, "covered by an approval".into(), true);
            } else if step.intent != Intent::Checkpoint {
                *pass = None;
            }
            if review && judgement.verdict == Verdict::Allow {
                (judgement.verdict, judgement.reason, judgement.rule) =
                    (Verdict::Hold, "the agent, or its model's vendor, asked for a review".into(), None);
            }
        }
        if judgement.verdict != Verdict::Allow {
            self.edits.note_stopped(&step.intent);
        }
        let ruling = match judgement.verdict {
            Verdict::Allow => {
                self.edits.note_delivered(self.rules.as_ref(), &step.intent, target, approved);
                Ruling::Allow(self.permit(step, judgement.control.as_ref().filter(|_| approved)))
            }
            Verdict::Hold => Ruling::Hold(step),
            Verdict::Deny => Ruling::Deny,
        };
        (ruling, judgement)
    }

    fn ends_approved_press(&self, step: &Step, control: &Control) -> bool {
        matches!(step.intent, Intent::Pointer { touch: Touch::Release, .. })
            && self.press.as_ref().is_some_and(|(_, approved)| approved.as_ref() == Some(control))
    }

    /// Lets a held step through. A claim exists once per approval, and only after enough reviewers agreed.
    pub fn permit_approved(
        &mut self,
        step: Step,
        target: Option<&Target>,
        judgement: &Judgement,
        _: Claim,
    ) -> Permit {
        self.edits.note_delivered(self.rules.as_ref(), &step.intent, target, true);
        self.permit(step, judgement.control.as_ref())
    }

    /// After a refused step, ways to let go of the buttons that are still down: each is a move and
    /// a release, and must be judged like any other, since a release can activate a menu item.
    /// They are in the corners across from the press: a release where it began would be a click.
    pub fn ways_to_let_go(&mut self, screen: Size) -> Vec<VecDeque<Step>> {
        let Some((pressed_at, approved)) = &mut self.press else { return Vec::new() };
        *approved = None;
        self.edits.abandon_drag();
        let (right, bottom) = (screen.width as i32 - 1, screen.height as i32 - 1);
        let x = if pressed_at.x > right / 2 { 0 } else { right };
        [0, bottom].map(|y| plan::let_go(Point { x, y }, &self.devices)).into()
    }

    /// For a change of hands: a key that is left down would change what the next person does.
    pub fn release_keys(&mut self) -> Permit {
        let mut inputs = plan::keys(&self.devices.keys, false);
        inputs.extend(self.devices.repeats.then_some(Input::Repeat(false)));
        self.permit(Step { inputs, intent: Intent::Inert, text: None }, None)
    }

    /// The modifiers that earlier calls left down.
    pub fn held_modifiers(&self) -> Chord {
        Chord {
            modifiers: self.devices.keys.iter().copied().filter(|key| key.is_modifier()).collect(),
            key: None,
        }
    }

    fn permit(&mut self, step: Step, approved: Option<&Control>) -> Permit {
        step.inputs.iter().for_each(|input| self.devices.apply(*input));
        match step.intent {
            _ if self.devices.buttons.is_empty() => self.press = None,
            Intent::Pointer { at, touch: Touch::Press } => self.press = Some((at, approved.cloned())),
            Intent::Inert => {}
            // Other input ends what the approval of the press covered.
            _ => self.press = self.press.take().map(|(at, _)| (at, None)),
        }
        Permit(step.inputs)
    }
}
