//! The only way to send input to a guest. It takes nothing but the gate's [`Permit`].

use deskgate_api::{Button, Point};
use deskgate_gate::screen::{Input, Permit};
use tokio::sync::mpsc;
use vnc::X11Event;

use crate::{Helper, HelperError};

/// The guest's input queue holds 64 entries, two for each change, and drops the rest in silence.
const MAX_UNCONFIRMED: u32 = 20;
const WHEEL_UP: u8 = 1 << 3;
const WHEEL_DOWN: u8 = 1 << 4;

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("the VM has stopped")]
    Closed,
    #[error("the input was sent, but its arrival is not confirmed: {0}")]
    Unconfirmed(#[from] HelperError),
}

pub struct InputDriver {
    vnc: mpsc::Sender<Vec<X11Event>>,
    helper: Helper,
    pointer: Point,
    buttons: u8,
    /// Key and button changes that the helper has not yet counted.
    uncounted: u32,
    /// Everything sent since the last confirmation, moves and wheel clicks included.
    unconfirmed: u32,
    /// Whether that went to the keyboard. The guest reads its two devices in either order.
    on_keyboard: bool,
}

impl InputDriver {
    pub(crate) fn new(vnc: mpsc::Sender<Vec<X11Event>>, helper: Helper) -> Self {
        Self {
            vnc,
            helper,
            pointer: Point::default(),
            buttons: 0,
            uncounted: 0,
            unconfirmed: 0,
            on_keyboard: false,
        }
    }

    /// Sends all of it even if a confirmation fails, so that no key is left down.
    pub async fn deliver(&mut self, permit: Permit) -> Result<(), InputError> {
        let mut confirmed = Ok(());
        for input in permit.inputs() {
            let on_keyboard = matches!(input, Input::Key { .. });
            // Waiting between a press and its release would make the key repeat.
            let is_release =
                matches!(input, Input::Key { down: false, .. } | Input::Button { down: false, .. });
            if confirmed.is_ok()
                && (on_keyboard != self.on_keyboard || (self.unconfirmed >= MAX_UNCONFIRMED && !is_release))
            {
                confirmed = self.confirm().await;
            }
            let events = self.events_for(*input);
            (self.on_keyboard, self.unconfirmed) = (on_keyboard, self.unconfirmed + events.len() as u32);
            self.vnc.send(events).await.map_err(|_| InputError::Closed)?;
        }
        confirmed
    }

    /// Waits until the guest has taken everything sent so far.
    pub async fn confirm(&mut self) -> Result<(), InputError> {
        if std::mem::take(&mut self.unconfirmed) > 0 {
            // A move counts too: it can select a menu item, and so change what the next key does.
            let pointer = (!self.on_keyboard).then_some(self.pointer);
            self.helper.arrived(std::mem::take(&mut self.uncounted), pointer).await?;
        }
        Ok(())
    }

    fn events_for(&mut self, input: Input) -> Vec<X11Event> {
        let mut wheel = None;
        match input {
            Input::Key { key, down } => {
                self.uncounted += 1;
                return vec![X11Event::KeyEvent((key.keysym(), down).into())];
            }
            Input::Move(to) => self.pointer = to,
            Input::Button { button, down } => {
                let bit = match button {
                    Button::Left => 1,
                    Button::Middle => 2,
                    Button::Right => 4,
                };
                self.buttons = if down { self.buttons | bit } else { self.buttons & !bit };
                self.uncounted += 1;
            }
            Input::Wheel { down } => wheel = Some(if down { WHEEL_DOWN } else { WHEEL_UP }),
        }
        let event = |extra| {
            X11Event::PointerEvent(
                (self.pointer.x as u16, self.pointer.y as u16, self.buttons | extra).into(),
            )
        };
        wheel.into_iter().chain([0]).map(event).collect()
    }
}
