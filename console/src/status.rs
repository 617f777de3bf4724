//! The words, icon and colour for the state of an approval or a posting.

use std::time::Duration;

use deskgate_api::{Approval, ApprovalState, Ask, Outcome, Posting, PostingState, Timestamp};
use deskgate_reports::export::clock;
use eframe::egui::{Color32, Ui};

use crate::theme::{Palette, palette};
use crate::widgets::Widgets;
use crate::{icon, text};

const URGENT_SECONDS: f64 = 120.0;

/// Shows the time left, and has the window drawn again each second.
pub fn time_left_ui(ui: &mut Ui, approval: &Approval) {
    let left = Timestamp::now().duration_until(approval.expires).as_secs_f64();
    if left > 0.0 {
        ui.ctx().request_repaint_after(Duration::from_secs(1));
    }
    let (icon, colour) = if left < URGENT_SECONDS {
        (icon::WARNING, palette(ui).bad)
    } else {
        (icon::CLOCK, palette(ui).quiet)
    };
    let (overdue, colour) = if approval.escalated { ("Overdue, ", palette(ui).bad) } else { ("", colour) };
    ui.chip(icon, &format!("{overdue}{} left", clock(left)), colour);
}

/// How a closed approval ended, and who decided.
pub fn closing_words(approval: &Approval, colours: &Palette) -> (&'static str, String, Color32) {
    let by = |approve| {
        let deciders = approval.decisions.iter().filter(|decision| decision.approve == approve);
        deciders.map(|decision| decision.reviewer.as_str()).collect::<Vec<_>>().join(" and ")
    };
    match (approval.state, approval.outcome) {
        (ApprovalState::Approved, _) if let Some(posting) = &approval.posting => {
            let (icon, colour) = posting_look(posting, colours);
            (icon, format!("Approved by {}", by(true)), colour)
        }
        (ApprovalState::Approved, _) if let Some(asks) = approval.evidence.asks => {
            let verb = if asks == Ask::Question { "Answered" } else { "Taken over" };
            (icon::GOOD, format!("{verb} by {}", by(true)), colours.good)
        }
        (ApprovalState::Approved, Some(Outcome::Unknown)) => {
            (icon::WARNING, format!("Approved by {}, outcome unknown", by(true)), colours.bad)
        }
        (ApprovalState::Approved, _) => (icon::GOOD, format!("Approved by {}", by(true)), colours.good),
        (ApprovalState::Rejected, _) => (icon::BAD, format!("Rejected by {}", by(false)), colours.bad),
        (state, _) => (icon::INFO, format!("{}, not run", text::sentence(state.as_str())), colours.quiet),
    }
}

pub fn posting_look(posting: &Posting, colours: &Palette) -> (&'static str, Color32) {
    match posting.state {
        PostingState::Awaited => (icon::WAITING, colours.quiet),
        PostingState::Posted => (icon::GOOD, colours.good),
        PostingState::Failed => (icon::BAD, colours.caution),
        PostingState::Unknown => (icon::WARNING, colours.bad),
    }
}
