//! The guest's traffic: requests are judged, and the host's answers say what became of them.

use deskgate_api::{AlertCause, ApprovalState, EventKind, Outcome, PostingState, Verdict, WriteOutcome};
use deskgate_gate::profile::OnDenial;
use deskgate_gate::read_back::ReadBack;
use deskgate_gate::wire::{Answer, Decoded};

use crate::gateway::{HostAnswer, Ruling, Ticket, Traffic};
use crate::journal::{Entry, History, Query};
use crate::state::State;
use crate::state::erp::{Approved, Leave, Sent, free_writes, records_of, without_payload};
use crate::state::inbox::{Request, Subject};
use crate::state::phase::Phase;
use crate::state::postings::unknown;
use crate::{Ending, evidence, rows};

pub const BEING_POSTED: &str = "an approved request for the same record is on its way";
pub const CLIENT_GONE: &str = "the request's client has gone";
const FROZEN: &str = "the session is frozen";
const NO_ANSWER: &str = "the ERP's answer did not arrive";
/// The recording has the rest.
const MAX_DENIAL_ALERTS: usize = 20;
const MAX_SEARCHED_DENIALS: usize = 1000;

/// Gives a request whose verdict depends on the store. Pass it to [`finish_judging`] with the answer.
pub fn take_traffic(state: &mut State, traffic: Traffic) -> Option<(Query, Box<Request>)> {
    match traffic {
        Traffic::Request(ticket, decoded) => return judge(state, ticket, *decoded),
        Traffic::ReadBack(ticket, answer) => return take_read_back(state, ticket, answer),
        Traffic::Answer(ticket, answer, is_posted) => take_answer(state, ticket, answer, is_posted),
        Traffic::Database(news) => rows::take_news(state, news),
        Traffic::Event(event) => note(state, event),
        Traffic::Intent(ticket, event) => {
            // The guest may have sent it just before a freeze.
            let reaches_host = matches!(
                event,
                EventKind::EgressAllowed { .. }
                    | EventKind::GatewayRequest { .. }
                    | EventKind::RowsAllowed { .. }
            );
            if state.phase.is_wire_cut() && reaches_host {
                state.books.rule(ticket, Ruling::Refuse(FROZEN.into()));
                return None;
            }
            if let EventKind::RowsAllowed { fields, .. } = &event {
                state.note_drafts(fields.iter().map(|field| format!("rows in {}", field.section)));
            }
            state.books.commit(state.secrets.redact_event(event));
            state.books.rule(
                ticket,
                Ruling::Forward { reports_answer: false, is_long_poll: false, read_back: None },
            );
        }
        Traffic::ClientGone(ticket) => {
            let held = state
                .phase
                .open_approvals()
                .find(|held| held.request().is_some_and(|held| held.ticket == ticket));
            let id = held?.approval.id.clone();
            state.refuse(&id, ApprovalState::Withdrawn, Some(CLIENT_GONE.into()));
        }
        Traffic::SentTooMuch => {
            let limit = state.profile.limits.sent_mib.map_or(0, |limit| limit.0);
            state.end(Ending::at_limit(format_args!("{limit} MiB sent")));
        }
    }
    None
}

fn judge(state: &mut State, ticket: Ticket, decoded: Decoded) -> Option<(Query, Box<Request>)> {
    let profile = state.profile.clone();
    let judgement = state.erp.judge(profile.wire.as_ref(), &state.secrets, &decoded);
    let request = Box::new(Request { ticket, decoded, judgement, read_back: None, warning: None });
    let wire = profile
        .wire
        .as_ref()
        .filter(|_| request.judgement.verdict == Verdict::Hold && !state.phase.is_wire_cut());
    let Some(read_back) = wire.and_then(|wire| ReadBack::of(wire, &request.judgement)) else {
        return rule_on(state, request);
    };
    let (request_line, why) = (read_back.request.headline(), format!("to read {} back", read_back.record));
    state.books.commit(EventKind::GatewayRequest { request: request_line, why });
    state.books.rule(ticket, Ruling::ReadBack(read_back.into()));
    state.erp.awaiting_read_back.insert(ticket, (request, state.books.now));
    None
}

fn take_read_back(state: &mut State, ticket: Ticket, answer: HostAnswer) -> Option<(Query, Box<Request>)> {
    let (mut request, asked) = state.erp.awaiting_read_back.remove(&ticket)?;
    let (profile, answer) =
        (state.profile.clone(), answer.as_ref().map(|(status, body)| Answer { status: *status, body }));
    let wire = profile.wire.as_ref()?;
    let read_back = ReadBack::of(wire, &request.judgement)?;
    request.warning =
        state.erp.records.learn_read_back(wire, &read_back.record, answer.as_ref(), asked).err();
    request.warning.iter().for_each(|why| state.end_pass(why.clone()));
    let is_posted = answer.and_then(|answer| read_back.shows_posted(&answer));
    request.read_back = (is_posted == Some(false)).then(|| read_back.into());
    rule_on(state, request)
}

