//! The only way to send input to a guest. It takes nothing but the gate's [`Permit`].

use std::sync::Arc;
use std::time::Duration;

use deskgate_api::{Button, Point, Size};
use deskgate_gate::keys::Key;
use deskgate_gate::screen::{Input, Permit};
use deskgate_recordings::Frame;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};
use vnc::X11Event;

use crate::{Helper, HelperError, Motion, Screen};

/// The guest's input queue holds 64 entries, two for each change, and drops the rest in silence.
const MAX_UNCONFIRMED: u32 = 20;
/// A PS/2 keyboard holds 16 bytes, up to three for each change.
const MAX_UNCONFIRMED_ON_PS2: u32 = 2;
/// How long the screen gets to begin changing, and how long it must then be quiet.
const REACTION_TO_A_CHARACTER: [Duration; 2] = [Duration::from_millis(500), Duration::from_millis(70)];
const REACTION_TO_A_COMMAND: [Duration; 2] = [Duration::from_secs(2), Duration::from_millis(400)];
const REACTION_LIMIT: Duration = Duration::from_secs(10);
/// The helper paces these itself, and has to answer in time.
const MAX_UNSENT_TAPS: usize = 100;
const MAX_TYPED: usize = 1000;
const WHEEL_UP: u8 = 1 << 3;
const WHEEL_DOWN: u8 = 1 << 4;

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("the VM has stopped")]
    Closed,
    #[error("the input was sent, but its arrival is not confirmed: {0}")]
    Unconfirmed(#[from] HelperError),
}

/// The guest reads these in any order, so one is confirmed before the next is used.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Keyboard,
    Tablet,
    HelperKeys,
    HelperButtons,
}

impl Way {
    fn of(input: Input) -> Option<Self> {
        Some(match input {
            Input::Key { .. } => Self::Keyboard,
            Input::Tap(_) => Self::HelperKeys,
            Input::SidewaysWheel { .. } | Input::Button { button: Button::Back | Button::Forward, .. } => {
                Self::HelperButtons
            }
            Input::Move(_) | Input::Button { .. } | Input::Wheel { .. } => Self::Tablet,
            Input::Repeat(_) | Input::Pause(_) => return None,
        })
    }
}

pub struct InputDriver {
    vnc: mpsc::Sender<Vec<X11Event>>,
    helper: Helper,
    screen: Screen,
    buttons: u8,
    way: Option<Way>,
    /// Key and button changes that the helper has not yet counted.
    uncounted: u32,
    /// Everything sent since the last confirmation, moves and wheel clicks included.
    unconfirmed: u32,
    /// Whole characters, gathered so that a long run can go through the helper.
    typed: Vec<Input>,
    unsent_taps: Vec<u32>,
    unsent_buttons: Vec<(u8, bool)>,
    /// When the last press was sent, the frame then, and how it is waited for.
    last_press: Option<(Instant, Arc<Frame>, [Duration; 2])>,
    pub has_ps2_keyboard: bool,
    pub helper_can_type: bool,
}

impl InputDriver {
    pub(crate) fn new(vnc: mpsc::Sender<Vec<X11Event>>, helper: Helper, screen: Screen) -> Self {
        Self {
            vnc,
            helper,
            screen,
            buttons: 0,
            way: None,
            uncounted: 0,
            unconfirmed: 0,
            typed: Vec::new(),
            unsent_taps: Vec::new(),
            unsent_buttons: Vec::new(),
            last_press: None,
            has_ps2_keyboard: false,
            helper_can_type: false,
        }
    }

    /// Sends all of it even if a confirmation fails, so that no key is left down. Follow it with
    /// [`Self::confirm`], which also sends what is still gathered for the helper.
    pub async fn deliver(&mut self, permit: Permit) -> Result<(), InputError> {
        if self.helper_can_type && key_changes(permit.inputs()).is_some() {
            self.typed.extend(permit.inputs());
            return if self.typed.len() < MAX_TYPED { Ok(()) } else { self.send_typed().await };
        }
        self.send_typed().await.and(self.send_all(permit.inputs()).await)
    }

    async fn send_typed(&mut self) -> Result<(), InputError> {
        let typed = std::mem::take(&mut self.typed);
        let Some(changes) = key_changes(&typed).filter(|changes| changes.len() > MAX_UNCONFIRMED as usize)
        else {
            return self.send_all(&typed).await;
        };
        self.confirm_sent().await?;
        self.last_press = Some((Instant::now(), self.screen.frame(), REACTION_TO_A_CHARACTER));
        Ok(self.helper.change_keys(changes).await?)
    }

    /// Waits until the guest has taken everything delivered so far.
    pub async fn confirm(&mut self) -> Result<(), InputError> {
        self.send_typed().await.and(self.confirm_sent().await)
    }

    async fn send_all(&mut self, inputs: &[Input]) -> Result<(), InputError> {
        let mut confirmed = Ok(());
        let room = if self.has_ps2_keyboard { MAX_UNCONFIRMED_ON_PS2 } else { MAX_UNCONFIRMED };
        for input in inputs {
            let is_release =
                matches!(input, Input::Key { down: false, .. } | Input::Button { down: false, .. });
            let is_full =
                (self.unconfirmed >= room && !is_release) || self.unsent_taps.len() >= MAX_UNSENT_TAPS;
            if confirmed.is_ok() && (Way::of(*input) != self.way || is_full) {
                confirmed = self.confirm_sent().await;
            }
            self.way = Way::of(*input);
            let reaction = match input {
                Input::Key { key, down: true } | Input::Tap(key) if key.is_printable() => {
                    Some(REACTION_TO_A_CHARACTER)
                }
                Input::Key { key, down } => (*down && !key.is_modifier()).then_some(REACTION_TO_A_COMMAND),
                Input::Move(_) | Input::Repeat(_) | Input::Pause(_) => None,
                _ => Some(REACTION_TO_A_COMMAND),
            };
            self.last_press = reaction
                .map(|reaction| (Instant::now(), self.screen.frame(), reaction))
                .or(self.last_press.take());
            confirmed = confirmed.and(self.send(*input).await);
        }
        if confirmed.is_err() {
            self.unsent_taps.clear();
        }
        confirmed
    }

