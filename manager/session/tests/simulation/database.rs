//! A session behind a fake database gate, whose application writes whenever it likes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use deskgate_api::{Action, ApprovalState, EventKind, Posting, PostingState};
use deskgate_gate::profile::Profile;
use deskgate_gate::sql::{self, Backlog, News, Order, RowChange, Sealed};
use deskgate_session::gateway::{Gateway, Ruling, Ticket, Traffic};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

use crate::moves::Move;
use crate::sessions;
use crate::world::{World, take};

const PROFILE: &str = "image = 'x'\nlimits.approval_seconds = 60\n[sql]\n\
    [egress]\nhost = 'db'\nports = [{ port = 1, protocol = 'postgres' }]";

#[derive(Clone, Debug)]
enum Step {
    Session(Move),
    /// The application commits one more row, and with `true` begins to write another.
    Write(bool),
    /// It deletes all that it wrote.
    Undo,
    LoseConnection,
    FailNextCommit,
}

#[derive(Default)]
struct Transaction {
    number: u32,
    rows: u32,
    is_writing: bool,
    is_sealed: bool,
    is_gone: bool,
    fails: bool,
}

#[derive(Clone)]
struct Gate(World, Arc<Mutex<Transaction>>);

struct Link(Gate, UnboundedReceiver<Traffic>);

impl Gate {
    fn tell(&self, news: News) {
        self.0.facts().desktops[0]
            .traffic
            .iter()
            .zip([news])
            .for_each(|(wire, news)| _ = wire.send(Traffic::Database(news)));
    }

    fn take(&self, step: Step) {
        let own = &mut *self.1.lock().unwrap();
        match step {
            _ if own.is_gone => {}
            Step::LoseConnection if own.rows > 0 => {
                own.is_gone = true;
                self.tell(News::Backlog(Backlog::Deferred));
                self.tell(News::Lost("a colleague waited".into()));
            }
            Step::Write(goes_on) if !own.is_sealed => {
                (own.rows, own.is_writing) = (own.rows + 1, goes_on);
                self.tell(News::Backlog(Backlog::Held));
            }
            Step::Undo if !own.is_sealed => {
                (own.rows, own.is_writing) = (0, false);
                self.tell(News::Backlog(Backlog::Empty));
            }
            Step::FailNextCommit => own.fails = true,
            _ => {}
        }
    }

    fn obey(&self, order: Order) {
        let own = &mut *self.1.lock().unwrap();
        match order {
            _ if own.is_gone => {}
            Order::RollBack => own.is_gone = true,
            Order::Seal if own.rows == 0 => {}
            Order::Seal if own.is_writing => self.tell(News::Busy),
            Order::Seal => {
                own.is_sealed = true;
                let row = |id: u32| RowChange {
                    table: "t".into(),
                    columns: ["id".into()].into(),
                    before: None,
                    after: Some(vec![Some(id.to_string())]),
                };
                let rows = (0..own.rows).map(|id| sql::judge(&Default::default(), row(id))).collect();
                let sealed = Sealed {
                    keys: Default::default(),
                    transaction: own.number.to_string(),
                    database: String::new(),
                    rows,
                    names: Default::default(),
                };
                self.tell(News::Sealed(sealed.into()));
            }
            Order::Commit => {
                self.check_commit(own);
                self.tell(News::Concluded(Posting::new(
                    if own.fails { PostingState::Failed } else { PostingState::Posted },
                    None,
                )));
                *own = Transaction { number: own.number + 1, is_gone: own.fails, ..Default::default() };
            }
        }
    }

    fn check_commit(&self, own: &Transaction) {
        let facts = &mut *self.0.facts();
        let is_recorded = |id: &String| {
            facts.desktops[0].recording.iter().any(|event| {
                matches!(event, EventKind::ApprovalClosed { approval, state: ApprovalState::Approved, .. } if approval == id)
            })
        };
        let approved = facts.store.approvals.values().find(|approval| {
            approval.state == ApprovalState::Approved
                && approval.evidence.transaction == Some(own.number.to_string())
                && approval.evidence.fields.len() == own.rows as usize
                && is_recorded(&approval.id)
        });
        match approved.filter(|_| own.is_sealed) {
            Some(approval) => facts.posted.extend((!own.fails).then(|| approval.id.clone())),
            None => facts.violations.push(format!("{} rows were committed without their approval", own.rows)),
        }
    }
}

