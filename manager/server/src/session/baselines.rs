//! What each record looked like before the agent changed it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use deskgate_api::Rect;
use deskgate_helper_protocol::{Form, Value};
use deskgate_recordings::Frame;

use super::windows::{Look, Windows, ids};
use crate::recorder::Snapshot;

/// Records past these get a warning.
const MAX_RECORDS: usize = 200;
const MAX_FORM_BYTES: usize = 16 << 20;
/// Older frames are read back from the recording.
const MAX_FRAMES: usize = 4;

/// The values of the profile's `record` fields, or the name of a known screen.
pub type Record = Vec<String>;

/// The form and the screen at one moment.
#[derive(Clone)]
pub struct Reading {
    /// `None` if no record is open.
    pub record: Option<Record>,
    /// The fields of a known screen.
    pub known_fields: Option<Vec<(String, Rect)>>,
    pub form: Result<Form, String>,
    pub snapshot: Snapshot,
}

impl Reading {
    pub fn fields(&self) -> Option<&Form> {
        let has_grid = |form: &Form| form.drawn_parts.iter().any(|part| part.headings.is_some());
        self.form
            .as_ref()
            .ok()
            .filter(|form| !form.fields.is_empty() || !form.tables.is_empty() || has_grid(form))
    }

    pub fn look(&self) -> Option<Look> {
        Some(Look { form: self.fields()?.clone(), frame: self.snapshot.frame.clone() })
    }
}

#[derive(Clone)]
pub struct KnownForm {
    pub name: String,
    pub fields: Vec<(String, Rect)>,
    pub frame: Arc<Frame>,
}

/// A record as it was first seen since it was last posted. Approving a step does not move it: the step
/// may have committed nothing, and the next reviewer must see what this one saw.
#[derive(Clone)]
pub struct Baseline {
    /// `None` if the fields could not be read.
    pub form: Option<Form>,
    /// The form at its last approved step.
    pub approved: Option<Form>,
    pub frame: u64,
}

#[derive(Default)]
pub struct Baselines {
    records: HashMap<Record, Baseline>,
    frames: VecDeque<Snapshot>,
    form_bytes: usize,
    /// The last approved step, which becomes its record's baseline if it posts.
    approved: Option<(String, Reading)>,
    /// The screen when the session became ready, or at the last step that posted.
    pub screen: Option<Snapshot>,
    /// Input has gone to a record that could not be identified.
    pub has_gap: bool,
    /// The last known screen with fields that got input, as it was before that input.
    pub last_form: Option<KnownForm>,
    pub windows: Windows,
}

fn bytes_of(form: Option<&Form>) -> usize {
    let of_value = |value: &Value| size_of::<Value>() + value.text.len() + value.unit.len();
    let fields = form.iter().flat_map(|form| &form.fields);
    let tables = form.iter().flat_map(|form| &form.tables);
    fields.map(|field| field.section.len() + field.label.len() + of_value(&field.value)).sum::<usize>()
        + tables
            .clone()
            .flat_map(|table| table.columns.iter().chain([&table.section]))
            .map(String::len)
            .sum::<usize>()
        + tables.flat_map(|table| table.rows.iter().flatten()).map(of_value).sum::<usize>()
}

impl Baselines {
    pub fn of(&self, record: &[String]) -> Option<&Baseline> {
        self.records.get(record)
    }

    pub fn frame(&self, number: u64) -> Option<Snapshot> {
        self.frames.iter().find(|snapshot| snapshot.number == number).cloned()
    }

    pub fn is_full(&self) -> bool {
        self.records.len() >= MAX_RECORDS || self.form_bytes >= MAX_FORM_BYTES
    }

    pub fn keep(&mut self, reading: Reading) {
        let Some(record) = &reading.record else { return };
        self.forget(record);
        if !self.is_full() {
            self.form_bytes += bytes_of(reading.fields());
            let baseline =
                Baseline { form: reading.fields().cloned(), approved: None, frame: reading.snapshot.number };
            self.records.insert(record.clone(), baseline);
            self.frames.truncate(MAX_FRAMES - 1);
            self.frames.push_front(reading.snapshot);
        }
    }

    pub fn keep_first_look(&mut self, look: Look) {
        let known = self.records.values().flat_map(|baseline| &baseline.form).flat_map(ids).collect();
        self.windows.keep_first_look(look, known);
    }

    fn forget(&mut self, record: &Record) {
        if let Some(Baseline { form, approved, .. }) = self.records.remove(record) {
            self.form_bytes -= bytes_of(form.as_ref()) + bytes_of(approved.as_ref());
        }
    }

    pub fn note_approved(&mut self, approval: &str, reading: Reading) {
        match reading.record.as_ref().and_then(|record| self.records.get_mut(record)) {
            Some(baseline) if reading.fields().is_some() && self.form_bytes < MAX_FORM_BYTES => {
                let earlier = std::mem::replace(&mut baseline.approved, reading.fields().cloned());
                self.form_bytes = self.form_bytes + bytes_of(reading.fields()) - bytes_of(earlier.as_ref());
            }
            _ => {}
        }
        self.approved = Some((approval.to_owned(), reading));
    }

    /// A known screen that gets input before its posting is confirmed keeps its baseline.
    pub fn note_input(&mut self, record: &Record) {
        self.approved.take_if(|(_, reading)| {
            reading.known_fields.is_some() && reading.record.as_ref() == Some(record)
        });
    }

    /// What has been posted needs no second look.
    pub fn note_posted(&mut self, approval: Option<String>) {
        let Some((_, reading)) = self.approved.take_if(|(id, _)| Some(&*id) == approval.as_ref()) else {
            return;
        };
        self.screen = Some(reading.snapshot.clone());
        self.windows.forget_first_looks();
        match (&reading.known_fields, &reading.record) {
            // The same screen takes the next entry.
            (Some(_), Some(screen)) => self.forget(screen),
            _ => self.keep(reading),
        }
    }
}

#[cfg(test)]
mod tests {
    use deskgate_helper_protocol::Field;

    use super::*;

    fn reading(record: u64, text: &str) -> Reading {
        let value = Value { text: text.into(), ..Value::default() };
        Reading {
            record: Some(vec![record.to_string()]),
            known_fields: None,
            form: Ok(Form { fields: vec![Field { value, ..Field::default() }], ..Form::default() }),
            snapshot: Snapshot { number: record, frame: Arc::default() },
        }
    }

    #[test]
    fn only_a_posting_moves_a_baseline() {
        let mut baselines = Baselines::default();
        let first = |baselines: &Baselines| {
            baselines.of(&["1".into()]).unwrap().form.clone().unwrap().fields.remove(0).value.text
        };
        baselines.keep(reading(1, "100"));
        baselines.note_approved("a", reading(1, "96"));
        baselines.note_posted(Some("an earlier one".into()));
        assert_eq!(first(&baselines), "100");
        baselines.note_posted(Some("a".into()));
        assert_eq!(first(&baselines), "96");
    }

    #[test]
    fn large_forms_and_frames_stay_within_their_bounds() {
        let (mut baselines, text) = (Baselines::default(), "x".repeat(1 << 20));
        (0..200).for_each(|record| baselines.keep(reading(record, &text)));
        assert!(baselines.is_full());
        assert_eq!((baselines.records.len(), baselines.frames.len()), (16, MAX_FRAMES));
    }
}
