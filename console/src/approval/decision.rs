//! The bar with Approve and Reject, or with how the approval ended.

use deskgate_api::{Approval, ApprovalState, Ask, Decision, Outcome, Role, Route, Session};
use eframe::egui::{Button, Key, Ui, vec2};

use crate::background::{Work, finished};
use crate::click_guard::ClickGuard;
use crate::correction::Correction;
use crate::link::{Link, Lists};
use crate::navigation::Navigate;
use crate::status::{closing_words, time_left_ui};
use crate::theme::palette;
use crate::widgets::Widgets;
use crate::{icon, scroll, text};

#[derive(Default)]
pub struct DecisionBar {
    click_guard: ClickGuard,
    /// While the reason for a rejection is being written.
    reason: Option<String>,
    /// While the answer to a question is being written.
    answer: Option<String>,
    /// While the reason for approving a mismatch is being written.
    justification: Option<String>,
    correction: Option<Correction>,
    deciding: Option<Work<Approval>>,
    error: Option<String>,
}

impl DecisionBar {
    /// `unseen` is what the reviewer still has to look at.
    pub fn ui(
        &mut self,
        ui: &mut Ui,
        link: &Link,
        lists: &Lists,
        (approval, session): (&mut Approval, &Session),
        unseen: Option<&str>,
        next: Option<&String>,
    ) -> Option<Navigate> {
        match finished(&mut self.deciding) {
            Some(Ok(decided)) => {
                *approval = decided;
                if approval.has_run() && approval.evidence.asks == Some(Ask::HandOver) {
                    return Some(Navigate::Live(session.id.clone()));
                }
            }
            Some(Err(error)) => self.error = Some(error),
            None => {}
        }
        // It stays open whatever happens meanwhile, or the rest of the sentence would be taken for shortcuts.
        let advice = match approval.state {
            ApprovalState::Pending if lists.is_current() && approval.parked => {
                "The job will not be posted. Your reason is recorded, and goes into its results."
            }
            ApprovalState::Pending if lists.is_current() => {
                "The step will not run. The agent is told your reason, and it is recorded."
            }
            ApprovalState::Pending => "The connection is lost, so this may not arrive.",
            _ => "This approval was closed meanwhile, so there is nothing left to reject.",
        };
        let mut decision = ui
            .ask(&mut self.reason, ["Reject this step", advice, "Reason", "Reject"])
            .map(|reason| (false, Some(reason)));
        let answering = ["Answer the agent", "The agent is told this, and it is recorded.", "Answer", "Send"];
        decision = ui.ask(&mut self.answer, answering).map(|answer| (true, Some(answer))).or(decision);
        let mismatches = approval.evidence.fields.iter().filter(|field| field.is_mismatch()).count();
        let warning = format!(
            "It has {} that the operator does not expect. Say why it is right as it is. That is recorded, and an agent can read it.",
            text::counted(mismatches, "value")
        );
        let justifying = ["Approve despite the mismatch", &warning, "Why it is right", "Approve anyway"];
        decision =
            ui.ask(&mut self.justification, justifying).map(|reason| (true, Some(reason))).or(decision);
        if let Some(job) = Correction::show(&mut self.correction, ui, link) {
            (approval.state, approval.reason) = (ApprovalState::Withdrawn, job.reason);
        }
        if approval.state != ApprovalState::Pending {
            return ending_ui(ui, approval, next);
        }
        self.error.iter().for_each(|error| ui.error(error));
        let no_decision = match () {
            () if !lists.is_current() => Some("Not connected, so nothing can be decided"),
            () if !lists.may(&[Role::Reviewer]) => Some("Only a reviewer can decide"),
            () if self.deciding.is_some() => Some("Checking that nothing has changed…"),
            () => None,
        };
        let is_for_others = |route: &&Route| {
            lists.me.as_ref().is_none_or(|me| !route.admits(&me.principal, approval.escalated))
        };
        let route = approval.evidence.route.as_ref().filter(is_for_others);
        let for_others = route.map(|route| format!("It is for {}", route.describe(approval.escalated)));
        let no_approval = no_decision.or(match () {
            () if session.job.iter().flat_map(|run| &run.barred).any(|person| lists.is_me(person)) => {
                Some("You added, corrected or drove this job, so someone else must approve")
            }
            () if lists.is_me(&session.started_by) => {
                Some("You started this session, so someone else must approve")
            }
            () if session.driven_by.iter().any(|person| lists.is_me(person)) => {
                Some("You worked in this session, so someone else must approve")
            }
            () if approval.decisions.iter().any(|decision| lists.is_me(&decision.reviewer)) => {
                Some("You approved; it needs another reviewer")
            }
            () => for_others.as_deref().or(unseen),
        });
        let is_uncovered = ui.memory(|memory| memory.top_modal_layer().is_none());
        let is_armed = self.click_guard.is_armed(ui, no_approval.is_none() && is_uncovered);

        let (verb, keys) = match approval.evidence.asks {
            Some(Ask::Question) => ("Answer…", "Ctrl+Enter answers, R rejects"),
            Some(Ask::HandOver) => ("Take over", "Ctrl+Enter takes over, R rejects"),
            None if mismatches > 0 => ("Approve…", "Ctrl+Enter asks why, R rejects"),
            None => ("Approve", "Ctrl+Enter approves, R rejects"),
        };
        let buttons = |ui: &mut Ui| {
            let approve = ui.primary(verb, is_armed).on_hover_text("Ctrl+Enter");
            match (self.click_guard.was_meant(ui, &approve), approval.evidence.asks) {
                (true, Some(Ask::Question)) => self.answer = Some(String::new()),
                (true, None) if mismatches > 0 => self.justification = Some(String::new()),
                (true, _) => decision = Some((true, None)),
                (false, _) => {}
            }
            let reject =
                ui.add_enabled(no_decision.is_none(), Button::new("Reject…").min_size(vec2(104.0, 30.0)));
            if reject.on_hover_text("R").clicked() || (no_decision.is_none() && ui.shortcut(Key::R)) {
                // Or the R would be the reason's first letter.
                ui.input_mut(|input| input.events.clear());
                self.reason = Some(String::new());
                ui.ctx().request_repaint();
            }
            if let Some(job) = approval
                .job
                .as_ref()
                .filter(|_| approval.parked && lists.may(&[Role::Reviewer, Role::Operator]))
                && (ui.add(Button::new("Correct…").min_size(vec2(104.0, 30.0))).on_hover_text("C").clicked()
                    || ui.shortcut(Key::C))
            {
                self.correction = Some(Correction::new(link, job));
            }
        };
        ui.split(30.0, buttons, |ui| {
            time_left_ui(ui, approval);
            if approval.evidence.reviewers > 1 {
                let names: String =
                    approval.decisions.iter().map(|decision| format!(", {}", decision.reviewer)).collect();
                ui.chip(
                    icon::GOOD,
                    &format!(
                        "{} of {} approvals{names:.60}",
                        approval.decisions.len(),
                        approval.evidence.reviewers
                    ),
                    palette(ui).link,
                );
            }
            match no_approval {
                Some(why) => ui.say_briefly(why, 13.0, palette(ui).caution),
                None => ui.say_briefly(keys, 12.0, palette(ui).quiet),
            };
        });
        let (approve, reason) = decision?;
        let (id, decision) = (
            approval.id.clone(),
            Decision { approve, evidence_digest: approval.evidence_digest.clone(), reason },
        );
        (self.deciding, self.error) =
            (Some(link.call(async move |client| Ok(client.decide(&id, &decision).await?)).detached()), None);
        None
    }
}