    async fn confirm_sent(&mut self) -> Result<(), InputError> {
        if std::mem::take(&mut self.unconfirmed) > 0 {
            // A move counts too: it can select a menu item, and so change what the next key does.
            let pointer = (self.way == Some(Way::Tablet)).then(|| self.screen.pointer());
            self.helper.arrived(std::mem::take(&mut self.uncounted), pointer).await?;
        }
        if !self.unsent_taps.is_empty() {
            self.helper.tap(std::mem::take(&mut self.unsent_taps)).await?;
        }
        if !self.unsent_buttons.is_empty() {
            self.helper.change_buttons(std::mem::take(&mut self.unsent_buttons)).await?;
        }
        Ok(())
    }

    /// For an application that cannot say when it has handled its input. False if the screen keeps changing.
    pub async fn wait_for_reaction(&mut self) -> bool {
        let (mut screen, mut quiet) = (self.screen.clone(), REACTION_TO_A_CHARACTER[1]);
        if let Some((time, frame, reaction)) = &self.last_press {
            let change =
                async { while Arc::ptr_eq(frame, &screen.frame()) && screen.changed().await.is_some() {} };
            let _ = timeout_at(*time + reaction[0], change).await;
            quiet = reaction[1];
        }
        let mut motion = Motion::default();
        let quiet = timeout(REACTION_LIMIT, motion.quiet(&screen, quiet));
        let is_quiet = matches!(self.helper.grace().limit(quiet).await, Some(Ok(_)));
        self.last_press = None;
        is_quiet
    }

    async fn send(&mut self, input: Input) -> Result<(), InputError> {
        let mut events = Vec::new();
        match input {
            Input::Key { key, down } => {
                self.uncounted += 1;
                events.push(X11Event::KeyEvent((key.keysym(), down).into()));
            }
            Input::Move(to) => {
                self.screen.set_pointer(to);
                events.push(self.pointer_event(0));
            }
            Input::Button { button, down } => match x_number(button) {
                number @ ..=3 => {
                    let bit = 1 << (number - 1);
                    self.buttons = if down { self.buttons | bit } else { self.buttons & !bit };
                    self.uncounted += 1;
                    events.push(self.pointer_event(0));
                }
                number => self.unsent_buttons.push((number, down)),
            },
            Input::Wheel { down } => events
                .extend([if down { WHEEL_DOWN } else { WHEEL_UP }, 0].map(|wheel| self.pointer_event(wheel))),
            Input::SidewaysWheel { right } => {
                self.unsent_buttons.extend([true, false].map(|down| (if right { 7 } else { 6 }, down)))
            }
            Input::Tap(key) => self.unsent_taps.push(key.keysym()),
            Input::Repeat(on) => self.helper.set_repeat(on).await?,
            Input::Pause(time) => _ = timeout(time, self.helper.grace().begun()).await,
        }
        self.unconfirmed += events.len() as u32;
        if events.is_empty() { Ok(()) } else { self.vnc.send(events).await.map_err(|_| InputError::Closed) }
    }

    fn pointer_event(&self, wheel: u8) -> X11Event {
        let (Point { x, y }, Size { width, height }) = (self.screen.pointer(), self.screen.size());
        let (x, y) = (aim(x, width, width.next_multiple_of(16)), aim(y, height, height));
        X11Event::PointerEvent((x, y, self.buttons | wheel).into())
    }
}

/// By the kernel's codes, if these only type characters and leave no key down.
fn key_changes(inputs: &[Input]) -> Option<Vec<(u8, bool)>> {
    const ROWS: [(u8, &str); 5] =
        [(2, "1234567890-="), (16, "qwertyuiop[]"), (30, "asdfghjkl;'`"), (43, "\\zxcvbnm,./"), (57, " ")];
    const LEFT_SHIFT: u8 = 42;
    let mut pressed = std::collections::HashSet::new();
    let change = |input: &Input| {
        let Input::Key { key, down } = *input else { return None };
        let in_row = |(first, row): &(u8, &str)| Some(first + row.find(char::from_u32(key.keysym())?)? as u8);
        let code = if key == Key::SHIFT { LEFT_SHIFT } else { ROWS.iter().find_map(in_row)? };
        if down { pressed.insert(code) } else { pressed.remove(&code) }.then_some((code, down))
    };
    inputs.iter().map(change).collect::<Option<_>>().filter(|_| pressed.is_empty())
}

/// What to send so that the pointer lands on `pixel`. QEMU scales it to the tablet's 15 bits, by a
/// width that it pads, and the guest scales it back; both round down, which would lose a pixel.
fn aim(pixel: i32, side: u32, padded_side: u32) -> u16 {
    const TABLET_MAX: u32 = 0x7fff;
    let on_tablet = (pixel as u32 * (TABLET_MAX + 1)).div_ceil(side);
    (on_tablet * padded_side).div_ceil(TABLET_MAX) as u16
}

fn x_number(button: Button) -> u8 {
    match button {
        Button::Left => 1,
        Button::Middle => 2,
        Button::Right => 3,
        Button::Back => 8,
        Button::Forward => 9,
    }
}
