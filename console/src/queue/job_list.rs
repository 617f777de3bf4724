//! Jobs in any state, and what a person can do about the chosen one.

use deskgate_api::{Finding, Job, JobState, Role};
use eframe::egui::{CentralPanel, Panel, ScrollArea, Ui, vec2};

use crate::background::{Work, finished};
use crate::correction::Correction;
use crate::link::{Link, Lists};
use crate::navigation::Navigate;
use crate::status::job_look;
use crate::theme::{self, palette};
use crate::widgets::{Widgets, stepped};
use crate::{icon, scroll, text};

const ROW_HEIGHT: f32 = 44.0;

#[derive(Default)]
pub struct JobList {
    selected: Option<String>,
    correction: Option<Correction>,
    /// While a person writes what they have found in the ERP: the document's number, or why there is none.
    posted_as: Option<String>,
    not_posted: Option<String>,
    is_cancelling: bool,
    sending: Option<Work<()>>,
    error: Option<String>,
}

fn details(job: &Job) -> String {
    let document = job.document.as_ref().map(|number| format!("Posted as {number}"));
    let drafts = (job.state != JobState::Posted && !job.drafts.is_empty())
        .then(|| format!("Drafts: {}", job.drafts.join(", ")));
    let due = job.due.filter(|_| !job.state.is_finished()).map(|due| format!("Due {}", text::when(due)));
    Vec::from_iter([document, job.reason.as_deref().map(text::sentence), drafts, due].into_iter().flatten())
        .join("  ·  ")
}

impl JobList {
    pub fn ui(&mut self, ui: &mut Ui, link: &Link, lists: &Lists, jobs: &[&Job]) -> Option<Navigate> {
        finished(&mut self.sending).into_iter().for_each(|sent| self.error = sent.err());
        Correction::show(&mut self.correction, ui, link);
        let (current, mut go) = (jobs.iter().position(|job| Some(&job.id) == self.selected.as_ref()), None);
        match current {
            Some(index) => {
                _ = Panel::bottom("job")
                    .frame(theme::panel(ui))
                    .show(ui, |ui| go = self.actions_ui(ui, link, lists, jobs[index]))
            }
            None => (self.posted_as, self.not_posted, self.is_cancelling) = (None, None, false),
        }
        let by_key = stepped(ui, current, jobs.len());
        let mut chosen = by_key;
        CentralPanel::default().frame(theme::canvas(ui).inner_margin(vec2(12.0, 4.0))).show(ui, |ui| {
            if jobs.is_empty() {
                return ui.empty_state(icon::GOOD, "No job here", "", |_| {});
            }
            ui.spacing_mut().item_spacing.y = 0.0;
            let mut area = ScrollArea::vertical().id_salt("jobs").auto_shrink(false);
            if let Some(index) = by_key {
                area = area.vertical_scroll_offset(
                    (index as f32 * ROW_HEIGHT - ui.available_height() / 2.0).max(0.0),
                );
            }
            area.show_rows(ui, ROW_HEIGHT, jobs.len(), |ui, rows| {
                scroll::by_keys(ui);
                for index in rows {
                    let (job, colours) = (jobs[index], palette(ui));
                    let (icon, colour) = job_look(job.state, colours);
                    let content = |ui: &mut Ui| {
                        ui.split(
                            ROW_HEIGHT - 12.0,
                            |ui| _ = ui.chip(icon, &text::sentence(&job.state.in_words()), colour),
                            |ui| {
                                ui.vertical(|ui| {
                                    ui.say_briefly(
                                        &format!("{}  ·  {}", job.key, job.task),
                                        13.0,
                                        colours.strong,
                                    );
                                    ui.say_briefly(&details(job), 12.0, colours.quiet);
                                });
                            },
                        );
                    };
                    let row = ui.push_id(&job.id, |ui| {
                        ui.row(&format!("Job {}", job.key), ROW_HEIGHT, current == Some(index), content)
                    });
                    chosen = row.inner.clicked().then_some(index).or(chosen);
                }
            });
        });
        if let Some(index) = chosen {
            (self.selected, self.error) = (Some(jobs[index].id.clone()), None);
            ui.ctx().request_repaint();
        }
        go
    }

    fn actions_ui(&mut self, ui: &mut Ui, link: &Link, lists: &Lists, job: &Job) -> Option<Navigate> {
        let (mut go, session) = (None, job.sessions.last().cloned());
        scroll::bounded(ui, "details", 90.0, |ui| {
            _ = ui.say(&format!("{}: {}", job.key, details(job)), 13.0, palette(ui).text)
        });
        self.error.iter().for_each(|error| ui.error(error));
        ui.horizontal(|ui| {
            for (id, number) in job.sessions.iter().zip(1..).skip(job.sessions.len().saturating_sub(4)) {
                if lists.session(id).is_some() && ui.action(icon::LIVE, "Watch live").clicked() {
                    go = Some(Navigate::Live(id.clone()));
                } else if ui.action(icon::RECORDINGS, &format!("Replay run {number}")).clicked() {
                    go = Some(Navigate::Replay(id.clone(), None));
                }
            }
            if let Some(approval) = &job.approval
                && ui.action(icon::INBOX, "Its approval").clicked()
            {
                go = Some(Navigate::Approval(approval.clone()));
            }
            match job.state {
                JobState::Unknown if lists.may(&[Role::Reviewer]) => {
                    for (draft, icon, words) in [
                        (&mut self.posted_as, icon::GOOD, "It posted…"),
                        (&mut self.not_posted, icon::BAD, "It did not post…"),
                    ] {
                        if ui.action(icon, words).clicked() {
                            *draft = Some(String::new());
                        }
                    }
                }
                JobState::Unknown | JobState::Running | JobState::Posted => {}
                state if lists.may(&[Role::Reviewer, Role::Operator]) => {
                    if ui.action(icon::RETRY, "Correct or retry…").clicked() {
                        self.correction = Some(Correction::new(link, &job.id));
                    }
                    self.is_cancelling |=
                        !state.is_finished() && ui.action(icon::STOP, "Cancel the job…").clicked();
                }
                _ => {}
            }
        });
        self.dialogs_ui(ui, link, job, session.unwrap_or_default());
        go
    }

    fn dialogs_ui(&mut self, ui: &mut Ui, link: &Link, job: &Job, session: String) {
        let posted = ui.ask(
            &mut self.posted_as,
            ["It posted", "Give the number that the ERP shows for it.", "Document number", "Record"],
        );
        let advice = "Look in the ERP first. The job then runs again, unless it may have left a draft.";
        let not_posted =
            ui.ask(&mut self.not_posted, ["It did not post", advice, "What you found", "Record"]);
        let found = posted.map(|number| Finding { posted: Some(number), reason: "it is in the ERP".into() });
        if let Some(finding) = found.or(not_posted.map(|reason| Finding { posted: None, reason })) {
            self.sending = Some(
                link.call(async move |client| Ok(client.resolve(&session, &finding).await.map(drop)?))
                    .detached(),
            );
        }
        let mut is_sure = false;
        self.is_cancelling = self.is_cancelling
            && ui.dialog("Cancel this job", |ui| {
                ui.note(&format!(
                    "{} will not be posted. Any draft that it has saved stays in the ERP.",
                    job.key
                ));
                is_sure = ui.confirm("Take it out", true);
            })
            && !is_sure;
        if is_sure {
            let id = job.id.clone();
            self.sending =
                Some(link.call(async move |client| Ok(client.cancel_job(&id).await.map(drop)?)).detached());
        }
    }
}
