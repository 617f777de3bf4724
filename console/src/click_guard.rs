//! Keeps a press that was meant for something else from approving. Only a fresh click or key counts,
//! which began after the evidence had been on view for a moment.

use std::time::Duration;

use eframe::egui::{Event, Key, Response, Ui};

const READING_SECONDS: f64 = 0.8;
/// A second click in this time may be the rest of a double click.
const DOUBLE_CLICK_SECONDS: f64 = 0.6;

#[derive(Default)]
pub struct ClickGuard {
    ready_since: Option<f64>,
    last_pass: u64,
    last_press: Option<f64>,
    is_press_fresh: bool,
}

impl ClickGuard {
    /// Call once in each frame that shows the evidence.
    pub fn is_armed(&mut self, ui: &Ui, is_ready: bool) -> bool {
        let (now, pass) = (ui.input(|input| input.time), ui.ctx().cumulative_pass_nr());
        let was_away = std::mem::replace(&mut self.last_pass, pass) + 1 != pass;
        // The click that brings the window forward may land anywhere.
        let was_covered = ui.input(|input| input.events.contains(&Event::WindowFocused(true)));
        if was_away || was_covered || !is_ready {
            (self.ready_since, self.is_press_fresh) = (None, false);
        }
        let left = is_ready.then(|| *self.ready_since.get_or_insert(now) + READING_SECONDS - now);
        left.into_iter()
            .filter(|left| *left > 0.0)
            .for_each(|left| ui.ctx().request_repaint_after(Duration::from_secs_f64(left)));
        let is_armed = left.is_some_and(|left| left <= 0.0);
        if ui.input(|input| input.pointer.any_pressed()) {
            self.is_press_fresh =
                is_armed && self.last_press.replace(now).is_none_or(|last| now - last > DOUBLE_CLICK_SECONDS);
            self.last_press = Some(now);
        }
        is_armed
    }

    /// For a button that is enabled only while this is armed.
    pub fn was_meant(&self, ui: &Ui, button: &Response) -> bool {
        let fresh_key = |wanted: fn(Key, bool) -> bool| {
            let is_fresh = |event: &Event| matches!(event, Event::Key { key, pressed: true, repeat: false, modifiers, .. } if wanted(*key, modifiers.command));
            ui.input(|input| input.events.iter().any(is_fresh))
        };
        let by_click = match ui.input(|input| {
            (input.pointer.any_released(), input.key_pressed(Key::Enter) || input.key_pressed(Key::Space))
        }) {
            (true, _) => self.is_press_fresh,
            (_, true) => fresh_key(|key, _| matches!(key, Key::Enter | Key::Space)),
            // A screen reader's.
            _ => true,
        };
        button.enabled()
            && ((button.clicked() && by_click) || fresh_key(|key, command| key == Key::Enter && command))
    }
}
