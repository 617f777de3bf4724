//! The pieces that an action is planned into, and the state that they leave the guest's devices in.

use std::collections::BTreeSet;
use std::time::Duration;

use deskgate_api::{Button, Point};
use deskgate_helper_protocol::{Locks, Target, role};

use crate::keys::{Chord, Key};
use crate::layout::{Layout, Level};
use crate::profile::is_seen;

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
    /// A key is named by its place on a US keyboard.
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
    /// It has Windows' own version of the layout. Wine has X's.
    pub is_windows: bool,
}

impl Hardware {
    /// The key that gives `key`, and with which modifier.
    pub fn find(self, key: Key) -> Option<(Key, Level)> {
        let is_dead =
            self.is_windows && self.layout == Layout::French && matches!(key.character(), Some('~' | '`'));
        self.layout.find(key).filter(|_| !is_dead)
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
    /// The chord has every modifier that is down, including those from earlier calls.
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
    pub(super) inputs: Vec<Input>,
    pub(super) intent: Intent,
    /// The first character after a Tab or Enter carries the text from there to the next field.
    pub(super) text: Option<String>,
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
pub(super) struct Devices {
    pub hardware: Hardware,
    pub pointer: Option<Point>,
    pub keys: BTreeSet<Key>,
    pub buttons: Vec<Button>,
    pub locks: Locks,
    pub repeats: bool,
}

impl Devices {
    pub fn apply(&mut self, input: Input) {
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
