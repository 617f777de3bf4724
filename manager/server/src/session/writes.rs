//! Filing the writes that go to the ERP, and showing them to the next reviewer.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use deskgate_api::{Evidence, Timestamp, Verdict, Write};
use deskgate_gate::stored::{self, NO_KNOWN_RECORD, StoredRecord};
use deskgate_gate::wire::{Effect, RecordId, WireJudgement};
use deskgate_gateway::ANSWER_LIMIT;

use super::desk::Desk;

/// Past these, writes that would pass freely are held.
const MAX_FILED_BYTES: usize = 8 << 20;
const MAX_ROWS_OF_A_REQUEST: usize = 10_000;
/// Of a request to more records, the evidence has only the writes.
const MAX_SHOWN_RECORDS: usize = 10;
const MAX_SHOWN_DOUBTS: usize = 10;

pub fn free_writes(judgement: &WireJudgement) -> impl Iterator<Item = &Effect> {
    judgement.effects.iter().filter(|effect| effect.is_listed_write)
}

pub fn records_of(judgement: &WireJudgement) -> Vec<RecordId> {
    let records: BTreeSet<_> = judgement.effects.iter().flat_map(|effect| effect.records.clone()).collect();
    records.into_iter().collect()
}

/// At most how many rows a call is filed in, and about how many bytes they take.
fn filed_size(effect: &Effect) -> (usize, usize) {
    const OVERHEAD: usize = 100;
    let lines: HashSet<_> =
        effect.values.iter().filter(|value| value.is_line_id).map(|line| &line.value).collect();
    let rows = effect.records.len().max(1) * (1 + 2 * lines.len()) + effect.possible_lines.len();
    let bytes: usize =
        effect.values.iter().map(|value| OVERHEAD + value.field.len() + value.value.len()).sum();
    (rows, rows.saturating_mul(OVERHEAD + bytes).min(MAX_FILED_BYTES + 1))
}

fn total_size<'a>(effects: impl Iterator<Item = &'a Effect>) -> (usize, usize) {
    effects.map(filed_size).fold((0, 0), |(rows, bytes), size| (rows + size.0, bytes + size.1))
}

impl Desk {
    /// Tells apart hosts whose records have the same names.
    pub fn erp(&self) -> String {
        self.profile.egress().map(|egress| format!("{} {}", self.team, egress.host)).unwrap_or_default()
    }

    /// What the store calls the request with this ticket.
    pub fn request_id(&self, ticket: u64) -> String {
        format!("{} {ticket}", self.info.id)
    }

    pub fn can_file(&self, judgement: &WireJudgement) -> bool {
        let (rows, bytes) = total_size(free_writes(judgement));
        rows == 0 || (rows <= MAX_ROWS_OF_A_REQUEST && self.filed_bytes + bytes <= MAX_FILED_BYTES)
    }

    /// Call before the request is sent. False if it is not approved, and a posting of its record is on its way.
    pub async fn file_writes(
        &mut self,
        ticket: u64,
        judgement: &WireJudgement,
        approved_call: Option<String>,
    ) -> Result<bool> {
        let unlisted = [Effect::default()];
        let mut effects: Vec<_> = match judgement.verdict {
            Verdict::Allow => free_writes(judgement).collect(),
            _ => judgement.effects.iter().collect(),
        };
        let (rows, bytes) = total_size(effects.iter().copied());
        // A write to no known record leaves every record in doubt.
        if effects.is_empty() || rows > MAX_ROWS_OF_A_REQUEST || bytes > MAX_FILED_BYTES {
            effects = unlisted.iter().collect();
        }
        let (time, redactor, mut writes) = (Timestamp::now(), self.redactor(), Vec::new());
        for effect in effects {
            let values = effect.values.iter().map(|value| redactor.value(value)).collect();
            let (session, approved_call) = (self.info.id.clone(), approved_call.clone());
            writes.extend(stored::file(
                effect,
                &Write { time, session, values, approved_call, ..Write::default() },
            ));
        }
        self.filed_bytes += if approved_call.is_none() { bytes } else { 0 };
        let (store, erp, request) = (&self.manager.store, self.erp(), self.request_id(ticket));
        store.add_writes(&erp, &request, &writes).await?;
        Ok(approved_call.is_some() || !store.withdraw_if_locked(&erp, &request).await?)
    }

