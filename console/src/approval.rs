//! One approval: its evidence, and the decision.

use std::time::{Duration, Instant};

use deskgate_api::{Approval, ApprovalState, Decision, Outcome, Rect, Timestamp};
use eframe::egui::{
    Align, Button, CentralPanel, Label, Layout, Panel, RichText, ScrollArea, TextEdit, Ui, vec2,
};

use crate::evidence::{self, Pictures, Zoom};
use crate::theme::{self, ACCENT, BAD, BRIGHT, CANVAS, CHANGED, GOOD, PANEL, QUIET, text};

/// A click that was meant for whatever was there before must not approve.
const READING_TIME: Duration = Duration::from_millis(800);

pub struct ApprovalView {
    pub id: String,
    /// The evidence whose screenshots have been asked for.
    pub requested_digest: String,
    pub error: Option<String>,
    pub is_deciding: bool,
    /// With the moment when they appeared.
    pictures: Option<(Pictures, Instant)>,
    zoom: Zoom,
    pointed_at: Option<Rect>,
    reason: String,
}

impl ApprovalView {
    pub fn new(id: String) -> Self {
        Self {
            id,
            requested_digest: String::new(),
            error: None,
            is_deciding: false,
            pictures: None,
            zoom: Zoom::default(),
            pointed_at: None,
            reason: String::new(),
        }
    }

    pub fn show_pictures(&mut self, pictures: Pictures) {
        self.pictures = Some((pictures, Instant::now()));
    }

    /// `obstacle` says why this viewer cannot decide now.
    pub fn ui(&mut self, ui: &mut Ui, approval: &Approval, obstacle: Option<&str>) -> Option<Decision> {
        let decision = Panel::bottom("decision")
            .frame(theme::padded(PANEL))
            .show(ui, |ui| self.decision_ui(ui, approval, obstacle))
            .inner;
        CentralPanel::default().frame(theme::padded(CANVAS)).show(ui, |ui| {
            let evidence = &approval.evidence;
            ui.add(Label::new(text(&evidence.summary, BRIGHT).heading()).wrap());
            ui.add(Label::new(text(&format!("Held because: {}", evidence.rule), QUIET)).wrap());
            ScrollArea::vertical().id_salt(&self.id).auto_shrink(false).show(ui, |ui| {
                let none = Pictures::default();
                let pictures = self.pictures.as_ref().map_or(&none, |(pictures, _)| pictures);
                if approval.state == ApprovalState::Preparing {
                    return theme::empty_ui(ui, "Reading the screen and the fields…");
                }
                evidence::preface_ui(ui, evidence);
                let changed = evidence::fields_ui(ui, evidence, pictures, true);
                evidence::wire_ui(ui, evidence);
                ui.add_space(8.0);
                evidence::file_ui(ui, evidence, pictures);
                evidence::screenshots_ui(ui, evidence, pictures, &mut self.zoom, changed.or(self.pointed_at));
                let unchanged = evidence::fields_ui(ui, evidence, pictures, false);
                if std::mem::replace(&mut self.pointed_at, unchanged) != unchanged {
                    ui.ctx().request_repaint();
                }
            });
        });
        decision
    }

    fn decision_ui(&mut self, ui: &mut Ui, approval: &Approval, obstacle: Option<&str>) -> Option<Decision> {
        self.error.iter().for_each(|error| theme::notice_ui(ui, error, BAD));
        if !matches!(approval.state, ApprovalState::Preparing | ApprovalState::Pending) {
            let (message, colour) = closing_words(approval);
            theme::notice_ui(ui, &message, colour);
            return None;
        }
        let has_been_seen = self.pictures.as_ref().is_some_and(|(_, since)| since.elapsed() >= READING_TIME);
        ui.ctx().request_repaint_after(if has_been_seen { Duration::from_secs(1) } else { READING_TIME / 4 });
        let may_decide = obstacle.is_none() && approval.state == ApprovalState::Pending && !self.is_deciding;

        let left = theme::clock(Timestamp::now().duration_until(approval.expires).as_secs_f64());
        let (given, needed) = (approval.decisions.len(), approval.evidence.reviewers);
        let status = match obstacle {
            Some(obstacle) => obstacle.to_owned(),
            None if self.is_deciding => "Checking that nothing has changed…".to_owned(),
            None if needed > 1 => format!("{given} of {needed} approvals, {left} left"),
            None => format!("{left} left"),
        };
        let mut choice = None;
        ui.allocate_ui_with_layout(
            vec2(ui.available_width(), 32.0),
            Layout::right_to_left(Align::Center),
            |ui| {
                let size = vec2(110.0, 32.0);
                if ui
                    .add_enabled(
                        may_decide && has_been_seen,
                        Button::new(RichText::new("Approve").color(BRIGHT)).fill(ACCENT).min_size(size),
                    )
                    .clicked()
                {
                    choice = Some(true);
                }
                let reject = ui.add_enabled(
                    may_decide && !self.reason.trim().is_empty(),
                    Button::new("Reject").min_size(size),
                );
                if reject.on_disabled_hover_text("Give a reason first; the agent is told it").clicked() {
                    choice = Some(false);
                }
                ui.label(text(&status, QUIET));
                let reason = TextEdit::singleline(&mut self.reason)
                    .hint_text("Reason, needed to reject")
                    .char_limit(2000);
                ui.add_enabled(may_decide, reason.margin(vec2(8.0, 7.0)).desired_width(ui.available_width()));
            },
        );
        let approve = choice?;
        (self.is_deciding, self.error) = (true, None);
        Some(Decision {
            approve,
            evidence_digest: approval.evidence_digest.clone(),
            reason: Some(self.reason.trim().to_owned()),
        })
    }
}

fn closing_words(approval: &Approval) -> (String, eframe::egui::Color32) {
    let by = |approve| {
        let names: Vec<_> = approval
            .decisions
            .iter()
            .filter(|decision| decision.approve == approve)
            .map(|decision| decision.reviewer.as_str())
            .collect();
        names.join(" and ")
    };
    let reason = approval.reason.as_deref().unwrap_or("no reason given");
    match (approval.state, approval.outcome) {
        (ApprovalState::Approved, None) => (format!("Approved by {}. The step is running", by(true)), GOOD),
        (ApprovalState::Approved, Some(Outcome::Done)) => {
            (format!("Approved by {}. The step was delivered", by(true)), GOOD)
        }
        (ApprovalState::Approved, Some(Outcome::Unknown)) => (
            format!("Approved by {}, but it is unknown whether the step ran. Check in the ERP", by(true)),
            BAD,
        ),
        (ApprovalState::Rejected, _) => (format!("Rejected by {}: {reason}", by(false)), BAD),
        (state, _) => (format!("Not run, {state}: {reason}"), CHANGED),
    }
}
