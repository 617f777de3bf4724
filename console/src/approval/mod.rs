//! One approval: what will happen, its evidence, the decision, and afterwards the result.

mod decision;
mod history;

use deskgate_api::{Approval, ApprovalState, Moment, Session};
use deskgate_client::Client;
use deskgate_recordings::Frame;
use eframe::egui::{CentralPanel, Panel, Ui, vec2};

use self::decision::DecisionBar;
use self::history::History;
use crate::background::{Work, finished};
use crate::evidence::{EvidenceView, Pictures, fetch_pages};
use crate::link::{Link, Lists};
use crate::navigation::Navigate;
use crate::theme::{self, palette};
use crate::widgets::{Widgets, title_of};
use crate::{icon, scroll, text};

const SHOWN_FILE_BYTES: usize = 16 << 10;

struct Fetched {
    approval: Approval,
    session: Session,
    screens: [Option<Frame>; 2],
    file: Option<String>,
    pages: Vec<Frame>,
}

struct Loaded {
    /// Its evidence is what is on view, and its digest what a decision names.
    approval: Approval,
    session: Session,
    evidence: EvidenceView,
    decision: DecisionBar,
    history: History,
}

pub struct ApprovalView {
    pub id: String,
    fetching: Option<Work<Fetched>>,
    loaded: Result<Loaded, String>,
}

async fn fetch(client: Client, id: String) -> anyhow::Result<Fetched> {
    let mut approval = client.approval(&id).await?;
    while approval.state == ApprovalState::Preparing {
        approval = client.approval(&id).await?;
    }
    let screen = async |is_there: bool, moment| match is_there {
        true => Frame::from_png(&client.approval_screenshot(&id, moment).await?)
            .map(Some)
            .map_err(anyhow::Error::from),
        false => Ok(None),
    };
    let screens = [
        screen(approval.evidence.before.is_some(), Moment::Before).await?,
        screen(approval.evidence.now.is_some(), Moment::Now).await?,
    ];
    let file = match approval.evidence.file.is_some() && !approval.is_settled() {
        true => client
            .approval_file(&id)
            .await
            .map(Some)
            .or_else(|error| if error.status() == Some(403) { Ok(None) } else { Err(error) })?,
        false => None,
    };
    let file =
        file.map(|bytes| String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN_FILE_BYTES)]).into_owned());
    let count = approval.evidence.document.as_ref().map_or(0, |document| document.pages);
    let pages = fetch_pages(&client, &approval.session, count).await?;
    Ok(Fetched { session: client.session(&approval.session).await?, approval, screens, file, pages })
}

impl ApprovalView {
    pub fn new(link: &Link, id: String) -> Self {
        Self { fetching: Some(link.call(|client| fetch(client, id.clone()))), id, loaded: Err(String::new()) }
    }

    pub fn has_document(&self) -> bool {
        self.loaded.as_ref().is_ok_and(|loaded| loaded.approval.evidence.document.is_some())
    }

    /// `next` is the approval to offer once this one is closed.
    pub fn ui(&mut self, ui: &mut Ui, link: &Link, lists: &Lists, next: Option<&String>) -> Option<Navigate> {
        if let Some(fetched) = finished(&mut self.fetching) {
            self.loaded = fetched.map(|Fetched { approval, session, screens, file, pages }| {
                let pictures = Pictures::new(ui.ctx(), &approval.evidence, screens, file, pages);
                let evidence = EvidenceView::new(&approval.evidence, pictures);
                Loaded {
                    history: History::new(link, &approval),
                    approval,
                    session,
                    evidence,
                    decision: DecisionBar::default(),
                }
            });
        }
        let error = match &mut self.loaded {
            Ok(loaded) => return ui.push_id(&self.id, |ui| loaded.ui(ui, link, lists, next)).inner,
            Err(error) => error.clone(),
        };
        CentralPanel::default().frame(theme::canvas(ui)).show(ui, |ui| match self.fetching {
            Some(_) => ui.empty_state(icon::WAITING, "Fetching the evidence…", "", |_| {}),
            None => ui.empty_state(icon::BAD, "The evidence could not be fetched", &error, |ui| {
                if ui.action(icon::RETRY, "Try again").clicked() {
                    *self = Self::new(link, self.id.clone());
                }
            }),
        });
        None
    }
}

impl Loaded {
    fn ui(&mut self, ui: &mut Ui, link: &Link, lists: &Lists, next: Option<&String>) -> Option<Navigate> {
        let is_further = |listed: &&Approval| {
            (!self.approval.is_settled()
                || self.approval.awaits_use()
                || (listed.is_settled() && listed.posting != self.approval.posting))
                && (listed.state != ApprovalState::Pending || self.approval.state == ApprovalState::Pending)
        };
        if let Some(listed) = lists.approval(&self.approval.id).filter(is_further) {
            let (evidence, evidence_digest) =
                (std::mem::take(&mut self.approval.evidence), self.approval.evidence_digest.clone());
            self.approval = Approval { evidence, evidence_digest, ..listed.clone() };
        }
        if let Some(session) = lists.session(&self.session.id) {
            self.session.clone_from(session);
        }
        let mut go = Panel::top("heading")
            .frame(theme::panel(ui).inner_margin(vec2(12.0, 6.0)))
            .show(ui, |ui| self.heading_ui(ui, lists))
            .inner;
        Panel::bottom("decision").frame(theme::panel(ui).inner_margin(vec2(12.0, 7.0))).show(ui, |ui| {
            let unseen = self.evidence.unseen();
            go = self
                .decision
                .ui(ui, link, lists, (&mut self.approval, &self.session), unseen, next)
                .or(go.take());
        });
        let tabs = self.history.follow(ui, link, &self.approval, &mut self.evidence);
        self.evidence.ui(ui, &self.approval.evidence, tabs, |ui, tab| self.history.ui(ui, tab));
        go
    }

    fn heading_ui(&self, ui: &mut Ui, lists: &Lists) -> Option<Navigate> {
        let (Self { approval, session, .. }, colours, mut go) = (self, palette(ui), None);

        let ways = |ui: &mut Ui| {
            if ui.action(icon::RECORDINGS, "Replay").clicked() {
                go = Some(Navigate::Replay(session.id.clone(), Some(approval.created)));
            } else if lists.session(&session.id).is_some() && ui.action(icon::LIVE, "Watch live").clicked() {
                go = Some(Navigate::Live(session.id.clone()));
            }
            let other_run = approval
                .used_by
                .iter()
                .zip(["The run that used it"])
                .chain(approval.uses.iter().zip(["Its parked approval"]));
            for (id, words) in other_run {
                if ui.action(icon::OPEN, words).clicked() {
                    go = Some(Navigate::Approval(id.clone()));
                }
            }
            if let Some(viewers) = lists.viewers.get(&approval.id) {
                ui.chip(icon::EYE, &format!("Also looking: {:.60}", viewers.join(", ")), colours.link);
            }
        };
        ui.spacing_mut().item_spacing.y = 2.0;
        ui.split(26.0, ways, |ui| _ = ui.vertical(|ui| crate::evidence::headline_ui(ui, &approval.evidence)));
        let task = Some(&session.task).filter(|task| !task.trim().is_empty());
        let about = format!(
            "{}, {}  ·  Held at {}: {}{}",
            title_of(session),
            session.profile,
            text::when(approval.created),
            approval.evidence.rule,
            task.map(|task| format!("  ·  Task from {}: {task}", session.started_by)).unwrap_or_default()
        );
        scroll::bounded(ui, "task", 36.0, |ui| _ = ui.say(&about, 12.5, colours.text));
        go
    }
}
