//! Alerts, each leading to its moment.

use deskgate_api::AlertCause;
use eframe::egui::{CentralPanel, ScrollArea, Ui};

use crate::link::Lists;
use crate::navigation::Navigate;
use crate::theme::{self, palette};
use crate::widgets::{Widgets, title_of};
use crate::{icon, text};

const ROW_HEIGHT: f32 = 48.0;

pub fn ui(ui: &mut Ui, lists: &Lists) -> Option<Navigate> {
    let (colours, mut go) = (palette(ui), None);
    CentralPanel::default().frame(theme::canvas(ui)).show(ui, |ui| {
        if lists.alerts.is_empty() {
            return ui.empty_state(
                icon::GOOD,
                "No alerts",
                "A guest that tries to reach another place, or a session at a limit, shows here.",
                |_| {},
            );
        }
        ui.note("Newest first. Choose one to replay that moment");
        ScrollArea::vertical().auto_shrink(false).show_rows(
            ui,
            ROW_HEIGHT,
            lists.alerts.len(),
            |ui, rows| {
                for alert in &lists.alerts[rows] {
                    let (icon, cause, colour) = match alert.cause {
                        AlertCause::EgressDenied => (icon::BAD, "Connection refused", colours.bad),
                        AlertCause::LimitReached => (icon::STOP, "Limit reached", colours.caution),
                        AlertCause::EgressReview => (icon::CLOCK, "Host due for review", colours.quiet),
                        AlertCause::LogoutFailed => (icon::LOCK, "Logout failed", colours.bad),
                        AlertCause::ApprovalOverdue => (icon::CLOCK, "Approval overdue", colours.caution),
                        AlertCause::PostingUnknown => (icon::WARNING, "Outcome unknown", colours.bad),
                        AlertCause::ProfileStopped => (icon::LOCK, "Profile stopped", colours.bad),
                    };
                    let live = lists.session(&alert.session);
                    let content = |ui: &mut Ui| {
                        let chips = |ui: &mut Ui| {
                            ui.chip(icon, cause, colour);
                            live.into_iter().for_each(|session| _ = ui.state_chip(session));
                        };
                        ui.split(ROW_HEIGHT - 12.0, chips, |ui| {
                            ui.icon(icon, 18.0, colour);
                            ui.vertical(|ui| {
                                ui.say_briefly(&text::sentence(&alert.detail), 13.0, colours.strong);
                                ui.say_briefly(
                                    &format!(
                                        "{}  ·  session {}",
                                        text::when(alert.time),
                                        live.map_or(alert.session.as_str(), title_of)
                                    ),
                                    12.0,
                                    colours.quiet,
                                );
                            });
                        });
                    };
                    if ui.row(&format!("{cause}: {}", alert.detail), ROW_HEIGHT, false, content).clicked() {
                        go = Some(Navigate::Replay(alert.session.clone(), Some(alert.time)));
                    }
                }
            },
        );
    });
    go
}
