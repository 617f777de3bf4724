//! Putting together what a reviewer sees, from the guest's observation, the request and the store.

use std::collections::HashSet;

use deskgate_api::{
    ApprovalState, EventKind, Evidence, FaintText, FieldChange, PostingState, Source, Write, WrittenValue,
};
use deskgate_gate::stored::{self, StoredRecord};
use deskgate_gate::wire::{self, Effect, RecordId};

use crate::gateway::Ticket;
use crate::guest::Observation;
use crate::journal::{History, Query};
use crate::parking::{self, Fate};
use crate::state::erp::records_of;
use crate::state::inbox::{Held, Request, Subject};
use crate::state::{State, seconds};

/// Of a request to more records, the evidence has only the writes.
const MAX_SHOWN_RECORDS: usize = 10;
const MAX_SHOWN_DOUBTS: usize = 10;

/// Asks for the writes to all of `records`, which is the first group of the answer.
pub fn writes_query(state: &State, records: &[RecordId], lock: Option<Ticket>) -> Query {
    Query::Writes {
        lock,
        subjects: vec![state.erp.subjects(records)],
        is_for_evidence: false,
        takes_screenshot: false,
    }
}

/// The same, and then a group for each record that the evidence shows.
pub fn history_query(state: &State, held: &Held) -> Query {
    let each = held.records.chunks(1).take(MAX_SHOWN_RECORDS);
    let subjects = [&held.records[..]].into_iter().chain(each).map(|records| state.erp.subjects(records));
    Query::Writes {
        lock: None,
        subjects: subjects.collect(),
        is_for_evidence: true,
        takes_screenshot: held.step().is_none(),
    }
}

/// The writes in one group of the answer that matter to a reviewer.
pub fn writes_in(state: &State, history: &History, group: usize) -> Vec<Write> {
    let matters =
        |write: &&Write| state.profile.wire.as_ref().is_some_and(|wire| !stored::is_harmless(wire, write));
    history.writes.get(group).into_iter().flatten().filter(matters).cloned().collect()
}

/// The writes to the records, and all of this session's that no reviewer has dealt with.
pub fn writes_to_show(state: &State, history: &History) -> Vec<Write> {
    let own: HashSet<_> = history.unreviewed.iter().collect();
    let others = writes_in(state, history, 0).into_iter().filter(|write| !own.contains(write));
    let mut writes: Vec<_> = history.unreviewed.iter().cloned().chain(others).collect();
    writes.sort_by_key(|write| write.time);
    writes
}

pub fn of_request(state: &State, Request { decoded, judgement, warning, .. }: &Request) -> Evidence {
    let redactor = state.secrets.redactor();
    let field = |section: &str, label: &str, before, after| FieldChange {
        section: section.to_owned(),
        ..FieldChange::new(label, before, Some(after), Source::Wire)
    };
    let named = |record: &RecordId| {
        state.erp.records.key(record).map_or_else(|| format!("with the id {}", record.id), str::to_owned)
    };
    let mut fields = Vec::new();
    for (index, Effect { records, values, .. }) in judgement.effects.iter().enumerate() {
        let section = decoded.shown.calls.get(index).map_or("", |call| &call.method);
        fields.extend(
            records.iter().map(|record| field(section, &record.kind, Some(named(record)), named(record))),
        );
        fields.extend(values.iter().map(|value| redactor.value(value)).map(|written| {
            let label = state.profile.wire.as_ref().and_then(|wire| wire::label_of(wire, &written.field));
            field(section, label.unwrap_or(&written.field), None, written.value)
        }));
    }
    let shown = redactor.request(decoded.shown.clone());
    let about = match records_of(judgement).as_slice() {
        [] => String::new(),
        [record] => format!("{} {}", record.kind, named(record)),
        many => format!("{} records", many.len()),
    };
    let doubt = |doubt| format!("The ERP may read this request differently from what is shown: {doubt}");
    Evidence {
        summary: wire::title::of(&shown, &about),
        rule: judgement.reason.clone(),
        fields,
        request: Some(shown),
        warnings: decoded
            .doubt
            .iter()
            .chain(&decoded.unread)
            .map(doubt)
            .chain(
                warning.iter().map(|why| {
                    format!("The ERP may hold other values than are shown: {}", redactor.text(why))
                }),
            )
            .collect(),
        ..Evidence::default()
    }
}

