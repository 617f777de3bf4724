//! Which id on the wire is which record on the screen, and what it holds. Only the ERP's own answers can say.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use deskgate_api::{FieldChange, Timestamp, WrittenValue};
use serde_json::{Map, Value};

use super::{Answer, Decoded, fields};
use crate::profile::{AnyOf, Pattern, RecordKind, WireRules};

/// Past this nothing new is learned, and no pass covers a record that was not.
const MAX_BYTES: usize = 32 << 20;
const OVERHEAD_BYTES: usize = 100;
const MAX_VALUE_BYTES: usize = 200;
const MAX_LINES: usize = 2000;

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

/// One field, as the ERP's answers have given it.
pub struct Observed {
    pub first: String,
    pub latest: String,
    /// When the request for `latest` was sent. A write that was answered before then is part of it.
    pub asked: Timestamp,
}

/// By their paths, such as `quantity` or `product.name`.
type Values = BTreeMap<String, Observed>;

#[derive(Default)]
struct Record {
    values: Values,
    /// The ids in each list, and when they were asked for.
    lists: BTreeMap<String, (Vec<i64>, Timestamp)>,
    /// Also those that it has had.
    lines: BTreeSet<Line>,
}

#[derive(Default)]
pub struct Records {
    records: HashMap<RecordId, Record>,
    keys: HashMap<RecordId, String>,
    /// By the record's kind with the line's id.
    lines: HashMap<RecordId, Values>,
    bytes: usize,
}

fn lists(methods: &AnyOf<Pattern>, method: &str) -> bool {
    methods.0.iter().any(|pattern| pattern.matches_exactly(method))
}

/// Plain values, and those of objects one level down, which name what a field refers to.
fn plain_values(members: &Map<String, Value>) -> impl Iterator<Item = (String, String)> {
    let flat = members.iter().flat_map(|(field, value)| match value {
        Value::Object(inner) => inner
            .iter()
            .map(|(name, value)| (format!("{}.{name}", field.trim_end_matches('.')), value))
            .collect(),
        _ => vec![(field.clone(), value)],
    });
    let plain = flat
        .filter(|(field, value)| field.len() <= MAX_VALUE_BYTES && !value.is_array() && !value.is_object());
    plain.map(|(field, value)| (field, fields::text(value))).map(|(field, text)| match text.len() {
        ..=MAX_VALUE_BYTES => (field, text),
        // It matches nothing on a screen, but still shows that the value changed.
        _ => (field, format!("(a long text, {:.16})", blake3::hash(text.as_bytes()).to_hex().as_str())),
    })
}

/// Gives the bytes that it added.
fn observe(values: &mut Values, members: &Map<String, Value>, asked: Timestamp, has_room: bool) -> usize {
    let mut added = 0;
    for (field, text) in plain_values(members) {
        match values.get_mut(&field) {
            Some(known) if asked >= known.asked => (known.latest, known.asked) = (text, asked),
            None if has_room => {
                added += OVERHEAD_BYTES + field.len() + 2 * text.len();
                values.insert(field, Observed { first: text.clone(), latest: text, asked });
            }
            _ => {}
        }
    }
    added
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

    /// From the answer to a request that was sent at `asked`.
    pub fn learn(&mut self, wire: &WireRules, method: &str, answer: &Answer, asked: Timestamp) {
        let json = answer.json();
        let Some(rows) = json["result"].as_array().filter(|_| answer.status == 200) else { return };
        for (name, kind) in &wire.records {
            for members in rows.iter().filter_map(Value::as_object) {
                let Some(id) = members.get(&kind.id.0).and_then(Value::as_i64) else { continue };
                let (id, has_room) = (RecordId { kind: name.clone(), id }, self.bytes < MAX_BYTES);
                if lists(&kind.read_by, method) && (has_room || self.records.contains_key(&id)) {
                    self.learn_record(id, kind, members, asked);
                } else if lists(&kind.lines_read_by, method) && (has_room || self.lines.contains_key(&id)) {
                    self.bytes += observe(self.lines.entry(id).or_default(), members, asked, has_room);
                }
            }
        }
    }

    fn learn_record(
        &mut self,
        id: RecordId,
        kind: &RecordKind,
        members: &Map<String, Value>,
        asked: Timestamp,
    ) {
        let record = self.records.entry(id.clone()).or_default();
        self.bytes += observe(&mut record.values, members, asked, self.bytes < MAX_BYTES);
        for (list, items) in members.iter().filter_map(|(field, value)| Some((field, value.as_array()?))) {
            if items.len() > MAX_LINES || self.bytes >= MAX_BYTES {
                // Its lines are not known, so nothing on the screen can be tied to it.
                self.keys.remove(&id);
                self.records.remove(&id);
                return;
            }
            let ids: Vec<_> = items.iter().filter_map(Value::as_i64).collect();
            let known = record.lines.len();
            record.lines.extend(ids.iter().map(|id| Line { list: list.clone(), id: id.to_string() }));
            self.bytes += (record.lines.len() - known) * (OVERHEAD_BYTES + list.len());
            if record.lists.get(list).is_none_or(|(_, earlier)| asked >= *earlier) {
                record.lists.insert(list.clone(), (ids, asked));
            }
        }
        self.keys.extend(record.values.get(&kind.key.0).map(|key| (id, key.latest.clone())));
    }

    /// Every line that the ERP has listed under one of `records`.
    pub fn lines_of(&self, records: &[RecordId]) -> BTreeSet<Line> {
        records.iter().filter_map(|id| self.records.get(id)).flat_map(|record| record.lines.clone()).collect()
    }

    /// The lines that the ERP listed last. `None` if that list was never read.
    pub(crate) fn list(&self, record: &RecordId, list: &str) -> Option<&[i64]> {
        Some(&self.records.get(record)?.lists.get(list)?.0)
    }

    pub(crate) fn values(&self, record: &RecordId) -> Option<&BTreeMap<String, Observed>> {
        Some(&self.records.get(record)?.values)
    }

    pub(crate) fn values_of_line(&self, record: &RecordId, line: i64) -> Option<&BTreeMap<String, Observed>> {
        self.lines.get(&RecordId { kind: record.kind.clone(), id: line })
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
