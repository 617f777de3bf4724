//! One HTML page with a session's steps and approvals. It has no script and loads nothing.

mod approvals;
mod screens;
mod text;

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::{Event, EventKind, Timestamp, Verdict, visible};
use deskgate_recordings::{Recording, Verification};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::screens::{Screens, mark};
use self::text::preformatted;
use super::ExportError;
use super::clock::elapsed;
use crate::story;

const MAX_STEP_PICTURES: usize = 200;
const MAX_ROWS: usize = 20_000;
const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

pub fn write(
    recording: &mut Recording,
    verification: &Verification,
    output: &mut impl Write,
) -> Result<(), ExportError> {
    let mut screens = Screens::default();
    let (events, title) = (recording.events().to_vec(), format!("Session {}", visible(recording.session())));
    let page = html! {
        (DOCTYPE)
        (PreEscaped("<html lang=\"en\">"))
        meta charset="utf-8";
        meta http-equiv="Content-Security-Policy" content=(POLICY);
        meta name="viewport" content="width=device-width";
        title { (title) " · deskgate" }
        style { (PreEscaped(include_str!("report.css"))) }
        h1 { (title) }
        p #verification .notice .(if verification.result.is_ok() { "good" } else { "bad" }) {
            "When this page was made, the recording was " (verification) "."
            @if recording.damaged_events() > 0 { " " (recording.damaged_events()) " damaged events are left out." }
        }
        p.quiet { "This page is not signed. The proof is the recording, checked with " code { "deskgate verify" } "." }
        ul #summary { @for sentence in story::summary(&events, &story::steps(&events)) { li { (sentence) } } }
        (facts(recording, &events))
        h2 { "Approvals" }
        (approvals::all(recording, &events, &mut screens))
        (document(recording))
        h2 { "Steps" }
        (steps(recording, &events, &mut screens))
        h2 { "Files" }
        (files(recording.start(), &events))
        h2 { "Network" }
        (listing(recording.start(), events.iter().filter(|event| is_network(&event.kind)), "No connection was tried."))
        h2 { "All events" }
        details {
            summary { (events.len()) " events" }
            (listing(recording.start(), events.iter(), ""))
        }
    };
    output.write_all(page.0.as_bytes())?;
    screens.write_pictures(recording, output)
}

fn is_network(kind: &EventKind) -> bool {
    matches!(
        kind,
        EventKind::EgressAllowed { .. } | EventKind::EgressDenied { .. } | EventKind::EgressClosed { .. }
    )
}

fn fact(name: &str, value: &str) -> Markup {
    html! { tr { th scope="row" { (name) } td { (visible(value)) } } }
}

fn facts(recording: &Recording, events: &[Event]) -> Markup {
    let (start, end) = (recording.start(), recording.end());
    html! {
        table #facts {
            (fact("Time", &format!("{start:.0} to {end:.0} ({})", elapsed(start, end))))
            @if let Some(deskgate_api::Purpose { task, key, started_by, labels }) = deskgate_api::Purpose::of(events) {
                (fact("Task", task))
                (fact("Started by", started_by))
                @if let Some(key) = key { (fact("Business key", key)) }
                @for (name, value) in labels { (fact("Label", &format!("{name} = {value}"))) }
            }
            @for event in events {
                @if let EventKind::SessionStarted { profile, image, image_digest, profile_source, .. } = &event.kind {
                    (fact("Image", &format!("{image}, {image_digest}")))
                    tr { th scope="row" { "Profile" } td { details { summary { (visible(profile)) } (preformatted(profile_source)) } } }
                } @else if let EventKind::SessionEnded { reason } = &event.kind {
                    (fact("End", reason))
                }
            }
        }
    }
}

