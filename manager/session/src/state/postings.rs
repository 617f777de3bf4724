//! Following an approved step to what the application made of it.

use std::collections::BTreeMap;
use std::time::Duration;

use deskgate_api::{
    ActionResult, AlertCause, Approval, ApprovalState, EventKind, Outcome, Posting, PostingState, Source,
    Timestamp,
};
use deskgate_gate::outcome::OutcomeRule;
use deskgate_gate::pass::Pass;
use deskgate_gate::profile::WireRule;

use super::books::Books;
use super::secrets::Secrets;

const LOOK_AGAIN: Duration = Duration::from_millis(500);

/// Where the outcome of an approved step will show.
pub enum Sign {
    /// In the answer to this rule's request, which the pass covers.
    Answer { rule: String, has_sent_others: bool },
    /// Among the screen's messages. Those that showed `earlier` are no news, and if they could not be read, none is.
    Screen { rule: Box<OutcomeRule>, earlier: Option<Vec<String>>, watch: Option<Watch> },
}

/// The screen is watched from the moment that the approved sequence is complete.
#[derive(Clone, Copy)]
pub struct Watch {
    next_look: Timestamp,
    deadline: Timestamp,
}

#[derive(Default)]
pub struct Postings {
    /// Approvals whose step has begun, until nothing more will be added to them.
    approved: BTreeMap<String, Approval>,
    awaited: Option<(String, Sign)>,
    last_posted: Option<String>,
    /// The agent's next answer tells of it.
    unreported: Option<Posting>,
}

pub fn unknown(why: &str) -> Posting {
    Posting::new(PostingState::Unknown, Some(why.to_owned()))
}

fn is_awaited(approval: &Approval) -> bool {
    approval.posting.as_ref().is_some_and(|posting| posting.state == PostingState::Awaited)
}

impl Postings {
    pub fn follow(&mut self, approval: &Approval, sign: Option<Sign>) {
        self.awaited = sign.map(|sign| (approval.id.clone(), sign)).or(self.awaited.take());
        self.approved.insert(approval.id.clone(), approval.clone());
    }

    pub fn last_posted(&self) -> Option<String> {
        self.last_posted.clone()
    }

    pub fn take_unreported(&mut self) -> Option<Posting> {
        self.unreported.take()
    }

    fn amend(&mut self, books: &mut Books, id: &str, change: impl FnOnce(&mut Approval)) -> Option<Approval> {
        let mut approval = self.approved.remove(id)?;
        change(&mut approval);
        if approval.outcome.is_none() || is_awaited(&approval) {
            self.approved.insert(id.to_owned(), approval.clone());
        }
        books.save_approval(&approval, ApprovalState::Approved);
        Some(approval)
    }

    pub fn conclude(&mut self, books: &mut Books, secrets: &Secrets, id: &str, mut posting: Posting) {
        self.awaited.take_if(|(awaited, _)| awaited == id);
        let record = self.approved.get(id).and_then(|approval| approval.posting.as_ref()?.document.clone());
        let redact = |text: String| secrets.redactor().text(&text);
        (posting.document, posting.message) =
            (posting.document.or(record).map(redact), posting.message.map(redact));
        books.commit(EventKind::Posting { approval: id.to_owned(), posting: posting.clone() });
        (books.session.posting, self.unreported) = (Some(posting.clone()), Some(posting.clone()));
        books.save_session();
        self.amend(books, id, |approval| approval.posting = Some(posting.clone()));
        if posting.state == PostingState::Posted {
            self.last_posted = Some(id.to_owned());
        } else if posting.state == PostingState::Unknown {
            books.alert(AlertCause::PostingUnknown, format!("approval {id}: {}", posting.describe()));
        }
    }

    /// `rest` says why the step's action did not simply finish.
    pub fn finish_step(
        &mut self,
        books: &mut Books,
        id: &str,
        outcome: Outcome,
        rest: Option<ActionResult>,
    ) -> Option<Approval> {
        books.commit(EventKind::StepFinished { approval: id.to_owned(), outcome });
        self.unreported = None;
        let approval =
            self.amend(books, id, |approval| (approval.outcome, approval.rest) = (Some(outcome), rest))?;
        let about = format!("approval {id}:");
        let has_alert = books.alerts().iter().any(|detail| detail.starts_with(&about));
        if approval.posting.is_none() && approval.is_in_doubt() && !has_alert {
            books.alert(
                AlertCause::PostingUnknown,
                format!("{about} it is not known whether its step arrived"),
            );
        }
        Some(approval)
    }

