//! Each approval, with what its reviewer was shown and what came of it.

use std::collections::HashMap;

use deskgate_api::{Event, EventKind, Evidence, FieldChange, visible};
use deskgate_recordings::Recording;
use maud::{Markup, html};

use super::screens::{Screens, mark};
use super::text::preformatted;
use crate::export::clock::elapsed;

pub fn all(recording: &mut Recording, events: &[Event], screens: &mut Screens) -> Markup {
    let mut later: HashMap<&str, Vec<&Event>> = HashMap::new();
    let mut requests = Vec::new();
    for event in events {
        match &event.kind {
            EventKind::ApprovalRequested { approval, evidence_digest, evidence } => {
                requests.push((event.time, approval, evidence_digest, evidence))
            }
            EventKind::Decision { approval, .. }
            | EventKind::ParkedApprovalUsed { approval, .. }
            | EventKind::ApprovalParked { approval }
            | EventKind::ApprovalClosed { approval, .. }
            | EventKind::Posting { approval, .. }
            | EventKind::StepFinished { approval, .. } => later.entry(approval).or_default().push(event),
            _ => {}
        }
    }
    html! {
        @if requests.is_empty() { p.quiet { "No step was held." } }
        @for (time, id, digest, evidence) in requests {
            article {
                h3 { (visible(&evidence.summary)) }
                div.quiet { "Held at " (elapsed(recording.start(), time)) " because: " (visible(&evidence.rule)) }
                @if !later.contains_key(id.as_str()) { p.changed { "No decision is recorded." } }
                table.decisions {
                    @for event in later.get(id.as_str()).into_iter().flatten() {
                        @let class = match event.kind {
                            EventKind::Decision { approve: true, .. } => "good",
                            EventKind::Decision { .. } => "bad",
                            _ => "quiet",
                        };
                        tr { td.time { (format!("{:.0}", event.time)) } td.(class) { (event.kind.describe()) } }
                    }
                }
                (shown(recording, evidence, screens))
                div.quiet { "Approval " code { (visible(id)) } ", evidence " code { (visible(digest)) } }
            }
        }
    }
}

fn shown(recording: &mut Recording, evidence: &Evidence, screens: &mut Screens) -> Markup {
    let (changed, unchanged): (Vec<_>, Vec<_>) =
        evidence.fields.iter().partition(|field| field.is_changed() || field.is_mismatch());
    html! {
        @for warning in &evidence.warnings { p.notice.changed { "Warning: " (visible(warning)) } }
        @for faint in &evidence.faint_texts {
            figure { figcaption { (faint.describe()) } img.faint alt="The same with its contrast raised" src={ "data:image/png;base64," (faint.enhanced) }; }
        }
        @if changed.is_empty() { p { "No field changed." } } @else { (fields(&changed)) }
        div.screens {
            @for (title, shot, target) in [("Before", &evidence.before, None), ("When it was held", &evidence.now, evidence.target.as_ref())] {
                @if let Some(shot) = shot {
                    figure {
                        figcaption { (title) }
                        (screens.show(recording, shot.frame, None, html! {
                            @for region in &evidence.changed_regions { (mark("region", region.grown(2))) }
                            @if let Some(target) = target { (mark("target", target.bounds.grown(4))) }
                        }))
                    }
                }
            }
        }
        @if !unchanged.is_empty() { details { summary { (unchanged.len()) " unchanged fields" } (fields(&unchanged)) } }
        @if let Some(request) = &evidence.request {
            details { summary { "The request" } (preformatted(&serde_json::to_string_pretty(request).unwrap_or_default())) }
        }
        @for write in &evidence.writes { p { (visible(&write.describe())) } }
        @if let Some(document) = &evidence.document { div.quiet { "Shown beside " (visible(&document.name)) ", BLAKE3 " code { (visible(&document.blake3)) } } }
        @for line in evidence.covered_actions() { div.quiet { (line) } }
        @if let Some(note) = &evidence.agent_note { div.quiet { "The agent's own words, unverified: " (visible(note)) } }
    }
}

fn fields(fields: &[&FieldChange]) -> Markup {
    let value = |value: &Option<String>| html! { @match value { Some(text) => bdi { (visible(text)) }, None => em.quiet { "none" } } };
    html! {
        table.fields {
            tr { th { "Field" } th { "Before" } th { "Now" } th { "Source" } }
            @for field in fields {
                tr {
                    td { (visible(&field.label)) " " span.quiet { (visible(&field.place())) } }
                    td { (value(&field.before)) }
                    td.changed[field.is_changed()] {
                        (value(&field.after))
                        @if let Some(check) = &field.check {
                            @if check.matches { span.good { " as expected" } } @else { span.bad { " expected " bdi { (visible(&check.expected)) } } }
                        }
                    }
                    td.quiet { (field.source.describe()) }
                }
            }
        }
    }
}
