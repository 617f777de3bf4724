//! A person's keys and clicks, as actions for the desktop that they have taken over.

use std::time::Duration;

use deskgate_api::{Action, ActionStatus, Button, Point};
use deskgate_client::Client;
use eframe::egui::{Event, Key, Modifiers, MouseWheelUnit, PointerButton, StrokeKind, Ui, Vec2};
use tokio::sync::{mpsc, watch};

use crate::background::Background;
use crate::icon;
use crate::link::Link;
use crate::picture::Placed;
use crate::theme::{ACCENT, palette};
use crate::widgets::Widgets;

/// A click waits this long for a second: sent apart, two would each wait for a verdict, and be no double click.
const DOUBLE_CLICK_SECONDS: f64 = 0.25;
const DRAG_PIXELS: i32 = 5;
const POINTS_A_NOTCH: f32 = 50.0;
const MAX_WAITING: usize = 100;
const RELEASE: Key = Key::F8;

pub struct Control {
    actions: mpsc::Sender<Action>,
    refusal: watch::Receiver<Option<String>>,
    /// Nothing is sent to a screen that the person cannot see as it is.
    pub is_connected: bool,
    has_overflowed: bool,
    has_keys: bool,
    /// The text that comes next belongs to a chord that has been sent.
    was_chord: bool,
    /// egui keeps Ctrl+V to itself, and says nothing of it if its own clipboard is empty.
    has_seen_v: bool,
    pressed_at: Option<Point>,
    /// A click that may yet become a double click, and the time at which it is sent as it is.
    click: Option<(Action, f64)>,
    wheel: Vec2,
}

fn held(modifiers: Modifiers) -> Vec<String> {
    let names =
        [(modifiers.ctrl || modifiers.command, "ctrl"), (modifiers.alt, "alt"), (modifiers.shift, "shift")];
    names.into_iter().filter(|(is_down, _)| *is_down).map(|(_, name)| name.to_owned()).collect()
}

/// `None` for a key that comes as text too, or is only a modifier.
fn chord(key: Key, modifiers: Modifiers) -> Option<Action> {
    let name = match key {
        Key::ArrowUp | Key::ArrowDown | Key::ArrowLeft | Key::ArrowRight | Key::Minus | Key::Plus => {
            key.name()
        }
        _ => key.symbol_or_name(),
    };
    let is_character = name.chars().count() == 1
        || matches!(key, Key::Space | Key::Minus | Key::Plus | Key::Quote | Key::IntlBackslash);
    let is_modifier = ["Shift", "Control", "Alt", "Super"].iter().any(|modifier| name.starts_with(modifier));
    // Ctrl with Alt is how Windows reports AltGr.
    let has_ctrl = modifiers.ctrl || modifiers.command;
    let is_command = if cfg!(windows) { has_ctrl != modifiers.alt } else { has_ctrl || modifiers.alt };
    (!is_modifier && (is_command || !is_character))
        .then(|| Action::key(&[held(modifiers), vec![name.to_owned()]].concat().join("+")))
}

impl Control {
    pub fn new(link: &Link, session: String) -> Self {
        let ((actions, waiting), (refused, refusal), background) =
            (mpsc::channel(MAX_WAITING), watch::channel(None), link.background.clone());
        link.call(|client| send(client, session, waiting, refused, background)).detached();
        Self {
            actions,
            refusal,
            has_keys: true,
            has_seen_v: false,
            pressed_at: None,
            click: None,
            wheel: Vec2::ZERO,
            is_connected: false,
            has_overflowed: false,
            was_chord: false,
        }
    }

    fn send(&mut self, action: Option<Action>) {
        for action in self.click.take().map(|(click, _)| click).into_iter().chain(action) {
            self.has_overflowed = self.is_connected && self.actions.try_send(action).is_err();
        }
    }

    pub fn take_keys(&mut self, ui: &mut Ui) {
        self.has_keys ^= ui.input_mut(|input| input.consume_key(Modifiers::NONE, RELEASE));
        if !self.has_keys || ui.memory(|memory| memory.top_modal_layer().is_some()) {
            return;
        }
        // Or Tab would also move among the console's buttons, and Enter press one.
        ui.memory_mut(|memory| {
            memory.move_focus(eframe::egui::FocusDirection::None);
            memory.stop_text_input();
        });
        let is_key = |event: &mut Event| {
            matches!(
                event,
                Event::Key { .. }
                    | Event::Text(_)
                    | Event::Copy
                    | Event::Cut
                    | Event::Paste(_)
                    | Event::PasteImage(_)
            )
        };
        for event in ui.input_mut(|input| input.events.extract_if(.., is_key).collect::<Vec<_>>()) {
            let was_chord = std::mem::take(&mut self.was_chord);
            let action = match event {
                Event::Text(text) if !was_chord => Some(Action::Type { text }),
                Event::Copy => Some(Action::key("ctrl+c")),
                Event::Paste(_) | Event::PasteImage(_) => {
                    self.has_seen_v = true;
                    Some(Action::key("ctrl+v"))
                }
                Event::Cut => Some(Action::key("ctrl+x")),
                Event::Key { key: Key::V, pressed: false, .. } => {
                    (!std::mem::take(&mut self.has_seen_v)).then(|| Action::key("ctrl+v"))
                }
                Event::Key { key, pressed: true, modifiers, .. } => {
                    self.has_seen_v |= key == Key::V;
                    chord(key, modifiers).inspect(|_| self.was_chord = true)
                }
                _ => None,
            };
            action.into_iter().for_each(|action| self.send(Some(action)));
        }
    }

