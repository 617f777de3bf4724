//! The window while it is connected to a manager: its places, and the ways between them.

use deskgate_api::{JobState, Timestamp};
use eframe::egui::{
    Button, CentralPanel, Key, Modifiers, Panel, Ui, UserAttentionType, ViewportCommand, vec2,
};

use crate::inbox::Inbox;
use crate::link::Link;
use crate::live::{LiveSession, Wall};
use crate::navigation::Navigate;
use crate::queue::QueueView;
use crate::replay::Loading;
use crate::search::SearchView;
use crate::theme::{self, palette};
use crate::widgets::{Widgets, icon_text, named};
use crate::{alerts, icon, text};

const FOR_PEOPLE: [JobState; 3] = [JobState::Parked, JobState::NeedsHelp, JobState::Unknown];

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Inbox,
    Live,
    Alerts,
    Recordings,
    Queue,
}

/// A view that lies over a place until the person goes back.
enum Detail {
    Live(Box<LiveSession>),
    Replay(Box<Loading>),
}

pub struct Workspace {
    link: Link,
    place: Place,
    detail: Option<Detail>,
    inbox: Inbox,
    queue: QueueView,
    wall: Wall,
    search: SearchView,
    /// Later alerts are counted as new.
    alerts_seen: Timestamp,
    titled_with: Option<usize>,
}

impl Workspace {
    pub fn new(link: Link) -> Self {
        let (inbox, queue, wall, search) = Default::default();
        Self {
            link,
            place: Place::Inbox,
            detail: None,
            inbox,
            queue,
            wall,
            search,
            alerts_seen: Timestamp::now(),
            titled_with: None,
        }
    }

    pub fn watch(&mut self, session: String) {
        (self.place, self.detail) =
            (Place::Live, Some(Detail::Live(LiveSession::new(&self.link, session).into())));
    }

    /// Call this before any shortcut is read, since in a takeover the keys are the desktop's.
    pub fn take_keys(&mut self, ui: &mut Ui) {
        if let Some(Detail::Live(live)) = &mut self.detail {
            live.take_keys(ui);
        }
    }

    pub fn bar_ui(&mut self, ui: &mut Ui) {
        let lists = self.link.lists();
        let new_alerts = lists.alerts.iter().take_while(|alert| alert.time > self.alerts_seen).count();
        for (place, key, icon, name, count) in [
            (Place::Inbox, Key::Num1, icon::INBOX, "Inbox", lists.pending.len()),
            (Place::Live, Key::Num2, icon::LIVE, "Live", lists.sessions.len()),
            (Place::Alerts, Key::Num3, icon::WARNING, "Alerts", new_alerts),
            (Place::Recordings, Key::Num4, icon::RECORDINGS, "Recordings", 0),
            (Place::Queue, Key::Num5, icon::CLOCK, "Queue", lists.jobs_in(&FOR_PEOPLE)),
        ] {
            let mut tab = Button::selectable(self.place == place, (icon_text(icon), name));
            if count > 0 {
                let colour = if place == Place::Live { palette(ui).quiet } else { palette(ui).caution };
                tab = tab.right_text(text::job(ui, &count.to_string(), 13.0, colour));
            }
            let tab = ui.add(tab);
            if named(ui, tab, &if count > 0 { format!("{name} ({count})") } else { name.into() }).clicked()
                || ui.input_mut(|input| input.consume_key(Modifiers::COMMAND, key))
            {
                (self.place, self.detail) = (place, None);
                self.search.refresh();
            }
        }
        let me = lists
            .me
            .as_ref()
            .map(|me| format!("{}, {} in team {}", me.principal, me.role, me.team))
            .unwrap_or_default();
        ui.split(28.0, |ui| _ = ui.say_briefly(&me, 12.0, palette(ui).quiet), |_| {});
    }

    pub fn ui(&mut self, ui: &mut Ui) {
        if let Ok(place) = self.link.chosen.try_recv() {
            self.go(place);
            ui.ctx().send_viewport_cmd(ViewportCommand::Focus);
        }
        let (link, lists) = (&self.link, self.link.lists());
        let waiting = lists.pending.len();
        if let before = self.titled_with.replace(waiting)
            && before != Some(waiting)
        {
            ui.ctx().send_viewport_cmd(ViewportCommand::Title(if waiting > 0 {
                format!("({waiting}) deskgate")
            } else {
                "deskgate".into()
            }));
            if before < Some(waiting) && waiting > 0 {
                ui.ctx().send_viewport_cmd(ViewportCommand::RequestUserAttention(
                    UserAttentionType::Informational,
                ));
            }
        }
        if lists.me.is_none() {
            CentralPanel::default().frame(theme::canvas(ui)).show(ui, |ui| match &lists.trouble {
                Some((why, _)) => ui.empty_state(
                    icon::OFFLINE,
                    "Not connected",
                    &format!("{why}. The console keeps trying"),
                    |_| {},
                ),
                None => ui.empty_state(icon::WAITING, "Connecting…", "", |_| {}),
            });
            return;
        } else if let Some((why, since)) = &lists.trouble {
            let words = format!(
                "Not connected since {}: {why}. What you see is out of date, and nothing can be decided. Reconnecting…",
                text::when(*since)
            );
            Panel::top("trouble")
                .frame(theme::panel(ui).inner_margin(vec2(12.0, 6.0)))
                .show(ui, |ui| ui.notice(icon::OFFLINE, &words, palette(ui).bad));
        }

        let on_view = self.detail.is_none().then_some(self.place);
        link.set_on_view(match on_view {
            Some(Place::Inbox) => self.inbox.on_view(),
            Some(Place::Queue) => self.queue.on_view(),
            _ => None,
        });
        if on_view != Some(Place::Live) {
            self.wall = Wall::default();
        }
        let go = match (&mut self.detail, self.place) {
            (Some(Detail::Live(live)), _) => live.ui(ui, link, &lists),
            (Some(Detail::Replay(replay)), _) => replay.ui(ui, Some(link)),
            (None, Place::Inbox) => self.inbox.ui(ui, link, &lists),
            (None, Place::Live) => self.wall.ui(ui, link, &lists),
            (None, Place::Alerts) => {
                self.alerts_seen =
                    lists.alerts.first().map_or(self.alerts_seen, |alert| alert.time.max(self.alerts_seen));
                alerts::ui(ui, &lists)
            }
            (None, Place::Recordings) => self.search.ui(ui, link),
            (None, Place::Queue) => self.queue.ui(ui, link, &lists),
        };
        let Some(go) =
            go.or_else(|| (self.detail.is_some() && ui.shortcut(Key::Escape)).then_some(Navigate::Back))
        else {
            return;
        };
        self.go(go);
        ui.ctx().request_repaint();
    }

    pub fn go(&mut self, go: Navigate) {
        let link = &self.link;
        self.detail = match go {
            Navigate::Queue => {
                self.place = Place::Queue;
                None
            }
            Navigate::Approval(id) => {
                self.place = Place::Inbox;
                self.inbox.open(link, id);
                None
            }
            Navigate::Live(session) => Some(Detail::Live(LiveSession::new(link, session).into())),
            Navigate::Replay(session, time) => {
                Some(Detail::Replay(Loading::download(link, session, time).into()))
            }
            Navigate::Back => None,
        };
    }
}
