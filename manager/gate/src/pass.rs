//! One approval, one pass: the follow-ups that a rule names, in order, for the record and the
//! values that the reviewer saw. Its owner drops it when its time is up.

use std::collections::VecDeque;

use deskgate_api::{Evidence, FieldChange, WrittenValue};
use deskgate_helper_protocol::Control;

use crate::diff::number;
use crate::profile::{FollowUp, ScreenRule, WireRules};
use crate::wire::{self, Effect, RecordId, Records, WireJudgement};

pub struct Pass {
    remaining: VecDeque<FollowUp>,
    records: Vec<RecordId>,
    fields: Vec<FieldChange>,
    reviewers: u32,
    lines: Vec<(String, String)>,
    /// What has been written to those records, before the approval and since.
    written: Vec<WrittenValue>,
}

impl Pass {
    /// `records` are those that the evidence shows. `None` if the rule names no follow-up.
    pub fn grant(
        rule: &ScreenRule,
        evidence: &Evidence,
        records: Vec<RecordId>,
        known: &Records,
    ) -> Option<Self> {
        let to_records = evidence
            .writes
            .iter()
            .filter(|write| records.iter().any(|record| record.to_string() == write.record));
        let written = to_records.flat_map(|write| write.values.clone()).collect();
        (!rule.then.is_empty()).then(|| Self {
            remaining: rule.then.iter().cloned().collect(),
            written,
            fields: evidence.fields.clone(),
            lines: known.lines_of(&records),
            reviewers: evidence.reviewers,
            records,
        })
    }

    pub(crate) fn take_click(&mut self, control: &Control) -> bool {
        self.remaining
            .pop_front_if(|next| matches!(next, FollowUp::Click(pattern) if pattern.matches(control)))
            .is_some()
    }

    /// Notes a write that passes freely. False if it differs from the evidence, which ends the pass.
    pub fn survives_write(&mut self, wire: &WireRules, effect: &Effect) -> bool {
        let survives = self.is_as_shown(wire, effect);
        self.written.extend(effect.values.iter().cloned());
        survives
    }

    /// Uses up the next follow-up if it is this request.
    pub fn take_request(&mut self, wire: &WireRules, request: &WireJudgement) -> bool {
        let ([rule], [effect]) = (request.rules.as_slice(), request.effects.as_slice()) else { return false };
        self.survives_write(wire, effect)
            && request.reviewers(wire, &self.fields) <= self.reviewers
            && self.changes_were_written(wire)
            && self.only_own_lines_were_written()
            && self
                .remaining
                .pop_front_if(|next| matches!(next, FollowUp::Request(name) if name.0 == rule.name))
                .is_some()
    }

    /// Whether the call is for the approved record, and sets only what the reviewer saw changed.
    fn is_as_shown(&self, wire: &WireRules, effect: &Effect) -> bool {
        let mut unused: Vec<_> = self.fields.iter().filter(|field| field.is_changed()).collect();
        let mut was_shown = |written: &WrittenValue| {
            let index = unused.iter().position(|field| shows(wire, field, written));
            index.map(|index| unused.swap_remove(index)).is_some()
        };
        effect.is_understood
            && !effect.records.is_empty()
            && effect.records.iter().all(|record| self.records.contains(record))
            && effect.values.iter().all(|value| value.is_line_id || was_shown(value))
    }

    /// A command can name a line of another record, which the form would not show.
    fn only_own_lines_were_written(&self) -> bool {
        self.written.iter().filter(|written| written.is_line_id).all(|written| {
            let list = written.field.split('.').next().unwrap_or_default();
            self.lines.iter().any(|(field, id)| field == list && *id == written.value)
        })
    }

    /// A change on the screen that never reached the ERP would post the old value.
    fn changes_were_written(&self, wire: &WireRules) -> bool {
        let is_writable = |field: &FieldChange| {
            wire::labelled_fields(wire).any(|(_, label)| label.eq_ignore_ascii_case(&field.label))
        };
        let changes = self.fields.iter().filter(|field| field.is_changed() && is_writable(field));
        changes.into_iter().all(|field| self.written.iter().any(|written| shows(wire, field, written)))
    }
}

fn shows(wire: &WireRules, field: &FieldChange, written: &WrittenValue) -> bool {
    let same = |shown: &str| {
        shown == written.value
            || (shown.is_empty() && written.value == "null")
            || written.value.parse().is_ok_and(|value: f64| number::readings(shown).contains(&value))
    };
    wire::label_of(wire, &written.field).is_some_and(|label| label.eq_ignore_ascii_case(&field.label))
        && field.after.as_deref().is_some_and(same)
}
