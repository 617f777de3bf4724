//! The list of keys.

use eframe::egui::{Grid, ScrollArea, Ui};

use crate::theme::palette;
use crate::widgets::Widgets;

const KEYS: &[(&str, &[(&str, &str)])] = &[
    (
        "Everywhere",
        &[
            ("Ctrl+1 to 5", "Inbox, live, alerts, recordings, queue"),
            ("Tab, Enter", "Move between controls, and press one"),
            ("Esc", "Close a dialog, or go back"),
            ("Ctrl+plus, Ctrl+minus", "Make everything larger or smaller"),
        ],
    ),
    (
        "An approval",
        &[
            ("↑ ↓, N, L", "Another approval; the next that waits; the list"),
            ("Ctrl+Enter, R, C", "Approve; reject; correct a job's values"),
            ("F, Page up, Page down", "Show the next changed field; scroll"),
            ("V, Z, Shift+arrows", "Another view; real pixels; move about"),
            ("S, P, plus, minus", "The document or the screen; next page; zoom"),
            ("T, Shift+Page down", "The next tab; scroll a request or a file"),
        ],
    ),
    (
        "The queue",
        &[
            ("↑ ↓, Enter, N", "Another job; open it; open the first that waits"),
            ("Page down, X", "Look through them; leave one out"),
            ("S, T", "Its source document; the next tab"),
            ("Ctrl+Enter", "Approve those that have been in view"),
        ],
    ),
    ("A takeover", &[("F8", "Send keys to the desktop, or stop")]),
    (
        "A replay",
        &[
            ("Space, S, I", "Play or pause; speed; skip idle time"),
            ("↑ ↓, ← →", "An event back or on; a frame"),
            ("Home, End, plus, minus", "The start; the end; zoom the timeline"),
            ("E", "Export"),
        ],
    ),
];

/// False once it is closed.
pub fn ui(ui: &mut Ui) -> bool {
    let height = ui.ctx().content_rect().height() - 150.0;
    ui.dialog("Keys", |ui| {
        ui.spacing_mut().interact_size.y = 0.0;
        ScrollArea::vertical().max_height(height).min_scrolled_height(height).show(ui, |ui| {
            for (place, keys) in KEYS {
                ui.note(place);
                Grid::new(place).min_col_width(170.0).spacing([8.0, 5.0]).show(ui, |ui| {
                    for (key, meaning) in *keys {
                        ui.colored_label(palette(ui).strong, *key);
                        ui.label(*meaning);
                        ui.end_row();
                    }
                });
            }
        });
    })
}
