//! How an event stands out in a list or on the timeline.

use deskgate_api::{EventKind, Verdict};
use eframe::egui::Color32;

use crate::theme::Palette;

pub fn is_trouble(kind: &EventKind) -> bool {
    match kind {
        EventKind::Verdict { verdict, .. } | EventKind::Request { verdict, .. } => *verdict == Verdict::Deny,
        EventKind::Decision { approve, .. } => !approve,
        EventKind::EgressDenied { noise, .. } => !noise,
        _ => matches!(kind, EventKind::Alert { .. } | EventKind::SessionFrozen { .. }),
    }
}

pub fn colour_of(kind: &EventKind, colours: &Palette) -> Color32 {
    match kind {
        _ if is_trouble(kind) => colours.bad,
        EventKind::Decision { .. } => colours.good,
        EventKind::ApprovalRequested { .. } => colours.caution,
        EventKind::TakenOver { .. } | EventKind::HandedBack { .. } => colours.link,
        _ if kind.is_routine() => colours.quiet,
        _ => colours.text,
    }
}
