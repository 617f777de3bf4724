//! The session's side of the gateway: what it reports, and the requests that wait in it.

use std::collections::BTreeSet;

use anyhow::Result;
use deskgate_api::{
    ApprovalState, EventKind, Evidence, FieldChange, FreeWrite, SessionState, Source, Timestamp, Verdict,
    WireRequest,
};
use deskgate_gate::profile::WireRules;
use deskgate_gate::wire::{self, Decoded, Effect, Line, RecordId, Records, Redactor, WireJudgement};
use deskgate_gateway::{Inspection, Report, Ruling};

use super::desk::{Desk, News, What};
use super::limits;

/// Past this, writes that would pass freely are held.
const MAX_LISTED_BYTES: usize = 16 << 20;

impl Desk {
    pub async fn take_news(&mut self, news: News) -> Result<()> {
        match news {
            News::Report(Report::Event(event)) => self.note_from_gateway(event).await?,
            News::Report(Report::Intent { event, recorded }) => {
                _ = recorded.send(self.recorder.commit(event).await?)
            }
            News::Report(Report::SentTooMuch) => {
                return Err(limits::reached(format_args!(
                    "{} MiB sent",
                    self.profile.limits.sent_mib.map_or(0, |limit| limit.0)
                )));
            }
            News::Alert(cause, detail) => self.alert(cause, detail).await?,
            News::Posting(approval, posting) => self.conclude(&approval, posting).await?,
            News::Freeze { reason, done } => _ = done.send(self.freeze(reason).await?),
            News::TakeOver { by, reply } => _ = reply.send(self.take_over(by).await?),
            News::Report(Report::Request(inspection)) => self.inspect(inspection).await?,
            News::Report(Report::Answer { method, body }) => {
                self.profile.wire.iter().for_each(|wire| self.records.learn(wire, &method, &body))
            }
            News::ClientGone(approval) => {
                if let Some(held) = self.inbox.close(&approval) {
                    self.refuse(held, ApprovalState::Withdrawn, Some("the request's client has gone".into()))
                        .await?;
                }
            }
        }
        Ok(())
    }

    pub async fn note_from_gateway(&mut self, event: EventKind) -> Result<()> {
        let EventKind::EgressDenied { protocol, destination, count, noise } = event else {
            return self.recorder.note(event).await;
        };
        // A guest that was typed a secret can put it in a name, which DNS gives in lower case.
        let lowered: Vec<_> = self.secrets.values().map(|secret| secret.to_lowercase()).collect();
        let destination = Redactor::new(self.secrets.values().chain(&lowered)).text(&destination);
        let event = EventKind::EgressDenied {
            protocol: protocol.clone(),
            destination: destination.clone(),
            count,
            noise,
        };
        self.recorder.note(event).await?;
        if noise {
            return Ok(());
        }
        self.denials += count;
        self.meet_denial(&protocol, &destination).await
    }

