//! Two whole sessions at a time, on a fake guest and a fake ERP, through seeded random orders of input,
//! requests, errors, decisions, freezes, takeovers, time-outs and crashes. `checks` says what must hold.

mod checks;
mod erp;
mod guest;
mod journal;
mod moves;
mod world;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use deskgate_api::{Action, ApprovalState, NewSession, Session};
use deskgate_gate::profile::Profile;
use deskgate_session::{Command, Ending, Shell, Terms};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::erp::FakeGateway;
use crate::guest::{FakeGuest, SCREEN, click};
use crate::journal::FakeJournal;
use crate::moves::{Move, Seat, any_move};
use crate::world::{Call, World, take};

const CASES: u32 = 2000;

static PROFILE: LazyLock<Arc<Profile>> =
    LazyLock::new(|| Profile::parse(include_bytes!("profile.toml")).unwrap().into());

/// The task gives the session's number if it closed its books with no failure.
async fn start(world: &World, session: usize, tasks: &mut JoinSet<Option<usize>>) -> Seat {
    let info = Session::starting(session.to_string(), "starter".into(), NewSession::default(), SCREEN);
    let terms = Terms {
        session: Session { created: world.now(), ..info },
        profile: PROFILE.clone(),
        hardware: Default::default(),
        screen: SCREEN,
        secrets: Vec::new(),
        expected: Vec::new(),
        document: None,
        seed: [session as u8; 32],
    };
    let ((wire, traffic), (handle, mut mailbox)) =
        (tokio::sync::mpsc::unbounded_channel(), deskgate_session::mailbox());
    world.facts().desktops[session].traffic = Some(wire);
    let (gateway, journal) = (
        FakeGateway { world: world.clone(), session, traffic },
        FakeJournal { world: world.clone(), session },
    );
    let guest =
        FakeGuest { world: world.clone(), session, pointer: None.into(), observed_quantity: 0.into() };
    let (mut shell, abort) = (Shell::new(terms, gateway, journal), CancellationToken::new());
    let (own, aborted) = (handle.clone(), abort.clone());
    let task = tasks.spawn(async move {
        let ran = aborted.run_until_cancelled(shell.run(&guest, &mut mailbox)).await;
        if let Some(Err(failure)) = &ran {
            let mut facts = guest.world.facts();
            let is_injected = facts.desktops[session].has_journal_failed;
            facts.violations.extend((!is_injected).then(|| failure.to_string()));
        }
        let closed = shell.close(own.begin_end(Ending::manager_stopped())).await;
        (ran == Some(Ok(())) && closed.is_ok()).then_some(session)
    });
    handle.ask(|reply| Command::UntilReady { reply }).await.unwrap();
    erp::send(world.clone(), session, Call::Read).await;
    Seat { world: world.clone(), session, handle, abort, task }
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
    seats.iter().for_each(|seat| _ = seat.handle.begin_end(Ending::because("the simulation is over")));
    let finish = async {
        let mut closed = Vec::new();
        while let Some(ended) = sessions.join_next().await {
            closed.extend(ended.unwrap_or_else(|error| {
                error.try_into_panic().ok().map(|panic| std::panic::resume_unwind(panic))
            }));
        }
        calls.join_all().await;
        closed
    };
    let closed = tokio::time::timeout(Duration::from_secs(600), finish)
        .await
        .expect("a session or a call never ended");
    take(4000).await;
    closed.into_iter().for_each(|session| world.facts().check_books(session));
    world
}

fn run(moves: Vec<(usize, Move, u64)>) -> World {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(simulate(moves))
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
