//! Approving the jobs that have been in view, each under its own digest.

use deskgate_api::{Decision, Role};
use deskgate_client::Client;
use eframe::egui::{Button, Key, Modifiers, Ui, vec2};

use super::table::Table;
use crate::background::{Work, finished};
use crate::click_guard::ClickGuard;
use crate::link::{Link, Lists};
use crate::theme::palette;
use crate::widgets::Widgets;
use crate::{scroll, text};

#[derive(Clone)]
struct Choice {
    key: String,
    approval: String,
    evidence_digest: String,
}

/// A choice, with why it was not approved.
type Sent = (Choice, Option<String>);

#[derive(Default)]
pub struct Together {
    /// Fixed when the dialog opens, whatever the table does meanwhile.
    confirming: Option<(Vec<Choice>, ClickGuard)>,
    sending: Option<Work<Vec<Sent>>>,
    approved: usize,
    failures: Vec<String>,
}

async fn approve(client: Client, choices: Vec<Choice>) -> anyhow::Result<Vec<Sent>> {
    let mut results = Vec::new();
    for choice in choices {
        let decision =
            Decision { approve: true, evidence_digest: choice.evidence_digest.clone(), reason: None };
        let failure = client.decide(&choice.approval, &decision).await.err().map(|error| error.to_string());
        results.push((choice, failure));
    }
    Ok(results)
}

impl Together {
    /// True when decisions have just been made.
    pub fn ui(&mut self, ui: &mut Ui, link: &Link, lists: &Lists, table: &mut Table) -> bool {
        let results = finished(&mut self.sending).map(Result::unwrap_or_default);
        if let Some(results) = &results {
            self.failures = results
                .iter()
                .filter_map(|(choice, why)| Some(format!("{}: {}", choice.key, why.as_ref()?)))
                .collect();
            self.approved = results.len() - self.failures.len();
            table.remove(
                results.iter().filter(|(_, why)| why.is_none()).map(|(choice, _)| choice.approval.clone()),
            );
        }
        self.dialog_ui(ui, link, lists);
        if !self.failures.is_empty() {
            let words = format!(
                "{} not approved. {}",
                text::counted(self.failures.len(), "job"),
                self.failures.join("; ")
            );
            scroll::bounded(ui, "failures", 70.0, |ui| ui.error(&words));
        }
        let (ready, colours) = (table.ready().count(), palette(ui));
        let (may_start, mut starts) =
            (ready > 0 && lists.may(&[Role::Reviewer]) && self.sending.is_none(), false);
        let (words, colour) = match table.unseen() {
            _ if !lists.may(&[Role::Reviewer]) => {
                ("Only a connected reviewer can decide".into(), colours.caution)
            }
            _ if self.sending.is_some() => ("Approving…".into(), colours.quiet),
            0 if ready == 0 && self.approved > 0 => {
                (format!("{} approved", text::counted(self.approved, "job")), colours.good)
            }
            0 => (
                "Ctrl+Enter approves the ticked ones, X leaves one out, Enter opens one".into(),
                colours.quiet,
            ),
            unseen => {
                (format!("{unseen} not yet in view, and not included. Page down shows more"), colours.caution)
            }
        };
        let button = |ui: &mut Ui| starts = ui.primary(&format!("Approve {ready}…"), may_start).clicked();
        ui.split(30.0, button, |ui| _ = ui.say_briefly(&words, 13.0, colour));
        if may_start
            && self.confirming.is_none()
            && (starts || ui.input_mut(|input| input.consume_key(Modifiers::COMMAND, Key::Enter)))
        {
            let choice = |(key, review): (&str, &deskgate_api::Review)| Choice {
                key: key.to_owned(),
                approval: review.approval.clone(),
                evidence_digest: review.evidence_digest.clone(),
            };
            self.confirming = Some((table.ready().map(choice).collect(), ClickGuard::default()));
            ui.ctx().request_repaint();
        }
        results.is_some()
    }

    fn dialog_ui(&mut self, ui: &mut Ui, link: &Link, lists: &Lists) {
        let Some((choices, guard)) = &mut self.confirming else { return };
        let (is_armed, mut is_meant) = (guard.is_armed(ui, lists.is_current()), false);
        let stays = ui.dialog(&format!("Approve {}", text::counted(choices.len(), "job")), |ui| {
            ui.note("Each is posted only if its next run arrives at the very change that you have seen.");
            let keys = Vec::from_iter(choices.iter().map(|choice| choice.key.as_str())).join(", ");
            scroll::bounded(ui, "keys", 200.0, |ui| _ = ui.say(&keys, 13.0, palette(ui).text));
            let buttons = |ui: &mut Ui| {
                let approve = ui.primary("Approve them", is_armed).on_hover_text("Ctrl+Enter");
                is_meant = guard.was_meant(ui, &approve);
                if ui.add(Button::new("Cancel").min_size(vec2(84.0, 30.0))).clicked() {
                    ui.close();
                }
            };
            ui.split(30.0, buttons, |_| {});
        });
        if let Some((choices, _)) = self.confirming.take_if(|_| is_meant || !stays).filter(|_| is_meant) {
            self.sending = Some(link.call(|client| approve(client, choices)).detached());
        }
    }
}
