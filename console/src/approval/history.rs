//! The steps that led to an approval, and what followed it.

use std::collections::HashMap;
use std::time::Duration;

use deskgate_api::{Approval, Event, EventKind, ExportFormat};
use deskgate_client::Client;
use deskgate_recordings::Frame;
use deskgate_reports::story::{self, Line, Place};
use eframe::egui::{RichText, ScrollArea, Ui};

use crate::background::{Work, finished};
use crate::event_style::colour_of;
use crate::evidence::{EvidenceView, Tab};
use crate::link::Link;
use crate::picture::Picture;
use crate::step_crop::StepCrop;
use crate::theme::palette;
use crate::widgets::Widgets;
use crate::{scroll, text};

const MAX_LINES: usize = 100;
const MAX_CROPS: usize = 20;
/// The agent's follow-up steps come a while after the decision.
const FOLLOWS_FOR: Duration = Duration::from_secs(60);
const LOOK_AGAIN: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Steps {
    /// The latest first.
    before: Vec<(Event, Line)>,
    after: Vec<(Event, Line)>,
    /// Of the last event that followed.
    last_seq: Option<u64>,
    /// The screen at that event, if it is a new one.
    screen: Option<Frame>,
    is_complete: bool,
}

pub struct History {
    steps: Result<Steps, String>,
    fetching: Option<Work<Steps>>,
    /// What was fetched is from after the approval had settled.
    is_settled: bool,
    /// By their events' numbers. They are fetched once someone opens the steps.
    crops: Option<HashMap<u64, StepCrop>>,
    fetching_screens: Option<Work<Vec<(Place, Frame)>>>,
}

fn is_listed(kind: &EventKind) -> bool {
    match kind {
        EventKind::Request { request, .. } => !request.body_blake3.is_empty(),
        EventKind::Setup { .. } | EventKind::ApprovalClosed { .. } | EventKind::LoggedOut { .. } => false,
        _ => !kind.is_routine(),
    }
}

/// The screens of the latest steps, by their events' numbers. One that cannot be had is left out.
async fn fetch_screens(
    client: Client,
    session: String,
    places: Vec<Place>,
) -> anyhow::Result<Vec<(Place, Frame)>> {
    let mut screens = Vec::new();
    for place in places {
        let png = client.export(&session, ExportFormat::Png, Some(&format!("event:{}", place.seq))).await;
        screens.extend(png.ok().and_then(|png| Some((place, Frame::from_png(&png).ok()?))));
    }
    Ok(screens)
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
    let (lines, end) = (story::lines(&events, is_listed), before.len() + following.len());
    let (earlier, later): (Vec<_>, Vec<_>) = lines
        .into_iter()
        .filter(|line| line.event != before.len() && line.event <= end)
        .partition(|line| line.event < before.len());
    let with_event = |line: Line| (events[line.event].clone(), line);
    Ok(Steps {
        last_seq: following.last().map(|event| event.seq),
        is_complete: has_ended
            || following.len() + 1 < after.len()
            || deskgate_api::Timestamp::now() > decided + FOLLOWS_FOR,
        before: earlier.into_iter().rev().take(MAX_LINES).map(with_event).collect(),
        after: later.into_iter().take(MAX_LINES).map(with_event).collect(),
        screen,
    })
}

impl History {
    pub fn new(link: &Link, approval: &Approval) -> Self {
        let fetching = Some(link.call(|client| fetch(client, approval.clone().brief(), None)));
        Self {
            steps: Ok(Steps::default()),
            fetching,
            is_settled: approval.is_settled() && !approval.parked,
            crops: None,
            fetching_screens: None,
        }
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
                    let (approval, shown) = (approval.clone().brief(), steps.last_seq);
                    self.fetching = Some(link.call(async move |client| {
                        tokio::time::sleep(LOOK_AGAIN).await;
                        fetch(client, approval, shown).await
                    }));
                }
            }
        }
        if evidence.tab == Tab::Steps {
            self.follow_crops(ui, link, &approval.session);
        }
        if self.is_settled { &[Tab::Steps, Tab::Result] } else { &[Tab::Steps] }
    }

    fn follow_crops(&mut self, ui: &Ui, link: &Link, session: &str) {
        if let (None, Ok(steps @ [_, ..])) = (&self.crops, self.steps.as_ref().map(|steps| &steps.before[..]))
        {
            let places = steps.iter().filter_map(|(_, line)| line.place).take(MAX_CROPS).collect();
            self.fetching_screens =
                Some(link.call(|client| fetch_screens(client, session.to_owned(), places)));
            self.crops = Some(HashMap::new());
        }
        if let Some(Ok(screens)) = finished(&mut self.fetching_screens) {
            let crop =
                |(place, screen): (Place, Frame)| Some((place.seq, StepCrop::new(ui.ctx(), &screen, place)?));
            self.crops = Some(screens.into_iter().filter_map(crop).collect());
        }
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
            for (number, (event, Line { words, place, .. })) in events.iter().enumerate() {
                ui.horizontal_top(|ui| {
                    ui.label(RichText::new(text::when(event.time)).monospace().color(palette(ui).quiet));
                    ui.vertical(|ui| {
                        ui.say(&format!("{words:.400}"), 12.5, colour_of(&event.kind, palette(ui)));
                        if let Some(crop) = place.and_then(|place| self.crops.as_ref()?.get(&place.seq)) {
                            ui.push_id(number, |ui| crop.ui(ui, words));
                        }
                    });
                });
            }
        });
    }
}
