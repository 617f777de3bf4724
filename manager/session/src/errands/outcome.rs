//! Checking whether an approved step's outcome has shown. Wait for [`look`], then call [`conclude`].

use super::wait::{Wait, Wake};
use crate::guest::Task;
use crate::state::{State, seconds};

pub fn look(state: &mut State, before_input: bool) -> Wait {
    if state.phase.pass().is_some_and(|pass| pass.is_used_up()) {
        watch_screen(state);
    }
    let needs_messages = state.postings.needs_messages(state.phase.pass().is_some(), before_input);
    Wait::guest(Task::ReadMessages).only_if(needs_messages && !state.phase.is_frozen())
}

pub fn conclude(state: &mut State, wake: Wake, before_input: bool) {
    let has_pass = state.phase.pass().is_some();
    let decided = state.postings.check(state.books.now, wake.messages(), has_pass, before_input);
    state.conclude_sequence(decided);
}

pub fn watch_screen(state: &mut State) {
    state.postings.watch_screen(state.books.now, seconds(state.profile.limits.outcome_seconds.0));
}