    pub fn redactor(&self) -> Redactor<'_> {
        Redactor::new(self.secrets.values().chain(self.passwords.maskable()))
    }

    fn holds_typed_password(&self, request: &WireRequest) -> bool {
        self.passwords.maskable().next().is_some()
            && self.redactor().request(request.clone())
                != Redactor::new(self.secrets.values()).request(request.clone())
    }

    /// The rules' verdict, made stricter where this session could not show the request or list its writes.
    pub fn judge(&self, request: &Decoded) -> WireJudgement {
        let mut judgement = wire::judge(self.profile.wire.as_ref(), request);
        let is_hidden = request.doubt.is_some()
            && request.shown.body.as_ref().is_some_and(|body| self.redactor().hides(body));
        let is_shown = judgement.verdict == Verdict::Hold || listed_writes(&judgement).next().is_some();
        if judgement.verdict == Verdict::Hold && is_hidden {
            judgement.verdict = Verdict::Deny;
        } else if is_shown && self.holds_typed_password(&request.shown) {
            // Or an agent could hide any value from the reviewer, by typing it into a password field first.
            (judgement.verdict, judgement.reason) =
                (Verdict::Deny, "it holds text that was typed into a password field".into());
        } else if judgement.verdict == Verdict::Allow
            && self.listed_bytes + listing_bytes(&judgement) > MAX_LISTED_BYTES
        {
            (judgement.verdict, judgement.reason) =
                (Verdict::Hold, "the session has written more than can be listed".into());
        }
        judgement
    }

    /// Whether the pass covers a request that would be held. A request that differs from it ends it.
    async fn use_pass(&mut self, judgement: &WireJudgement) -> Result<bool> {
        let profile = self.profile.clone();
        let Some(wire) = &profile.wire else { return Ok(false) };
        let Some(mut pass) = self.pass().take() else { return Ok(false) };
        let survives = match judgement.verdict {
            Verdict::Allow => listed_writes(judgement).all(|write| pass.survives_write(wire, write)),
            Verdict::Hold => {
                let writes = self.writes_to(&records_of(judgement)).await?;
                writes.iter().all(|write| write.session == self.info.id || pass.was_shown(write))
                    && pass.take_request(wire, &self.records, judgement)
            }
            Verdict::Deny => false,
        };
        *self.pass() = survives.then_some(pass);
        Ok(survives && judgement.verdict == Verdict::Hold)
    }

    async fn inspect(&mut self, inspection: Box<Inspection>) -> Result<()> {
        let profile = self.profile.clone();
        let mut judgement = self.judge(&inspection.request);
        if self.inbox.state() == SessionState::Frozen {
            (judgement.verdict, judgement.reason) = (Verdict::Deny, "the session is frozen".into());
        }
        let is_covered = self.use_pass(&judgement).await?;
        let is_read = judgement.verdict == Verdict::Allow && listed_writes(&judgement).next().is_none();
        if is_covered {
            (judgement.verdict, judgement.reason) =
                (Verdict::Allow, format!("{}, covered by an approval", judgement.reason));
        }
        let shown = if is_read {
            without_payload(&inspection.request.shown)
        } else {
            inspection.request.shown.clone()
        };
        let request = self.redactor().request(shown);
        self.recorder
            .commit(EventKind::Request {
                verdict: judgement.verdict,
                rule: judgement.reason.clone(),
                request,
            })
            .await?;

        match (judgement.verdict, &profile.wire) {
            (Verdict::Allow, wire) => {
                if judgement.rules.iter().any(|rule| rule.long_poll) {
                    inspection.flight.stop_counting();
                }
                if is_covered {
                    self.clear_writes(&records_of(&judgement)).await?;
                } else {
                    self.list_writes(&judgement).await?;
                }
                let learn = wire
                    .as_ref()
                    .and_then(|wire| Records::worth_learning(wire, &inspection.request))
                    .map(str::to_owned);
                let answer =
                    judgement.rules.first().filter(|_| is_covered).and_then(|rule| self.await_answer(rule));
                let _ = inspection.ruling.send(Ruling::Forward { learn, answer });
            }
            (Verdict::Hold, Some(_)) => _ = self.hold_request(inspection).await?,
            _ => _ = inspection.ruling.send(Ruling::Refuse(format!("denied: {}", judgement.reason))),
        }
        Ok(())
    }

    /// Tells apart hosts whose records have the same names.
    fn erp(&self) -> String {
        self.profile.egress().map(|egress| format!("{} {}", self.team, egress.host)).unwrap_or_default()
    }

    /// Also under each line that it names, which may belong to another record.
    async fn list_writes(&mut self, judgement: &WireJudgement) -> Result<()> {
        self.listed_bytes += listing_bytes(judgement);
        let (time, redactor) = (Timestamp::now(), self.redactor());
        for effect in listed_writes(judgement) {
            let values: Vec<_> = effect.values.iter().map(|value| redactor.value(value)).collect();
            let records: BTreeSet<_> = effect.records.iter().map(RecordId::to_string).collect();
            let lines: BTreeSet<_> =
                values.iter().filter_map(Line::named_by).map(|line| line.to_string()).collect();
            for record in if records.is_empty() { ["no known record".to_owned()].into() } else { records } {
                let write = FreeWrite { time, session: self.info.id.clone(), record, values: values.clone() };
                for subject in lines.iter().chain([&write.record]) {
                    self.manager.store.add_write(&self.erp(), subject, &write).await?;
                }
            }
        }
        Ok(())
    }

    /// What writes to `records` are filed under.
    fn subjects(&self, records: &[RecordId]) -> Vec<String> {
        records
            .iter()
            .map(RecordId::to_string)
            .chain(self.records.lines_of(records).iter().map(Line::to_string))
            .collect()
    }

    /// This session's free writes, and any session's to `records`.
    pub async fn writes_to(&self, records: &[RecordId]) -> Result<Vec<FreeWrite>> {
        Ok(self.manager.store.writes(&self.erp(), &self.info.id, &self.subjects(records)).await?)
    }

    pub async fn clear_writes(&self, records: &[RecordId]) -> Result<()> {
        Ok(self.manager.store.clear_writes(&self.erp(), &self.subjects(records), Timestamp::now()).await?)
    }

    /// The approval's id, unless the request had to be refused. It needs nothing from the helper.
    pub async fn hold_request(&mut self, inspection: Box<Inspection>) -> Result<Option<String>> {
        let profile = self.profile.clone();
        let (Some(wire), Some(screen)) = (&profile.wire, &self.screen) else { return Ok(None) };
        let judgement = self.judge(&inspection.request);
        let records = records_of(&judgement);
        let mut evidence = self.request_evidence(wire, &inspection.request, &judgement);
        self.compare_with_reference(&mut evidence);
        evidence.reviewers = judgement.reviewers(wire, &evidence.fields);
        evidence.now = Some(self.recorder.snapshot(screen).await?.reference());
        self.add_history(&mut evidence, &records).await?;

        inspection.flight.stop_counting();
        let client_gone = inspection.client_gone.clone();
        match self.open_approval(What::Request(inspection), evidence.clone()).await? {
            Ok(id) => {
                let watched = id.clone();
                self.hang_ups.spawn(async move {
                    client_gone.cancelled().await;
                    watched
                });
                self.publish(&id, evidence, records).await?;
                Ok(Some(id))
            }
            Err(what) => {
                if let What::Request(inspection) = what {
                    let reason = "it needs an approval, and none can be opened during set-up or while many are waiting";
                    let _ = inspection.ruling.send(Ruling::Refuse(reason.into()));
                }
                Ok(None)
            }
        }
    }

    fn request_evidence(&self, wire: &WireRules, request: &Decoded, judgement: &WireJudgement) -> Evidence {
        let redactor = self.redactor();
        let field = |section: &str, label: &str, before, after| FieldChange {
            section: section.to_owned(),
            ..FieldChange::new(label, before, Some(after), Source::Wire)
        };
        let named = |record: &RecordId| {
            self.records.key(record).map_or_else(|| format!("with the id {}", record.id), str::to_owned)
        };
        let mut fields = Vec::new();
        for (index, Effect { records, values, .. }) in judgement.effects.iter().enumerate() {
            let section = request.shown.calls.get(index).map_or("", |call| &call.method);
            fields.extend(
                records.iter().map(|record| field(section, &record.kind, Some(named(record)), named(record))),
            );
            fields.extend(values.iter().map(|value| redactor.value(value)).map(|written| {
                field(
                    section,
                    wire::label_of(wire, &written.field).unwrap_or(&written.field),
                    None,
                    written.value,
                )
            }));
        }
        let shown = redactor.request(request.shown.clone());
        let about = match records_of(judgement).as_slice() {
            [] => String::new(),
            [record] => format!(" for {} {}", record.kind, named(record)),
            many => format!(" for {} records", many.len()),
        };
        Evidence {
            summary: format!("Send {} to the ERP{about}", shown.headline()),
            rule: judgement.reason.clone(),
            fields,
            request: Some(shown),
            warnings: request
                .doubt
                .iter()
                .map(|doubt| format!("The ERP may read this request differently from what is shown: {doubt}"))
                .collect(),
            ..Evidence::default()
        }
    }

    /// Adds what happened earlier: free writes, and attempts to reach other places.
    pub async fn add_history(&self, evidence: &mut Evidence, records: &[RecordId]) -> Result<()> {
        evidence.writes = self.writes_to(records).await?;
        if evidence.writes.iter().any(|write| write.session != self.info.id) {
            evidence
                .warnings
                .push("An earlier session changed this record without an approval; see the writes".into());
        }
        if !self.inbox.driven_by.is_empty() {
            evidence.warnings.push(format!(
                "Input to this session also came from {}, in a takeover",
                self.inbox.driven_by.join(" and ")
            ));
        }
        if self.denials > 0 {
            evidence.warnings.push(format!(
                "The gateway refused {} attempts by the guest to reach something else",
                self.denials
            ));
        }
        Ok(())
    }
}

