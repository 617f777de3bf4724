//! What a search should find a session by: all that was typed, and all that its evidence showed.

use std::collections::HashSet;

use deskgate_api::{Event, EventKind, Evidence, FieldChange};
use serde_json::Value;

use super::steps::steps;

const MAX_TEXTS: usize = 20_000;

fn add_leaves(value: &Value, texts: &mut Vec<String>) {
    match value {
        Value::String(text) => texts.push(text.clone()),
        Value::Number(number) => texts.push(number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| add_leaves(item, texts)),
        Value::Object(members) => members.values().for_each(|member| add_leaves(member, texts)),
        _ => {}
    }
}

fn add_fields(fields: &[FieldChange], texts: &mut Vec<String>) {
    for FieldChange { before, after, row, check, .. } in fields {
        let expected = check.as_ref().map(|check| &check.expected);
        texts.extend(before.iter().chain(after).chain(row).chain(expected).cloned());
    }
}

fn add_evidence(evidence: &Evidence, texts: &mut Vec<String>) {
    texts.extend(
        [&evidence.summary].into_iter().chain(&evidence.warnings).chain(&evidence.agent_note).cloned(),
    );
    texts.extend(evidence.faint_texts.iter().map(|faint| faint.text.clone()));
    texts.extend(evidence.file.iter().map(|file| file.name.clone()));
    add_fields(&evidence.fields, texts);
    if let Some(request) = &evidence.request {
        texts.extend([&request.path].into_iter().chain(&request.body).cloned());
        request.calls.iter().for_each(|call| add_leaves(&call.params, texts));
    }
}

/// Each once. Past the limit, what was typed and what a reviewer saw go first.
pub fn searchable_texts(events: &[Event]) -> Vec<String> {
    let (mut texts, mut others) =
        (Vec::from_iter(steps(events).into_iter().filter_map(|step| step.text)), Vec::new());
    for event in events {
        match &event.kind {
            EventKind::ApprovalRequested { evidence, .. } => add_evidence(evidence, &mut texts),
            EventKind::Decision { reason, .. } => texts.extend(reason.clone()),
            EventKind::Posting { posting, .. } => {
                texts.extend(posting.document.iter().chain(&posting.message).cloned())
            }
            EventKind::Reference { expected, document } => {
                texts.extend(expected.iter().map(|expected| expected.value.to_string()));
                texts.extend(document.iter().map(|document| document.name.clone()));
            }
            EventKind::RowsAllowed { fields, .. } => add_fields(fields, &mut others),
            EventKind::ActionResult(result) => others.extend(result.value.clone()),
            EventKind::FilePut(file) | EventKind::FileFetched(file) => others.push(file.name.clone()),
            _ => {}
        }
    }
    let mut seen = HashSet::new();
    texts.into_iter().chain(others).filter(|text| seen.insert(text.clone())).take(MAX_TEXTS).collect()
}