    pub fn subjects(&self, records: &[RecordId]) -> Vec<String> {
        stored::subjects(&self.records, records)
    }

    /// Keeps other writes from `records` until this request has its answer. False if another posting has them.
    pub async fn lock(&self, ticket: u64, records: &[RecordId]) -> Result<bool> {
        let expires = Timestamp::now() + 2 * ANSWER_LIMIT;
        Ok(self
            .manager
            .store
            .lock(&self.erp(), &self.request_id(ticket), &self.subjects(records), expires)
            .await?)
    }

    pub async fn unlock(&self, ticket: u64) -> Result<()> {
        Ok(self.manager.store.unlock(&self.request_id(ticket)).await?)
    }

    /// Any session's writes that may have reached `records`, oldest first.
    pub async fn writes_to(&self, records: &[RecordId]) -> Result<Vec<Write>> {
        let Some(wire) = self.profile.wire.as_ref().filter(|_| !records.is_empty()) else {
            return Ok(Vec::new());
        };
        let (erp, subjects) = (self.erp(), self.subjects(records));
        let mut writes =
            self.manager.store.writes_to(&erp, &subjects, NO_KNOWN_RECORD, self.info.created).await?;
        writes.retain(|write| !stored::is_harmless(wire, write));
        Ok(writes)
    }

    /// The same, and all of this session's that no reviewer has dealt with.
    pub async fn writes_to_show(&self, records: &[RecordId]) -> Result<Vec<Write>> {
        let mut writes = self.manager.store.unreviewed_writes(&self.info.id).await?;
        let (own, others) = (writes.iter().collect::<HashSet<_>>(), self.writes_to(records).await?);
        let others: Vec<_> = others.into_iter().filter(|write| !own.contains(write)).collect();
        writes.extend(others);
        writes.sort_by_key(|write| write.time);
        Ok(writes)
    }

    /// Warns of each doubt about what the ERP holds of `records`. A held request also gets those values.
    pub async fn show_stored(&self, evidence: &mut Evidence, records: &[RecordId]) -> Result<()> {
        let Some(wire) = &self.profile.wire else { return Ok(()) };
        for record in records.chunks(1).take(MAX_SHOWN_RECORDS) {
            let stored = StoredRecord::new(wire, &self.records, &record[0], &self.writes_to(record).await?);
            let redactor = self.redactor();
            let doubts = stored.doubts().into_iter().take(MAX_SHOWN_DOUBTS);
            evidence.warnings.extend(doubts.map(|doubt| {
                format!("The ERP may hold other values than are shown: {}", redactor.text(&doubt))
            }));
            for mut field in stored.as_evidence().filter(|_| evidence.request.is_some()).collect::<Vec<_>>() {
                [&mut field.before, &mut field.after, &mut field.row]
                    .into_iter()
                    .flatten()
                    .for_each(|text| *text = redactor.text(text));
                evidence.fields.push(field);
            }
        }
        Ok(())
    }

    /// Adds what happened earlier: writes, and attempts to reach other places.
    pub async fn add_history(&self, evidence: &mut Evidence, records: &[RecordId]) -> Result<()> {
        evidence.writes = self.writes_to_show(records).await?;
        let of_others = || evidence.writes.iter().filter(|write| write.session != self.info.id);
        let warnings = [
            of_others().any(|write| write.approved_call.is_none()).then(|| "An earlier session changed this record without an approval; see the writes".into()),
            of_others().any(|write| write.approved_call.is_some()).then(|| "Another session has sent an approved request that may concern this record; see the writes".into()),
            (!self.inbox.driven_by.is_empty()).then(|| format!("Input to this session also came from {}, in a takeover", self.inbox.driven_by.join(" and "))),
            (self.denials > 0).then(|| format!("The gateway refused {} attempts by the guest to reach something else", self.denials)),
            self.why_pass_ended.as_ref().map(|why| format!("The last approval stopped covering its sequence: {}", self.redactor().text(why))),
        ];
        evidence.warnings.extend(warnings.into_iter().flatten());
        Ok(())
    }
}
