//! The steps that led to an approval, and what followed it.

use std::time::Duration;

use deskgate_api::{Approval, Event, EventKind, ExportFormat, Verdict};
use deskgate_client::Client;
use deskgate_recordings::Frame;
use eframe::egui::{RichText, ScrollArea, Ui};

use crate::background::{Work, finished};
use crate::event_style::colour_of;
use crate::evidence::{EvidenceView, Tab};
use crate::link::Link;
use crate::picture::Picture;
use crate::theme::palette;
use crate::widgets::Widgets;
use crate::{scroll, text};

const MAX_LINES: usize = 100;
/// The agent's follow-up steps come a while after the decision.
const FOLLOWS_FOR: Duration = Duration::from_secs(60);
const LOOK_AGAIN: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Steps {
    before: Vec<Event>,
    after: Vec<Event>,
    /// The screen at the last of `after`, if that is a new one.
    screen: Option<Frame>,
    is_complete: bool,
}

pub struct History {
    steps: Result<Steps, String>,
    fetching: Option<Work<Steps>>,
    /// What was fetched is from after the approval had settled.
    is_settled: bool,
}

fn is_listed(kind: &EventKind) -> bool {
    match kind {
        EventKind::Request { request, .. } => !request.body_blake3.is_empty(),
        EventKind::Verdict { target, .. } => {
            target.as_ref().is_some_and(|target| target.point.is_some()) || !kind.is_routine()
        }
        EventKind::Setup { .. } | EventKind::ApprovalClosed { .. } | EventKind::LoggedOut { .. } => false,
        _ => !kind.is_routine(),
    }
}

/// A click that was allowed says what it hit, in place of a line for its verdict.
fn lines(events: &[Event], latest_first: bool) -> Vec<(&Event, String)> {
    let events = if latest_first { &events[events.len().saturating_sub(MAX_LINES)..] } else { events };
    let mut lines: Vec<(&Event, String)> = Vec::new();
    for event in events.iter().filter(|event| is_listed(&event.kind)).take(MAX_LINES) {
        match (&event.kind, lines.last_mut()) {
            (
                EventKind::Verdict { verdict: Verdict::Allow, target: Some(target), .. },
                Some((Event { kind: EventKind::Action { .. }, .. }, words)),
            ) => *words += &format!(" on the {} “{}”", target.role, target.name),
            _ => lines.push((event, event.kind.describe())),
        }
    }
    if latest_first {
        lines.reverse();
    }
    lines
}

async fn fetch(client: Client, approval: Approval, shown_seq: Option<u64>) -> anyhow::Result<Steps> {
    let events = client.events(&approval.session).await?;
    let request_for = |event: &Event| {
        if let EventKind::ApprovalRequested { approval, .. } = &event.kind {
            Some(approval.clone())
        } else {
            None
        }
    };
    let (before, after) = events.split_at(
        events
            .iter()
            .position(|event| request_for(event).as_ref() == Some(&approval.id))
            .unwrap_or(events.len()),
    );
    let decided = approval.closing_time().unwrap_or(approval.created);
    let goes_on = |event: &&Event| {
        request_for(event).is_none()
            && (event.time < decided + FOLLOWS_FOR || matches!(event.kind, EventKind::ApprovalClosed { .. }))
    };
    let following: Vec<_> = after.iter().skip(1).take_while(goes_on).collect();
    let last_seq = following.last().map(|event| event.seq).filter(|_| approval.is_settled());
    let screen = match last_seq.filter(|seq| Some(*seq) != shown_seq) {
        Some(seq) => Some(Frame::from_png(
            &client.export(&approval.session, ExportFormat::Png, Some(&format!("event:{seq}"))).await?,
        )?),
        None => None,
    };
    let has_ended = following.iter().any(|event| matches!(event.kind, EventKind::SessionEnded { .. }));
    Ok(Steps {
        is_complete: has_ended
            || following.len() + 1 < after.len()
            || deskgate_api::Timestamp::now() > decided + FOLLOWS_FOR,
        before: before.iter().filter(|event| is_listed(&event.kind)).cloned().collect(),
        after: following.into_iter().cloned().collect(),
        screen,
    })
}

impl History {
    pub fn new(link: &Link, approval: &Approval) -> Self {
        let fetching = Some(link.call(|client| fetch(client, approval.clone().brief(), None)));
        Self { steps: Ok(Steps::default()), fetching, is_settled: approval.is_settled() && !approval.parked }
    }

    /// Gives the tabs that it can fill.
    pub fn follow(
        &mut self,
        ui: &Ui,
        link: &Link,
        approval: &Approval,
        evidence: &mut EvidenceView,
    ) -> &'static [Tab] {
        // What followed a parked one is in another run.
        if approval.is_settled() && !approval.parked && !self.is_settled {
            *self = Self {
                steps: std::mem::replace(&mut self.steps, Err(String::new())),
                ..Self::new(link, approval)
            };
            evidence.tab = Tab::Result;
        }
        if let Some(steps) = finished(&mut self.fetching) {
            self.steps = steps;
            if let Ok(steps) = &mut self.steps {
                steps
                    .screen
                    .take()
                    .into_iter()
                    .for_each(|image| evidence.afterwards = Some(Picture::new(ui.ctx(), &image)));
                if self.is_settled && !steps.is_complete {
                    let (approval, shown) =
                        (approval.clone().brief(), steps.after.last().map(|event| event.seq));
                    self.fetching = Some(link.call(async move |client| {
                        tokio::time::sleep(LOOK_AGAIN).await;
                        fetch(client, approval, shown).await
                    }));
                }
            }
        }
        if self.is_settled { &[Tab::Steps, Tab::Result] } else { &[Tab::Steps] }
    }

    pub fn ui(&self, ui: &mut Ui, tab: Tab) {
        let (title, events) = match (&self.steps, tab) {
            (Err(error), _) => return ui.error(&format!("the events could not be fetched: {error}")),
            (Ok(steps), Tab::Steps) => ("What led here, the latest first", &steps.before),
            (Ok(steps), _) => ("What followed, for up to a minute", &steps.after),
        };
        ui.note(if events.is_empty() && self.fetching.is_some() { "Fetching the events…" } else { title });
        ScrollArea::vertical().id_salt(title).auto_shrink(false).show(ui, |ui| {
            scroll::by_keys(ui);
            ui.spacing_mut().interact_size.y = 0.0;
            for (event, words) in lines(events, tab == Tab::Steps) {
                ui.horizontal_top(|ui| {
                    ui.label(RichText::new(text::when(event.time)).monospace().color(palette(ui).quiet));
                    ui.say(&format!("{words:.400}"), 12.5, colour_of(&event.kind, palette(ui)));
                });
            }
        });
    }
}
