//! One live session, and what a person can do to it.

use deskgate_api::{Role, Session, SessionState};
use deskgate_client::Client;
use eframe::egui::{CentralPanel, Panel, ScrollArea, Sense, Ui};

use super::control::Control;
use super::feed::{Feed, LiveState};
use crate::background::{Work, finished};
use crate::link::{Link, Lists};
use crate::navigation::Navigate;
use crate::theme::{self, palette};
use crate::widgets::{Widgets, title_of};
use crate::{icon, scroll, text};

#[derive(Clone, PartialEq)]
enum SessionCommand {
    Freeze,
    Resume,
    TakeOver,
    HandBack(String),
    End,
}

impl SessionCommand {
    async fn send(self, client: Client, id: String) -> anyhow::Result<Session> {
        Ok(match self {
            Self::Freeze => client.freeze(&id).await,
            Self::Resume => client.resume(&id).await,
            Self::TakeOver => client.take_over(&id).await,
            Self::HandBack(note) => client.hand_back(&id, note).await,
            Self::End => client.end_session(&id).await,
        }?)
    }
}

pub struct LiveSession {
    id: String,
    feed: Feed,
    control: Option<Control>,
    /// An order that waits to be confirmed.
    proposed: Option<SessionCommand>,
    note: Option<String>,
    sending: Option<Work<Session>>,
    error: Option<String>,
}

impl LiveSession {
    pub fn new(link: &Link, id: String) -> Self {
        Self {
            feed: Feed::new(link, &id, 1),
            id,
            control: None,
            proposed: None,
            note: None,
            sending: None,
            error: None,
        }
    }

    pub fn take_keys(&mut self, ui: &mut Ui) {
        self.control.iter_mut().for_each(|control| control.take_keys(ui));
    }

    pub fn ui(&mut self, ui: &mut Ui, link: &Link, lists: &Lists) -> Option<Navigate> {
        let Some(session) = lists.session(&self.id) else { return self.ended_ui(ui) };
        self.error = finished(&mut self.sending).map_or(self.error.take(), Result::err);
        let (seen, mut go) = (self.feed.seen(link, lists, &self.id), None);
        let is_mine = session.taken_over_by.as_ref().is_some_and(|person| lists.is_me(person));
        self.control.take_if(|_| !is_mine);
        if is_mine {
            let control = self.control.get_or_insert_with(|| Control::new(link, self.id.clone()));
            control.is_connected = seen.is_live() && session.state != SessionState::Frozen;
        }

        let mut order = None;
        Panel::top("session").frame(theme::panel(ui)).show(ui, |ui| {
            ui.split(
                28.0,
                |ui| order = self.orders_ui(ui, lists, session),
                |ui| {
                    go = ui.tool(icon::BACK, "Back").clicked().then_some(Navigate::Back);
                    ui.state_chip(session);
                    ui.say_briefly(title_of(session), 17.0, palette(ui).strong);
                },
            );
        });
        let side =
            Panel::right("activity").default_size(290.0).size_range(200.0..=600.0).frame(theme::panel(ui));
        go = side.show(ui, |ui| self.side_ui(ui, lists, session, &seen)).inner.or(go);
        CentralPanel::default().frame(theme::canvas(ui)).show(ui, |ui| {
            let sense = if self.control.is_some() { Sense::CLICK | Sense::DRAG } else { Sense::hover() };
            match (
                self.feed.show(ui, &seen, ui.available_rect_before_wrap(), "The live screen", sense),
                &mut self.control,
            ) {
                (Some(placed), Some(control)) => control.take_pointer(ui, &placed),
                (Some(_), None) => {}
                (None, _) => ui.empty_state(icon::WAITING, "No picture yet", "", |_| {}),
            }
        });
        if let Some(order) = self.dialogs_ui(ui).or(order) {
            self.sending = Some(link.call(|client| order.send(client, self.id.clone())).detached());
        }
        go
    }

    fn ended_ui(&mut self, ui: &mut Ui) -> Option<Navigate> {
        let mut go = None;
        self.control = None;
        CentralPanel::default().frame(theme::canvas(ui)).show(ui, |ui| {
            ui.empty_state(
                icon::STOP,
                "The session has ended",
                "Its VM is gone. The recording stays.",
                |ui| {
                    go = ui
                        .primary("Replay it", true)
                        .clicked()
                        .then(|| Navigate::Replay(self.id.clone(), None));
                },
            );
        });
        go
    }

