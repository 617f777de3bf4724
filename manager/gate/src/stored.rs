//! What the ERP holds of one record, as far as the ERP itself has said so: by its answers to reads, and
//! by confirming writes. What was only sent counts for nothing, and leaves the field in doubt.

use std::collections::{BTreeMap, BTreeSet};

use deskgate_api::{FieldChange, Source, Timestamp, Write, WriteOutcome, WrittenValue};

use crate::profile::WireRules;
use crate::wire::{self, Effect, Line, Observed, RecordId, Records};

/// Whose field it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Record,
    Line {
        list: String,
        id: i64,
    },
    /// A line that a write created, by the place of the value among all that were written.
    NewLine(usize),
}

/// A field that the profile gives a label on the screen.
#[derive(Debug, Default)]
pub struct Stored {
    pub label: String,
    /// As the session first read it.
    pub first: Option<String>,
    /// `None` if the ERP has not said.
    pub value: Option<String>,
    /// A write, or a later answer, has changed it.
    pub was_touched: bool,
    /// When the last confirmed write was answered.
    written: Option<Timestamp>,
    doubt: Option<&'static str>,
}

pub struct StoredRecord<'a> {
    pub id: &'a RecordId,
    pub known: &'a Records,
    /// By their owners and their names on the wire.
    pub fields: BTreeMap<(Owner, String), Stored>,
    /// Writes that may have changed the record in a way that `fields` does not show.
    doubts: Vec<String>,
}

/// What the writes to a record are filed under: itself, and each of its lines by both of its names.
pub fn subjects(known: &Records, records: &[RecordId]) -> Vec<String> {
    let lines = known.lines_of(records);
    let names = lines.iter().flat_map(|line| [line.to_string(), any_line(&line.id)]);
    records.iter().map(RecordId::to_string).chain(names).collect()
}

/// The subject of a line, whichever list or call names it.
fn any_line(id: &impl std::fmt::Display) -> String {
    format!("line {id}")
}

pub const NO_KNOWN_RECORD: &str = "no known record";

/// Whether a write to no known record is known to leave alone all that a screen shows.
pub fn is_harmless(wire: &WireRules, write: &Write) -> bool {
    let is_shown = |value: &WrittenValue| value.is_line_id || wire::label_of(wire, &value.field).is_some();
    write.record == NO_KNOWN_RECORD && write.approved_call.is_none() && !write.values.iter().any(is_shown)
}

/// One call's write to each of its records, with the subjects to file it under. `base` has the rest.
pub fn file<'a>(effect: &'a Effect, base: &'a Write) -> impl Iterator<Item = (Write, BTreeSet<String>)> + 'a {
    let named = base.values.iter().filter_map(Line::named_by);
    let lines: BTreeSet<_> = named.flat_map(|line| [line.to_string(), any_line(&line.id)]).collect();
    let records: BTreeSet<_> = effect.records.iter().map(Some).collect();
    let records = if records.is_empty() { [None].into() } else { records };
    records.into_iter().map(move |record| {
        let name = record.map_or(NO_KNOWN_RECORD.to_owned(), RecordId::to_string);
        let own_ids = match record {
            Some(record) if !effect.possible_lines.is_empty() => std::slice::from_ref(&record.id),
            _ => &effect.possible_lines,
        };
        let subjects =
            lines.iter().cloned().chain(own_ids.iter().map(any_line)).chain([name.clone()]).collect();
        (Write { record: name, ambiguous: !effect.is_understood, ..base.clone() }, subjects)
    })
}

impl<'a> StoredRecord<'a> {
    /// `writes` are those filed under the record's [`subjects`], oldest first.
    pub fn new(wire: &WireRules, known: &'a Records, id: &'a RecordId, writes: &[Write]) -> Self {
        let mut record = Self { id, known, fields: BTreeMap::new(), doubts: Vec::new() };
        let mut place = 0;
        for write in writes {
            record.apply(wire, write, &mut place);
        }
        for (path, label) in wire::labelled_fields(wire) {
            match path.split('.').collect::<Vec<_>>()[..] {
                [name] => record.observe(Owner::Record, name, label, known.values(id)),
                [list, "write", name] => {
                    for line in known.list(id, list).unwrap_or_default() {
                        let owner = Owner::Line { list: list.to_owned(), id: *line };
                        record.observe(owner, name, label, known.values_of_line(id, *line));
                    }
                }
                _ => {}
            }
        }
        record
    }

    fn field(&mut self, owner: Owner, name: &str, label: &str) -> &mut Stored {
        self.fields
            .entry((owner, name.to_owned()))
            .or_insert_with(|| Stored { label: label.to_owned(), ..Stored::default() })
    }

    fn observe(&mut self, owner: Owner, name: &str, label: &str, read: Option<&BTreeMap<String, Observed>>) {
        let field = self.field(owner, name, label);
        let Some(read) = read.and_then(|values| values.get(name)) else { return };
        field.first = Some(read.first.clone());
        // An answer to an earlier read may not have the write in it yet.
        if field.written.is_none_or(|answered| read.asked > answered) {
            field.was_touched |= read.latest != read.first;
            field.value = Some(read.latest.clone());
        }
    }

