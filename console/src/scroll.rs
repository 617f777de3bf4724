//! Scrolled areas.

use eframe::egui::{Key, ScrollArea, Ui, vec2};

use crate::widgets::Widgets;

/// Scrolls beyond `height`, so that no long text pushes the rest out of the window.
pub fn bounded(ui: &mut Ui, name: &str, height: f32, content: impl FnOnce(&mut Ui)) {
    ScrollArea::vertical()
        .id_salt(name)
        .max_height(height)
        .min_scrolled_height(height)
        .auto_shrink([false, true])
        .show(ui, content);
}

/// Lets the paging keys move the scrolled area that this is called in.
pub fn by_keys(ui: &mut Ui) {
    for (key, pages) in [(Key::PageDown, -0.8), (Key::PageUp, 0.8), (Key::End, -1e4), (Key::Home, 1e4)] {
        if !ui.input(|input| input.modifiers.shift) && ui.shortcut(key) {
            ui.scroll_with_delta_animation(
                vec2(0.0, pages * ui.clip_rect().height()),
                eframe::egui::style::ScrollAnimation::none(),
            );
        }
    }
}
