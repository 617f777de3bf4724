//! What the agent, the people, the guest, the ERP and the host may do next.

use deskgate_api::{Action, ActionBatch, ApprovalState, Decision};
use deskgate_session::gateway::Traffic;
use deskgate_session::{Batch, Command, Ending, Handle, Reply};
use proptest::prelude::*;
use proptest::sample::select;
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::erp;
use crate::guest::click;
use crate::world::{Call, Fate, World};

const DRIVER: &str = "dora";

#[derive(Clone, Debug)]
pub enum Move {
    Act {
        by_person: bool,
        actions: Vec<Action>,
    },
    Decide {
        reviewer: &'static str,
        approve: bool,
    },
    Freeze,
    Resume,
    TakeOver,
    HandBack,
    /// The guest sends this by itself.
    Send(Call),
    HangUp,
    ChangeField(u8),
    /// Someone outside deskgate sets the quantity or, with `None`, changes the supplier.
    ChangeBehindItsBack(Option<u8>),
    SwapButtons,
    SlowInput,
    FallSilent {
        tasks: u8,
    },
    /// The ERP carries out `after` more writes or postings, and does this with the next.
    Meet {
        fate: Fate,
        after: usize,
    },
    WaitPastExpiry,
    FillDisk {
        after_entries: u8,
    },
    End,
    Abort,
    Crash,
}

pub fn any_move() -> impl Strategy<Value = Move> {
    let action = prop_oneof![
        (1..4u8).prop_map(|digit| Action::type_text(&digit.to_string())),
        select(&[0, 1, 2, 2, 2, 2, 2, 3, 4]).prop_map(click),
    ];
    let act = (prop::bool::weighted(0.1), prop::collection::vec(action, 1..4));
    let decide = (select(&["rita", "rita", "ruth", "ruth", "starter", DRIVER]), prop::bool::weighted(0.85));
    let call = prop_oneof![Just(Call::Read), Just(Call::Post), (1..4u8).prop_map(Call::Write)];
    let fate = select(&[
        Fate::Slow,
        Fate::Refused,
        Fate::Refused,
        Fate::Lost,
        Fate::AnswerLost,
        Fate::GatewayTimeout,
    ]);
    let disturbance = prop_oneof![
        6 => select(&[Move::Resume, Move::HandBack]),
        4 => select(&[Move::Freeze, Move::TakeOver, Move::HangUp, Move::SwapButtons, Move::SlowInput, Move::WaitPastExpiry]),
        1 => (0..4u8).prop_map(Move::ChangeField),
        1 => (1..3u8).prop_map(|tasks| Move::FallSilent { tasks }),
    ];
    let ending = prop_oneof![
        3 => select(&[Move::End, Move::Abort, Move::Crash]),
        1 => (0..20u8).prop_map(|after_entries| Move::FillDisk { after_entries }),
    ];
    prop_oneof![
        25 => act.prop_map(|(by_person, actions)| Move::Act { by_person, actions }),
        35 => decide.prop_map(|(reviewer, approve)| Move::Decide { reviewer, approve }),
        8 => call.prop_map(Move::Send),
        6 => (fate, 0..2usize).prop_map(|(fate, after)| Move::Meet { fate, after }),
        24 => disturbance,
        2 => ending,
    ]
}

/// One running session.
pub struct Seat {
    pub world: World,
    pub session: usize,
    pub handle: Handle,
    pub abort: CancellationToken,
    pub task: AbortHandle,
}

impl Seat {
    /// The next move does not wait for the answer.
    fn ask<T: Send + 'static>(
        &self,
        calls: &mut JoinSet<()>,
        command: impl FnOnce(Reply<T>) -> Command + Send + 'static,
    ) {
        let handle = self.handle.clone();
        calls.spawn(async move { _ = handle.ask(command).await });
    }

    pub fn make(&self, next: Move, calls: &mut JoinSet<()>) {
        let (mut facts, by) = (self.world.facts(), DRIVER.to_owned());
        let desktop = &mut facts.desktops[self.session];
        match next {
            Move::Act { by_person, actions } => {
                let (actor, batch) = (
                    if by_person { by } else { "agent".into() },
                    ActionBatch { actions, ..ActionBatch::default() },
                );
                let batch = Batch { actor, by_person, batch, ..Batch::default() };
                self.ask(calls, |reply| Command::Act { batch, reply });
            }
            // With none pending, it is sent for the last approval again.
            Move::Decide { reviewer, approve } => {
                let own = facts
                    .store
                    .approvals
                    .values()
                    .filter(|approval| approval.session == self.session.to_string());
                let Some(chosen) =
                    own.max_by_key(|approval| (approval.state == ApprovalState::Pending, approval.created))
                else {
                    return;
                };
                let decision =
                    Decision { approve, evidence_digest: chosen.evidence_digest.clone(), reason: None };
                let (approval, reviewer) = (chosen.id.clone(), reviewer.into());
                self.ask(calls, |reply| Command::Decide { approval, reviewer, decision, reply });
            }
            Move::Freeze => self.ask(calls, |reply| Command::Freeze { reason: by, reply }),
            Move::Resume => self.ask(calls, |reply| Command::Resume { by, reply }),
            Move::TakeOver => self.ask(calls, |reply| Command::TakeOver { by, reply }),
            Move::HandBack => self.ask(calls, |reply| Command::HandBack {
                by,
                for_anyone: false,
                note: String::new(),
                reply,
            }),
            Move::Send(call) => _ = tokio::spawn(erp::send(self.world.clone(), self.session, call)),
            Move::HangUp => {
                if let Some((ticket, wire)) = desktop.waiting.keys().next().zip(desktop.traffic.as_ref()) {
                    desktop.hung_up.insert(*ticket);
                    let _ = wire.send(Traffic::ClientGone(*ticket));
                }
            }
            Move::ChangeField(_) | Move::SwapButtons if desktop.is_being_relied_on => {}
            Move::ChangeField(quantity) => desktop.quantity = quantity,
            Move::SwapButtons => desktop.has_swapped_buttons ^= true,
            Move::ChangeBehindItsBack(quantity @ Some(_)) => facts.outside_write = quantity,
            Move::ChangeBehindItsBack(None) => facts.supplier += 1,
            Move::SlowInput => desktop.has_slow_input ^= true,
            Move::FallSilent { tasks } => desktop.silent_tasks = tasks,
            Move::Meet { fate, after } => {
                facts.fates.extend(vec![Fate::Done; after].into_iter().chain([fate]))
            }
            Move::WaitPastExpiry => {}
            Move::FillDisk { after_entries } => desktop.entries_until_failure = Some(after_entries),
            Move::End => _ = self.handle.begin_end(Ending::because("an operator ended it")),
            Move::Abort => self.abort.cancel(),
            Move::Crash => self.task.abort(),
        }
    }
}
