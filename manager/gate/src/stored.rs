//! What the ERP holds of one record, as far as the ERP itself has said so: by its answers to reads, and
//! by confirming writes. What was only sent counts for nothing, and leaves the field in doubt.

use std::collections::{BTreeMap, BTreeSet};

use deskgate_api::{FieldChange, Source, Timestamp, Write, WriteOutcome, WrittenValue};

use crate::change::{Change, Effect, Operation, RecordId};
use crate::field_paths::{self, label_of};
use crate::profile::WireRules;
use crate::records::{Records, Values};

/// Whose field it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Record,
    Line(RecordId),
    /// A line that a write created, by the place of its change among all that were made.
    NewLine(usize),
}

/// A field that the profile gives a label on the screen.
#[derive(Debug)]
pub struct StoredField {
    pub label: String,
    /// The value that the session first read.
    pub first: Option<String>,
    /// The value is `None` if the ERP has not said.
    pub value: Option<String>,
    /// A write, or a later answer, has changed it.
    pub was_touched: bool,
    source: Source,
    /// When the last confirmed write was answered.
    written: Option<Timestamp>,
    doubt: Option<&'static str>,
}

pub struct StoredRecord<'a> {
    pub id: &'a RecordId,
    pub known: &'a Records,
    /// Each field, by its owner and its name on the wire.
    pub fields: BTreeMap<(Owner, String), StoredField>,
    /// Writes that may have changed the record in a way that `fields` does not show.
    doubts: Vec<String>,
    change_count: usize,
}

/// What the writes to a record are filed under: itself, and each of its lines by both of its names.
pub fn subjects(known: &Records, records: &[RecordId]) -> Vec<String> {
    records
        .iter()
        .map(RecordId::to_string)
        .chain(known.lines_of(records).iter().flat_map(line_subjects))
        .collect()
}

fn line_subjects(line: &RecordId) -> [String; 2] {
    [format!("line {} of {}", line.id, line.kind), any_line(&line.id)]
}

/// The subject of a line, whichever list or call names it.
fn any_line(key: &str) -> String {
    format!("line {key}")
}

pub const NO_KNOWN_RECORD: &str = "no known record";

/// Whether a write to no known record is known to leave alone all that a screen shows.
pub fn is_harmless(wire: &WireRules, write: &Write) -> bool {
    let is_shown = |value: &WrittenValue| value.is_line_id || label_of(wire, &value.field).is_some();
    write.record == NO_KNOWN_RECORD && write.approved_call.is_none() && !write.values.iter().any(is_shown)
}

/// One call's write to each of its records, with the subjects to file it under. `base` has the rest.
pub fn file<'a>(effect: &'a Effect, base: &'a Write) -> impl Iterator<Item = (Write, BTreeSet<String>)> + 'a {
    let lines: Vec<_> = field_paths::named_lines(&base.values).iter().flat_map(line_subjects).collect();
    let records: BTreeSet<_> = effect.records.iter().map(Some).collect();
    let records = if records.is_empty() { [None].into() } else { records };
    records.into_iter().map(move |record| {
        let name = record.map_or(NO_KNOWN_RECORD.to_owned(), RecordId::to_string);
        let own_keys = match record {
            Some(record) if !effect.possible_lines.is_empty() => std::slice::from_ref(&record.id),
            _ => &effect.possible_lines,
        };
        let subjects = lines
            .iter()
            .cloned()
            .chain(own_keys.iter().map(|key| any_line(key)))
            .chain([name.clone()])
            .collect();
        (Write { record: name, ambiguous: !effect.is_understood, ..base.clone() }, subjects)
    })
}

impl<'a> StoredRecord<'a> {
    /// `writes` are those filed under the record's [`subjects`], oldest first.
    pub fn new(wire: &WireRules, known: &'a Records, id: &'a RecordId, writes: &[Write]) -> Self {
        Self::after(wire, known, id, writes, &[])
    }