fn rule_on(state: &mut State, mut request: Box<Request>) -> Option<(Query, Box<Request>)> {
    if state.phase.is_wire_cut() {
        (request.judgement.verdict, request.judgement.reason) = (Verdict::Deny, FROZEN.into());
    }
    let (profile, ticket, records) = (state.profile.clone(), request.ticket, records_of(&request.judgement));
    let judgement = &request.judgement;
    // A request that differs from the pass ends it.
    if let Some((pass, wire)) = state.phase.pass().zip(profile.wire.as_ref()) {
        let checked = match judgement.verdict {
            Verdict::Allow => free_writes(judgement).try_for_each(|write| pass.admits(wire, write)),
            // Clients try to open one again and again, whatever the person does.
            Verdict::Deny if request.decoded.shown.websocket => Ok(()),
            Verdict::Deny => Err("a request was denied".into()),
            Verdict::Hold if records.len() > 1 => Err("a request is for several records".into()),
            Verdict::Hold => return Some((evidence::writes_query(state, &records, Some(ticket)), request)),
        };
        checked.unwrap_or_else(|why| state.end_pass(why));
    }
    if judgement.verdict == Verdict::Allow && free_writes(judgement).next().is_some() {
        let drafts: Vec<_> =
            free_writes(judgement).flat_map(|write| state.erp.names(&write.records)).collect();
        state.note_drafts(drafts.into_iter());
        state.erp.file_writes(&mut state.books, &state.secrets, &request);
        return Some((Query::WithdrawIfLocked(ticket), request));
    }
    carry_out_verdict(state, request, Leave::Read);
    None
}

/// The request is a free write, or one that the rules hold and the pass may cover.
pub fn finish_judging(state: &mut State, mut request: Box<Request>, history: History) {
    let mut leave = Leave::FreeWrite;
    if request.judgement.verdict == Verdict::Hold {
        match cover_with_pass(state, &request, &history) {
            Ok(approved) => {
                state.erp.file_writes(&mut state.books, &state.secrets, &request);
                (request.judgement.verdict, leave) = (Verdict::Allow, Leave::Approved(approved));
                request.judgement.reason += ", covered by an approval";
            }
            Err(why) => {
                state.books.write(Entry::Unlock(request.ticket));
                state.end_pass(why);
            }
        }
    } else if history.is_locked {
        (request.judgement.verdict, request.judgement.reason) = (Verdict::Deny, BEING_POSTED.into());
    }
    carry_out_verdict(state, request, leave);
}

fn cover_with_pass(state: &mut State, request: &Request, history: &History) -> Result<Approved, String> {
    let (judgement, writes) = (&request.judgement, evidence::writes_in(state, history, 0));
    let grant = state.phase.grant().filter(|_| !history.is_locked);
    let approval = grant.ok_or(BEING_POSTED)?.approval.clone();
    state.phase.with_pass(|pass| match pass.as_mut().zip(state.profile.wire.as_ref()) {
        Some((pass, wire)) => {
            pass.take_request(wire, &state.erp.records, judgement, (&state.books.session.id, &writes))
        }
        None => Err("there is no pass".into()),
    })?;
    let rule = judgement.rules.first().and_then(|rule| state.postings.note_covered_request(rule));
    Ok(Approved { approval, was_held: false, rule, subjects: state.erp.subjects(&records_of(judgement)) })
}

/// `leave` counts only if the request is allowed.
fn carry_out_verdict(state: &mut State, request: Box<Request>, leave: Leave) {
    let (verdict, rule, shown) =
        (request.judgement.verdict, request.judgement.reason.clone(), &request.decoded.shown);
    let is_read = verdict == Verdict::Allow && matches!(leave, Leave::Read);
    let recorded =
        state.secrets.redactor().request(if is_read { without_payload(shown) } else { shown.clone() });
    state.books.commit(EventKind::Request { verdict, rule: rule.clone(), request: recorded });
    match verdict {
        Verdict::Allow => state.erp.forward(&mut state.books, state.profile.wire.as_ref(), &request, leave),
        Verdict::Hold => _ = hold(state, request),
        Verdict::Deny => state.books.rule(request.ticket, Ruling::Refuse(format!("denied: {rule}"))),
    }
}

