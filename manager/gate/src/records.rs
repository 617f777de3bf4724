//! Which key on the wire is which record on the screen, and what it holds. Only the ERP's own answers can say.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use deskgate_api::{FieldChange, Timestamp};

use crate::change::RecordId;
use crate::profile::{RecordKind, WireRules};

/// Past this nothing new is learned, and no pass covers a record that was not.
const MAX_BYTES: usize = 32 << 20;
const OVERHEAD_BYTES: usize = 100;
const MAX_VALUE_BYTES: usize = 200;
const MAX_LINES: usize = 2000;

/// A record or a line as one answer gives it.
#[derive(Default)]
pub struct Row {
    /// Each field with its value. `product.name` describes the record that `product` refers to.
    pub values: Vec<(String, String)>,
    /// Each list of lines with their keys.
    pub lists: Vec<(String, Vec<String>)>,
}

impl Row {
    /// Each of the wanted fields that is not as it was first read.
    pub(crate) fn differences(
        &self,
        known: Option<&Values>,
        is_wanted: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = String> {
        self.values.iter().filter(move |(field, _)| is_wanted(field)).filter_map(move |(field, now)| {
            let first = &known?.get(field)?.first;
            (*first != bounded(now.clone())).then(|| format!("{field} was {first}, and is {now:.200}"))
        })
    }
}

/// A long text's hash matches nothing on a screen, but still shows that the value changed.
fn bounded(text: String) -> String {
    match text.len() > MAX_VALUE_BYTES {
        true => format!("(a long text, {:.16})", blake3::hash(text.as_bytes()).to_hex().as_str()),
        false => text,
    }
}

/// One field, as the ERP's answers have given it.
pub(crate) struct Observed {
    pub first: String,
    pub latest: String,
    /// When the request for `latest` was sent. A write that was answered before then is part of it.
    pub asked: Timestamp,
}

pub(crate) type Values = BTreeMap<String, Observed>;

#[derive(Default)]
struct Record {
    values: Values,
    /// The keys in each list, and when they were asked for.
    lists: BTreeMap<String, (Vec<String>, Timestamp)>,
    /// Every line that the record has had.
    lines: BTreeSet<RecordId>,
}

#[derive(Default)]
pub struct Records {
    records: HashMap<RecordId, Record>,
    /// What the screen calls each record.
    keys: HashMap<RecordId, String>,
    /// A line is found by its own key and its parent's kind, since a read does not say which list has it.
    lines: HashMap<RecordId, Values>,
    bytes: usize,
}

/// Gives the bytes that it added.
fn observe(values: &mut Values, read: Vec<(String, String)>, asked: Timestamp, has_room: bool) -> usize {
    let mut added = 0;
    for (field, text) in read.into_iter().filter(|(field, _)| field.len() <= MAX_VALUE_BYTES) {
        let text = bounded(text);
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
    /// Takes in a record that was asked for at `asked`. The screen calls it by its value for `shown_field`.
    pub fn observe_record(&mut self, id: RecordId, shown_field: &str, row: Row, asked: Timestamp) {
        let has_room = self.bytes < MAX_BYTES;
        if !has_room && !self.records.contains_key(&id) {
            return;
        }
        let record = self.records.entry(id.clone()).or_default();
        self.bytes += observe(&mut record.values, row.values, asked, has_room);
        for (list, keys) in row.lists {
            if keys.len() > MAX_LINES || self.bytes >= MAX_BYTES {
                // Its lines are not known, so nothing on the screen can be tied to it.
                self.keys.remove(&id);
                self.records.remove(&id);
                return;
            }
            let new_keys = keys.iter().filter(|key| record.lines.insert(RecordId::new(&list, key)));
            self.bytes += new_keys.map(|key| OVERHEAD_BYTES + list.len() + key.len()).sum::<usize>();
            if record.lists.get(&list).is_none_or(|(_, earlier)| asked >= *earlier) {
                record.lists.insert(list, (keys, asked));
            }
        }
        self.keys.extend(record.values.get(shown_field).map(|key| (id, key.latest.clone())));
    }

    /// Takes in a line, of some record of `parent_kind`, that was asked for at `asked`.
    pub fn observe_line(&mut self, parent_kind: &str, key: &str, row: Row, asked: Timestamp) {
        let (id, has_room) = (RecordId::new(parent_kind, key), self.bytes < MAX_BYTES);
        if has_room || self.lines.contains_key(&id) {
            self.bytes += observe(self.lines.entry(id).or_default(), row.values, asked, has_room);
        }
    }

    /// How `row` differs from what is known of the record, in its lines and in the wanted fields.
    pub(crate) fn differences(
        &self,
        id: &RecordId,
        row: &Row,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let Some(record) = self.records.get(id) else { return Vec::new() };
        let has_other_lines = |(list, keys): &&(String, Vec<String>)| {
            let had = record.lines.iter().filter(|line| line.kind == *list).map(|line| &line.id);
            record.lists.contains_key(list) && had.collect::<BTreeSet<_>>() != keys.iter().collect()
        };
        let lists =
            row.lists.iter().filter(has_other_lines).map(|(list, _)| format!("{list} has other lines"));
        row.differences(Some(&record.values), is_wanted).chain(lists).collect()
    }

    /// Every line that the ERP has listed under one of `records`.
    pub fn lines_of(&self, records: &[RecordId]) -> BTreeSet<RecordId> {
        records.iter().filter_map(|id| self.records.get(id)).flat_map(|record| record.lines.clone()).collect()
    }

    /// The keys of the lines that the ERP listed last.
    pub(crate) fn list(&self, record: &RecordId, list: &str) -> &[String] {
        self.records.get(record).and_then(|record| record.lists.get(list)).map_or(&[], |(keys, _)| keys)
    }

    pub(crate) fn values(&self, record: &RecordId) -> Option<&Values> {
        Some(&self.records.get(record)?.values)
    }

    pub(crate) fn values_of_line(&self, parent: &RecordId, line: &RecordId) -> Option<&Values> {
        self.lines.get(&RecordId::new(&parent.kind, &line.id))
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
