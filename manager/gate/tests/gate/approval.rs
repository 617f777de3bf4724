//! An approval is decided from what is stored of it, so each test stores and reopens it between the votes.

use std::collections::BTreeSet;
use std::time::Duration;

use deskgate_api::{Approval, ApprovalState, Decision, Evidence, NewSession, Session, Size, Timestamp};
use deskgate_gate::approval::{OpenApproval, Refusal, Tally};
use proptest::prelude::*;

use crate::seeded;

const PEOPLE: [&str; 5] = ["starter", "driver", "first", "second", "third"];

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// It expires at the second 10.
fn preparing() -> OpenApproval {
    let approval = Approval::preparing("a".into(), "s".into(), Evidence::default(), Duration::ZERO);
    OpenApproval::new(Approval { expires: at(10), ..approval }).unwrap()
}

fn pending(reviewers: u32) -> OpenApproval {
    let mut approval = preparing();
    approval.publish(Evidence { reviewers, ..Evidence::default() });
    approval
}

fn vote(
    approval: &mut OpenApproval,
    who: &str,
    approve: bool,
    digest: Option<&str>,
    second: i64,
) -> Result<Tally, Refusal> {
    *approval = OpenApproval::new(serde_json::from_value(serde_json::json!(**approval)).unwrap()).unwrap();
    let session =
        Session::starting("s".into(), "starter".into(), NewSession::default(), Size { width: 1, height: 1 });
    let session = Session { driven_by: vec!["driver".into()], ..session };
    let evidence_digest = digest.unwrap_or(&approval.evidence_digest).to_owned();
    approval.vote(&session, who.into(), Decision { approve, evidence_digest, reason: None }, at(second))
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn there_is_a_claim_exactly_when_enough_others_approved_in_time(
        needed in 1..3usize,
        votes in prop::collection::vec((0..PEOPLE.len(), prop::bool::weighted(0.9), prop::bool::weighted(0.9)), 0..13),
    ) {
        let (mut approval, mut approvers, mut is_rejected) = (pending(needed as u32), BTreeSet::new(), false);
        for (second, (person, approve, has_right_digest)) in (0..).zip(&votes) {
            let is_heard = *has_right_digest && second < 10 && !is_rejected && approvers.len() < needed;
            let counts = is_heard && (!approve || (*person >= 2 && approvers.insert(person)));
            is_rejected |= counts && !approve;
            let digest = (!has_right_digest).then_some("other");
            prop_assert_eq!(vote(&mut approval, PEOPLE[*person], *approve, digest, second).is_ok(), counts);
        }
        let (closed, claim) = approval.claim(at(votes.len() as i64));
        prop_assert_eq!(claim.is_some(), approvers.len() == needed && votes.len() < 10);
        prop_assert_eq!(claim.is_some(), closed.state == ApprovalState::Approved);
        prop_assert!(OpenApproval::new(closed).is_none());
    }
}

#[test]
fn each_refusal_says_why() {
    assert_eq!(vote(&mut preparing(), "first", true, None, 0), Err(Refusal::NotReady));
    let approval = &mut pending(2);
    assert_eq!(vote(approval, "first", true, Some("other"), 0), Err(Refusal::OtherEvidence));
    assert_eq!(vote(approval, "starter", true, None, 0), Err(Refusal::OwnSession));
    assert_eq!(vote(approval, "driver", true, None, 0), Err(Refusal::OwnInput));
    assert_eq!(vote(approval, "first", true, None, 0), Ok(Tally::NeedsMore));
    assert_eq!(vote(approval, "first", true, None, 0), Err(Refusal::SameReviewer));
    assert_eq!(vote(approval, "second", true, None, 10), Err(Refusal::Expired));
    assert_eq!(vote(approval, "second", true, None, 9), Ok(Tally::Agreed));
    assert_eq!(vote(approval, "third", false, None, 9), Err(Refusal::Closed));
}

#[test]
fn evidence_is_published_once() {
    let mut approval = pending(2);
    approval.publish(Evidence { reviewers: 1, ..Evidence::default() });
    assert_eq!((approval.evidence.reviewers, &approval.evidence_digest), (2, &pending(2).evidence_digest));
}
