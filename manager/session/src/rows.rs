//! Rows that wait in the database: from the gate's news to an approval, and from that to its outcome.

use std::collections::BTreeSet;

use deskgate_api::{Evidence, Outcome, Posting, PostingState};
use deskgate_gate::profile::RowVerdict;
use deskgate_gate::sql::{self, JudgedRow, News, Sealed};

use crate::Ending;
use crate::state::State;
use crate::state::database::{Uncommitted, rolled_back};
use crate::state::inbox::Subject;

const MAX_REASONS: usize = 5;

pub fn take_news(state: &mut State, news: News) {
    let is_sealing = state.uncommitted == Uncommitted::Sealing;
    match news {
        News::Backlog(backlog) => state.uncommitted.learn(backlog),
        News::Busy if is_sealing => state.uncommitted = Uncommitted::Waiting,
        News::Sealed(sealed) if is_sealing => hold(state, *sealed),
        News::Busy | News::Sealed(_) => {}
        News::Concluded(posting) => conclude(state, posting),
        News::Lost(why) => {
            // The gate reports a commit's outcome by itself, so this one never began.
            conclude(state, rolled_back(&why));
            state.end(Ending::because(why));
        }
    }
}

fn hold(state: &mut State, Sealed { transaction, database, rows, names, keys }: Sealed) {
    let (profile, redactor) = (state.profile.clone(), state.secrets.redactor());
    let Some(rules) = profile.sql() else { return };
    let sql::Shown { summary, mut fields, document } =
        sql::show(rules, rows.iter().map(|row| &row.change), &names, &keys);
    fields.iter_mut().for_each(|field| state.secrets.redact_field(field));
    let held = rows.iter().filter(|row| row.verdict == RowVerdict::Hold);
    let reasons: BTreeSet<_> = held.map(JudgedRow::reason).collect();
    let holding = rules.rules.iter().map(toml::Spanned::get_ref).filter(|rule| reasons.contains(&rule.name));
    let subject =
        Subject::Rows { document, reviewers: holding.filter_map(|rule| rule.reviewers.clone()).collect() };
    let evidence = Evidence {
        summary: redactor.text(&summary),
        rule: Vec::from_iter(reasons.into_iter().take(MAX_REASONS)).join("; "),
        fields,
        transaction: Some(transaction),
        database: Some(database),
        agent_note: state.memory.last_note.clone(),
        ..Evidence::default()
    };
    state.uncommitted = Uncommitted::Held;
    match state.open_approval(subject, evidence) {
        Some(id) => state.memory.held_during_errand = Some(id),
        None => state.end(Ending::because("its rows need an approval, and none can be opened")),
    }
}

fn conclude(state: &mut State, posting: Posting) {
    let Uncommitted::Committing { approval } = &state.uncommitted else { return };
    let (approval, ending) = (approval.clone(), Ending::deliberate(posting.describe()));
    let (is_posted, is_known) =
        (posting.state == PostingState::Posted, posting.state != PostingState::Unknown);
    state.uncommitted = Uncommitted::Nothing;
    let has_failed = posting.state == PostingState::Failed;
    let earlier = state.books.session.posting.clone().filter(|earlier| earlier.state != PostingState::Failed);
    state.postings.conclude(&mut state.books, &state.secrets, &approval, posting);
    // An earlier posting of this session stands.
    if has_failed && earlier.is_some() {
        state.books.session.posting = earlier;
    }
    let outcome = if is_known { Outcome::Done } else { Outcome::Unknown };
    state.postings.finish_step(&mut state.books, &approval, outcome, None);
    if !is_posted {
        state.end(ending);
    }
}
