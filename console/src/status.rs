//! The words, icon and colour for the state of an approval, a posting or a job.

use std::time::Duration;

use deskgate_api::{Approval, ApprovalState, Ask, JobState, Outcome, Posting, PostingState, Timestamp};
use deskgate_reports::export::clock;
use eframe::egui::{Color32, Ui};

use crate::theme::{Palette, palette};
use crate::widgets::Widgets;
use crate::{icon, text};

const URGENT_SECONDS: f64 = 120.0;

/// Shows the time left, and has the window drawn again when that changes.
pub fn time_left_ui(ui: &mut Ui, approval: &Approval) {
    let left = Timestamp::now().duration_until(approval.expires).as_secs_f64();
    let (time, lasts) = match left as usize / 3600 {
        hours @ 48.. => (text::counted(hours / 24, "day"), 3600),
        hours @ 2.. => (text::counted(hours, "hour"), 60),
        _ => (clock(left), 1),
    };
    if left > 0.0 {
        ui.ctx().request_repaint_after(Duration::from_secs(lasts));
    }
    let (icon, colour) = if left < URGENT_SECONDS {
        (icon::WARNING, palette(ui).bad)
    } else {
        (icon::CLOCK, palette(ui).quiet)
    };
    let (overdue, colour) = if approval.escalated { ("Overdue, ", palette(ui).bad) } else { ("", colour) };
    ui.chip(icon, &format!("{overdue}{time} left"), colour);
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

pub fn job_look(state: JobState, colours: &Palette) -> (&'static str, Color32) {
    match state {
        JobState::Queued => (icon::WAITING, colours.quiet),
        JobState::Running => (icon::PLAY, colours.link),
        JobState::Parked => (icon::INBOX, colours.caution),
        JobState::NeedsHelp => (icon::HAND, colours.bad),
        JobState::Unknown => (icon::WARNING, colours.bad),
        JobState::Posted => (icon::GOOD, colours.good),
        JobState::Rejected | JobState::Failed => (icon::BAD, colours.quiet),
    }
}
