//! The first held step of a job's run: it is parked, or it meets the approval that was.

use std::collections::HashSet;

use deskgate_api::{EventKind, Evidence, FieldChange, Write, WrittenValue};
use deskgate_gate::same_change;

use crate::Ending;
use crate::gateway::Ruling;
use crate::state::inbox::{Held, Subject};
use crate::state::{JobTerms, LeftDown, State};

const PARKED: &str = "its approval is parked";
const MAX_ADOPTIONS: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It waits for a reviewer with its VM.
    Live,
    Parked,
    /// The parked decisions count for it.
    Approved,
}

fn written_values<'a>(
    writes: impl Iterator<Item = &'a Write>,
) -> impl Iterator<Item = (&'a String, &'a WrittenValue)> {
    writes.flat_map(|write| write.values.iter().map(|value| (&write.record, value)))
}

/// What the reviewers of the parked approval have not seen. `None` if there is no such approval.
fn news(state: &State, terms: &JobTerms, evidence: &Evidence) -> Option<Vec<String>> {
    let (approved, session) = (terms.approved.as_ref()?, &state.books.session);
    let run = session.job.as_ref()?;
    let mut news = same_change::differences(
        &approved.evidence,
        evidence,
        &state.profile.evidence,
        terms.draft.is_some(),
    );
    let is_known = |write: &&Write| {
        write.session == session.id
            || run.earlier_sessions.contains(&write.session)
            || approved.evidence.writes.iter().any(|shown| shown.is_same_call(write))
    };
    news.extend(
        evidence
            .writes
            .iter()
            .find(|write| !is_known(write))
            .map(|write| format!("session {} wrote to the record", write.session)),
    );
    let shown: HashSet<_> = written_values(approved.evidence.writes.iter()).collect();
    let mut own = written_values(evidence.writes.iter().filter(|write| write.session == session.id));
    news.extend(
        own.find(|written| !shown.contains(written))
            .map(|(record, value)| format!("this run wrote {} to {record}", value.field)),
    );
    let is_barred = |person| run.barred.contains(person) || session.driven_by.contains(person);
    let drivers = approved.decisions.iter().filter(|decision| is_barred(&decision.reviewer));
    news.extend(drivers.map(|decision| format!("{} has driven this job", decision.reviewer)));
    if news.is_empty()
        && evidence.warnings.iter().any(|warning| !approved.evidence.warnings.contains(warning))
    {
        news.push("there is a new warning".into());
    }
    if evidence
        .faint_texts
        .iter()
        .any(|faint| approved.evidence.faint_texts.iter().all(|seen| seen.text != faint.text))
    {
        news.push("there is new faint text".into());
    }
    if state.memory.adoptions >= MAX_ADOPTIONS {
        news.push("the record kept changing while it was being posted".into());
    }
    if state.books.now >= approved.expires {
        news.push("the approval has lapsed".into());
    }
    Some(news)
}

/// For the rules that choose reviewers: in a reopened draft, the values before are those that the first run found.
pub fn with_first_baseline(state: &State, fields: &[FieldChange]) -> Vec<FieldChange> {
    let (mut fields, terms) = (fields.to_vec(), state.job.as_ref().filter(|_| !state.memory.has_claimed));
    if let Some(first) = terms.and_then(|terms| terms.draft.as_ref()) {
        same_change::keep_baseline(&first.fields, &mut fields);
    }
    fields
}

/// Decides what becomes of the approval, and completes its evidence for that.
pub fn prepare(state: &State, evidence: &mut Evidence) -> Fate {
    let session = &state.books.session;
    let Some((terms, run)) = state.job.as_ref().zip(session.job.as_ref()) else { return Fate::Live };
    if state.memory.has_claimed {
        return Fate::Live;
    }
    same_change::mark(&mut evidence.fields, &state.profile.evidence, session.created..=state.books.now);
    let news = match news(state, terms, evidence) {
        Some(news) if news.is_empty() => return Fate::Approved,
        news => news.unwrap_or_default(),
    };
    let news = news.iter().map(|news| format!("Since this was approved: {news}"));
    evidence.warnings.splice(..0, news.chain(terms.notes.iter().cloned()));
    terms.draft.iter().for_each(|first| same_change::keep_baseline(&first.fields, &mut evidence.fields));

    let leaves_no_draft = run.drafts.is_empty() && state.profile.sees_all_writes();
    // What a person has done in a takeover, no later run would repeat.
    let can_repeat = (leaves_no_draft || terms.may_leave_draft) && session.driven_by.is_empty();
    if terms.may_park && can_repeat && same_change::can_compare(evidence) { Fate::Parked } else { Fate::Live }
}

/// Lets go of what the published approval held, leaves it open in the store, and ends the session.
pub fn park(state: &mut State, id: &str) {
    let Some(Held { subject, .. }) = state.phase.inbox().and_then(|inbox| inbox.remove(id)) else { return };
    state.books.commit(EventKind::ApprovalParked { approval: id.to_owned() });
    match subject {
        Subject::Request(request) => state.books.rule(request.ticket, Ruling::Refuse(PARKED.into())),
        _ => state.leave_down(LeftDown::Buttons),
    }
    state.end(Ending::deliberate(PARKED));
}
