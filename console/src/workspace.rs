//! The window when it is connected to a manager: the inbox, the sessions, and whichever is chosen.

use deskgate_api::{Approval, ApprovalState, Me, Role, Session, SessionState};
use deskgate_client::Client;
use deskgate_recordings::PublicKey;
use eframe::egui::text::{LayoutJob, TextFormat};
use eframe::egui::{
    Align, Button, CentralPanel, ColorImage, FontId, Label, Layout, Panel, ScrollArea, Ui, vec2,
};
use tokio::sync::watch;

use crate::approval::ApprovalView;
use crate::evidence::{self, Pictures};
use crate::link::{Link, Update};
use crate::picture::Picture;
use crate::replay::Replay;
use crate::theme::{self, BAD, BRIGHT, CANVAS, PANEL, QUIET, RAISED, TEXT, section_ui, text};

const LISTED_HISTORY: usize = 50;

enum View {
    Nothing,
    Approval(Box<ApprovalView>),
    Session(String),
}

struct Live {
    session: String,
    frames: watch::Receiver<Option<ColorImage>>,
    picture: Option<Picture>,
}

type LoadedReplay = Option<Result<(Box<Replay>, tempfile::TempPath), String>>;

pub struct Workspace {
    link: Link,
    connection: Result<Me, String>,
    sessions: Vec<Session>,
    approvals: Vec<Approval>,
    view: View,
    /// Until the person chooses something, the view follows whatever needs them most.
    was_chosen: bool,
    live: Option<Live>,
    replay: Option<(String, LoadedReplay)>,
}

fn is_open(approval: &Approval) -> bool {
    matches!(approval.state, ApprovalState::Preparing | ApprovalState::Pending)
}

impl Workspace {
    pub fn new(client: Client, trusted: Vec<PublicKey>) -> anyhow::Result<Self> {
        Ok(Self {
            link: Link::new(client, trusted)?,
            connection: Err("connecting".into()),
            sessions: Vec::new(),
            approvals: Vec::new(),
            view: View::Nothing,
            was_chosen: false,
            live: None,
            replay: None,
        })
    }

    pub fn ui(&mut self, ui: &mut Ui) {
        for update in self.link.take_updates(ui.ctx()) {
            self.apply(ui, update);
        }
        Panel::top("bar")
            .frame(theme::padded(PANEL).inner_margin(vec2(14.0, 8.0)))
            .show(ui, |ui| self.bar_ui(ui));
        Panel::left("lists").default_size(230.0).frame(theme::padded(PANEL).inner_margin(8)).show(ui, |ui| {
            ScrollArea::vertical().auto_shrink(false).show(ui, |ui| self.lists_ui(ui));
        });
        CentralPanel::default().frame(theme::BARE).show(ui, |ui| match &self.view {
            View::Nothing if self.connection.is_err() => theme::empty_ui(ui, "Not connected to a manager"),
            View::Nothing => {
                theme::empty_ui(ui, "Nothing needs you. Sessions and held steps appear on the left")
            }
            View::Approval(view) => self.approval_ui(ui, &view.id.clone()),
            View::Session(id) => self.session_ui(ui, &id.clone()),
        });
    }

    fn apply(&mut self, ui: &Ui, update: Update) {
        match (update, &mut self.view) {
            (Update::Lists { me, sessions, approvals }, _) => {
                (self.connection, self.sessions, self.approvals) = (Ok(me), sessions, approvals);
                self.follow();
            }
            (Update::Disconnected(reason), _) => self.connection = Err(reason),
            (Update::Screenshots { approval, images, file }, View::Approval(view)) if view.id == approval => {
                match images {
                    Ok(images) => {
                        let [before, now] =
                            images.map(|image| image.map(|image| Picture::new(ui.ctx(), image)));
                        view.show_pictures(Pictures { before, now, file });
                    }
                    Err(error) => {
                        view.error = Some(format!(
                            "The screenshots could not be loaded, so this cannot be approved; choose it again to retry: {error}"
                        ))
                    }
                }
            }
            (Update::Decided { approval, result }, View::Approval(view)) if view.id == approval => {
                (view.is_deciding, view.error) = (false, result.err());
            }
            (Update::Recording { session, replay }, _) => {
                self.replay
                    .iter_mut()
                    .filter(|(wanted, _)| *wanted == session)
                    .zip([replay])
                    .for_each(|((_, slot), replay)| *slot = Some(replay));
            }
            _ => {}
        }
    }