/// Whether a held step's evidence leaves out text that has not reached its field yet.
pub fn hides_coming_text(held: &Held) -> bool {
    let evidence = &held.approval.evidence;
    held.step().is_some_and(|step| {
        evidence.action.as_ref() != Some(&step.origin.action)
            || evidence.later_actions != step.origin.later_actions
    })
}

/// Drafts a held step's evidence.
pub fn add_observation(state: &mut State, id: &str, seen: Observation) {
    let Some((held, step)) = state.phase.held(id).and_then(|held| Some((held, held.step()?))) else { return };
    let Evidence { before, now, changed_regions, fields, warnings, .. } = seen.evidence;
    let mut evidence =
        Evidence { before, now, changed_regions, fields, warnings, ..held.approval.evidence.clone() };
    if !seen.stray_texts.is_empty() {
        let texts = state.secrets.redactor().text(&seen.stray_texts.join("”, “"));
        evidence.warnings.push(format!("This was typed, and is in no field here: “{texts}”"));
    }
    if let Some(reviewer) = state.memory.who_rejected(&evidence) {
        evidence.warnings.push(format!("{reviewer} rejected a step with these same changes"));
    }
    compare_with_reference(state, &mut evidence, seen.unread_rows);
    if let Some(title) = seen.record_title {
        evidence.summary = format!("{title}: {}", evidence.summary);
    }
    let fields = parking::with_first_baseline(state, &evidence.fields);
    evidence.reviewers = step.judgement.reviewers(state.profile.screen.as_ref(), &fields);
    if hides_coming_text(held) && seen.shows_no_password && !step.origin.is_masked {
        (evidence.action, evidence.later_actions) =
            (Some(step.origin.action.clone()), step.origin.later_actions.clone());
    } else if hides_coming_text(held) {
        evidence.warnings.push("Text is masked or left out, since it may go into a password field".into());
    }
    let wire = state.profile.wire.as_ref().filter(|_| seen.is_record_open);
    let records = wire.map(|wire| state.erp.records.shown_in(wire, &evidence.fields)).unwrap_or_default();
    if let Some(held) = state.phase.held_mut(id) {
        (held.draft, held.records) = (Some(evidence.into()), records);
    }
}

/// Completes a draft with the answer to [`history_query`], and puts it before the reviewers.
pub fn publish(state: &mut State, id: &str, history: History) -> Option<Fate> {
    let mut evidence = state.phase.held_mut(id)?.draft.take()?;
    let held = state.phase.held(id)?;
    add_values_before(state, &mut evidence, held, &history);
    add_stored_values(state, &mut evidence, &held.records, &history);
    if let Some((request, wire)) = held.request().zip(state.profile.wire.as_ref()) {
        compare_with_reference(state, &mut evidence, 0);
        evidence.reviewers =
            request.judgement.reviewers(wire, &parking::with_first_baseline(state, &evidence.fields));
    }
    if let Subject::Rows { reviewers, .. } = &held.subject {
        compare_with_reference(state, &mut evidence, 0);
        evidence.reviewers = reviewers.iter().map(|rule| rule.needed(&evidence.fields)).max().unwrap_or(1);
    }
    if !matches!(held.subject, Subject::Question(_)) {
        add_history(state, &mut evidence, &history);
    }
    evidence.now = evidence.now.or(history.screenshot);
    evidence.warnings.extend((!history.faint_texts.is_empty()).then(|| FaintText::WARNING.to_owned()));
    evidence.faint_texts = history.faint_texts;
    let mut fate = Fate::Live;
    if !matches!(held.subject, Subject::Question(_) | Subject::File(_)) {
        evidence.route = state.profile.route(&parking::with_first_baseline(state, &evidence.fields));
        fate = parking::prepare(state, &mut evidence);
    }

    let Held { approval, subject, .. } = state.phase.held_mut(id)?;
    approval.publish((*evidence).clone());
    let evidence_digest = approval.evidence_digest.clone();
    state.books.commit(EventKind::ApprovalRequested { approval: id.to_owned(), evidence_digest, evidence });
    match (fate, state.job.as_ref().and_then(|job| job.approved.as_ref())) {
        (Fate::Parked, _) => approval.park(seconds(state.profile.limits.parked_seconds.0)),
        (Fate::Approved, Some(parked)) => {
            approval.adopt(parked);
            state.memory.adoptions += 1;
            state.books.commit(EventKind::ParkedApprovalUsed {
                approval: id.to_owned(),
                parked: parked.id.clone(),
                session: parked.session.clone(),
                evidence_digest: parked.evidence_digest.clone(),
                decisions: parked.decisions.clone(),
            });
        }
        _ => {}
    }
    state.books.save_approval(approval, ApprovalState::Preparing);
    if let Subject::Question(reply) = subject {
        state.books.reply(reply, Ok((**approval).clone()));
    }
    if fate == Fate::Parked {
        parking::park(state, id);
    }
    Some(fate)
}

