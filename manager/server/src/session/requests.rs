//! The session's side of the gateway: what it reports, and the requests that wait in it.

use anyhow::Result;
use deskgate_api::{
    ApprovalState, EventKind, Evidence, FieldChange, SessionState, Source, Verdict, WireRequest,
};
use deskgate_gate::profile::WireRules;
use deskgate_gate::wire::{self, Decoded, Effect, RecordId, Redactor, WireJudgement};
use deskgate_gateway::{Inspection, Report, Ruling};
use tokio::task::block_in_place;

use super::answers::{Approved, Purpose};
use super::desk::{Desk, News, What};
use super::limits;
use super::writes::{free_writes, records_of};

pub const BEING_POSTED: &str = "an approved request for the same record is on its way";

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
            News::Urgent(command, turn) => self.queue_urgent(command, turn),
            News::Freeze { reason, done } => _ = done.send(self.freeze(reason).await?),
            News::TakeOver { by, reply } => _ = reply.send(self.take_over(by).await?),
            News::Report(Report::Request(inspection)) => self.inspect(inspection).await?,
            News::Report(Report::Answer { ticket, answer }) => self.take_answer(ticket, answer).await?,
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
        let mut judgement = block_in_place(|| wire::judge(self.profile.wire.as_ref(), request));
        if judgement.verdict == Verdict::Allow && !self.can_file(&judgement) {
            (judgement.verdict, judgement.reason) =
                (Verdict::Hold, "it writes more than can be listed".into());
        }
        let is_shown = judgement.verdict == Verdict::Hold || free_writes(&judgement).next().is_some();
        let can_be_shown_whole = || !request.is_cut_short() && self.redactor().shows_whole(&request.shown);
        if judgement.verdict == Verdict::Hold && !block_in_place(can_be_shown_whole) {
            judgement.verdict = Verdict::Deny;
            judgement.reason += "; it cannot be shown whole, so nobody can approve it";
        } else if is_shown && block_in_place(|| self.holds_typed_password(&request.shown)) {
            // Or an agent could hide any value from the reviewer, by typing it into a password field first.
            (judgement.verdict, judgement.reason) =
                (Verdict::Deny, "it holds text that was typed into a password field".into());
        }
        judgement
    }

    /// Whether the pass covers a request that would be held, and has locked its records for it. A request
    /// that differs from the pass ends it.
    async fn use_pass(&mut self, ticket: u64, judgement: &WireJudgement) -> Result<bool> {
        let profile = self.profile.clone();
        let Some(wire) = &profile.wire else { return Ok(false) };
        let Some(mut pass) = self.pass().take() else { return Ok(false) };
        let records = records_of(judgement);
        let checked = match judgement.verdict {
            Verdict::Allow => free_writes(judgement).try_for_each(|write| pass.admits(wire, write)),
            Verdict::Deny => Err("a request was denied".into()),
            Verdict::Hold if records.len() > 1 => Err("a request is for several records".into()),
            Verdict::Hold if !self.lock(ticket, &records).await? => Err(BEING_POSTED.into()),
            Verdict::Hold => {
                let writes = self.writes_to(&records).await?;
                let taken = block_in_place(|| {
                    pass.take_request(wire, &self.records, judgement, (&self.info.id, &writes))
                });
                if taken.is_err() {
                    self.unlock(ticket).await?;
                }
                taken
            }
        };
        let is_covered = checked.is_ok() && judgement.verdict == Verdict::Hold;
        *self.pass() = Some(pass);
        checked.unwrap_or_else(|why| self.end_pass(why));
        Ok(is_covered)
    }

    async fn inspect(&mut self, inspection: Box<Inspection>) -> Result<()> {
        let (mut judgement, ticket) = (self.judge(&inspection.request), self.unanswered.new_ticket());
        if self.inbox.state() == SessionState::Frozen {
            (judgement.verdict, judgement.reason) = (Verdict::Deny, "the session is frozen".into());
        }
        let is_covered = self.use_pass(ticket, &judgement).await?;
        let is_free_write = judgement.verdict == Verdict::Allow && free_writes(&judgement).next().is_some();
        let is_read = judgement.verdict == Verdict::Allow && !is_free_write;
        if is_covered {
            self.file_writes(ticket, &judgement, Some(self.name_of(&inspection.request))).await?;
            (judgement.verdict, judgement.reason) =
                (Verdict::Allow, format!("{}, covered by an approval", judgement.reason));
        } else if is_free_write && !self.file_writes(ticket, &judgement, None).await? {
            (judgement.verdict, judgement.reason) = (Verdict::Deny, BEING_POSTED.into());
        }
        let request = match is_read {
            true => self.redactor().request(without_payload(&inspection.request.shown)),
            false => block_in_place(|| self.redactor().request(inspection.request.shown.clone())),
        };
        let (verdict, rule) = (judgement.verdict, judgement.reason.clone());
        self.recorder.commit(EventKind::Request { verdict, rule, request }).await?;

        match verdict {
            Verdict::Allow => {
                if judgement.rules.iter().any(|rule| rule.long_poll) {
                    inspection.flight.stop_counting();
                }
                let purpose = match judgement.rules.first() {
                    Some(rule) if is_covered => Purpose::Approved(Approved {
                        approval: self.pass_approval.clone(),
                        was_held: false,
                        rule: self.await_answer(rule),
                        subjects: self.subjects(&records_of(&judgement)),
                    }),
                    _ if is_read => Purpose::Read,
                    _ => Purpose::FreeWrite,
                };
                self.forward(*inspection, ticket, purpose);
            }
            Verdict::Hold => _ = self.hold_request(inspection).await?,
            Verdict::Deny => {
                _ = inspection.ruling.send(Ruling::Refuse(format!("denied: {}", judgement.reason)))
            }
        }
        Ok(())
    }

    pub fn name_of(&self, request: &Decoded) -> String {
        format!("{:.200}", self.redactor().request(without_payload(&request.shown)).headline())
    }

    /// The approval's id, unless the request had to be refused. It needs nothing from the helper.
    pub async fn hold_request(&mut self, inspection: Box<Inspection>) -> Result<Option<String>> {
        let profile = self.profile.clone();
        let (Some(wire), Some(screen)) = (&profile.wire, &self.screen) else { return Ok(None) };
        let judgement = self.judge(&inspection.request);
        let records = records_of(&judgement);
        let mut evidence = block_in_place(|| self.request_evidence(wire, &inspection.request, &judgement));
        self.show_stored(&mut evidence, &records).await?;
        self.compare_with_reference(&mut evidence, 0);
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
