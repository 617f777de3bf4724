//! One approval, one pass: the follow-ups that a rule names, in order, for the record and the
//! values that the reviewer saw. Its owner drops it when its time is up.

use std::collections::{BTreeMap, VecDeque};

use deskgate_api::{Evidence, FieldChange, FreeWrite, WrittenValue};
use deskgate_helper_protocol::{Control, Target};

use crate::diff::number;
use crate::profile::{FollowUp, ScreenRule, WireRules};
use crate::wire::{self, Effect, Line, RecordId, Records, WireJudgement};

pub struct Pass {
    remaining: VecDeque<FollowUp>,
    /// That of the approved step.
    window: Option<String>,
    records: Vec<RecordId>,
    fields: Vec<FieldChange>,
    reviewers: u32,
    shown_writes: Vec<FreeWrite>,
    /// What has been written to the records, before the approval and since.
    written: Vec<WrittenValue>,
}

impl Pass {
    /// `records` are those that the evidence shows. `None` if the rule names no follow-up.
    pub fn grant(rule: &ScreenRule, evidence: &Evidence, records: Vec<RecordId>) -> Option<Self> {
        let to_records = evidence
            .writes
            .iter()
            .filter(|write| records.iter().any(|record| record.to_string() == write.record));
        let written = to_records.flat_map(|write| write.values.clone()).collect();
        (!rule.then.is_empty()).then(|| Self {
            remaining: rule.then.iter().cloned().collect(),
            window: evidence.target.as_ref().map(|target| target.window.clone()),
            records,
            fields: evidence.fields.clone(),
            reviewers: evidence.reviewers,
            shown_writes: evidence.writes.clone(),
            written,
        })
    }

    /// Uses up the next follow-up if it is the wanted one.
    pub(crate) fn take_if(&mut self, is_wanted: impl Fn(&FollowUp) -> bool) -> bool {
        self.remaining.pop_front_if(|next| is_wanted(next)).is_some()
    }

    pub fn is_used_up(&self) -> bool {
        self.remaining.is_empty()
    }

    pub fn awaits_dialog(&self) -> bool {
        matches!(self.remaining.front(), Some(FollowUp::Dialog(_)))
    }

    /// Goes on if the awaited dialog holds `target`. True if that lies in some other dialog.
    pub fn meets_unexpected_dialog(&mut self, target: &Target, showing: &[Control]) -> bool {
        self.awaits_dialog()
            && !self.take_if(|next| matches!(next, FollowUp::Dialog(dialog) if dialog.holds(target, showing)))
            && self.window.as_ref() != Some(&target.window)
    }

    pub fn was_shown(&self, write: &FreeWrite) -> bool {
        self.shown_writes.contains(write)
    }

    /// Notes a write that passes freely. False, which ends the pass, if it is for another record
    /// or sets something that the screen does not show.
    pub fn survives_write(&mut self, wire: &WireRules, effect: &Effect) -> bool {
        self.written.extend(effect.values.iter().cloned());
        effect.is_understood
            && !effect.records.is_empty()
            && effect.records.iter().all(|record| self.records.contains(record))
            && effect
                .values
                .iter()
                .all(|value| value.is_line_id || wire::label_of(wire, &value.field).is_some())
    }

    /// Uses up the next follow-up if it is this request.
    pub fn take_request(&mut self, wire: &WireRules, known: &Records, request: &WireJudgement) -> bool {
        let ([rule], [effect]) = (request.rules.as_slice(), request.effects.as_slice()) else { return false };
        let own_lines = known.lines_of(&self.records);
        self.survives_write(wire, effect)
            && request.reviewers(wire, &self.fields) <= self.reviewers
            && self.written.iter().filter_map(Line::named_by).all(|line| own_lines.contains(&line))
            && self.erp_holds_what_was_shown(wire, known)
            && self
                .remaining
                .pop_front_if(|next| matches!(next, FollowUp::Request(name) if name.0 == rule.name))
                .is_some()
    }

    /// The last value written to each field, of the record or of one of its lines.
    fn last_values(&self) -> BTreeMap<(&str, Option<Line>), &str> {
        let mut last = BTreeMap::new();
        let mut named: &[WrittenValue] = &[];
        // A command gives its lines' ids, and then the values for those lines.
        for run in self.written.chunk_by(|a, b| a.is_line_id == b.is_line_id && a.field == b.field) {
            if run[0].is_line_id {
                named = run;
                continue;
            }
            let value = &run[run.len() - 1];
            let lines: Vec<_> = named
                .iter()
                .filter(|id| value.field.starts_with(&format!("{}.", id.field)))
                .map(Line::named_by)
                .collect();
            for line in if lines.is_empty() { vec![None] } else { lines } {
                last.insert((value.field.as_str(), line), value.value.as_str());
            }
        }
        last
    }

    /// Each written value is a field of its own on the screen, and each change on the screen was written.
    fn erp_holds_what_was_shown(&self, wire: &WireRules, known: &Records) -> bool {
        let same = |shown: &Option<String>, sent: &str| {
            shown.as_deref().is_some_and(|shown| {
                let is_same_number =
                    number::parse(shown, wire.decimal_mark).is_some_and(|number| sent.parse() == Ok(number));
                shown == sent || is_same_number || (shown.is_empty() && sent == "null")
            })
        };
        let kinds = self
            .records
            .iter()
            .map(|record| &record.kind)
            .filter(|kind| wire.records[*kind].lines_read_by.is_given());
        let mut unmatched: Vec<_> = self.fields.iter().collect();
        unmatched.sort_by_key(|field| !field.is_changed());

        for ((path, line), value) in self.last_values() {
            let Some(label) = wire::label_of(wire, path) else { continue };
            // A row is tied to its line by the value that it had at first.
            let began_as_line = |field: &FieldChange| {
                let name = path.rsplit('.').next().unwrap_or_default();
                line.iter().all(|line| {
                    kinds.clone().all(|kind| {
                        known.first_value(kind, line, name).is_some_and(|first| same(&field.before, first))
                    })
                })
            };
            let shows_it = |field: &&FieldChange| {
                label.eq_ignore_ascii_case(&field.label) && same(&field.after, value) && began_as_line(field)
            };
            let Some(index) = unmatched.iter().position(shows_it) else { return false };
            unmatched.remove(index);
        }
        let is_writable = |field: &FieldChange| {
            wire::labelled_fields(wire).any(|(_, label)| label.eq_ignore_ascii_case(&field.label))
        };
        !unmatched.iter().any(|field| field.is_changed() && is_writable(field))
    }
}
