//! Feeds [`Records`] with the rows in the answers that the profile names.

use deskgate_api::Timestamp;

use super::documents::fields;
use super::rpc::results;
use super::{Answer, Decoded};
use crate::change::RecordId;
use crate::field_paths::{label_of, of_line};
use crate::profile::{AnyOf, Pattern, WireRules};
use crate::records::{Records, Row};

fn includes(methods: &AnyOf<Pattern>, method: &str) -> bool {
    methods.0.iter().any(|pattern| pattern.matches_exactly(method))
}

/// The records in an answer, and the lines inside them.
fn rows(answer: &Answer, id_field: &str) -> [Vec<(String, Row)>; 2] {
    let mut found = Vec::new();
    match answer.read().filter(|_| answer.status == 200) {
        Some((json, None)) => {
            [results::rows(&json, id_field).collect(), results::nested_rows(&json, id_field).collect()]
        }
        document => {
            fields::rows(&document.unwrap_or_default().0, id_field, &mut found);
            [found, Vec::new()]
        }
    }
}

impl Records {
    /// The request's method, if its answer lists records or their lines.
    pub fn worth_learning<'a>(wire: &WireRules, request: &'a Decoded) -> Option<&'a str> {
        let [call] = request.shown.calls.as_slice() else { return None };
        wire.records
            .values()
            .any(|kind| includes(&kind.read_by, &call.method) || includes(&kind.lines_read_by, &call.method))
            .then_some(&call.method)
    }

    /// Takes in the answer to a request that was sent at `asked`.
    pub fn learn(&mut self, wire: &WireRules, method: &str, answer: &Answer, asked: Timestamp) {
        for (name, kind) in &wire.records {
            let is_record = includes(&kind.read_by, method);
            if !is_record && !includes(&kind.lines_read_by, method) {
                continue;
            }
            let [listed, _] = rows(answer, &kind.id.0);
            for (key, row) in listed {
                match is_record {
                    true => self.observe_record(RecordId::new(name, &key), &kind.key.0, row, asked),
                    false => self.observe_line(name, &key, row, asked),
                }
            }
        }
    }

    /// Takes in a record that the gateway asked for itself. The error says why no pass can cover it now.
    pub fn learn_read_back(
        &mut self,
        wire: &WireRules,
        id: &RecordId,
        answer: Option<&Answer>,
        asked: Timestamp,
    ) -> Result<(), String> {
        let kind = &wire.records[&id.kind];
        let [listed, lines] = answer.map(|answer| rows(answer, &kind.id.0)).unwrap_or_default();
        let (_, row) =
            listed.into_iter().find(|(key, _)| *key == id.id).ok_or("the record could not be read back")?;
        // The pass compares those with the screen.
        let is_labelled = |path: &str| label_of(wire, path).is_some();
        let mut differences = self.differences(id, &row, |field| !is_labelled(field));
        for (key, line) in lines {
            for (list, _) in row.lists.iter().filter(|(_, keys)| keys.contains(&key)) {
                let known = self.values_of_line(id, &RecordId::new(list, &key));
                let changed = line.differences(known, |field| !is_labelled(&of_line(list, field)));
                differences.extend(changed.map(|change| format!("line {key}: {change}")));
            }
            self.observe_line(&id.kind, &key, line, asked);
        }
        self.observe_record(id.clone(), &kind.key.0, row, asked);
        match differences.is_empty() {
            true => Ok(()),
            false => Err(format!(
                "the record has changed since the application read it: {:.500}",
                differences.join("; ")
            )),
        }
    }
}
