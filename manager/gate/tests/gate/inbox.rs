//! Random histories of a session and its approvals, against what must hold after every move.

use std::collections::{BTreeMap, BTreeSet};

use deskgate_api::{Decision, SessionState, Timestamp};
use deskgate_gate::inbox::{Inbox, MAX_OPEN_APPROVALS, Refusal, Tally};
use proptest::prelude::*;

use crate::seeded;

const LIFETIME: i64 = 10;
const PEOPLE: [&str; 3] = ["starter", "first", "second"];

#[derive(Clone, Debug)]
enum Move {
    Ready,
    End,
    Hold,
    Tick,
    Publish { back: usize, reviewers: u32 },
    Vote { back: usize, person: usize, approve: bool, right_digest: bool },
    Claim { back: usize },
    Close { back: usize },
}

fn any_move() -> impl Strategy<Value = Move> {
    let vote = (0..2usize, 0..3usize, prop::bool::weighted(0.9), prop::bool::weighted(0.9));
    prop_oneof![
        8 => Just(Move::Ready),
        1 => Just(Move::End),
        8 => Just(Move::Hold),
        20 => Just(Move::Tick),
        15 => (0..2usize, 1..3u32).prop_map(|(back, reviewers)| Move::Publish { back, reviewers }),
        40 => vote.prop_map(|(back, person, approve, right_digest)| Move::Vote { back, person, approve, right_digest }),
        20 => (0..2usize).prop_map(|back| Move::Claim { back }),
        3 => (0..2usize).prop_map(|back| Move::Close { back }),
    ]
}

/// What the test itself saw happen to an approval.
#[derive(Default)]
struct Seen {
    expires: i64,
    needed: Option<usize>,
    approvers: BTreeSet<usize>,
    rejected: bool,
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn decision(approve: bool, digest: &str) -> Decision {
    Decision { approve, evidence_digest: digest.into(), reason: None }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_step_runs_exactly_when_it_may_and_the_session_state_follows(moves in prop::collection::vec(any_move(), 0..120)) {
        let mut inbox = Inbox::new(PEOPLE[0]);
        let mut open = BTreeMap::<usize, Seen>::new();
        let (mut now, mut made, mut was_ready, mut has_ended) = (0, 0usize, false, false);
        for next in moves {
            let id = |back| made.saturating_sub(back);
            match next {
                Move::Ready => {
                    inbox.ready();
                    was_ready = true;
                }
                Move::Tick => now += 1,
                Move::End => {
                    let given_up: BTreeSet<_> = inbox.end().into_iter().map(|(_, step)| step).collect();
                    prop_assert_eq!(given_up, std::mem::take(&mut open).into_keys().collect());
                    has_ended = true;
                }
                Move::Hold => {
                    made += 1;
                    let is_taken = inbox.hold(&made.to_string(), made, at(now + LIFETIME)).is_ok();
                    prop_assert_eq!(is_taken, was_ready && !has_ended && open.len() < MAX_OPEN_APPROVALS);
                    open.extend(is_taken.then(|| (made, Seen { expires: now + LIFETIME, ..Seen::default() })));
                }
                Move::Publish { back, reviewers } => {
                    inbox.publish(&id(back).to_string(), "digest", reviewers);
                    open.entry(id(back)).and_modify(|seen| _ = seen.needed.get_or_insert(reviewers as usize));
                }
                Move::Vote { back, person, approve, right_digest } => {
                    let tally = inbox.vote(&id(back).to_string(), PEOPLE[person], &decision(approve, if right_digest { "digest" } else { "other" }), at(now));
                    let seen = open.get_mut(&id(back)).filter(|seen| right_digest && now < seen.expires && !seen.rejected && seen.needed > Some(seen.approvers.len()));
                    let counts = seen.is_some_and(|seen| {
                        seen.rejected = !approve;
                        !approve || (person != 0 && seen.approvers.insert(person))
                    });
                    prop_assert_eq!(tally.is_ok(), counts);
                }
                Move::Claim { back } => {
                    let may_run = open.get(&id(back)).is_some_and(|seen| seen.needed == Some(seen.approvers.len()) && !seen.rejected && now < seen.expires);
                    prop_assert_eq!(inbox.claim(&id(back).to_string(), at(now)).map(|(step, _)| step), may_run.then(|| id(back)));
                    open.retain(|known, _| !(may_run && *known == id(back)));
                }
                Move::Close { back } => prop_assert_eq!(inbox.close(&id(back).to_string()).is_some(), open.remove(&id(back)).is_some()),
            }
            let expected = match (has_ended, was_ready, open.is_empty()) {
                (true, ..) => SessionState::Ended,
                (_, false, _) => SessionState::Starting,
                (_, _, true) => SessionState::Running,
                _ => SessionState::Held,
            };
            prop_assert_eq!(inbox.state(), expected);
        }
    }
}

#[test]
fn each_refusal_says_why() {
    let mut inbox = Inbox::new("starter");
    inbox.ready();
    inbox.hold("a", (), at(10)).unwrap();
    assert_eq!(inbox.vote("a", "first", &decision(true, ""), at(0)), Err(Refusal::NotReady));
    inbox.publish("a", "digest", 2);
    let mut vote = |person, digest, second| inbox.vote("a", person, &decision(true, digest), at(second));
    assert_eq!(vote("first", "other", 0), Err(Refusal::OtherEvidence));
    assert_eq!(vote("starter", "digest", 0), Err(Refusal::OwnSession));
    assert_eq!(vote("first", "digest", 0), Ok(Tally::NeedsMore));
    assert_eq!(vote("first", "digest", 0), Err(Refusal::SameReviewer));
    assert_eq!(vote("second", "digest", 10), Err(Refusal::Expired));
    assert_eq!(vote("second", "digest", 9), Ok(Tally::Agreed));
    assert!(inbox.claim("a", at(9)).is_some() && inbox.claim("a", at(9)).is_none());
}