    /// An approval on view is never swapped for another: the reviewer may be about to click.
    fn follow(&mut self) {
        if self.was_chosen || matches!(self.view, View::Approval(_)) {
            return;
        }
        if let Some(approval) = self.approvals.iter().find(|approval| is_open(approval)) {
            self.view = View::Approval(Box::new(ApprovalView::new(approval.id.clone())));
        } else if let Some(session) =
            self.sessions.iter().find(|session| session.state != SessionState::Ended)
        {
            self.view = View::Session(session.id.clone());
        }
    }

    fn bar_ui(&self, ui: &mut Ui) {
        ui.horizontal(|ui| {
            ui.label(text("deskgate", BRIGHT).size(15.0));
            ui.with_layout(Layout::right_to_left(Align::Center), |ui| match &self.connection {
                Ok(me) => {
                    ui.label(text(&format!("{}, {} in team {}", me.principal, me.role, me.team), QUIET))
                }
                Err(reason) => ui.add(
                    Label::new(text(
                        &format!("Not connected, so what you see may be out of date: {reason}"),
                        BAD,
                    ))
                    .truncate(),
                ),
            });
        });
    }

    fn lists_ui(&mut self, ui: &mut Ui) {
        let mut chosen = None;
        let mut approval_rows = |ui: &mut Ui, approvals: &mut dyn Iterator<Item = &Approval>| {
            for approval in approvals {
                let is_shown = matches!(&self.view, View::Approval(view) if view.id == approval.id);
                if row_ui(
                    ui,
                    &approval.evidence.summary,
                    &format!("{}, {}", approval.state, time_of_day(approval.created)),
                    is_shown,
                ) {
                    chosen = Some(View::Approval(Box::new(ApprovalView::new(approval.id.clone()))));
                }
            }
        };
        section_ui(
            ui,
            &format!(
                "Waiting for a decision ({})",
                self.approvals.iter().filter(|approval| is_open(approval)).count()
            ),
        );
        approval_rows(ui, &mut self.approvals.iter().filter(|approval| is_open(approval)));
        if !self.approvals.iter().all(is_open) {
            section_ui(ui, "Closed");
            approval_rows(
                ui,
                &mut self.approvals.iter().rev().filter(|approval| !is_open(approval)).take(LISTED_HISTORY),
            );
        }
        section_ui(ui, "Sessions");
        let (ended, live): (Vec<_>, Vec<_>) =
            self.sessions.iter().partition(|session| session.state == SessionState::Ended);
        for session in live.into_iter().chain(ended.into_iter().take(LISTED_HISTORY)) {
            let is_shown = matches!(&self.view, View::Session(id) if *id == session.id);
            let title = format!("{} {}", session.profile, session.key.as_deref().unwrap_or(&session.id));
            if row_ui(ui, &title, &format!("{}, {}", session.state, time_of_day(session.created)), is_shown) {
                chosen = Some(View::Session(session.id.clone()));
            }
        }
        if let Some(view) = chosen {
            (self.view, self.was_chosen, self.replay) = (view, true, None);
        }
    }