/// Gives the approval's id, unless the request had to be refused.
pub fn hold(state: &mut State, request: Box<Request>) -> Option<String> {
    let (ticket, evidence) = (request.ticket, evidence::of_request(state, &request));
    let id = state.open_approval(Subject::Request(request), evidence);
    state.memory.held_during_errand = id.clone().or(state.memory.held_during_errand.take());
    let no_room = "it needs an approval, and none can be opened during set-up or while many are waiting";
    state.books.rule(ticket, if id.is_some() { Ruling::Hold } else { Ruling::Refuse(no_room.into()) });
    id
}

/// What is known of a record changes only by what the host confirms here.
pub fn take_answer(state: &mut State, ticket: Ticket, answer: HostAnswer, is_posted: Option<bool>) {
    let Some(Sent { time, leave, calls, read }) = state.erp.take_sent(ticket) else { return };
    let answer = answer.as_ref().map(|(status, body)| Answer { status: *status, body });
    if let (Some(wire), Some(method), Some(answer)) = (&state.profile.wire, &read, &answer) {
        state.erp.records.learn(wire, method, answer, time);
    }
    let approved = match leave {
        Leave::Read => return,
        Leave::FreeWrite => None,
        Leave::Approved(approved) => Some(approved),
    };
    let rule = approved.as_ref().and_then(|approved| approved.rule.as_ref());
    let posting =
        rule.map(|rule| answer.as_ref().map_or_else(|| unknown(NO_ANSWER), |answer| rule.in_answer(answer)));
    let posting = posting.map(|said| ReadBack::correct(said, is_posted));
    let outcome = match (posting.as_ref().map(|posting| posting.state), &answer) {
        (Some(PostingState::Posted), _) => WriteOutcome::Confirmed,
        (Some(PostingState::Failed), _) => WriteOutcome::Refused,
        (None, Some(answer)) => answer.outcome(calls),
        _ => WriteOutcome::Unknown,
    };
    state.books.write(Entry::Answer(ticket, outcome, state.books.now));
    match outcome {
        WriteOutcome::Confirmed => {}
        WriteOutcome::Refused => state.end_pass("the ERP refused a write".into()),
        WriteOutcome::Unknown => state.end_pass("the ERP has not said what it made of a write".into()),
    }
    let Some(Approved { approval, was_held, subjects, .. }) = approved else { return };

    if outcome == WriteOutcome::Confirmed {
        state.books.write(Entry::Reviewed(subjects, time));
    }
    // Without the ERP's own answer the posting may still be running, so its lock is left to expire.
    let is_from_erp = answer.as_ref().is_some_and(|answer| !answer.may_be_a_proxys());
    if is_from_erp || outcome != WriteOutcome::Unknown {
        state.books.write(Entry::Unlock(ticket));
    }
    let mut alert =
        |why: &str| state.books.alert(AlertCause::PostingUnknown, format!("approval {approval}: {why}"));
    match (posting, &answer) {
        (Some(posting), _) => state.postings.conclude(&mut state.books, &state.secrets, &approval, posting),
        (None, _) if is_from_erp => {}
        (None, Some(answer)) => {
            alert(&format!("the answer was {}, which does not say what the ERP did", answer.status))
        }
        (None, None) => alert(NO_ANSWER),
    }
    if was_held {
        let outcome =
            if answer.is_some() || is_posted == Some(true) { Outcome::Done } else { Outcome::Unknown };
        state.postings.finish_step(&mut state.books, &approval, outcome, None);
    }
}

fn note(state: &mut State, event: EventKind) {
    let event = state.secrets.redact_event(event);
    if let EventKind::LoggedOut { error: Some(_), .. } = event {
        state.books.alert(AlertCause::LogoutFailed, event.describe());
    }
    state.books.note(event.clone());
    if let EventKind::EgressDenied { protocol, destination, count, noise: false } = event {
        state.memory.denials += count;
        meet_denial(state, protocol, destination);
    }
}

fn meet_denial(state: &mut State, protocol: String, destination: String) {
    let (detail, known) =
        (format!("the guest was refused {protocol} to {destination}"), &mut state.memory.denied_destinations);
    if known.len() < MAX_SEARCHED_DENIALS && known.insert(destination.clone()) {
        state.books.write(Entry::Denial { protocol, destination });
    }
    let is_listed = state.books.alerts().len() < MAX_DENIAL_ALERTS || state.books.alerts().contains(&detail);
    let alert = if is_listed { &detail } else { "the guest was refused more; see the recording" };
    state.books.alert(AlertCause::EgressDenied, alert.to_owned());
    match state.profile.on_denial {
        OnDenial::Alert => {}
        // A set-up cannot be taken up again halfway.
        OnDenial::Freeze if !matches!(state.phase, Phase::SettingUp { .. }) => _ = state.freeze(detail),
        OnDenial::Freeze | OnDenial::End => state.end(Ending::deliberate(detail)),
    }
}