    /// For a request that a pass covers: how to read its answer, if that tells of the posting.
    pub fn note_covered_request(&mut self, sent: &WireRule) -> Option<OutcomeRule> {
        let (_, Sign::Answer { rule, has_sent_others }) = self.awaited.as_mut()? else { return None };
        *has_sent_others = true;
        if *rule == sent.name { self.awaited.take().and(sent.outcome.clone()) } else { None }
    }

    /// The approval that was awaited, and its posting now that no sign will come.
    pub fn stop_awaiting(&mut self, why: &str) -> Option<(String, Posting)> {
        let (id, sign) = self.awaited.take()?;
        let posting = match sign {
            Sign::Answer { has_sent_others: true, .. } => {
                unknown(&format!("{why}, when only some of its requests were sent"))
            }
            Sign::Answer { .. } => Posting {
                source: Some(Source::Wire),
                ..Posting::new(PostingState::Failed, Some(format!("{why}, and the request was not sent")))
            },
            Sign::Screen { .. } => unknown(why),
        };
        Some((id, posting))
    }

    /// For steps that the end of the session cut off.
    pub fn give_up(&mut self, books: &mut Books, secrets: &Secrets) {
        for (id, approval) in self.approved.clone() {
            if is_awaited(&approval) {
                self.conclude(books, secrets, &id, unknown("the session ended"));
            }
            if approval.outcome.is_none() {
                self.finish_step(books, &id, Outcome::Unknown, None);
            }
        }
    }

    /// When [`Self::check`] may next have something to say.
    pub fn next_check(&self, pass: Option<&Pass>) -> Option<Timestamp> {
        match (&self.awaited.as_ref()?.1, pass) {
            (Sign::Screen { watch: Some(watch), .. }, _) => Some(watch.next_look),
            (Sign::Screen { .. }, Some(pass)) if pass.is_used_up() => Some(Timestamp::MIN),
            (_, pass) => pass.is_none().then_some(Timestamp::MIN),
        }
    }

    /// Begins to watch the screen for the outcome, unless it is watched already.
    pub fn watch_screen(&mut self, now: Timestamp, limit: Duration) {
        if let Some((_, Sign::Screen { watch, .. })) = &mut self.awaited {
            watch.get_or_insert(Watch { next_look: now, deadline: now + limit });
        }
    }

    /// Between the inputs of an unfinished sequence there is nothing to see yet.
    pub fn needs_messages(&self, has_pass: bool, before_input: bool) -> bool {
        matches!(&self.awaited, Some((_, Sign::Screen { watch, .. })) if watch.is_some() || !has_pass || !before_input)
    }

    /// The approval and its posting, if that is decided now. With `before_input`, the screen is about to
    /// change, so a complete sequence has its last chance.
    pub fn check(
        &mut self,
        now: Timestamp,
        messages: Option<(Vec<String>, Source)>,
        has_pass: bool,
        before_input: bool,
    ) -> Option<(String, Posting)> {
        const STOPPED: &str = "the approved sequence stopped";
        let (id, Sign::Screen { rule, earlier, watch }) = self.awaited.as_mut()? else {
            return if has_pass { None } else { self.stop_awaiting(STOPPED) };
        };
        let has_stopped = watch.is_none() && !has_pass;
        let found = messages.zip(earlier.as_ref()).and_then(|((mut texts, source), earlier)| {
            texts.retain(|text| !earlier.contains(text));
            rule.on_screen(&texts, source)
        });
        // After other input, a message of failure may be about that.
        match (found.filter(|posting| !has_stopped || posting.state == PostingState::Posted), watch) {
            (Some(posting), _) => Some((id.clone(), posting)),
            _ if has_stopped => self.stop_awaiting(STOPPED),
            (_, Some(watch)) if !before_input && now < watch.deadline => {
                watch.next_look = now + LOOK_AGAIN;
                None
            }
            (_, Some(_)) => self.stop_awaiting("the screen showed neither sign"),
            (_, None) => None,
        }
    }
}
