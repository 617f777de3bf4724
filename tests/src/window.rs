//! The console without a window, driven through its accessibility tree.

use deskgate_console::Console;
use eframe::egui::accesskit::Role;
use eframe::egui::{Event, Key, Modifiers, PointerButton, Pos2};
use egui_kittest::kittest::{NodeT, Queryable};
use egui_kittest::{Harness, Node};

use crate::eventually;

pub struct Window(pub Harness<'static>);

impl Window {
    /// Each frame takes a tenth of a second on the console's clock. Every widget must have a name.
    pub fn new(mut console: Console) -> Self {
        let builder = Harness::builder()
            .with_size([1366.0, 768.0])
            .with_step_dt(0.1)
            .with_max_steps(1000)
            .with_accessibility_check(true);
        Self(builder.build_ui(move |ui| console.show(ui)))
    }

    pub fn has(&self, text: &str) -> bool {
        self.0.query_all_by_label_contains(text).next().is_some()
    }

    pub async fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        let look = async || {
            self.0.step();
            holds(self).then_some(())
        };
        eventually(what, look).await;
        self.0.check_accessibility();
    }

    pub async fn shows(&mut self, text: &str) {
        self.until(text, |window| window.has(text)).await;
    }

    /// The enabled button whose name begins so. In a dialog, its own.
    pub fn button<'a>(&'a self, name: &'a str) -> Option<Node<'a>> {
        let is_it = |node: &Node| {
            let node = node.accesskit_node();
            node.role() != Role::Label
                && !node.is_disabled()
                && node.label().is_some_and(|label| label.starts_with(name))
        };
        self.0.query_all_by_label_contains(name).rfind(is_it)
    }

    pub async fn press(&mut self, name: &str) {
        self.until(name, |window| window.button(name).is_some()).await;
        // A dialog finds its place in its second frame.
        self.0.run_steps(2);
        self.button(name).unwrap().click();
        self.0.step();
    }

    /// Into the field with this name, and then Enter.
    pub async fn enter(&mut self, name: &str, text: &str) {
        self.press(name).await;
        self.0.event(Event::Text(text.into()));
        self.key(Modifiers::NONE, Key::Enter);
    }

    /// The playhead of a replay, in seconds.
    pub fn timeline(&self) -> f64 {
        self.0.get_by_label("Timeline").accesskit_node().numeric_value().unwrap()
    }

    pub fn key(&mut self, modifiers: Modifiers, key: Key) {
        self.0.key_press_modifiers(modifiers, key);
        self.0.run_steps(2);
    }

    pub fn mouse(&mut self, pos: Pos2, pressed: bool) {
        self.0.input_mut().events.extend([
            Event::PointerMoved(pos),
            Event::PointerButton { pos, button: PointerButton::Primary, pressed, modifiers: Modifiers::NONE },
        ]);
        self.0.step();
    }
}
