//! The queues: the day at a glance, the jobs that wait for a decision, and those that need help.

mod glance;
mod job_list;
mod table;
mod together;

use std::time::Duration;

use deskgate_api::{Job, JobSearch, JobState, Queue, Timestamp};
use deskgate_recordings::Frame;
use eframe::egui::{CentralPanel, Key, Panel, Ui, vec2};

use self::glance::Glance;
use self::job_list::JobList;
use self::table::Table;
use self::together::Together;
use crate::approval::ApprovalView;
use crate::background::{Work, finished};
use crate::evidence::{DocumentView, fetch_pages};
use crate::icon;
use crate::link::{Link, Lists};
use crate::navigation::Navigate;
use crate::theme::{self, palette};
use crate::widgets::Widgets;

/// The jobs are read again when a queue's counts change, and after this long for what those do not show.
const REFRESH_SECONDS: f64 = 10.0;
const MIN_PAUSE_SECONDS: f64 = 1.0;
const DAY: Duration = Duration::from_secs(86_400);
const HELPLESS: [JobState; 2] = [JobState::Unknown, JobState::NeedsHelp];

#[derive(Clone, Copy, Default, PartialEq)]
enum Tab {
    #[default]
    Decide,
    Help,
    All,
}

/// The source document beside the table.
struct Source {
    session: String,
    pages: Work<Vec<Frame>>,
    view: DocumentView,
}

#[derive(Default)]
pub struct QueueView {
    tab: Tab,
    jobs: Vec<Job>,
    fetching: Option<Work<Vec<Job>>>,
    /// When they were last asked for, and the queues at that time.
    asked: Option<(f64, Vec<Queue>)>,
    error: Option<String>,
    glance: Glance,
    table: Table,
    together: Together,
    list: JobList,
    shows_source: bool,
    source: Option<Source>,
    opened: Option<ApprovalView>,
}

impl QueueView {
    pub fn on_view(&self) -> Option<&str> {
        self.opened.as_ref().map(|view| view.id.as_str())
    }

    fn follow(&mut self, ui: &Ui, link: &Link, lists: &Lists) {
        match finished(&mut self.fetching) {
            Some(Ok(jobs)) => {
                self.table.fill(&jobs, lists.me.as_ref().map_or("", |me| &me.principal));
                (self.jobs, self.error) = (jobs, None);
            }
            Some(Err(error)) => self.error = Some(error),
            None => {}
        }
        let now = ui.input(|input| input.time);
        let left = self.asked.as_ref().map_or(0.0, |(time, queues)| {
            time + if *queues == lists.queues { REFRESH_SECONDS } else { MIN_PAUSE_SECONDS } - now
        });
        if left > 0.0 {
            ui.ctx().request_repaint_after(Duration::from_secs_f64(left));
        } else if self.fetching.is_none() {
            let search =
                JobSearch { since: Some((Timestamp::now() - DAY).to_string()), ..JobSearch::default() };
            self.fetching = Some(link.call(async move |client| Ok(client.jobs(&search).await?)));
            self.asked = Some((now, lists.queues.clone()));
        }
    }

    fn open(&mut self, ui: &Ui, link: &Link, approval: Option<String>) {
        (self.opened, self.asked) = (approval.map(|id| ApprovalView::new(link, id)), None);
        ui.ctx().request_repaint();
    }

