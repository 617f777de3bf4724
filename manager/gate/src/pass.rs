//! One approval, one pass: the follow-ups that a rule names, in order, for the record and the
//! values that the reviewer saw. Its owner drops it when its time is up.

use std::collections::{BTreeSet, VecDeque};

use deskgate_api::{Evidence, FieldChange, Write, WriteOutcome};
use deskgate_helper_protocol::{Control, Target};

use crate::change::{Effect, Operation, RecordId};
use crate::comparison::compare;
use crate::field_paths;
use crate::layout::Layout;
use crate::profile::{FollowUp, KeyPress, ScreenRule, WireRules};
use crate::records::Records;
use crate::screen::Intent;
use crate::stored::StoredRecord;
use crate::wire::WireJudgement;

pub struct Pass {
    remaining: VecDeque<FollowUp>,
    /// The window that the approved step was in.
    window: Option<String>,
    records: Vec<RecordId>,
    fields: Vec<FieldChange>,
    reviewers: u32,
    shown_writes: Vec<Write>,
}

impl Pass {
    /// `records` are those that the evidence shows. Gives `None` if the rule names no follow-up, or a value is in doubt.
    pub fn grant(rule: &ScreenRule, evidence: &Evidence, records: Vec<RecordId>) -> Option<Self> {
        (!rule.then.is_empty() && evidence.fields.iter().all(|field| field.doubt.is_none())).then(|| Self {
            remaining: rule.then.iter().cloned().collect(),
            window: evidence.target.as_ref().map(|target| target.window.clone()),
            records,
            fields: evidence.fields.clone(),
            reviewers: evidence.reviewers,
            shown_writes: evidence.writes.clone(),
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

    /// Moves on if the awaited dialog holds `target`. Gives true if `target` lies in some other dialog.
    pub fn meets_unexpected_dialog(&mut self, target: &Target, showing: &[Control]) -> bool {
        self.awaits_dialog()
            && !self.take_if(|next| matches!(next, FollowUp::Dialog(dialog) if dialog.holds(target, showing)))
            && self.window.as_ref() != Some(&target.window)
    }

    /// Checks a call that is sent while the pass lasts. The error, which ends the pass, says how it goes
    /// beyond what the reviewer saw.
    pub fn admits(&self, wire: &WireRules, effect: &Effect) -> Result<(), String> {
        let records: BTreeSet<_> = effect.records.iter().collect();
        let is_for_shown_records = !records.is_empty()
            && records.iter().all(|record| self.records.contains(record))
            && effect.changes.iter().all(|change| records.iter().any(|record| change.is_within(record)));
        let with_values = effect.changes.iter().filter(|change| change.operation != Operation::Link);
        let mut paths = with_values.map(field_paths::of_change);
        if !effect.is_understood {
            Err("a call does not say in one way only which value goes where".into())
        } else if !is_for_shown_records {
            Err("a call is not for the record that the approved screen shows".into())
        } else if let Some(path) = paths.find(|path| field_paths::label_of(wire, path).is_none()) {
            Err(format!("a call sets {path:.100}, which has no field on the screen"))
        } else {
            Ok(())
        }
    }

    /// Uses up the next follow-up if it is this request, and the ERP holds what the reviewer saw.
    /// `writes` are all that may have reached the request's record, and `session` is the pass's own.
    pub fn take_request(
        &mut self,
        wire: &WireRules,
        known: &Records,
        request: &WireJudgement,
        (session, writes): (&str, &[Write]),
    ) -> Result<(), String> {
        let is_next =
            |name: &str| matches!(self.remaining.front(), Some(FollowUp::Request(next)) if next.0 == name);
        let effect = match (request.rules.as_slice(), request.effects.as_slice()) {
            ([rule], [effect]) if is_next(&rule.name) && effect.is_as_named => effect,
            _ => return Err("this is not the request that comes next in the approved sequence".into()),
        };
        self.admits(wire, effect)?;
        if request.reviewers(wire, &self.fields) > self.reviewers {
            return Err("this request needs more reviewers than approved the step".into());
        }
        for write in writes {
            let was_shown = self.shown_writes.iter().any(|shown| shown.is_same_call(write));
            let is_refused = write.outcome == Some(WriteOutcome::Refused);
            if write.session != session && (!was_shown || (write.approved_call.is_some() && !is_refused)) {
                return Err(format!("session {} has changed the record", write.session));
            } else if !was_shown && is_refused {
                return Err("the ERP refused a write after the approval".into());
            }
        }
        for record in BTreeSet::from_iter(&effect.records) {
            let stored = StoredRecord::after(wire, known, record, writes, &effect.changes);
            stored.doubts().into_iter().next().map_or_else(|| compare(wire, &stored, &self.fields), Err)?;
        }
        self.remaining.pop_front();
        Ok(())
    }
}

impl FollowUp {
    /// Whether it is this step, which would activate `control`.
    pub(crate) fn is_step(
        &self,
        layout: Layout,
        intent: &Intent,
        target: &Target,
        control: Option<&Control>,
    ) -> bool {
        match (self, intent) {
            (Self::Click(pattern), _) => control.is_some_and(|control| pattern.matches(control)),
            (Self::Press(KeyPress { keys, window }), Intent::Keys(chord)) => {
                keys.admits(|keys| *chord == layout.canonical(keys))
                    && !target.window.is_empty()
                    && window.admits(|window| window.matches(&target.window))
            }
            _ => false,
        }
    }
}
