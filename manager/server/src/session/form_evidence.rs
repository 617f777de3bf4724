//! The field diff of a form that the guest reports: checked against the pixels, and with what only they show.

use std::collections::HashSet;

use deskgate_api::{Evidence, FieldChange};
use deskgate_desktop::ocr::Reader;
use deskgate_gate::agreement::{holds_typed, is_as_typed};
use deskgate_gate::diff::{diff, diff_values, merge_later};
use deskgate_gate::screen::TypedText;
use deskgate_helper_protocol::{Form, Value};
use tokio::task::block_in_place;

use super::windows::{Look, Windows, ids};
use super::{drawn_fields, pixel_check};

const MAX_STRAY_TEXTS: usize = 20;
const MAX_LISTED_DOUBTS: usize = 10;

pub struct FormEvidence<'a> {
    pub reader: &'a Reader,
    pub windows: &'a Windows,
    pub baseline: Look,
    /// The form at its last approved step.
    pub approved: Option<&'a Form>,
    pub now: Look,
    pub typed: &'a [TypedText],
}

impl FormEvidence<'_> {
    pub async fn add_to(self, evidence: &mut Evidence) {
        let Self { reader, windows, baseline, approved, now, typed } = self;
        let mut earlier = windows.first_looks(&baseline.form, &now.form);
        let mut before = baseline.form.clone();
        for Look { form, .. } in &earlier {
            // A window that opens with what was typed elsewhere does not show a default.
            let was_typed = |text: &str| typed.iter().any(|typed| is_as_typed(text, &typed.text));
            before.fields.extend(form.fields.iter().filter(|field| !was_typed(&field.value.text)).cloned());
            before.tables.extend(form.tables.iter().cloned());
        }
        let owners: Vec<HashSet<_>> = earlier.iter().map(|look| ids(&look.form).collect()).collect();
        let frame_of = |value: &Value| {
            &*owners
                .iter()
                .position(|ids| ids.contains(&value.id))
                .map_or(&baseline, |index| &earlier[index])
                .frame
        };

        let mut compared = block_in_place(|| diff_values(&before, &now.form));
        if let Err(error) = pixel_check::check(reader, &mut compared, frame_of, &now.frame).await {
            evidence.warnings.push(format!("The values could not be checked against the pixels: {error:#}"));
        }
        evidence.fields = compared.into_iter().map(|(change, _)| change).collect();
        if let Some(approved) = approved {
            block_in_place(|| merge_later(&mut evidence.fields, diff(approved, &now.form)));
        }
        let doubts = evidence
            .fields
            .iter()
            .filter_map(|field| Some(format!("{} is in doubt. {}", name_of(field), field.doubt.as_ref()?)));
        evidence.warnings.extend(doubts.take(MAX_LISTED_DOUBTS));
        if !now.form.unseen.is_empty() {
            let names = now.form.unseen.join("”, “");
            evidence
                .warnings
                .push(format!("The application reports only what has been in view of “{names}”"));
        }
        earlier.push(baseline);
        drawn_fields::add(evidence, reader, windows, &earlier, &now).await;
    }
}

fn name_of(field: &FieldChange) -> String {
    let label = if field.label.is_empty() { "A field" } else { &field.label };
    field.row.as_ref().map_or(label.to_owned(), |row| format!("{label}, in row {row},"))
}

/// What was typed since the last approval, and is neither part of a changed value nor the whole of another.
pub fn stray_texts(typed: &[TypedText], fields: &[FieldChange]) -> Vec<String> {
    let accounts_for = |field: &FieldChange, text: &str| {
        field
            .after
            .as_ref()
            .is_some_and(|value| is_as_typed(value, text) || (field.is_changed() && holds_typed(value, text)))
    };
    let unreviewed = typed.iter().filter(|typed| !typed.is_reviewed).map(|typed| &typed.text);
    let stray: Vec<_> =
        unreviewed.filter(|text| !fields.iter().any(|field| accounts_for(field, text))).cloned().collect();
    stray[stray.len().saturating_sub(MAX_STRAY_TEXTS)..].to_vec()
}