fn listed_writes(judgement: &WireJudgement) -> impl Iterator<Item = &Effect> {
    judgement.effects.iter().filter(|effect| effect.is_listed_write)
}

/// About how much `list_writes` would store.
fn listing_bytes(judgement: &WireJudgement) -> usize {
    const OVERHEAD: usize = 100;
    let of_write = |write: &Effect| {
        let rows =
            write.records.len().max(1) * (1 + write.values.iter().filter(|value| value.is_line_id).count());
        rows.saturating_mul(
            OVERHEAD
                + write
                    .values
                    .iter()
                    .map(|value| OVERHEAD + value.field.len() + value.value.len())
                    .sum::<usize>(),
        )
    };
    listed_writes(judgement).map(|write| of_write(write).min(MAX_LISTED_BYTES + 1)).sum()
}

fn records_of(judgement: &WireJudgement) -> Vec<RecordId> {
    let records: BTreeSet<_> = judgement.effects.iter().flat_map(|effect| effect.records.clone()).collect();
    records.into_iter().collect()
}

/// Reads are many, and a login is one of them.
fn without_payload(request: &WireRequest) -> WireRequest {
    let calls = request
        .calls
        .iter()
        .map(|call| deskgate_api::RpcCall { method: call.method.clone(), params: serde_json::Value::Null });
    WireRequest {
        method: request.method.clone(),
        path: request.path.clone(),
        calls: calls.collect(),
        body: None,
        body_blake3: String::new(),
    }
}