    fn apply(&mut self, wire: &WireRules, write: &Write, place: &mut usize) {
        let is_refused = write.outcome == Some(WriteOutcome::Refused);
        let is_own = |line: Line| {
            line.id
                .parse()
                .is_ok_and(|id| self.known.list(self.id, &line.list).is_some_and(|ids| ids.contains(&id)))
        };
        let doubt = if is_harmless(wire, write) {
            return;
        } else if write.record != self.id.to_string() {
            Some(format!("a write through {} may have changed this record or its lines", write.record))
        } else if write.ambiguous {
            Some("a write does not say in one way only which value goes where".to_owned())
        } else if !write.values.iter().filter_map(Line::named_by).all(is_own) {
            Some("a write names a line that the ERP does not list under this record".to_owned())
        } else if !is_refused && write.outcome != Some(WriteOutcome::Confirmed) {
            // It may yet take effect, even after a later one.
            Some("the ERP has not said what it made of a write".to_owned())
        } else {
            None
        };
        if let Some(doubt) = doubt {
            self.doubts.push(doubt);
            // The ERP knows a line by its id, whichever record the call named.
            if write.outcome != Some(WriteOutcome::Confirmed) || write.ambiguous {
                return;
            }
        }
        for (owner, name, value) in self.assignments(write, place) {
            let Some(label) = wire::label_of(wire, &value.field) else { continue };
            let field = self.field(owner, name, label);
            if is_refused {
                field.doubt = Some("the ERP refused its last write");
                continue;
            }
            let overlaps = field.written.is_some_and(|answered| answered >= write.time);
            field.doubt = (overlaps && (field.doubt.is_some() || field.value.as_ref() != Some(&value.value)))
                .then_some("two writes to it were on their way at once");
            (field.value, field.was_touched) = (Some(value.value.clone()), true);
            field.written = field.written.max(write.answered.or(Some(write.time)));
        }
    }

    /// Each value of a write that goes to this record or to one of its lines, with the field's name there.
    fn assignments<'w>(
        &self,
        write: &'w Write,
        place: &mut usize,
    ) -> Vec<(Owner, &'w str, &'w WrittenValue)> {
        let (mut found, mut named): (_, &[WrittenValue]) = (Vec::new(), &[]);
        let (is_own_record, own_lines) =
            (write.record == self.id.to_string(), self.known.lines_of(std::slice::from_ref(self.id)));
        // A command gives its lines' ids, and then the values for those lines.
        for run in write.values.chunk_by(|a, b| a.is_line_id && b.is_line_id && a.field == b.field) {
            let value = &run[0];
            *place += 1;
            if value.is_line_id {
                named = run;
            } else if let Some(name) =
                named.first().and_then(|id| value.field.strip_prefix(&format!("{}.", id.field)))
            {
                let lines = named.iter().filter_map(Line::named_by).filter(|line| own_lines.contains(line));
                found.extend(lines.filter_map(|line| {
                    Some((Owner::Line { id: line.id.parse().ok()?, list: line.list }, name, value))
                }));
            } else if is_own_record {
                let is_new_line = value.field.split('.').nth(1) == Some("create");
                found.push((
                    if is_new_line { Owner::NewLine(*place) } else { Owner::Record },
                    &value.field,
                    value,
                ));
            }
        }
        found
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

    pub fn name(&self, owner: &Owner, field: &Stored) -> String {
        self.row(owner).map_or(field.label.clone(), |row| format!("{} of {row}", field.label))
    }

    /// A line's id, and the names of the things that it refers to.
    fn row(&self, owner: &Owner) -> Option<String> {
        match owner {
            Owner::Record => None,
            Owner::NewLine(_) => Some("a new line".to_owned()),
            Owner::Line { id, .. } => {
                let values = self.known.values_of_line(self.id, *id).into_iter().flatten();
                let names = values.filter(|(field, _)| field.contains('.') && field.ends_with("name"));
                let names: Vec<_> = names.map(|(_, name)| name.latest.as_str()).collect();
                Some(format!("line {id} · {:.100}", names.join(", ")).trim_end_matches([' ', '·']).to_owned())
            }
        }
    }

    /// For a reviewer.
    pub fn as_evidence(&self) -> impl Iterator<Item = FieldChange> {
        let section = format!(
            "What the ERP holds of {}",
            self.known.key(self.id).map_or(self.id.to_string(), str::to_owned)
        );
        self.fields.iter().filter(|(_, field)| field.value.is_some()).map(move |((owner, _), field)| {
            FieldChange {
                section: section.clone(),
                row: self.row(owner),
                ..FieldChange::new(&field.label, field.first.clone(), field.value.clone(), Source::Wire)
            }
        })
    }
}
