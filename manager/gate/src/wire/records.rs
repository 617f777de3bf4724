//! Which id on the wire is which record on the screen. Only the ERP's own answers can say.

use std::collections::HashMap;
use std::fmt;

use deskgate_api::FieldChange;
use serde_json::Value;

use super::{Decoded, fields, json, xmlrpc};
use crate::profile::{RecordKind, WireRules};

const MAX_RECORDS: usize = 100_000;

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

#[derive(Default)]
pub struct Records {
    keys: HashMap<RecordId, String>,
    /// Each list of ids in a record, as first read: later on, the guest may have added to it.
    lines: HashMap<(RecordId, String), Vec<i64>>,
}

impl Records {
    /// The kind of record that the answer to `request` lists.
    pub fn kind_read_by<'a>(wire: &'a WireRules, request: &Decoded) -> Option<&'a str> {
        let [call] = request.shown.calls.as_slice() else { return None };
        let reads =
            |kind: &RecordKind| kind.read_by.0.iter().any(|method| method.matches_exactly(&call.method));
        wire.records.iter().find(|(_, kind)| reads(kind)).map(|(name, _)| name.as_str())
    }

    pub fn learn(&mut self, wire: &WireRules, kind: &str, answer: &[u8]) {
        let Some(keys) = wire.records.get(kind) else { return };
        let result = json::parse(answer)
            .map(|mut answer| answer.get_mut("result").map(Value::take).unwrap_or_default());
        let Ok(Value::Array(records)) = result.or_else(|_| xmlrpc::parse_answer(answer)) else { return };
        for record in records.iter().take(MAX_RECORDS.saturating_sub(self.keys.len())) {
            let (Some(id), Some(members)) =
                (record.get(&keys.id.0).and_then(Value::as_i64), record.as_object())
            else {
                continue;
            };
            let record = RecordId { kind: kind.to_owned(), id };
            for (field, value) in members {
                if *field == keys.key.0 {
                    self.keys.insert(record.clone(), fields::text(value));
                } else if let Some(items) = value.as_array().filter(|_| self.lines.len() < MAX_RECORDS) {
                    self.lines
                        .entry((record.clone(), field.clone()))
                        .or_insert_with(|| items.iter().filter_map(Value::as_i64).collect());
                }
            }
        }
    }

    /// The lines of `records`, each as its field and its id.
    pub(crate) fn lines_of(&self, records: &[RecordId]) -> Vec<(String, String)> {
        let lists = self.lines.iter().filter(|((record, _), _)| records.contains(record));
        lists.flat_map(|((_, field), ids)| ids.iter().map(|id| (field.clone(), id.to_string()))).collect()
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