    pub fn ui(&mut self, ui: &mut Ui, link: &Link, lists: &Lists) -> Option<Navigate> {
        self.follow(ui, link, lists);
        if let Some(view) = &mut self.opened {
            let (next, mut goes_back) = (self.table.next_after(Some(&view.id)), ui.shortcut(Key::Escape));
            let goes_on = ui.shortcut(Key::N);
            Panel::left("rail")
                .resizable(false)
                .default_size(40.0)
                .frame(theme::panel(ui).inner_margin(2))
                .show(ui, |ui| {
                    goes_back |= ui.tool(icon::BACK, "Back to the queue (Esc)").clicked();
                });
            match view.ui(ui, link, lists, next.as_ref()) {
                Some(Navigate::Approval(id)) => self.open(ui, link, Some(id)),
                None if goes_back || goes_on => self.open(ui, link, next.filter(|_| goes_on)),
                other => return other,
            }
            return None;
        } else if lists.queues.is_empty() {
            let advice =
                "Jobs come from deskgate queue add. They are prepared with nobody watching, and wait here.";
            CentralPanel::default()
                .frame(theme::canvas(ui))
                .show(ui, |ui| ui.empty_state(icon::CLOCK, "No jobs", advice, |_| {}));
            return None;
        }
        Panel::top("glance").frame(theme::panel(ui).inner_margin(vec2(12.0, 6.0))).show(ui, |ui| {
            self.glance.ui(ui, link, lists);
            self.error.iter().for_each(|error| ui.error(&format!("the jobs could not be fetched: {error}")));
            self.tabs_ui(ui, lists);
        });
        let is_listed = |job: &&Job| self.tab == Tab::All || HELPLESS.contains(&job.state);
        let go = match self.tab {
            Tab::Decide => self.decide_ui(ui, link, lists).map(Navigate::Approval),
            _ => self.list.ui(ui, link, lists, &Vec::from_iter(self.jobs.iter().filter(is_listed))),
        };
        let Some(Navigate::Approval(id)) = go else { return go };
        self.open(ui, link, Some(id));
        None
    }

    fn tabs_ui(&mut self, ui: &mut Ui, lists: &Lists) {
        let tabs = [
            (Tab::Decide, "To decide", lists.jobs_in(&[JobState::Parked])),
            (Tab::Help, "Need help", lists.jobs_in(&HELPLESS)),
            (Tab::All, "All", lists.jobs_in(&JobState::ALL)),
        ];
        if ui.shortcut(Key::T) {
            self.tab = tabs[(self.tab as usize + 1) % tabs.len()].0;
        }
        ui.horizontal(|ui| {
            for (tab, name, count) in tabs {
                ui.choice(&mut self.tab, tab, &format!("{name} ({count})"));
            }
            if self.tab == Tab::Decide {
                ui.split(26.0, |ui| _ = ui.checkbox(&mut self.shows_source, "Source document (S)"), |_| {});
            }
        });
    }

    /// Gives the approval to open.
    fn decide_ui(&mut self, ui: &mut Ui, link: &Link, lists: &Lists) -> Option<String> {
        Panel::bottom("together").frame(theme::panel(ui).inner_margin(vec2(12.0, 7.0))).show(ui, |ui| {
            if self.together.ui(ui, link, lists, &mut self.table) {
                self.asked = None;
            }
        });
        self.shows_source ^= ui.shortcut(Key::S);
        if self.shows_source {
            let beside =
                Panel::right("source").default_size(ui.available_width() * 0.45).size_range(300.0..=1200.0);
            beside
                .frame(theme::canvas(ui).inner_margin(vec2(12.0, 4.0)))
                .show(ui, |ui| self.source_ui(ui, link));
        }
        CentralPanel::default()
            .frame(theme::canvas(ui).inner_margin(vec2(12.0, 4.0)))
            .show(ui, |ui| self.table.ui(ui))
            .inner
    }

    fn source_ui(&mut self, ui: &mut Ui, link: &Link) {
        ui.set_min_width(ui.available_width());
        let Some((key, review)) = self.table.selected().filter(|(_, review)| review.pages > 0) else {
            return ui.empty_state(icon::INFO, "No source document", "Choose a job that has one", |_| {});
        };
        self.source.take_if(|source| source.session != review.session);
        let Source { pages, view, .. } = self.source.get_or_insert_with(|| {
            let (session, count) = (review.session.clone(), review.pages);
            let pages = link.call(async move |client| fetch_pages(&client, &session, count).await);
            Source { session: review.session.clone(), pages, view: DocumentView::default() }
        });
        match pages.result() {
            Some(Ok(pages)) => view.ui(ui, key, pages),
            Some(Err(error)) => ui.error(error),
            None => _ = ui.say("Fetching the document…", 13.0, palette(ui).quiet),
        }
    }
}