    /// The record as it will be once the ERP has also confirmed the `pending` changes to it.
    pub fn after(
        wire: &WireRules,
        known: &'a Records,
        id: &'a RecordId,
        writes: &[Write],
        pending: &[Change],
    ) -> Self {
        let mut record = Self { id, known, fields: BTreeMap::new(), doubts: Vec::new(), change_count: 0 };
        for write in writes.iter().filter(|write| !is_harmless(wire, write)) {
            // The ERP knows a line by its key, whichever record the call named.
            let is_own = write.record == id.to_string();
            let changes = field_paths::changes(id, if write.ambiguous { &[] } else { &write.values });
            let changes =
                changes.filter(|change| is_own || (change.parent.is_some() && change.key.is_some()));
            record.apply(wire, write, changes.collect());
        }
        let confirmed = Write {
            time: Timestamp::MAX,
            record: id.to_string(),
            outcome: Some(WriteOutcome::Confirmed),
            ..Write::default()
        };
        record.apply(
            wire,
            &confirmed,
            pending.iter().filter(|change| change.is_within(id)).cloned().collect(),
        );
        for (path, label) in field_paths::labelled_fields(wire) {
            match field_paths::split(path) {
                Some((None, name)) => record.observe(Owner::Record, name, label, known.values(id)),
                Some((Some(list), name)) => {
                    for line in known.list(id, list).iter().map(|key| RecordId::new(list, key)) {
                        let read = known.values_of_line(id, &line);
                        record.observe(Owner::Line(line), name, label, read);
                    }
                }
                None => {}
            }
        }
        record
    }

    fn field(&mut self, owner: Owner, name: &str, label: &str) -> &mut StoredField {
        self.fields.entry((owner, name.to_owned())).or_insert_with(|| StoredField {
            label: label.to_owned(),
            first: None,
            value: None,
            was_touched: false,
            source: Source::Wire,
            written: None,
            doubt: None,
        })
    }

    fn observe(&mut self, owner: Owner, name: &str, label: &str, read: Option<&Values>) {
        let field = self.field(owner, name, label);
        let Some(read) = read.and_then(|values| values.get(name)) else { return };
        field.first = Some(read.first.clone());
        // An answer to an earlier read may not have the write in it yet.
        if field.written.is_none_or(|answered| read.asked > answered) {
            field.was_touched |= read.latest != read.first;
            field.value = Some(read.latest.clone());
        }
    }

    /// Why a write may have changed the record in a way that its changes do not show.
    fn doubt_about(&self, write: &Write, changes: &[Change]) -> Option<String> {
        let mut lines = changes.iter().filter(|change| change.parent.is_some()).filter_map(Change::record);
        if write.record != self.id.to_string() {
            Some(format!("a write through {} may have changed this record or its lines", write.record))
        } else if write.ambiguous {
            Some("a write does not say in one way only which value goes where".to_owned())
        } else if !lines.all(|line| self.known.list(self.id, &line.kind).contains(&line.id)) {
            Some("a write names a line that the ERP does not list under this record".to_owned())
        } else if !matches!(write.outcome, Some(WriteOutcome::Confirmed | WriteOutcome::Refused)) {
            // It may yet take effect, even after a later one.
            Some("the ERP has not said what it made of a write".to_owned())
        } else {
            None
        }
    }