    fn approval_ui(&mut self, ui: &mut Ui, id: &str) {
        let Some(approval) = self.approvals.iter().find(|approval| approval.id == id).cloned() else {
            return theme::empty_ui(ui, "This approval is no longer listed");
        };
        let session = self.sessions.iter().find(|session| session.id == approval.session).cloned();
        Panel::right("context").default_size(290.0).frame(theme::padded(PANEL)).show(ui, |ui| {
            if let Some(session) = &session {
                if session.state != SessionState::Ended {
                    ui.label(text("Live", QUIET).small());
                    self.live_ui(ui, &session.id);
                }
                facts_ui(ui, session);
            }
            ScrollArea::vertical().show(ui, |ui| evidence::agent_note_ui(ui, &approval.evidence));
        });

        let obstacle = match &self.connection {
            Err(_) => Some("Not connected"),
            Ok(me) if !matches!(me.role, Role::Reviewer | Role::Admin) => Some("Only a reviewer decides"),
            Ok(me) if approval.decisions.iter().any(|decision| decision.reviewer == me.principal) => {
                Some("You approved; it needs another reviewer")
            }
            Ok(_) => None,
        };
        let View::Approval(view) = &mut self.view else { return };
        if view.requested_digest != approval.evidence_digest {
            view.requested_digest.clone_from(&approval.evidence_digest);
            self.link.load_screenshots(&approval);
        }
        if let Some(decision) = view.ui(ui, &approval, obstacle) {
            self.link.decide(approval.id, decision);
        }
    }

    fn session_ui(&mut self, ui: &mut Ui, id: &str) {
        let Some(session) = self.sessions.iter().find(|session| session.id == id).cloned() else {
            return theme::empty_ui(ui, "This session is no longer listed");
        };
        if session.state != SessionState::Ended {
            Panel::right("context")
                .default_size(290.0)
                .frame(theme::padded(PANEL))
                .show(ui, |ui| facts_ui(ui, &session));
            CentralPanel::default().frame(theme::padded(CANVAS)).show(ui, |ui| {
                ui.label(text(&format!("Live: {}", session.state), BRIGHT).heading());
                self.live_ui(ui, id);
            });
            return;
        }
        self.live = None;
        self.replay.take_if(|(loaded, _)| loaded != id);
        let (_, replay) = self.replay.get_or_insert_with(|| {
            self.link.load_recording(id.to_owned());
            (id.to_owned(), None)
        });
        match replay {
            None => theme::empty_ui(ui, "Loading the recording…"),
            Some(Err(error)) => theme::empty_ui(ui, error),
            Some(Ok((replay, _))) => replay.ui(ui),
        }
    }

    fn live_ui(&mut self, ui: &mut Ui, session: &str) {
        self.live.take_if(|live| live.session != session);
        let live = self.live.get_or_insert_with(|| Live {
            session: session.to_owned(),
            frames: self.link.watch_screen(session.to_owned()),
            picture: None,
        });
        if live.frames.has_changed().unwrap_or(false) {
            live.picture = live.frames.borrow_and_update().clone().map(|image| Picture::new(ui.ctx(), image));
        }
        match &live.picture {
            Some(picture) => _ = picture.fitted_ui(ui, ui.available_size(), "The live screen"),
            None => _ = ui.label(text("No picture at the moment", QUIET)),
        }
    }
}

fn time_of_day(time: deskgate_api::Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%H:%M:%S").to_string()
}

fn row_ui(ui: &mut Ui, title: &str, detail: &str, is_shown: bool) -> bool {
    let mut job = LayoutJob::default();
    let title: String = deskgate_api::visible(title).chars().take(120).collect();
    job.append(
        &title,
        0.0,
        TextFormat::simple(FontId::proportional(13.0), if is_shown { BRIGHT } else { TEXT }),
    );
    job.append(&format!("\n{detail}"), 0.0, TextFormat::simple(FontId::proportional(11.5), QUIET));
    let row = Button::new(job).right_text("").wrap().fill(if is_shown { RAISED } else { PANEL });
    ui.add(row.min_size(vec2(ui.available_width(), 42.0))).clicked()
}

fn facts_ui(ui: &mut Ui, session: &Session) {
    section_ui(ui, &format!("The task, from {}", session.started_by));
    ScrollArea::vertical()
        .id_salt("task")
        .max_height(160.0)
        .show(ui, |ui| ui.add(Label::new(text(&session.task, TEXT)).wrap()));
    for (title, value) in [
        ("Business key", session.key.as_ref()),
        ("Profile", Some(&session.profile)),
        ("Session", Some(&session.id)),
    ] {
        if let Some(value) = value {
            section_ui(ui, title);
            ui.add(Label::new(text(value, TEXT)).wrap());
        }
    }
}
