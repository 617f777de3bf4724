//! Two whole sessions at a time, on a fake guest and a fake ERP, through seeded random orders of input,
//! requests, errors, decisions, freezes, takeovers, time-outs and crashes. `checks` says what must hold.

mod checks;
mod database;
mod erp;
mod guest;
mod journal;
mod moves;
mod sessions;
mod world;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use deskgate_api::{Action, ApprovalState};
use deskgate_gate::profile::Profile;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tokio::task::JoinSet;

use crate::erp::FakeGateway;
use crate::guest::click;
use crate::moves::{Move, Seat, any_move};
use crate::world::{Call, World, take};

const CASES: u32 = 2000;

static PROFILE: LazyLock<Arc<Profile>> =
    LazyLock::new(|| Profile::parse(include_bytes!("profile.toml")).unwrap().into());

async fn start(world: &World, session: usize, tasks: &mut JoinSet<Option<usize>>) -> Seat {
    let gateway = |traffic| FakeGateway { world: world.clone(), session, traffic };
    let seat = sessions::start(world, session, PROFILE.clone(), gateway, tasks).await;
    erp::send(world.clone(), session, Call::Read).await;
    seat
}

/// Each move has its session, and the milliseconds until the next.
async fn simulate(moves: Vec<(usize, Move, u64)>) -> World {
    let (world, mut sessions, mut calls) = (World::new(), JoinSet::new(), JoinSet::new());
    let seats = [start(&world, 0, &mut sessions).await, start(&world, 1, &mut sessions).await];
    for (session, next, pause) in moves {
        let pause = if matches!(next, Move::WaitPastExpiry) { 59_000 + pause } else { pause };
        seats[session].make(next, &mut calls);
        take(pause).await;
    }
    take(4000).await;
    sessions::end(&world, &seats, sessions, calls).await;
    world
}

fn run(moves: Vec<(usize, Move, u64)>) -> World {
    sessions::with_paused_clock(simulate(moves))
}

fn approval_states(world: &World) -> Vec<ApprovalState> {
    world.facts().store.approvals.values().map(|approval| approval.state).collect()
}

#[test]
fn a_batch_stops_at_a_held_request_even_if_that_is_rejected_before_the_input_ends() {
    let book_then_type = Move::Act { by_person: false, actions: vec![click(4), Action::type_text("1")] };
    let reject = Move::Decide { reviewer: "rita", approve: false };
    let world = run(vec![(0, Move::SlowInput, 0), (0, book_then_type, 750), (0, reject, 0)]);
    assert_eq!(approval_states(&world), [ApprovalState::Rejected]);
    assert_eq!(world.facts().desktops[0].quantity, 0);
}

#[test]
fn a_request_whose_client_hangs_up_while_the_decision_is_recorded_is_not_sent() {
    let approve = Move::Decide { reviewer: "rita", approve: true };
    let world = run(vec![(0, Move::Send(Call::Post), 100), (0, approve, 1), (0, Move::HangUp, 0)]);
    assert_eq!(approval_states(&world), [ApprovalState::Withdrawn]);
    assert!(world.facts().posted.is_empty());
}

#[test]
fn a_pass_does_not_cover_a_record_that_someone_else_has_changed() {
    for change in [None, Some(Some(7)), Some(None)] {
        let post = Move::Act { by_person: false, actions: vec![click(2)] };
        let approve = Move::Decide { reviewer: "rita", approve: true };
        let meanwhile = change.map(|change| (0, Move::ChangeBehindItsBack(change), 0));
        let world = run([(0, post, 1000)].into_iter().chain(meanwhile).chain([(0, approve, 1000)]).collect());
        let facts = world.facts();
        assert_eq!(
            (facts.posted.len(), facts.store.approvals.len()),
            if change.is_none() { (1, 1) } else { (0, 2) },
            "{change:?}"
        );
        assert_eq!(facts.violations, [""; 0]);
    }
}

#[test]
fn nothing_held_happens_without_its_approval_or_twice_or_before_its_record() {
    let config =
        Config { cases: CASES, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let session = prop::bool::weighted(0.15).prop_map(usize::from);
    let pause = prop_oneof![3 => 0..12u64, 3 => 12..150u64, 1 => 150..2500u64];
    let seen = RefCell::new(BTreeMap::<String, u32>::new());
    let result =
        TestRunner::new(config).run(&prop::collection::vec((session, any_move(), pause), 1..50), |moves| {
            let world = run(moves);
            let facts = world.facts();
            for approval in facts.store.approvals.values() {
                let subject = if approval.evidence.request.is_some() { "request" } else { "step" };
                let end = approval
                    .posting
                    .as_ref()
                    .map_or(approval.state.as_str(), |posting| posting.state.as_str());
                *seen.borrow_mut().entry(format!("{subject} {end}")).or_default() += 1;
            }
            prop_assert!(facts.violations.is_empty(), "{:#?}", facts.violations);
            Ok(())
        });
    result.unwrap_or_else(|failure| panic!("{failure}"));

    // A session that refused everything would pass the checks too.
    let seen = seen.into_inner();
    for end in ["posted", "failed", "unknown", "rejected", "expired", "stale", "withdrawn"] {
        for subject in ["step", "request"] {
            assert!(
                seen.get(&format!("{subject} {end}")) >= Some(&10),
                "too few cases of a {subject} {end}: {seen:?}"
            );
        }
    }
}
