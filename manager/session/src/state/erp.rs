//! What the session has seen of the ERP's records, and its requests that are on their way there.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use deskgate_api::{RpcCall, Timestamp, Verdict, WireRequest, Write};
use deskgate_gate::outcome::OutcomeRule;
use deskgate_gate::profile::WireRules;
use deskgate_gate::stored;
use deskgate_gate::wire::{self, Decoded, Effect, RecordId, Records, WireJudgement};

use super::books::Books;
use super::inbox::Request;
use super::secrets::Secrets;
use crate::gateway::{Ruling, Ticket};
use crate::journal::Entry;

/// Past these, writes that would pass freely are held.
const MAX_FILED_BYTES: usize = 8 << 20;
const MAX_ROWS_OF_A_REQUEST: usize = 10_000;

/// Why a request was let through.
pub enum Leave {
    Read,
    FreeWrite,
    Approved(Approved),
}

pub struct Approved {
    pub approval: String,
    /// The request itself was approved, and not a step whose pass covers it.
    pub was_held: bool,
    /// How to read the posting from its answer.
    pub rule: Option<OutcomeRule>,
    /// The subjects whose writes the reviewer saw.
    pub subjects: Vec<String>,
}

pub struct Sent {
    pub time: Timestamp,
    pub leave: Leave,
    pub calls: usize,
    /// Its method, if its answer lists records.
    pub read: Option<String>,
}

#[derive(Default)]
pub struct Erp {
    pub records: Records,
    unanswered: BTreeMap<Ticket, Sent>,
    /// The requests whose records are being read back, and since when.
    pub awaiting_read_back: BTreeMap<Ticket, (Box<Request>, Timestamp)>,
    /// The size of the free writes that this session has put in the store.
    filed_bytes: usize,
}

pub fn free_writes(judgement: &WireJudgement) -> impl Iterator<Item = &Effect> {
    judgement.effects.iter().filter(|effect| effect.is_listed_write)
}

pub fn records_of(judgement: &WireJudgement) -> Vec<RecordId> {
    let records: BTreeSet<_> = judgement.effects.iter().flat_map(|effect| effect.records.clone()).collect();
    records.into_iter().collect()
}

/// Reads are many, and a login is one of them, so the recording leaves out their arguments.
pub fn without_payload(request: &WireRequest) -> WireRequest {
    let bare = |call: &RpcCall| RpcCall { method: call.method.clone(), params: serde_json::Value::Null };
    let (method, path, action) = (request.method.clone(), request.path.clone(), request.action.clone());
    let calls = request.calls.iter().map(bare).collect();
    WireRequest { method, path, calls, action, body: None, body_blake3: String::new(), ..*request }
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

impl Erp {
    /// The rules' verdict, made stricter where this session could not show the request or list its writes.
    pub fn judge(&self, rules: Option<&WireRules>, secrets: &Secrets, request: &Decoded) -> WireJudgement {
        let mut judgement = wire::judge(rules, request);
        let (rows, bytes) = total_size(free_writes(&judgement));
        let is_too_much = rows > MAX_ROWS_OF_A_REQUEST || self.filed_bytes + bytes > MAX_FILED_BYTES;
        if judgement.verdict == Verdict::Allow && rows > 0 && is_too_much {
            (judgement.verdict, judgement.reason) =
                (Verdict::Hold, "it writes more than can be listed".into());
        }
        let is_held = judgement.verdict == Verdict::Hold;
        if is_held && (request.is_cut_short || !secrets.redactor().shows_whole(&request.shown)) {
            judgement.verdict = Verdict::Deny;
            judgement.reason += "; it cannot be shown whole, so nobody can approve it";
        } else if (is_held || rows > 0) && secrets.has_typed_password(&request.shown) {
            // Or an agent could hide any value from the reviewer, by typing it into a password field first.
            (judgement.verdict, judgement.reason) =
                (Verdict::Deny, "it holds text that was typed into a password field".into());
        }
        judgement
    }

    /// The records of one write, as a person knows them.
    pub fn names(&self, records: &[RecordId]) -> Vec<String> {
        let name = |record: &RecordId| {
            self.records
                .key(record)
                .map_or_else(|| record.to_string(), |key| format!("{} {key}", record.kind))
        };
        if records.is_empty() {
            vec!["a new or unknown record".into()]
        } else {
            records.iter().map(name).collect()
        }
    }

    pub fn subjects(&self, records: &[RecordId]) -> Vec<String> {
        stored::subjects(&self.records, records)
    }

    /// Puts a request's writes in the store, before it is sent. One that the rules hold has been approved.
    pub fn file_writes(&mut self, books: &mut Books, secrets: &Secrets, request: &Request) {
        let Request { ticket, decoded, judgement, .. } = request;
        let (is_free, redactor, unlisted) =
            (judgement.verdict == Verdict::Allow, secrets.redactor(), Effect::default());
        let mut effects: Vec<_> =
            judgement.effects.iter().filter(|effect| !is_free || effect.is_listed_write).collect();
        let (rows, bytes) = total_size(effects.iter().copied());
        // A write to no known record leaves every record in doubt.
        if effects.is_empty() || rows > MAX_ROWS_OF_A_REQUEST || bytes > MAX_FILED_BYTES {
            effects = vec![&unlisted];
        }
        let name = || format!("{:.200}", redactor.request(without_payload(&decoded.shown)).headline());
        let (session, approved_call) = (books.session.id.clone(), (!is_free).then(name));
        let (call, mut writes) =
            (Write { time: books.now, session, approved_call, ..Write::default() }, Vec::new());
        for effect in effects {
            let values = effect.values.iter().map(|value| redactor.value(value)).collect();
            writes.extend(stored::file(effect, &Write { values, ..call.clone() }));
        }
        self.filed_bytes += if is_free { bytes } else { 0 };
        books.write(Entry::Writes(*ticket, writes));
    }

    pub fn forward(&mut self, books: &mut Books, rules: Option<&WireRules>, request: &Request, leave: Leave) {
        let Request { ticket, decoded, judgement, .. } = request;
        let read = rules.and_then(|rules| Records::worth_learning(rules, decoded)).map(str::to_owned);
        let reports_answer = read.is_some() || !matches!(leave, Leave::Read);
        if reports_answer {
            self.unanswered
                .insert(*ticket, Sent { time: books.now, leave, calls: decoded.shown.calls.len(), read });
        }
        let is_long_poll = judgement.rules.iter().any(|rule| rule.long_poll);
        books.rule(
            *ticket,
            Ruling::Forward { reports_answer, is_long_poll, read_back: request.read_back.clone() },
        );
    }

    pub fn take_sent(&mut self, ticket: Ticket) -> Option<Sent> {
        self.unanswered.remove(&ticket)
    }

    pub fn unanswered(&self) -> Vec<Ticket> {
        self.unanswered.keys().copied().collect()
    }

    pub fn has_unanswered_write(&self) -> bool {
        self.unanswered.values().any(|sent| !matches!(sent.leave, Leave::Read))
    }
}
