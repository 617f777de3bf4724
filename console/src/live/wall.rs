//! Every live session at once. Only those in view are streamed, and small.

use std::collections::HashMap;

use deskgate_api::Session;
use eframe::egui::{Align, Align2, CentralPanel, FontId, Layout, ScrollArea, Sense, Ui, vec2};

use super::feed::Feed;
use crate::link::{Link, Lists};
use crate::navigation::Navigate;
use crate::theme::{self, palette};
use crate::widgets::{Widgets, title_of};
use crate::{icon, scroll};

const SHRINK: u32 = 3;
const CAPTION_HEIGHT: f32 = 62.0;

#[derive(Default)]
pub struct Wall {
    feeds: HashMap<String, Feed>,
}

impl Wall {
    pub fn ui(&mut self, ui: &mut Ui, link: &Link, lists: &Lists) -> Option<Navigate> {
        let (mut earlier, mut go) = (std::mem::take(&mut self.feeds), None);
        CentralPanel::default().frame(theme::canvas(ui)).show(ui, |ui| {
            if lists.sessions.is_empty() {
                return ui.empty_state(
                    icon::LIVE,
                    "No session is running",
                    "Each appears here as soon as it starts.",
                    |_| {},
                );
            }
            let (room, least) =
                (ui.available_width() - 12.0, if lists.sessions.len() > 9 { 250.0 } else { 400.0 });
            let columns = (room / least).max(1.0) as usize;
            let width = (room + 8.0) / columns as f32 - 8.0;
            let height = (width - 20.0).min(430.0) * 0.625 + CAPTION_HEIGHT;
            ScrollArea::vertical().auto_shrink(false).show_rows(
                ui,
                height,
                lists.sessions.len().div_ceil(columns),
                |ui, rows| {
                    scroll::by_keys(ui);
                    for row in lists.sessions.chunks(columns).take(rows.end).skip(rows.start) {
                        ui.horizontal(|ui| {
                            for session in row {
                                let mut feed = earlier
                                    .remove(&session.id)
                                    .unwrap_or_else(|| Feed::new(link, &session.id, SHRINK));
                                let tile = ui.push_id(&session.id, |ui| {
                                    ui.allocate_ui_with_layout(
                                        vec2(width, height),
                                        Layout::top_down(Align::Min),
                                        |ui| {
                                            ui.painter().rect_filled(ui.max_rect(), 6, palette(ui).panel);
                                            let name =
                                                format!("Watch {}, {}", title_of(session), session.state);
                                            ui.row(&name, height, false, |ui| {
                                                tile_ui(ui, link, lists, session, &mut feed)
                                            })
                                            .clicked()
                                        },
                                    )
                                });
                                go = tile
                                    .inner
                                    .inner
                                    .then(|| Navigate::Live(session.id.clone()))
                                    .or(go.take());
                                self.feeds.insert(session.id.clone(), feed);
                            }
                        });
                    }
                },
            );
        });
        go
    }
}

fn tile_ui(ui: &mut Ui, link: &Link, lists: &Lists, session: &Session, feed: &mut Feed) {
    let (colours, seen) = (palette(ui), feed.seen(link, lists, &session.id));
    ui.add_space(4.0);
    let (room, _) =
        ui.allocate_exact_size(ui.available_size() - vec2(0.0, CAPTION_HEIGHT - 16.0), Sense::hover());
    if feed.show(ui, &seen, room, &format!("The screen of {}", title_of(session)), Sense::hover()).is_none() {
        ui.painter().rect_filled(room, 3, colours.canvas);
        ui.painter().text(
            room.center(),
            Align2::CENTER_CENTER,
            "No picture yet",
            FontId::proportional(12.0),
            colours.quiet,
        );
    }
    ui.add_space(2.0);
    ui.split(
        21.0,
        |ui| _ = ui.state_chip(session),
        |ui| _ = ui.say_briefly(title_of(session), 13.0, colours.strong),
    );
    ui.say_briefly(seen.events.last().map_or(&session.task, |event| &event.text), 12.0, colours.quiet);
}