fn ending_ui(ui: &mut Ui, approval: &Approval, next: Option<&String>) -> Option<Navigate> {
    let (icon, mut words, colour) = closing_words(approval, palette(ui));
    words.extend(approval.reason.iter().map(|reason| format!(": {reason}")));
    let posting = approval.posting.as_ref().map(|posting| format!(". {}", posting.describe()));
    words += match (approval.state, approval.outcome) {
        _ if let Some(posting) = &posting => posting,
        _ if approval.evidence.asks.is_some() => "",
        _ if approval.awaits_use() => ". The job runs again, and posts only this very change",
        (ApprovalState::Approved, None) => ". The step is running",
        (_, Some(Outcome::Done)) => ". The step was delivered",
        (_, Some(Outcome::Unknown)) => ". It may or may not have run, so check in the application",
        _ => "",
    };
    words.extend(
        approval
            .rest
            .iter()
            .filter_map(|rest| rest.error.as_ref())
            .map(|error| format!(", and then: {error}")),
    );
    let replacement = approval.replaced_by.as_ref().map(|id| (id, "Open its replacement"));
    let mut go = None;
    // Far from where the next approval has its Approve.
    ui.split(
        30.0,
        |_| {},
        |ui| {
            if let Some((id, words)) = replacement.or(next.map(|id| (id, "Next (N)")))
                && ui.add(Button::new(words).min_size(vec2(104.0, 30.0))).clicked()
            {
                go = Some(Navigate::Approval(id.clone()));
            }
            ui.vertical(|ui| scroll::bounded(ui, "ending", 80.0, |ui| ui.notice(icon, &words, colour)));
        },
    );
    go
}