/// Call it before the reviewers are counted, since a mismatch can demand more of them.
fn compare_with_reference(state: &State, evidence: &mut Evidence, unread_rows: u64) {
    let (expected, document) = &state.reference;
    let locale = state.profile.evidence.locale.map(|locale| locale.0).unwrap_or_default();
    deskgate_gate::expected::check(&mut evidence.fields, unread_rows, expected, locale);
    evidence.document = document.clone();
    let posting =
        state.books.session.posting.as_ref().filter(|posting| posting.state != PostingState::Failed);
    let warning =
        posting.map(|posting| format!("This session had a posting approved already. {}", posting.describe()));
    evidence.warnings.extend(warning);
}

/// Gives a held request's values those that they replace. Its fields are in the order of [`of_request`].
fn add_values_before(state: &State, evidence: &mut Evidence, held: &Held, history: &History) {
    let (Some(wire), Some(request)) = (&state.profile.wire, held.request()) else { return };
    let (mut fields, redactor) = (&mut evidence.fields[..], state.secrets.redactor());
    for Effect { records, values, is_understood, .. } in &request.judgement.effects {
        let Some(own) = fields.split_off_mut(..records.len() + values.len()) else { return };
        let ([record], true) = (&records[..], is_understood) else { continue };
        let Some(group) = held.records.iter().take(MAX_SHOWN_RECORDS).position(|shown| shown == record)
        else {
            continue;
        };
        let writes = writes_in(state, history, group + 1);
        let known =
            StoredRecord::new(wire, &state.erp.records, record, &writes).values_before(values, &writes);
        for ((field, written), before) in own[1..].iter_mut().zip(values).zip(known) {
            let before = before.map(|value| redactor.value(&WrittenValue { value, ..written.clone() }).value);
            // A colleague may have changed it since, so a value that is sent never shows as unchanged.
            field.before = before.filter(|before| Some(before) != field.after.as_ref());
        }
    }
}

/// Warns of each doubt about what the ERP holds of `records`. A held request also gets those values.
fn add_stored_values(state: &State, evidence: &mut Evidence, records: &[RecordId], history: &History) {
    let (Some(wire), redactor) = (&state.profile.wire, state.secrets.redactor()) else { return };
    for (group, record) in (1..=MAX_SHOWN_RECORDS).zip(records) {
        let stored = StoredRecord::new(wire, &state.erp.records, record, &writes_in(state, history, group));
        for doubt in stored.doubts().into_iter().take(MAX_SHOWN_DOUBTS) {
            evidence
                .warnings
                .push(format!("The ERP may hold other values than are shown: {}", redactor.text(&doubt)));
        }
        for mut field in stored.as_evidence().filter(|_| evidence.request.is_some()) {
            state.secrets.redact_field(&mut field);
            evidence.fields.push(field);
        }
    }
}

/// Adds what happened earlier: writes, takeovers, and attempts to reach other places.
fn add_history(state: &State, evidence: &mut Evidence, history: &History) {
    let (session, denials, warnings) = (&state.books.session, state.memory.denials, &mut evidence.warnings);
    evidence.writes = writes_to_show(state, history);
    let is_of_job = |write: &Write| {
        write.approved_call.is_none()
            && session.job.iter().any(|job| job.earlier_sessions.contains(&write.session))
    };
    let of_others =
        || evidence.writes.iter().filter(|write| write.session != session.id && !is_of_job(write));
    if of_others().any(|write| write.approved_call.is_none()) {
        warnings.push("An earlier session changed this record without an approval; see the writes".into());
    }
    if of_others().any(|write| write.approved_call.is_some()) {
        warnings.push(
            "Another session has sent an approved request that may concern this record; see the writes"
                .into(),
        );
    }
    if !session.driven_by.is_empty() {
        warnings.push(format!("Input to this session also came from {}", session.driven_by.join(" and ")));
    }
    if denials > 0 {
        warnings.push(format!("The gateway refused {denials} attempts by the guest to reach something else"));
    }
    if let Some(why) = &state.memory.why_pass_ended {
        let why = state.secrets.redactor().text(why);
        warnings.push(format!("The last approval stopped covering its sequence: {why}"));
    }
}
