//! Starting a session on the fakes, and ending it.

use std::sync::Arc;
use std::time::Duration;

use deskgate_api::{NewSession, Session};
use deskgate_gate::profile::Profile;
use deskgate_session::gateway::{Gateway, Traffic};
use deskgate_session::{Command, Ending, Shell, Terms};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::guest::{FakeGuest, SCREEN};
use crate::journal::FakeJournal;
use crate::moves::Seat;
use crate::world::{World, take};

/// The task gives the session's number if it closed its books with no failure.
pub async fn start<G: Gateway + 'static>(
    world: &World,
    session: usize,
    profile: Arc<Profile>,
    gateway: impl FnOnce(UnboundedReceiver<Traffic>) -> G,
    tasks: &mut JoinSet<Option<usize>>,
) -> Seat {
    let info = Session::starting(session.to_string(), "starter".into(), NewSession::default(), SCREEN);
    let terms = Terms {
        session: Session { created: world.now(), ..info },
        profile,
        hardware: Default::default(),
        screen: SCREEN,
        secrets: Vec::new(),
        expected: Vec::new(),
        document: None,
        job: None,
        seed: [session as u8; 32],
    };
    let ((wire, traffic), (handle, mut mailbox)) =
        (tokio::sync::mpsc::unbounded_channel(), deskgate_session::mailbox());
    world.facts().desktops[session].traffic = Some(wire);
    let (gateway, journal) = (gateway(traffic), FakeJournal { world: world.clone(), session });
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
    Seat { world: world.clone(), session, handle, abort, task }
}

pub async fn end(world: &World, seats: &[Seat], mut sessions: JoinSet<Option<usize>>, calls: JoinSet<()>) {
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
}

pub fn with_paused_clock<T>(simulation: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(simulation)
}