fn steps(recording: &mut Recording, events: &[Event], screens: &mut Screens) -> Markup {
    let is_listed = |kind: &EventKind| {
        matches!(kind, EventKind::Request { request, .. } if !request.body_blake3.is_empty())
            || !kind.is_routine()
    };
    let is_refusal = |kind: &EventKind| match kind {
        EventKind::Verdict { verdict, .. } | EventKind::Request { verdict, .. } => *verdict == Verdict::Deny,
        _ => matches!(kind, EventKind::EgressDenied { .. } | EventKind::SqlDenied { .. }),
    };
    let mut lines = story::lines(events, is_listed);
    let (count, start) = (lines.len(), recording.start());
    lines.truncate(MAX_ROWS);
    html! {
        p.quiet {
            "Each picture shows the place as the step began; click it for the whole screen. Control names are the guest's own report."
            @if lines.iter().filter(|line| line.is_step).count() > MAX_STEP_PICTURES { " Only the first " (MAX_STEP_PICTURES) " steps have one." }
        }
        table #steps {
            @for (number, step) in lines.chunk_by(|_, next| !next.is_step).enumerate() {
                tr {
                    td.time { (elapsed(start, events[step[0].event].time)) }
                    td {
                        @for line in step {
                            @if line.is_step { strong { (line.words) } } @else {
                                div.(if is_refusal(&events[line.event].kind) { "bad" } else { "quiet" }) { (line.words) }
                            }
                        }
                    }
                    td.screen {
                        @if let Some(place) = step[0].place.filter(|_| number <= MAX_STEP_PICTURES) {
                            @if let Some(frame) = recording.frame_number_at(place.time) {
                                (screens.show(recording, frame, Some(place.crop), mark("target", place.control.grown(3))))
                            }
                        }
                    }
                }
            }
        }
        (more(count))
    }
}

fn document(recording: &mut Recording) -> Markup {
    html! {
        @match recording.document_pages() {
            Ok(pages) => {
                @if !pages.is_empty() { h2 { "Source document" } }
                @for (number, page) in (1..).zip(pages) {
                    img.page alt={ "Page " (number) } src={ "data:image/png;base64," (BASE64_STANDARD.encode(page)) };
                }
            }
            Err(error) => p.bad { "The source document cannot be read: " (error) },
        }
    }
}

fn files(start: Timestamp, events: &[Event]) -> Markup {
    let mut rows = Vec::new();
    for event in events {
        let mut add = |what, name: &str, bytes, hash| {
            rows.push((elapsed(start, event.time), what, visible(name), bytes, visible(hash)))
        };
        match &event.kind {
            EventKind::FilePut(file) => add("Input", &file.name, file.bytes, &file.blake3),
            EventKind::FileFetched(file) => add("Result", &file.name, file.bytes, &file.blake3),
            EventKind::FilesWritten { files, .. } => {
                files.iter().for_each(|file| add("Written, as the guest reports", &file.name, file.bytes, ""))
            }
            _ => {}
        }
    }
    html! {
        @if events.iter().any(|event| matches!(event.kind, EventKind::FilesWritten { incomplete: true, .. })) {
            p.changed { "The guest could not list every file that it wrote." }
        }
        @if rows.is_empty() { p.quiet { "No file is recorded." } } @else {
            table #files {
                tr { th { "Time" } th { "What" } th { "Name" } th { "Bytes" } th { "BLAKE3" } }
                @for (time, what, name, bytes, hash) in rows.iter().take(MAX_ROWS) {
                    tr { td.time { (time) } td { (what) } td { (name) } td.time { (bytes) } td { code { (hash) } } }
                }
            }
            (more(rows.len()))
        }
    }
}

fn listing<'a>(start: Timestamp, events: impl Iterator<Item = &'a Event>, if_none: &str) -> Markup {
    let events: Vec<_> = events.collect();
    html! {
        @if events.is_empty() { p.quiet { (if_none) } }
        table {
            @for event in events.iter().take(MAX_ROWS) {
                tr.bad[matches!(event.kind, EventKind::EgressDenied { noise: false, .. })] {
                    td.time { (elapsed(start, event.time)) } td.time.quiet { "#" (event.seq) } td { (event.kind.describe()) }
                }
            }
        }
        (more(events.len()))
    }
}

fn more(rows: usize) -> Markup {
    html! { @if rows > MAX_ROWS { p.changed { (rows - MAX_ROWS) " more are in the JSON Lines export." } } }
}
