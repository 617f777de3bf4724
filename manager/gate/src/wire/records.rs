//! Which id on the wire is which record on the screen. Only the ERP's own answers can say.

use std::collections::HashMap;
use std::fmt;

use deskgate_api::{FieldChange, WrittenValue};
use serde_json::{Map, Value};

use super::{Decoded, fields};
use crate::profile::{AnyOf, Pattern, RecordKind, WireRules};

const MAX_FACTS: usize = 200_000;
const MAX_FACT_BYTES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordId {
    pub kind: String,
    pub id: i64,
}

impl fmt::Display for RecordId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.id)
    }
}

/// A line of a record: the field that lists it, and its id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub list: String,
    pub id: String,
}

impl Line {
    pub fn named_by(written: &WrittenValue) -> Option<Self> {
        let list = written.field.split('.').next().filter(|_| written.is_line_id)?;
        Some(Self { list: list.to_owned(), id: written.value.clone() })
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {} of {}", self.id, self.list)
    }
}

/// Lines and their values are kept as first read: later on, the guest may have changed them.
#[derive(Default)]
pub struct Records {
    keys: HashMap<RecordId, String>,
    lines: HashMap<(RecordId, String), Vec<i64>>,
    /// By the record's kind with the line's id, and the line's field.
    line_values: HashMap<(RecordId, String), String>,
}

fn lists(methods: &AnyOf<Pattern>, method: &str) -> bool {
    methods.0.iter().any(|pattern| pattern.matches_exactly(method))
}

impl Records {
    /// The request's method, if its answer lists records or their lines.
    pub fn worth_learning<'a>(wire: &WireRules, request: &'a Decoded) -> Option<&'a str> {
        let [call] = request.shown.calls.as_slice() else { return None };
        wire.records
            .values()
            .any(|kind| lists(&kind.read_by, &call.method) || lists(&kind.lines_read_by, &call.method))
            .then_some(&call.method)
    }

    pub fn learn(&mut self, wire: &WireRules, method: &str, answer: &[u8]) {
        let answer = super::parse_answer(answer);
        let Some(rows) = answer["result"].as_array() else { return };
        for (name, kind) in &wire.records {
            for members in rows.iter().filter_map(Value::as_object) {
                let is_full = self.keys.len() + self.lines.len() + self.line_values.len() >= MAX_FACTS;
                let Some(id) = members.get(&kind.id.0).and_then(Value::as_i64).filter(|_| !is_full) else {
                    continue;
                };
                let record = RecordId { kind: name.clone(), id };
                if lists(&kind.read_by, method) {
                    self.learn_record(record, kind, members);
                } else if lists(&kind.lines_read_by, method) {
                    let values = members.iter().map(|(field, value)| (field, fields::text(value)));
                    for (field, value) in values.filter(|(_, value)| value.len() <= MAX_FACT_BYTES) {
                        self.line_values.entry((record.clone(), field.clone())).or_insert(value);
                    }
                }
            }
        }
    }

    fn learn_record(&mut self, record: RecordId, kind: &RecordKind, members: &Map<String, Value>) {
        for (field, value) in members {
            if *field == kind.key.0 {
                self.keys.insert(record.clone(), fields::text(value));
            } else if let Some(items) = value.as_array() {
                self.lines
                    .entry((record.clone(), field.clone()))
                    .or_insert_with(|| items.iter().filter_map(Value::as_i64).collect());
            }
        }
    }

    pub fn lines_of(&self, records: &[RecordId]) -> Vec<Line> {
        let lists = self.lines.iter().filter(|((record, _), _)| records.contains(record));
        lists
            .flat_map(|((_, list), ids)| ids.iter().map(|id| Line { list: list.clone(), id: id.to_string() }))
            .collect()
    }

    pub(crate) fn first_value(&self, kind: &str, line: &Line, field: &str) -> Option<&str> {
        let line = RecordId { kind: kind.to_owned(), id: line.id.parse().ok()? };
        self.line_values.get(&(line, field.to_owned())).map(String::as_str)
    }

    /// What the screen calls the record.
    pub fn key(&self, record: &RecordId) -> Option<&str> {
        self.keys.get(record).map(String::as_str)
    }

    /// The records whose keys the form itself shows, at most one of each kind.
    pub fn shown_in(&self, wire: &WireRules, fields: &[FieldChange]) -> Vec<RecordId> {
        let of_kind = |(name, kind): (&String, &RecordKind)| {
            let is_key = |field: &&FieldChange| {
                field.section.is_empty()
                    && field.row.is_none()
                    && field.label.eq_ignore_ascii_case(&kind.label.0)
            };
            let shown = fields.iter().find(is_key)?.after.as_ref()?;
            let mut same = self.keys.iter().filter(|(record, key)| record.kind == *name && *key == shown);
            same.next().filter(|_| same.next().is_none()).map(|(record, _)| record.clone())
        };
        wire.records.iter().filter_map(of_kind).collect()
    }
}