    /// `write` says when the changes were sent, through which record, and what the ERP made of them.
    fn apply(&mut self, wire: &WireRules, write: &Write, changes: Vec<Change>) {
        if let Some(doubt) = self.doubt_about(write, &changes) {
            self.doubts.push(doubt);
            if write.outcome != Some(WriteOutcome::Confirmed) {
                return;
            }
        }
        let own_lines = self.known.lines_of(std::slice::from_ref(self.id));
        for change in changes {
            self.change_count += 1;
            let owner = match (change.operation, &change.parent, change.record()) {
                (Operation::Link, ..) => continue,
                (_, None, _) => Owner::Record,
                (Operation::Create, ..) => Owner::NewLine(self.change_count),
                (Operation::Update, _, Some(line)) if own_lines.contains(&line) => Owner::Line(line),
                (Operation::Update, ..) => continue,
            };
            let Some(label) = label_of(wire, &field_paths::of_change(&change)) else { continue };
            let field = self.field(owner, &change.field, label);
            if write.outcome == Some(WriteOutcome::Refused) {
                field.doubt = Some("the ERP refused its last write");
                continue;
            }
            let overlaps = field.written.is_some_and(|answered| answered >= write.time);
            field.doubt = (overlaps && (field.doubt.is_some() || field.value != change.after))
                .then_some("two writes to it were on their way at once");
            field.first = field.first.take().or(change.before);
            (field.value, field.source, field.was_touched) = (change.after, change.source, true);
            field.written = field.written.max(write.answered.or(Some(write.time)));
        }
    }

    /// For each of a call's `values`, what it would replace. That is known from a confirmed write, or from
    /// an answer that no write can have overtaken.
    pub fn values_before(&self, values: &[WrittenValue], writes: &[Write]) -> Vec<Option<String>> {
        let last_write = writes.iter().map(|write| write.answered.unwrap_or(Timestamp::MAX)).max();
        let before = |change: Change| {
            let (owner, read) = match (change.operation, &change.parent, change.record()?) {
                (Operation::Update, None, _) => (Owner::Record, self.known.values(self.id)),
                (Operation::Update, _, line) => {
                    (Owner::Line(line.clone()), self.known.values_of_line(self.id, &line))
                }
                _ => return None,
            };
            match self.fields.get(&(owner, change.field.clone())) {
                Some(field) => {
                    field.value.clone().filter(|_| field.doubt.is_none() && self.doubts.is_empty())
                }
                None => read?
                    .get(&change.field)
                    .filter(|read| Some(read.asked) > last_write)
                    .map(|read| read.latest.clone()),
            }
        };
        field_paths::change_by_each(self.id, values).into_iter().map(|change| before(change?)).collect()
    }

    /// Why the ERP may hold something other than `fields`.
    pub fn doubts(&self) -> Vec<String> {
        let of_fields = self
            .fields
            .iter()
            .filter_map(|((owner, _), field)| Some(format!("{}: {}", self.name(owner, field), field.doubt?)));
        let mut doubts: Vec<_> = self.doubts.iter().cloned().chain(of_fields).collect();
        doubts.sort();
        doubts.dedup();
        doubts
    }

    pub fn name(&self, owner: &Owner, field: &StoredField) -> String {
        self.row(owner).map_or(field.label.clone(), |row| format!("{} of {row}", field.label))
    }

    /// Describes a line by its key and the names of the things that it refers to.
    fn row(&self, owner: &Owner) -> Option<String> {
        match owner {
            Owner::Record => None,
            Owner::NewLine(_) => Some("a new line".to_owned()),
            Owner::Line(line) => {
                let values = self.known.values_of_line(self.id, line).into_iter().flatten();
                let names = values.filter(|(field, _)| field.contains('.') && field.ends_with("name"));
                let names: Vec<_> = names.map(|(_, name)| name.latest.as_str()).collect();
                Some(
                    format!("line {} · {:.100}", line.id, names.join(", "))
                        .trim_end_matches([' ', '·'])
                        .to_owned(),
                )
            }
        }
    }

    /// The fields that the ERP has spoken of, as a reviewer sees them.
    pub fn as_evidence(&self) -> impl Iterator<Item = FieldChange> {
        let section = format!(
            "What the ERP holds of {}",
            self.known.key(self.id).map_or(self.id.to_string(), str::to_owned)
        );
        self.fields.iter().filter(|(_, field)| field.value.is_some()).map(move |((owner, _), field)| {
            FieldChange {
                section: section.clone(),
                row: self.row(owner),
                ..FieldChange::new(&field.label, field.first.clone(), field.value.clone(), field.source)
            }
        })
    }
}