    pub fn take_pointer(&mut self, ui: &Ui, placed: &Placed) {
        let (now, is_over) = (ui.input(|input| input.time), placed.response.contains_pointer());
        for event in ui.input(|input| input.events.clone()) {
            match event {
                Event::PointerButton { pos, pressed: true, .. } => {
                    (self.has_keys, self.pressed_at) = (is_over, is_over.then(|| placed.pixel_at(pos)))
                }
                Event::PointerButton { pos, button, modifiers, .. } => {
                    self.release(placed.pixel_at(pos), button, held(modifiers), now)
                }
                Event::MouseWheel { unit, delta, .. } if is_over => {
                    self.wheel -= if unit == MouseWheelUnit::Point { delta / POINTS_A_NOTCH } else { delta }
                }
                _ => {}
            }
        }
        let (dx, dy) = (self.wheel.x as i32, self.wheel.y as i32);
        if let Some(at) =
            placed.response.hover_pos().filter(|_| (dx, dy) != (0, 0)).map(|at| placed.pixel_at(at))
        {
            self.wheel = Vec2::ZERO;
            self.send(Some(Action::scroll(at, dx.clamp(-20, 20), dy.clamp(-20, 20), Vec::new())));
        }
        match self.click.as_ref().map(|(_, due)| due - now) {
            Some(left) if left > 0.0 => ui.ctx().request_repaint_after(Duration::from_secs_f64(left)),
            _ => self.send(None),
        }
        if self.has_keys {
            ui.painter().rect_stroke(placed.response.rect, 2, (3.0, ACCENT), StrokeKind::Outside);
        }
    }

    fn release(&mut self, at: Point, button: PointerButton, modifiers: Vec<String>, now: f64) {
        let Some(from) = self.pressed_at.take() else { return };
        let is_near = |other: Point| (other.x - at.x).abs().max((other.y - at.y).abs()) <= DRAG_PIXELS;
        let button = match button {
            PointerButton::Primary => Button::Left,
            PointerButton::Secondary => Button::Right,
            PointerButton::Middle => Button::Middle,
            PointerButton::Extra1 | PointerButton::Extra2 => return,
        };
        match &mut self.click {
            _ if !is_near(from) => self.send(Some(Action::drag(vec![from, at], button, modifiers))),
            Some((Action::Click { x: Some(x), y: Some(y), button: same, count: count @ ..3, .. }, due))
                if *same == button && is_near(Point { x: *x, y: *y }) =>
            {
                (*count, *due) = (*count + 1, now + DOUBLE_CLICK_SECONDS)
            }
            _ => {
                self.send(None);
                self.click =
                    Some((Action::click_with(from, button, 1, modifiers), now + DOUBLE_CLICK_SECONDS));
            }
        }
    }

    pub fn status_ui(&self, ui: &mut Ui) {
        let words = match self.has_keys {
            _ if !self.is_connected => {
                "You have taken over, but nothing is sent while the screen is frozen or not live"
            }
            true => "You are in control. Your keys go to the desktop until you press F8",
            false => "You are in control. Click the screen, or press F8, to send it your keys",
        };
        ui.notice(icon::HAND, words, palette(ui).link);
        if self.has_overflowed {
            ui.error("the desktop is behind, so your last input was dropped");
        }
        self.refusal.borrow().iter().for_each(|refusal| ui.error(refusal));
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        self.send(None);
    }
}

async fn send(
    client: Client,
    session: String,
    mut waiting: mpsc::Receiver<Action>,
    refused: watch::Sender<Option<String>>,
    background: Background,
) -> anyhow::Result<()> {
    let mut actions = Vec::new();
    while waiting.recv_many(&mut actions, MAX_WAITING).await > 0 {
        actions.dedup_by(|next, earlier| match (earlier, next) {
            (Action::Type { text }, Action::Type { text: more }) => {
                text.push_str(more);
                true
            }
            _ => false,
        });
        let refusal = match client.drive(&session, std::mem::take(&mut actions)).await {
            Ok(results) => {
                results.into_iter().find(|result| result.status != ActionStatus::Done).map(|result| {
                    match result.error {
                        Some(why) => format!("Your last input was {}: {why}", result.status),
                        None => "Your last input waits for someone else's approval".to_owned(),
                    }
                })
            }
            Err(error) => Some(error.to_string()),
        };
        // What was typed meanwhile counted on the input before it.
        while refusal.is_some() && waiting.try_recv().is_ok() {}
        refused.send_replace(refusal);
        background.repaint();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_sent_once_either_as_text_or_as_a_chord() {
        for (key, modifiers, expected) in [
            (Key::A, Modifiers::SHIFT, None),
            (Key::Space, Modifiers::NONE, None),
            (Key::F, Modifiers::ALT, Some("alt+F")),
            (Key::ShiftLeft, Modifiers::SHIFT, None),
            (Key::S, Modifiers::CTRL, Some("ctrl+S")),
            (Key::Minus, Modifiers::CTRL, Some("ctrl+Minus")),
            (Key::Tab, Modifiers::SHIFT, Some("shift+Tab")),
            (Key::ArrowLeft, Modifiers::NONE, Some("Left")),
        ] {
            assert_eq!(chord(key, modifiers), expected.map(Action::key));
        }
    }
}