    fn orders_ui(&mut self, ui: &mut Ui, lists: &Lists, session: &Session) -> Option<SessionCommand> {
        let is_ready = self.sending.is_none() && session.state != SessionState::Starting;
        let mut button = |icon, words, roles: &[Role]| {
            let who: Vec<_> = roles.iter().chain([&Role::Admin]).map(|role| role.as_str()).collect();
            let button = ui.add_enabled_ui(is_ready && lists.may(roles), |ui| ui.action(icon, words)).inner;
            button.on_disabled_hover_text(format!("For a connected {}", who.join(" or "))).clicked()
        };
        if button(icon::STOP, "End…", &[Role::Operator]) {
            self.proposed = Some(SessionCommand::End);
        }
        let order = match session.state {
            SessionState::Frozen => {
                button(icon::PLAY, "Resume", &[Role::Reviewer]).then_some(SessionCommand::Resume)
            }
            _ => button(icon::FROZEN, "Freeze", &[Role::Operator, Role::Reviewer])
                .then_some(SessionCommand::Freeze),
        };
        match &session.taken_over_by {
            Some(person) => {
                let roles = [Role::Reviewer, Role::Operator];
                if button(icon::HAND, "Hand back…", &roles[..1 + usize::from(lists.is_me(person))]) {
                    self.note = Some(String::new());
                }
            }
            None if button(icon::HAND, "Take over…", &[Role::Operator, Role::Reviewer]) => {
                self.proposed = Some(SessionCommand::TakeOver)
            }
            None => {}
        }
        order
    }

    fn dialogs_ui(&mut self, ui: &mut Ui) -> Option<SessionCommand> {
        let question = [
            "Hand the session back",
            "The agent is told your note before its next action, and it is recorded.",
            "What you did",
            "Hand back",
        ];
        if let Some(note) = ui.ask(&mut self.note, question) {
            return Some(SessionCommand::HandBack(note));
        }
        let [title, advice, verb] = match self.proposed.as_ref()? {
            SessionCommand::End => [
                "End this session",
                "Its VM is destroyed, with whatever the application has not saved.",
                "End it",
            ],
            _ => [
                "Take over this session",
                "The agent is locked out, and its waiting approvals are withdrawn. Your input is recorded under your name and passes the same rules. Once you have sent any, someone else has to approve this session's steps.",
                "Take over",
            ],
        };
        let mut is_confirmed = false;
        let stays = ui.dialog(title, |ui| {
            ui.say(advice, 13.0, palette(ui).text);
            is_confirmed = ui.confirm(verb, true);
        });
        self.proposed.take_if(|_| is_confirmed || !stays).filter(|_| is_confirmed)
    }

    /// Notices stand here, since above the screen they would move it under the pointer.
    fn side_ui(
        &mut self,
        ui: &mut Ui,
        lists: &Lists,
        session: &Session,
        seen: &LiveState,
    ) -> Option<Navigate> {
        let (colours, mut go) = (palette(ui), None);
        self.error.iter().for_each(|error| ui.error(error));
        match (&mut self.control, &session.taken_over_by) {
            (Some(control), _) => control.status_ui(ui),
            (None, Some(person)) => ui.notice(icon::HAND, &format!("{person} has taken over"), colours.link),
            (None, None) => {}
        }
        if let Some(approval) = lists.pending.iter().find(|approval| approval.session == self.id) {
            ui.notice(icon::INBOX, &format!("Held: {:.200}", approval.evidence.summary), colours.caution);
            go = ui.button("Open the approval").clicked().then(|| Navigate::Approval(approval.id.clone()));
        }
        scroll::bounded(ui, "task", 110.0, |ui| {
            ui.fact(&format!("Task from {}", session.started_by), &session.task)
        });
        ui.fact(
            "Session",
            &format!("{}, {}, since {}", session.id, session.profile, text::when(session.created)),
        );
        match session.accelerator.as_deref() {
            Some("tcg") => ui.notice(icon::WAITING, "Emulated without KVM, so it is slow", colours.caution),
            Some(other) => ui.fact("Runs under", &other.to_uppercase()),
            None => {}
        }
        ui.separator();
        ui.split(
            26.0,
            |ui| {
                go = ui
                    .action(icon::RECORDINGS, "Replay")
                    .clicked()
                    .then(|| Navigate::Replay(self.id.clone(), None))
                    .or(go.take())
            },
            |ui| _ = ui.note("Latest first"),
        );
        ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
            seen.events.iter().rev().for_each(|event| ui.fact(&text::when(event.time), &event.text));
        });
        go
    }
}
