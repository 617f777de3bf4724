//! A call's arguments as record keys and named values. A protocol's module reads them, rules match on
//! them, and they become changes once a rule has named the kind of record.

use std::collections::BTreeSet;

use deskgate_api::WrittenValue;

use crate::change::{Change, Effect, RecordId};
use crate::field_paths;
use crate::profile::{Pattern, RecordKind, WireRule, WireRules};

/// Only this many beginnings of a name are tried, so that a long one costs little.
const MAX_NAME_PARTS: usize = 32;
/// A change takes about this much memory beside its texts.
const CHANGE_OVERHEAD_BYTES: usize = 100;
const VALUE_OVERHEAD_BYTES: usize = 20;

pub struct Argument {
    /// The parts of its field path, which may hold dots themselves.
    pub path: Vec<String>,
    pub text: String,
    /// It is the key of a line to which the following values go.
    pub is_line_key: bool,
}

#[derive(Default)]
pub struct Arguments {
    /// The keys of the records that the call acts on.
    pub keys: Vec<String>,
    pub values: Vec<Argument>,
    /// The call has a value that is neither a key nor a field's.
    pub has_stray_value: bool,
    /// It is not plain which value goes to which key.
    pub is_ambiguous: bool,
    /// The record's key is among the values, in the field that its kind names.
    pub has_key_in_a_field: bool,
}

/// Whether a form's `name` sets `field` or something below it. Forms write `order.state` as `order[state]`.
pub fn is_set_by(field: &Pattern, name: &str) -> bool {
    let parts: Vec<_> = name.split(['.', '[', ']']).filter(|part| !part.is_empty()).collect();
    field.matches(name)
        || (1..=parts.len().min(MAX_NAME_PARTS)).any(|length| field.matches(&parts[..length].join(".")))
}

impl Arguments {
    pub fn sets(&self, field: &Pattern) -> bool {
        // A typed value, such as a date, is an object below its field.
        self.values.iter().any(|value| is_set_by(field, &value.path.join(".")))
    }

    pub fn sets_only<'a>(&self, listed: impl Iterator<Item = &'a String> + Clone) -> bool {
        let covers = |field: &String, value: &Argument| {
            let names: Vec<_> = field.split('.').collect();
            let same_start = names.iter().zip(&value.path).all(|(name, part)| *name == "*" || name == part);
            same_start
                && (names.len() == value.path.len() || (value.is_line_key && names.len() > value.path.len()))
        };
        !self.has_stray_value
            && self.values.iter().all(|value| listed.clone().any(|field| covers(field, value)))
    }

    /// The changes are paid for out of `bytes_left`. A call that has too many is not understood.
    pub fn into_effect(
        mut self,
        wire: &WireRules,
        rule: Option<&WireRule>,
        bytes_left: &mut usize,
    ) -> Effect {
        let kind = rule.and_then(|rule| rule.record.as_ref());
        if let Some(kind) =
            kind.and_then(|kind| wire.records.get(&kind.0)).filter(|_| self.has_key_in_a_field)
        {
            let keys = self.values.extract_if(.., |value| value.path.last() == Some(&kind.id.0));
            self.keys = keys.map(|key| key.text).collect();
            self.is_ambiguous |= self.keys.len() > 1;
        }
        let is_read_as_line = |own: &RecordKind| {
            let of_lines = || wire.records.values().flat_map(|other| &other.lines_read_by.0);
            own.read_by.0.iter().any(|method| of_lines().any(|other| other.as_str() == method.as_str()))
        };
        let may_be_lines = kind.and_then(|kind| wire.records.get(&kind.0)).is_none_or(is_read_as_line);
        let records: Vec<_> =
            kind.iter().flat_map(|kind| self.keys.iter().map(|key| RecordId::new(&kind.0, key))).collect();
        let written = |value: Argument| WrittenValue {
            field: value.path.join("."),
            value: value.text,
            is_line_id: value.is_line_key,
        };
        let values: Vec<_> = self.values.into_iter().map(written).collect();
        let is_plain = !self.has_stray_value && !self.is_ambiguous;
        let changes = if is_plain { changes_within(bytes_left, &records, &values) } else { None };
        Effect {
            is_understood: changes.is_some(),
            changes: changes.unwrap_or_default(),
            records,
            values,
            possible_lines: if may_be_lines { self.keys } else { Vec::new() },
            is_as_named: false,
            is_listed_write: rule.is_some_and(|rule| rule.only_sets.is_some()),
        }
    }
}

fn changes_within(
    bytes_left: &mut usize,
    records: &[RecordId],
    values: &[WrittenValue],
) -> Option<Vec<Change>> {
    let records: BTreeSet<_> = records.iter().collect();
    // The values are read again for each record, even those that only repeat a line's key.
    let value_bytes: usize = values.iter().map(|value| VALUE_OVERHEAD_BYTES + value.field.len()).sum();
    *bytes_left = bytes_left.checked_sub(records.len().saturating_mul(value_bytes))?;
    let pay_for = |change: Change| {
        let texts = [&change.kind, &change.field].into_iter().chain(&change.key).chain(&change.after);
        *bytes_left =
            bytes_left.checked_sub(CHANGE_OVERHEAD_BYTES + texts.map(String::len).sum::<usize>())?;
        Some(change)
    };
    records.into_iter().flat_map(|record| field_paths::changes(record, values)).map(pay_for).collect()
}