impl Gateway for Link {
    async fn next(&mut self) -> Option<Traffic> {
        self.1.recv().await
    }

    fn rule(&mut self, _: Ticket, ruling: Ruling) {
        panic!("{ruling:?}, though nothing waits for one");
    }

    fn order(&mut self, order: Order) {
        let gate = self.0.clone();
        tokio::spawn(async move {
            take(30).await;
            gate.obey(order);
        });
    }

    fn has_client_gone(&self, _: Ticket) -> bool {
        false
    }

    fn set_cut(&mut self, _: bool) {}
}

async fn simulate(steps: Vec<(Step, u64)>) -> World {
    let (world, mut tasks, mut calls) = (World::new(), JoinSet::new(), JoinSet::new());
    let (gate, profile) = (Gate(world.clone(), Arc::default()), Profile::parse(PROFILE.as_bytes()).unwrap());
    let seat =
        sessions::start(&world, 0, profile.into(), |traffic| Link(gate.clone(), traffic), &mut tasks).await;
    for (step, pause) in steps.into_iter().chain([(Step::Session(Move::Resume), 15_000)]) {
        let pause = if matches!(step, Step::Session(Move::WaitPastExpiry)) { 59_000 + pause } else { pause };
        match step {
            Step::Session(next) => seat.make(next, &mut calls),
            other => gate.take(other),
        }
        take(pause).await;
    }
    let is_asked =
        world.facts().store.approvals.values().any(|approval| approval.state == ApprovalState::Pending);
    let is_forgotten = {
        let own = gate.1.lock().unwrap();
        !seat.task.is_finished() && (own.is_gone || (own.rows > 0 && !own.is_writing && !is_asked))
    };
    world
        .facts()
        .violations
        .extend(is_forgotten.then(|| "the session goes on, with rows that nobody is asked about".into()));
    sessions::end(&world, &[seat], tasks, calls).await;
    world
}

#[test]
fn rows_are_committed_only_on_their_approval_and_are_never_left_unasked() {
    let act = Move::Act { by_person: false, actions: vec![Action::type_text("1")] };
    let decide = prop::bool::weighted(0.9).prop_map(|approve| Move::Decide { reviewer: "rita", approve });
    let disturbance = select(vec![
        Move::Freeze,
        Move::Resume,
        Move::TakeOver,
        Move::HandBack,
        Move::WaitPastExpiry,
        Move::WaitPastExpiry,
        Move::WaitPastExpiry,
        Move::FallSilent { tasks: 1 },
        Move::FillDisk { after_entries: 3 },
        Move::End,
        Move::Abort,
        Move::Crash,
    ]);
    let step = prop_oneof![
        10 => prop::bool::weighted(0.2).prop_map(Step::Write),
        5 => Just(Step::Session(act)),
        10 => decide.prop_map(Step::Session),
        3 => disturbance.prop_map(Step::Session),
        3 => select(vec![Step::Undo, Step::Undo, Step::LoseConnection, Step::FailNextCommit]),
    ];
    let config =
        Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let seen = RefCell::new(BTreeMap::<_, u32>::new());
    let steps = prop::collection::vec((step, prop_oneof![0..40u64, 40..300u64]), 1..30);
    let result = TestRunner::new(config).run(&steps, |steps| {
        let world = sessions::with_paused_clock(simulate(steps));
        let facts = world.facts();
        for approval in facts.store.approvals.values() {
            let end =
                approval.posting.as_ref().map_or(approval.state.as_str(), |posting| posting.state.as_str());
            *seen.borrow_mut().entry(end).or_default() += 1;
        }
        prop_assert!(facts.violations.is_empty(), "{:#?}", facts.violations);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
    let seen = seen.into_inner();
    assert!(
        ["posted", "failed", "rejected", "expired", "withdrawn"].iter().all(|end| seen.get(end) >= Some(&10)),
        "{seen:?}"
    );
}
