//! Whether the fields that a reviewer saw are what the ERP holds.

use std::collections::{BTreeMap, HashSet};

use deskgate_api::FieldChange;

use crate::change::RecordId;
use crate::diff::number;
use crate::field_paths;
use crate::profile::WireRules;
use crate::stored::{Owner, StoredField, StoredRecord};

struct Comparison<'a> {
    wire: &'a WireRules,
    record: &'a StoredRecord<'a>,
    shown: &'a [FieldChange],
}

/// The error says where they differ.
pub fn compare(wire: &WireRules, record: &StoredRecord, shown: &[FieldChange]) -> Result<(), String> {
    let comparison = Comparison { wire, record, shown };
    let mut unmatched: Vec<_> = shown.iter().filter(|field| field.after.is_some()).collect();
    // Values that were written come first, and take the changed fields first.
    unmatched.sort_by_key(|field| !field.is_changed());
    let mut stored: Vec<_> = record.fields.iter().collect();
    stored.sort_by_key(|(_, field)| !field.was_touched);

    for ((owner, name), field) in
        stored.into_iter().filter(|((owner, _), field)| comparison.must_show(owner, field))
    {
        let shows_it = |shown: &&FieldChange| {
            field.label.eq_ignore_ascii_case(&shown.label)
                && comparison.is_same(&shown.after, &field.value)
                && comparison.is_its_place(shown, owner, name, field)
        };
        let Some(index) = unmatched.iter().position(shows_it) else {
            let (name, value) = (record.name(owner, field), field.value.as_deref());
            return Err(value.map_or(format!("the ERP has not said what it holds for {name}"), |value| {
                format!(
                    "the ERP holds {value} for {name}, and the approved screen does not plainly show that"
                )
            }));
        };
        unmatched.remove(index);
    }
    let is_writable = |field: &&FieldChange| {
        field_paths::labelled_fields(wire).any(|(_, label)| label.eq_ignore_ascii_case(&field.label))
    };
    let gone = shown.iter().filter(|field| field.after.is_none() && field.row.is_some());
    match unmatched.into_iter().chain(gone).filter(|field| field.is_changed()).find(is_writable) {
        Some(field) => Err(format!(
            "the ERP has not confirmed the change of {} that the approved screen shows",
            field.label
        )),
        None => Ok(()),
    }
}

impl Comparison<'_> {
    fn is_same(&self, shown: &Option<String>, stored: &Option<String>) -> bool {
        shown.as_deref().zip(stored.as_deref()).is_some_and(|(shown, stored)| {
            let is_same_number = number::parse(shown, self.wire.decimal_mark)
                .is_some_and(|number| stored.parse() == Ok(number));
            shown == stored || is_same_number || (shown.is_empty() && stored == "null")
        })
    }

    fn reads_lines(&self) -> bool {
        self.wire.records[&self.record.id.kind].lines_read_by.is_given()
    }

    /// A value that nobody changed is compared where the screen has it as a number: other kinds, such
    /// as dates and choices, are spelled differently on the wire.
    fn must_show(&self, owner: &Owner, field: &StoredField) -> bool {
        let mut same_label = self.shown.iter().filter(|shown| field.label.eq_ignore_ascii_case(&shown.label));
        let is_number = |shown: &FieldChange| {
            shown.after.as_ref().is_some_and(|text| number::parse(text, self.wire.decimal_mark).is_some())
        };
        let is_read = field
            .value
            .as_ref()
            .map_or(*owner != Owner::Record && self.reads_lines(), |value| value.parse::<f64>().is_ok());
        field.was_touched || (is_read && same_label.any(is_number))
    }

    /// A row is tied to its line by the value that it began with, and by what else it shows. Where that
    /// leaves several lines, all of them must hold what the row shows.
    fn is_its_place(&self, shown: &FieldChange, owner: &Owner, name: &str, field: &StoredField) -> bool {
        let own = match owner {
            Owner::Record => return shown.row.is_none(),
            Owner::NewLine(_) => return shown.row.is_some() && shown.is_changed(),
            Owner::Line(_) if !field.was_touched => return true,
            Owner::Line(line) => line,
        };
        let lines = self.record.fields.iter().filter_map(|((owner, other), field)| match owner {
            Owner::Line(line) if line.kind == own.kind && other == name => Some((line, field)),
            _ => None,
        });
        let cells =
            self.shown.iter().filter(|cell| (&cell.section, &cell.row) == (&shown.section, &shown.row));
        let texts: HashSet<_> =
            cells.filter(|cell| cell.label != shown.label).filter_map(|cell| cell.after.as_deref()).collect();
        // Only text that the guest cannot write tells lines apart.
        let marks = |line: &RecordId| {
            let values = self.record.known.values_of_line(self.record.id, line).into_iter().flatten();
            let is_fixed =
                |key: &str| field_paths::label_of(self.wire, &field_paths::of_line(&own.kind, key)).is_none();
            values.filter(move |(key, value)| is_fixed(key) && value.first.contains(char::is_alphabetic))
        };
        let mut shown_marks: BTreeMap<_, HashSet<_>> = BTreeMap::new();
        for (key, value) in lines
            .clone()
            .flat_map(|(line, _)| marks(line))
            .filter(|(_, value)| texts.contains(value.first.as_str()))
        {
            shown_marks.entry(key).or_default().insert(&value.first);
        }
        let may_be_the_row = |(line, field): &(&RecordId, &StoredField)| {
            let began_so =
                field.first.is_none() || self.is_same(&shown.before, &field.first) || !shown.is_changed();
            began_so
                && marks(line)
                    .all(|(key, value)| shown_marks.get(key).is_none_or(|texts| texts.contains(&value.first)))
        };
        let candidates: Vec<_> = lines.filter(may_be_the_row).collect();
        candidates.iter().any(|(line, _)| *line == own)
            && candidates.iter().all(|(_, field)| self.is_same(&shown.after, &field.value))
    }
}
